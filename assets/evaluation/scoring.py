"""The models that a study is evaluated with, and their estimates for the test split."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Table
from arcuate.assets.core.study import Study
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.registry import samples, versions
from arcuate.assets.registry.samples import Sample
from arcuate.assets.registry.versions import Version
from arcuate.ml.geometry import grid
from arcuate.ml.stats import intervals
from arcuate.ml.stats.estimates import Estimates

EARLIER_CHAMPION = " (champion)"  # after the name of a champion from an earlier training


class Contender(NamedTuple):
    label: str  # the model's name in the tables
    version: Version
    is_champion: bool


@dataclass
class ScoredModel:
    """One model's estimates, in the order of the test pairs. `rows` marks the pairs that it was scored on."""

    label: str
    version: Version
    is_champion: bool
    rows: np.ndarray
    predicted: Estimates
    low: Estimates
    high: Estimates
    stage: np.ndarray

    @classmethod
    def of(cls, contender: Contender, rows: np.ndarray, predicted: Estimates) -> "ScoredModel":
        """With the intervals that its calibration gives."""
        calibration, scale = contender.version.metadata.intervals, contender.version.study.scale
        low, high = intervals.limits(calibration, predicted, scale)
        stage = intervals.predicted_stage(predicted, calibration["bounds"], scale)
        return cls(*contender, rows=rows, predicted=predicted, low=low, high=high, stage=stage)

    def as_table(self, sample: Sample, **columns: Any) -> pa.Table:
        """Rows of a table of predictions: the columns that all studies share, and these."""
        shared = {
            "model": pa.repeat(self.label, len(sample)),
            "pair_id": sample.rows["pair_id"],
            "predicted_stage": np.array(grid.STAGES)[self.stage],
            "model_version": pa.repeat(self.version.id, len(sample)),
        }
        return pa.table(shared | columns).filter(self.rows)


def inputs_of(study: Study) -> list[str]:
    """The tables that scoring takes."""
    return [study.table_name("models"), study.table_name("promotions"), *study.sample_tables]


def contenders(site: Site, study: Study, tables: Mapping[str, Table]) -> list[Contender]:
    """The current versions, and the champion if it is an earlier one for the same task."""
    champion_id = tables[study.table_name("promotions")].facts.get("champion")
    found = [
        Contender(row["model"], versions.at(site, study, row["model_version"]), row["model_version"] == champion_id)
        for row in tables[study.table_name("models")].read().to_pylist()
    ]
    if found and champion_id and not any(contender.is_champion for contender in found):
        champion = versions.at(site, study, champion_id)
        if champion.metadata.task == found[0].version.metadata.task:
            found.append(Contender(champion.metadata.model + EARLIER_CHAMPION, champion, is_champion=True))
    return found


def on_test_split(
    snapshot: SiteSnapshot, study: Study, tables: Mapping[str, Table]
) -> Iterator[tuple[Contender, Any, np.ndarray]]:
    """Each contender with the test sample, and which of its pairs are of patients that it was not fitted on."""
    if found := contenders(snapshot.site, study, tables):
        sample = study.load_sample(snapshot.site, tables, samples.in_split("test"))
        same_as = IdentityResolver.of(snapshot).merged_keys()
        for contender in found:
            yield contender, sample, ~contender.version.has_seen(sample.rows, same_as)


def aligned(predictions: pa.Table, values: np.ndarray, test: pa.Table) -> np.ndarray:
    """A value for each row of the predictions, put in the order of the test pairs. The others get zero."""
    full = np.zeros((len(test), values.shape[1]))
    full[np.asarray(pc.index_in(predictions["pair_id"], test["pair_id"]), int)] = values
    return full


# Given one model's stored predictions and the test pairs, its estimates in their order.
ReadEstimates = Callable[[pa.Table, pa.Table, Version], Estimates]


def read_back(contender: Contender, predictions: pa.Table, test: pa.Table, read: ReadEstimates) -> ScoredModel:
    """From the stored predictions, so that what is published is what is measured."""
    own = predictions.filter(pc.field("model") == contender.label)
    rows = np.asarray(pc.is_in(test["pair_id"], own["pair_id"]), bool)
    return ScoredModel.of(contender, rows, read(own, test, contender.version))
