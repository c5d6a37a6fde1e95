"""Each photograph is decoded once, into a file of its views. Neither that file nor the index holds its name."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from PIL import ImageStat
from threadpoolctl import threadpool_limits

from arcuate.assets.core import progress
from arcuate.assets.core.errors import log
from arcuate.assets.core.files import StoredFile, code_version, fingerprint, keep_only, read_index, write_index
from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.site import Site
from arcuate.assets.ingest.cache.points import READING_CODE, cache_folder
from arcuate.assets.ingest.readers import pixels
from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.views import views_of
from arcuate.assets.ingest.sources.files import digest_of, require_unchanged
from arcuate.ml.training.parallel import cores

_ONE_SAVE_AT_A_TIME = threading.Lock()


class Wanted(NamedTuple):
    """An image to decode."""

    file: ExportFile
    stereo: bool | None  # whether it is said to hold two views side by side; None if nothing says


@dataclass(frozen=True)
class Decoded:
    """An image's views, or why it has none."""

    is_colour: bool = True
    views: StoredFile | None = None
    pixels: int | None = None  # a hash of the whole image
    mean_rgb: list[float] | None = None
    is_whole: bool | None = None  # these four are the raw table's columns
    crop_px: list[int] | None = None
    spoiled_by: list[str] | None = None
    eye_shown: str | None = None
    problem: str = ""
    changed_ns: int = 0  # this and the digest tell whether the export is still the same
    digest: str = ""

    @property
    def views_name(self) -> str | None:
        return Path(self.views.name).name if self.views else None

    @property
    def is_stereo(self) -> bool:
        return bool(self.views_name and _count_in(self.views_name) == 2)


def _count_in(name: str) -> int:
    """The views in a file, which is named HASH.VIEWS.npy."""
    return int(name.split(".")[1])


def refresh(site: Site, wanted: list[Wanted]) -> dict[Wanted, Decoded]:
    """Decode the images that are new, and forget those that are no longer wanted."""
    folder = cache_folder(site, "views")
    folder.mkdir(parents=True, exist_ok=True)
    index = read_index(folder / "index.json")
    code = code_version(*READING_CODE)
    salt = site.key().hex()
    keys = {one: fingerprint(salt, one.file.name, one.stereo, code) for one in wanted}
    found = {one: cached for one, key in keys.items() if (cached := _still_good(site, one.file, index.get(key)))}
    if new := [one for one in keys if one not in found]:
        log.info("photos: decoding %d of %d images", len(new), len(keys))
        # Each picture has a core. BLAS's own threads would only spin, waiting for the others'.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
            coming = pool.map(lambda one: _decode(site, one), new)
            found |= zip(new, progress.counted(coming, len(new), "images decoded"), strict=True)
    settled = {keys[one]: decoded for one, decoded in found.items() if not decoded.problem}
    write_index(folder / "index.json", {key: asdict(decoded) for key, decoded in settled.items()})
    keep_only(folder, {"index.json", *(decoded.views_name or "" for decoded in settled.values())})
    return found


def _still_good(site: Site, file: ExportFile, stored: dict | None) -> Decoded | None:
    if stored is None:
        return None
    cached = replace(Decoded(**stored), views=StoredFile.from_json(stored["views"]) if stored["views"] else None)
    is_same = cached.changed_ns == file.changed_ns or cached.digest == digest_of(site.exports, file)
    is_intact = not cached.views or cached.views.is_intact(site.root)
    return replace(cached, changed_ns=file.changed_ns) if is_same and is_intact else None


def _decode(site: Site, wanted: Wanted) -> Decoded:
    file, stereo = wanted
    decoded = Decoded(is_colour=False, changed_ns=file.changed_ns, digest=digest_of(site.exports, file))
    try:
        image = pixels.read_image(site.exports / file.name)
        if not pixels.is_monochrome(image):
            views, framing = views_of(image, stereo)
            decoded = replace(
                decoded,
                is_colour=True,
                views=_save(site, views),
                is_whole=framing.is_whole,
                crop_px=[int(edge) for box in framing.boxes for edge in box],
                spoiled_by=list(framing.flags),
                eye_shown=framing.eye,
                pixels=xxhash.xxh3_64_intdigest(image.tobytes()),
                mean_rgb=ImageStat.Stat(image).mean,
            )
    except pixels.NotColour:
        pass
    except Unreadable as problem:
        return Decoded(problem=str(problem))
    require_unchanged(site.exports, [file])
    return decoded


def _save(site: Site, views: np.ndarray) -> StoredFile:
    """The file is named for its content, so that its name can stand for the views in a model's version."""
    path = cache_folder(site, "views") / f"{xxhash.xxh3_128_hexdigest(views.tobytes())}.{len(views)}.npy"
    with _ONE_SAVE_AT_A_TIME:  # two images may have the same views
        np.save(path, views)  # the index names the file only once it is whole
        return StoredFile.of(site.root, path)


class Views:
    """Cached views as an array that reads from disk, so that memory does not grow with their number."""

    def __init__(self, site: Site, names: list[str]) -> None:
        self.names = names
        self._folder = cache_folder(site, "views")
        counts = list(map(_count_in, names))
        self._places = [(name, view) for name, count in zip(names, counts, strict=True) for view in range(count)]
        self.owners = np.repeat(np.arange(len(names)), counts)  # the photograph of each view

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        places = (self._places[row] for row in rows)
        return np.stack([np.load(self._folder / name)[view] for name, view in places])
