"""Scoring new scans and photographs with the champions, through the readers that training used."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from arcuate.assets.core import progress
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing.files import ParsedFiles, parse_device_files, parse_image_names, parse_table
from arcuate.assets.ingest.parsing.options import ParseOptions
from arcuate.assets.ingest.sources.files import is_image, is_table
from arcuate.assets.registry import ledger, standing
from arcuate.assets.registry.prediction import Interval, NewRecords, Prediction
from arcuate.assets.registry.versions import Version
from arcuate.assets.studies import STUDIES
from arcuate.ml.training import device_setting
from arcuate.pipelines.upgrade import known_births

__all__ = ["Interval", "Prediction", "Predictor"]

SCORING = [study for study in STUDIES if study.input_feed]


class Predictor:
    """A site's champions, loaded once. It writes nothing."""

    def __init__(self, site: str | Path) -> None:
        self._snapshot = SiteSnapshot.take(Site.open(site), STUDIES)
        self._champions: dict[Study, tuple[Version, Any]] = {}

    def predict(self, files: Iterable[str | Path], eye: Literal["OD", "OS"] | None = None) -> list[Prediction]:
        """One prediction a record. A folder stands for its files. `eye` is for images that do not say."""
        device_setting.ask_for(self._snapshot.settings.compute.device)
        paths = list(_expand(map(Path, files)))
        tables = {path: self._score_table(path) for path in paths if is_table(path.name)}
        listed = {
            Path(name).resolve() for path, found in tables.items() for name in {one.file for one in found} - {str(path)}
        }
        predictions = []
        for path in progress.counted(paths, len(paths), "files scored"):
            if path in tables:
                predictions += tables[path]
            elif path.resolve() not in listed:  # or its table has had it scored
                predictions += self._score_file(path, eye)
        for study, (version, _) in self._champions.items():
            flags = [bar.flag for bar in standing.bars(self._snapshot, version)]
            for one in predictions:
                one.flags += flags if one.model_version and one.study == study.name else []
        return predictions

    def _score_table(self, path: Path) -> list[Prediction]:
        """As the first feed that it is recognised for. If there is none, the first study says what the table lacks."""
        for study in SCORING:
            if study.part("scoring").recognises(new := self._read(study, path)):
                return self._score(study, new)
        return self._score(SCORING[0], self._read(SCORING[0], path))

    def _score_file(self, path: Path, eye: str | None) -> list[Prediction]:
        study = next(study for study in SCORING if study.takes_file(path))
        new = self._read(study, path, eye)
        if other_kind := new.parsed.accounts[path.name].other_kind:
            return [Prediction(str(path), problem=other_kind)]
        return self._score(study, new)

    def _score(self, first: Study, new: NewRecords) -> list[Prediction]:
        """With each study that takes the same feed and has a champion. If none has, the first says so."""
        site = self._snapshot.site
        trained = [one for one in SCORING if one.input_feed == first.input_feed and ledger.champion(site, one)]
        found = []
        for study in trained or [first]:
            own = replace(new, study_name=study.name, champion=partial(self._champion, study))
            found += study.part("scoring").score(own)
        return found

    def _read(self, study: Study, path: Path, eye: str | None = None) -> NewRecords:
        vectors = io.BytesIO()
        parsed = self._parse(study, path, vectors)
        return NewRecords(
            snapshot=self._snapshot,
            study_name=study.name,
            path=path,
            parsed=parsed,
            vectors=vectors.getvalue(),
            eye=eye,
            resolver=self._resolver,
            champion=partial(self._champion, study),
            known_births=lambda: self._births,
            parse=lambda listed: self._parse(study, listed, io.BytesIO()),
        )

    def _parse(self, study: Study, path: Path, vectors: io.BytesIO) -> ParsedFiles:
        options = ParseOptions.of(study.input_feed, self._snapshot.settings, has_patients=False)
        options = replace(options, needs_identity=False)
        if is_table(path.name):
            parsed = parse_table(path.parent, path.name, options, vectors)
        elif is_image(path.name):
            parsed = parse_image_names([path.name], options)
        else:
            parsed = parse_device_files(path.parent, [path.name], options, vectors)
        for account in parsed.accounts.values():
            if account.needs:
                raise ArcuateError(f"{path}: {account.needs}")
        return parsed

    def _champion(self, study: Study) -> tuple[Version, Any]:
        if study not in self._champions:
            version = ledger.require_champion(self._snapshot.site, study)
            self._champions[study] = version, version.net()
        return self._champions[study]

    @cached_property
    def _resolver(self) -> IdentityResolver | None:
        return IdentityResolver.of(self._snapshot) if self._snapshot.site.key_file.exists() else None

    @cached_property
    def _births(self) -> pa.Table | None:
        return known_births(self._snapshot.site)


def _expand(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (Path(file.name) for file in list_files(path, str(path)))
        elif path.is_file():
            yield path
        else:
            raise ArcuateError(f"{path} does not exist. Check the path.")
