"""Estimating thickness from new photographs, given as files or listed in a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from arcuate.assets.core import progress
from arcuate.assets.ingest import photographs
from arcuate.assets.ingest.readers import pixels
from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.views import views_of
from arcuate.assets.ingest.sources.files import is_image, is_table, listed_path
from arcuate.assets.registry.prediction import (
    NOT_FINITE,
    EstimateColumn,
    NewRecords,
    Prediction,
    flags_of,
    with_intervals,
)
from arcuate.assets.studies.photo.study import PHOTO
from arcuate.ml.stats import novelty
from arcuate.ml.stats.estimates import is_finite


def recognises(new: NewRecords) -> bool:
    """Whether a table seems to list photographs."""
    return new.records["image"].null_count < len(new.records)


def score(new: NewRecords) -> Iterator[Prediction]:
    if is_table(new.path.name):
        yield from (
            _listed(new, record)
            for record in progress.counted(new.records.to_pylist(), len(new.records), "photographs scored")
        )
        return
    record = new.records.to_pylist()[0]
    if is_image(new.path.name) or new.parsed.accounts[new.path.name].kind == "DICOM":
        record["problem"] = None  # an image needs no patient or date to be scored
    yield _estimate(new, new.path, record | {"eye": record["eye"] or new.eye})


def _listed(new: NewRecords, record: dict[str, Any]) -> Prediction:
    path = Path(listed_path(str(new.path), record["image"] or new.path.name))
    if record["image"] and not is_image(path.name):
        for tags in new.parse(path).records.to_pylist()[:1]:
            record = photographs.corrected_by_tags(record, tags)
    return _estimate(new, path, record)


def _estimate(new: NewRecords, path: Path, record: dict[str, Any]) -> Prediction:
    found = new.begin(path, record)
    if found.problem:
        return found
    try:
        image = pixels.read_image(path)
        views, framing = views_of(
            image, new.snapshot.settings.exports.photos.stereo if record["stereo"] is None else record["stereo"]
        )
    except (Unreadable, pixels.NotColour) as problem:
        found.problem = str(problem)
        return found
    found.flags += framing.flags
    if found.eye in ("OD", "OS") and framing.eye not in (None, found.eye):
        found.flags.append("other_eye")
    found.eye = found.eye or framing.eye
    found.crop_px = [(int(box.left), int(box.top), int(box.right), int(box.bottom)) for box in framing.boxes]
    version, net = new.champion()
    is_left = {"OD": [False], "OS": [True]}.get(found.eye or "", [False, True])  # unknown: the mean of both
    by_view = PHOTO.networks.predict(net, np.concatenate([views] * len(is_left)), np.repeat(is_left, len(views)))
    means = dict(zip(version.metadata.task["targets"], by_view.mean(0)[:, None, None], strict=True))
    if not is_finite(means).all():
        found.problem = NOT_FINITE
        return found
    if record["is_colour"] is False or found.eye == "OU" or pixels.is_monochrome(image):
        found.flags.append("photo_type")
    if found.eye is None:
        found.flags.append("eye_unknown")
    is_far = novelty.is_far(version.metadata.novelty, novelty.describe_views(views)).any()
    found.flags += flags_of(version, means, np.array([is_far]))[0]
    found.model_version = version.id
    found.thickness_um = {target: values[0][0] for target, values in with_intervals(version, means).items()}
    found.estimates = [EstimateColumn(target, "um", value) for target, value in found.thickness_um.items()]
    return found
