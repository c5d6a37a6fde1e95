"""A study's pairs as arrays for a model, and a model's estimates for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from arcuate.assets.core.site import Site
from arcuate.assets.core.store import Table, matrix
from arcuate.assets.ingest.cache.views import Views
from arcuate.ml.geometry import circle
from arcuate.ml.stats import novelty
from arcuate.ml.stats.estimates import Estimates

if TYPE_CHECKING:
    from torch import nn

BATCH_VIEWS = 64


@dataclass
class Sample:
    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> np.ndarray:
        return np.asarray(self.rows[name])

    @cached_property
    def patients(self) -> np.ndarray:
        return self.column("patient_key").astype(str)

    def observed(self) -> Estimates:
        raise NotImplementedError

    def estimate(self, net: "nn.Module") -> Estimates:
        raise NotImplementedError

    def described(self) -> np.ndarray:
        """The inputs, in the coarse form that `novelty` compares."""
        raise NotImplementedError

    def arrays(self, in_memory: bool) -> Any:
        """All that a training worker gets: numbers, and never an id or a path."""
        raise NotImplementedError


def field_observed(pairs: pa.Table) -> Estimates:
    return {"pointwise": matrix(pairs["td_db"]), "md": np.asarray(pairs["md_db"])[:, None]}


@dataclass
class FieldSample(Sample):
    rnfl_um: np.ndarray

    def observed(self) -> Estimates:
        return field_observed(self.rows)

    def estimate(self, net: "nn.Module") -> Estimates:
        from arcuate.ml.field.models import predict

        return predict(net, self.rnfl_um, self.column("age_years"))

    def described(self) -> np.ndarray:
        return novelty.describe_profiles(self.rnfl_um)

    def arrays(self, in_memory: bool) -> Any:
        from arcuate.ml.field.models import Pairs

        return Pairs(self.rnfl_um, self.column("age_years"), matrix(self.rows["td_db"]), self.column("md_db"))


@dataclass
class PhotoSample(Sample):
    views: Views

    @cached_property
    def targets(self) -> list[str]:
        return [name for name in circle.BOUNDS_DEG if not self.rows[f"{name}_um"].null_count]

    @property
    def is_left(self) -> np.ndarray:
        return (self.column("eye") == "OS")[self.views.owners]

    def observed(self) -> Estimates:
        return {name: self.column(f"{name}_um")[:, None] for name in self.targets}

    def estimate_views(self, net: "nn.Module") -> np.ndarray:
        from arcuate.ml.photo.models import predict

        return predict(net, self.views, self.is_left)

    def averaged(self, by_view: np.ndarray) -> Estimates:
        counts = np.bincount(self.views.owners)
        means = (np.bincount(self.views.owners, values) / counts for values in by_view.T)
        return {name: values[:, None] for name, values in zip(self.targets, means, strict=True)}

    def estimate(self, net: "nn.Module") -> Estimates:
        return self.averaged(self.estimate_views(net))

    def described(self) -> np.ndarray:
        parts = np.array_split(np.arange(len(self.views)), -(-len(self.views) // BATCH_VIEWS))
        return np.concatenate([novelty.describe_views(self.views[rows]) for rows in parts])

    def arrays(self, in_memory: bool) -> Any:
        from arcuate.ml.photo.models import Photos

        views = self.views[np.arange(len(self.views))] if in_memory else self.views
        return Photos(views, self.is_left, np.hstack(list(self.observed().values()))[self.views.owners])


def narrow(pairs: Table) -> pa.Table:
    """Every column but the profiles."""
    return pairs.read([name for name in pq.read_schema(pairs.path).names if name != "rnfl_um"])


def load(
    site: Site, pairs: Table, choose: str | Callable[[pa.Table], np.ndarray], images: Table | None = None
) -> Sample:
    """One split of the pairs, or those that `choose` marks. Photo pairs need their `images`."""
    rows = narrow(pairs)
    chosen = np.asarray(pc.equal(rows["split"], choose) if isinstance(choose, str) else choose(rows), bool)
    rows = rows.filter(chosen)
    if images:
        usable = images.read(["record_id", "views", "exclusion"]).filter(pc.field("exclusion").is_null())
        names = usable["views"].take(pc.index_in(rows["photo_id"], usable["record_id"]))
        return PhotoSample(rows, Views(site, names.to_pylist()))
    file, rnfl_um = pq.ParquetFile(pairs.path), np.empty((len(rows), circle.POINTS), np.float32)
    seen = filled = 0
    for group in range(file.num_row_groups):
        wanted = chosen[seen : seen + file.metadata.row_group(group).num_rows]
        if count := int(wanted.sum()):
            rnfl_um[filled : filled + count] = matrix(file.read_row_group(group, ["rnfl_um"])["rnfl_um"])[wanted]
        seen, filled = seen + len(wanted), filled + count
    return FieldSample(rows, rnfl_um)
