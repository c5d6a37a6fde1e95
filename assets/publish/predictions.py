"""Each model's estimates for the test split, leaving out any patient that it was fitted on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.run import Run
from arcuate.assets.core.store import Output, Table, matrix, vectors
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.models import samples, versions
from arcuate.assets.models.samples import PhotoSample, Sample
from arcuate.assets.models.versions import Version
from arcuate.ml.geometry import grid
from arcuate.ml.stats import intervals
from arcuate.ml.stats.estimates import Estimates


@dataclass
class Scored:
    """One model's estimates, in the order of the test pairs. `rows` marks the pairs that it was scored on."""

    label: str
    version: Version
    is_champion: bool
    rows: np.ndarray
    predicted: Estimates
    low: Estimates
    high: Estimates
    stage: np.ndarray


def contenders(run: Run, models: Table, promotions: Table) -> list[tuple[str, Version, bool]]:
    """The current versions, and the champion if it is an earlier one for the same task."""
    study, champion_id = models.name.removesuffix("_models"), promotions.facts.get("champion")
    found = [(row["model"], versions.at(run.site, study, row["model_version"])) for row in models.read().to_pylist()]
    if found and champion_id and champion_id not in [version.id for _, version in found]:
        champion = versions.at(run.site, study, champion_id)
        if champion.about["task"] == found[0][1].about["task"]:
            found.append((f"{champion.about['model']} (champion)", champion))
    return [(label, version, version.id == champion_id) for label, version in found]


def scored(label: str, version: Version, is_champion: bool, rows: np.ndarray, predicted: Estimates) -> Scored:
    calibration = version.about["intervals"]
    low, high = intervals.limits(calibration, predicted)
    return Scored(
        label,
        version,
        is_champion,
        rows,
        predicted,
        low,
        high,
        intervals.predicted_stage(predicted, calibration["bounds"]),
    )


def _table(model: Scored, sample: Sample, **columns: object) -> pa.Table:
    shared = {
        "model": pa.repeat(model.label, len(sample)),
        "pair_id": sample.rows["pair_id"],
        "predicted_stage": np.array(grid.STAGES)[model.stage],
        "model_version": pa.repeat(model.version.id, len(sample)),
    }
    return pa.table(shared | columns).filter(model.rows)


def predict(run: Run, models: Table, promotions: Table, pairs: Table, images: Table | None = None) -> dict[str, Output]:
    found = contenders(run, models, promotions)
    sample = samples.load(run.site, pairs, "test" if found else "none", images)
    tables, by_view = [], []
    for label, version, is_champion in found:
        rows = ~version.has_seen(sample.rows, IdentityResolver.of(run).merged_keys())
        if isinstance(sample, PhotoSample):
            views, owners = sample.estimate_views(version.net()), sample.views.owners
            model = scored(label, version, is_champion, rows, sample.averaged(views))
            number = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
            for (target, observed), values in zip(sample.observed().items(), views.T, strict=True):
                parts = {"predicted_um": model.predicted, "low_um": model.low, "high_um": model.high}
                columns = {name: part[target][:, 0] for name, part in parts.items()}
                tables.append(
                    _table(model, sample, target=[target] * len(sample), observed_um=observed[:, 0], **columns)
                )
                names = {
                    "model": [label] * len(owners),
                    "target": [target] * len(owners),
                    "pair_id": sample.rows["pair_id"].take(owners),
                }
                by_view.append(pa.table(names | {"view": number, "predicted_um": values}).filter(rows[owners]))
        else:
            model = scored(label, version, is_champion, rows, sample.estimate(version.net()))
            parts = {"": model.predicted, "_low": model.low, "_high": model.high}
            columns = {f"td{end}_db": vectors(part["pointwise"]) for end, part in parts.items()}
            tables.append(
                _table(model, sample, **columns, **{f"md{end}_db": part["md"][:, 0] for end, part in parts.items()})
            )
    if images:
        return {"photo_predictions": Output(iter(tables)), "photo_view_predictions": Output(iter(by_view))}
    return {"field_predictions": Output(iter(tables))}


def read_back(found: list[tuple[str, Version, bool]], predictions: Table, test: pa.Table) -> list[Scored]:
    """The stored predictions, aligned with the test pairs. What is published is what is measured."""
    stored, models = predictions.read(), []

    def aligned(table: pa.Table, values: np.ndarray) -> np.ndarray:
        full = np.zeros((len(test), values.shape[1]))
        full[np.asarray(pc.index_in(table["pair_id"], test["pair_id"]), int)] = values
        return full

    for label, version, is_champion in found:
        own = stored.filter(pc.field("model") == label)
        if version.study == "field":
            predicted = {
                "pointwise": aligned(own, matrix(own["td_db"])),
                "md": aligned(own, np.asarray(own["md_db"])[:, None]),
            }
        else:
            parts = {target: own.filter(pc.field("target") == target) for target in version.about["task"]["targets"]}
            predicted = {
                target: aligned(part, np.asarray(part["predicted_um"])[:, None]) for target, part in parts.items()
            }
        rows = np.asarray(pc.is_in(test["pair_id"], own["pair_id"]), bool)
        models.append(scored(label, version, is_champion, rows, predicted))
    return models
