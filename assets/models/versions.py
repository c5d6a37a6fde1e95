"""Model versions: a folder each, of safetensors and JSON, whose model never changes once written."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import read_json, remove, replacing, write_json
from arcuate.assets.core.settings import unknown_name
from arcuate.assets.core.site import STUDIES, Site, refuse_newer
from arcuate.assets.core.tidying import remove_folder

if TYPE_CHECKING:
    from torch import nn

MODEL_FORMAT = 1
ID_PATTERN = re.compile(r"[a-z0-9_]+-[0-9a-f]{10}")  # the model, and a fingerprint
FILES = ("model.json", "weights.safetensors", "patients.parquet", "metrics.json", "card.md")


@dataclass(frozen=True)
class Version:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def study(self) -> str:
        return self.folder.parent.name

    @cached_property
    def about(self) -> dict[str, Any]:
        about = read_json(self.folder / "model.json")
        if about is None:
            raise ArcuateError(
                f"The model {self.id} is missing. Restore it, or run: arcuate models SITE --promote VERSION"
            )
        refuse_newer(f"The model {self.id}", about["format"], MODEL_FORMAT)
        return about

    def net(self) -> "nn.Module":
        from safetensors.torch import load_file

        if self.study == "field":
            from arcuate.ml.field.models import build
        else:
            from arcuate.ml.photo.models import build

        net = build(self.about["architecture"])
        net.load_state_dict(load_file(self.folder / "weights.safetensors"))
        return net.eval()

    @cached_property
    def fitted_on(self) -> pa.Table:
        """The `patient_key`, `split` and `content` of the pairs that trained and validated it."""
        assert self.about  # which refuses a missing folder or a newer format
        return pq.ParquetFile(self.folder / "patients.parquet").read()

    def has_seen(
        self, pairs: pa.Table, same_as: dict[str, str], splits: tuple[str, ...] = ("train", "validation")
    ) -> np.ndarray:
        """Which pairs are of a patient that it was fitted on.

        A patient is known by any key that they have had, and by the content of any of their scans, which
        holds under a new id and on another site.
        """
        fitted = self.fitted_on.filter(pc.field("split").isin(splits))
        keys = {same_as.get(key, key) for key in pc.unique(fitted["patient_key"]).to_pylist()}
        keys |= set(pairs["patient_key"].filter(pc.is_in(pairs["content"], fitted["content"].drop_null())).to_pylist())
        return np.asarray(pc.is_in(pairs["patient_key"], pa.array(keys, pa.string())), bool)


def at(site: Site, study: str, version_id: str) -> Version:
    return Version(site.models / study / version_id)


def stored(site: Site, study: str) -> list[Version]:
    """Oldest first."""
    found = [Version(path.parent) for path in (site.models / study).glob("[!.]*/model.json")]
    return sorted(found, key=lambda version: (version.about["created_at"], version.id))


def named(site: Site, version_id: str) -> Version:
    known = {version.id: version for study in STUDIES for version in stored(site, study)}
    if version_id not in known:
        raise ArcuateError(
            unknown_name("version", version_id, list(known))
            if known
            else "The site has no models yet. Run: arcuate run SITE"
        )
    return known[version_id]


def delete(site: Site, version: Version) -> None:
    if not version.folder.is_symlink():  # a link goes, and what it leads to stays whole
        remove(version.folder / "model.json")  # first, so that no half-removed version is listed
    remove_folder(site, version.folder, FILES)


def save(version: Version, net: "nn.Module", about: dict[str, Any], fitted_on: pa.Table) -> None:
    from safetensors.torch import save as serialise

    from arcuate.ml.training.loop import weights_of

    with replacing(version.folder) as draft:
        draft.mkdir()
        (draft / "weights.safetensors").write_bytes(serialise(weights_of(net)))
        pq.write_table(fitted_on, draft / "patients.parquet")
        write_json(draft / "model.json", {"format": MODEL_FORMAT} | about)
