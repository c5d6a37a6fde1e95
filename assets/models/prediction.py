"""Scoring new scans and photographs with the champions, through the readers and rules that training used."""

import datetime
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.cohort import anatomy, screening
from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.run import Run
from arcuate.assets.core.schema import conform
from arcuate.assets.core.site import Site
from arcuate.assets.ingest import photographs
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing.files import ParsedFiles, parse_device_files, parse_image_names, parse_table
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.parsing.schemas import RAW
from arcuate.assets.ingest.readers.refusals import NeedsSetting, Unreadable
from arcuate.assets.ingest.sources.files import is_image, is_table, listed_path
from arcuate.assets.models import champions
from arcuate.assets.models.versions import Version
from arcuate.ml.geometry import circle
from arcuate.ml.stats import intervals, novelty

FAR = "unlike_training_data"


class Interval(NamedTuple):
    """An estimate with its 90% prediction interval."""

    value: float
    low: float
    high: float


@dataclass
class Prediction:
    """One scan or photograph. With a `problem` it has no estimates; with `flags` they deserve less trust."""

    file: str
    row: int | None = None
    study: Literal["field", "photo"] | None = None
    patient_id: str | None = None
    eye: str | None = None
    date: datetime.date | None = None
    model_version: str | None = None
    problem: str | None = None
    flags: list[str] = field(default_factory=list)
    md_db: Interval | None = None
    td_db: list[Interval] = field(default_factory=list)  # 52 points: right-eye format, top row first
    thickness_um: dict[str, Interval] = field(default_factory=dict)  # "global" and the sectors


def _intervals(version: Version, estimates: dict[str, np.ndarray]) -> dict[str, list[list[Interval]]]:
    lows, highs = intervals.limits(version.about["intervals"], estimates)
    return {
        target: [
            [Interval(*point) for point in row] for row in np.stack([values, lows[target], highs[target]], -1).tolist()
        ]
        for target, values in estimates.items()
    }


class Predictor:
    """A site's champions, loaded once. It writes nothing."""

    def __init__(self, site: str | Path) -> None:
        self._run = Run.begin(Site.open(site))
        self._loaded: dict[str, tuple[Version, Any]] = {}

    def predict(self, files: Iterable[str | Path], eye: Literal["OD", "OS"] | None = None) -> list[Prediction]:
        """One prediction a record. A folder stands for its files. `eye` is for images that do not say."""
        paths = list(_expand(map(Path, files)))
        tables = {path: list(self._table(path)) for path in paths if is_table(path.name)}
        listed = {Path(found.file).resolve() for table in tables.values() for found in table if found.study == "photo"}
        return [
            found
            for path in paths
            if path.resolve() not in listed
            for found in (tables[path] if path in tables else self._device(path, eye))
        ]

    def _champion(self, study: str) -> tuple[Version, Any]:
        if study not in self._loaded:
            version = champions.champion(self._run.site, study)
            if version is None:
                raise ArcuateError(f"The site has no {study} model yet. Train one: arcuate run SITE")
            self._loaded[study] = version, version.net()
        return self._loaded[study]

    def _options(self, feed: str) -> ParseOptions:
        return replace(ParseOptions.of(feed, self._run.settings, has_patients=False), needs_identity=False)

    @cached_property
    def _resolver(self) -> IdentityResolver | None:
        return IdentityResolver.of(self._run) if (self._run.site.private / "pseudonym.key").exists() else None

    def _checked(self, path: Path, parsed: ParsedFiles) -> pa.Table:
        for account in parsed.accounts.values():
            if account.needs:
                raise ArcuateError(f"{path}: {account.needs}")
        return parsed.records

    def _table(self, path: Path) -> Iterator[Prediction]:
        vectors = io.BytesIO()
        rows = self._checked(path, parse_table(path.parent, path.name, self._options("rnfl"), vectors))
        if rows["eye"].null_count == len(rows):
            listed = self._checked(path, parse_table(path.parent, path.name, self._options("photos"), vectors))
            if listed["image"].null_count < len(listed):
                for row in listed.to_pylist():
                    yield self._listed_photo(Path(listed_path(str(path), row["image"] or path.name)), row)
                return
        yield from self._scans(path, rows, vectors)

    def _listed_photo(self, path: Path, row: dict[str, Any]) -> Prediction:
        if row["image"] and not is_image(path.name):
            parsed = parse_device_files(path.parent, [path.name], self._options("photos"), io.BytesIO())
            for tags in self._checked(path, parsed).to_pylist()[:1]:
                row = photographs.overruled(row, tags)
        return self._photo(path, row)

    def _device(self, path: Path, eye: str | None) -> Iterator[Prediction]:
        feed, vectors = "rnfl" if path.suffix.lower() == ".vol" else "photos", io.BytesIO()
        if is_image(path.name):
            parsed = parse_image_names([path.name], self._options(feed))
        else:
            parsed = parse_device_files(path.parent, [path.name], self._options(feed), vectors)
        rows, account = self._checked(path, parsed), parsed.accounts[path.name]
        if account.other_kind:
            yield Prediction(str(path), problem=account.other_kind)
        elif feed == "rnfl":
            yield from self._scans(path, rows, vectors)
        else:
            row = rows.to_pylist()[0]
            if is_image(path.name) or account.kind == "DICOM":  # an image needs no patient or date to be scored
                row["problem"] = None
            yield self._photo(path, row | {"eye": row["eye"] or eye})

    def _begin(self, path: Path, study: Any, row: dict[str, Any]) -> Prediction:
        found = Prediction(
            str(path), row["row"], study, row["patient_id"], row["eye"], row["date"], problem=row["problem"]
        )
        if self._resolver and found.patient_id and self._resolver.has_withdrawn(found.patient_id):
            found.problem = "the patient has withdrawn"
        return found

    def _ages(self, rows: pa.Table) -> np.ndarray:
        """Whole years as training counts them: from the site's patients, else the record; NaN if neither says."""
        births = rows["birth_date"]
        if self._resolver and (people := store.load(self._run.site, "people")):
            known = people.read(["patient_key", "birth_date"])
            places = pc.index_in(self._resolver.admit(rows)["patient_key"], known["patient_key"])
            births = pc.coalesce(known["birth_date"].take(places), births)
        ages = [
            on.year - born.year - ((on.month, on.day) < (born.month, born.day)) if on and born else given
            for on, born, given in zip(
                rows["date"].to_pylist(), births.to_pylist(), rows["age_years"].to_pylist(), strict=True
            )
        ]
        years = np.floor(np.array(ages, float))
        return np.where(years > screening.MAX_AGE_YEARS, np.nan, np.minimum(years, 90))

    def _scans(self, path: Path, rows: pa.Table, vectors: io.BytesIO) -> list[Prediction]:
        from arcuate.ml.field.models import predict

        found = [self._begin(path, "field", row) for row in rows.to_pylist()]
        if all(one.problem for one in found):
            return found[:1] if rows["row"].null_count else found
        version, net = self._champion("field")
        needs, limits = version.about["task"]["input"], self._run.settings.cohort
        numbered = conform(rows, RAW["rnfl"]).drop_columns("row").append_column("row", pa.array(range(len(rows))))
        faults = screening.scan_rules(numbered, "rnfl", limits, needs).sort_by("row")["fault"].to_pylist()
        profiles = np.full((len(rows), circle.POINTS), np.nan, np.float32)
        if needs == "sectors":
            profiles = anatomy.profiles_from_sectors(rows)
        else:
            stored = np.frombuffer(vectors.getbuffer(), np.float32).reshape(-1, circle.POINTS)
            profiles[np.asarray(rows["slot"].is_valid())] = stored[np.asarray(rows["slot"].drop_null())]
        is_whole, ages = np.isnan(profiles).sum(1) == 0, self._ages(rows)
        profiles = np.nan_to_num(profiles)
        estimates = _intervals(version, predict(net, profiles, ages))
        is_far = novelty.is_far(version.about["novelty"], novelty.describe_profiles(profiles))
        for place, one in enumerate(found):
            if not one.problem and not is_whole[place]:
                one.problem = f"the scan lacks the {needs} that the model takes"
            if not one.problem:
                applies = {
                    faults[place]: faults[place],
                    "under_age": ages[place] < limits.min_age_years,
                    FAR: is_far[place],
                }
                one.flags, one.model_version = [flag for flag, is_so in applies.items() if is_so], version.id
                one.md_db, one.td_db = estimates["md"][place][0], estimates["pointwise"][place]
        return found

    def _photo(self, path: Path, row: dict[str, Any]) -> Prediction:
        from arcuate.assets.ingest.readers import pixels
        from arcuate.assets.ingest.readers.views import views_of

        found = self._begin(path, "photo", row)
        if found.problem:
            return found
        try:
            image = pixels.read_image(path)
            views = views_of(image, self._options("photos").settings.stereo if row["stereo"] is None else row["stereo"])
        except (Unreadable, pixels.NotColour) as problem:
            found.problem = str(problem)
            return found
        except NeedsSetting as need:
            raise ArcuateError(f"{path}: {need}") from None
        from arcuate.ml.photo.models import predict

        version, net = self._champion("photo")
        sides = {"OD": [False], "OS": [True]}.get(found.eye or "", [False, True])  # unknown: the mean of both
        by_view = predict(net, np.concatenate([views] * len(sides)), np.repeat(sides, len(views)))
        means = dict(zip(version.about["task"]["targets"], by_view.mean(0)[:, None, None], strict=True))
        applies = {
            "photo_type": row["is_colour"] is False or found.eye == "OU" or pixels.is_monochrome(image),
            "eye_unknown": found.eye is None,
            FAR: novelty.is_far(version.about["novelty"], novelty.describe_views(views)).any(),
        }
        found.flags, found.model_version = [flag for flag, is_so in applies.items() if is_so], version.id
        found.thickness_um = {target: values[0][0] for target, values in _intervals(version, means).items()}
        return found


def _expand(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (Path(file.name) for file in list_files(path, str(path)))
        elif path.is_file():
            yield path
        else:
            raise ArcuateError(f"{path} does not exist. Check the path.")
