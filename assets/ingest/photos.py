"""Photographs: finding each row's image, and decoding it once into a cache of views."""

import io
import os
import posixpath
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from assets.core.errors import log
from assets.core.files import code_fingerprint, fingerprint, keep_only, read_json, write_json
from assets.core.run import CODE, ExportFile, export_file
from assets.core.schema import arrow_schema
from assets.core.site import Site
from assets.ingest import cache, cells, reading
from assets.ingest.batch import NeedsSetting, Options, Unreadable
from assets.ingest.readers import dicom
from assets.ingest.reading import Reading
from assets.ingest.schemas import PARSED
from ml.parallel import cores


def views_folder(site: Site) -> Path:
    return site.private / "cache" / "views"


def tidy(path: str) -> str:
    return path.replace("\\", "/")  # as Windows writes it


def read_manifests(root: Path, files: list[ExportFile], options: Options) -> Reading:
    """The tables beside the images, with each `image` made relative to `root`. They are small: none is cached."""
    tables = [
        reading.read_table(root, file.name, options, io.BytesIO()) for file in files if reading.is_table(file.name)
    ]
    rows = reading.joined([table.rows for table in tables], "photos").to_pylist()
    for row in rows:
        if row["image"]:
            path = posixpath.join(posixpath.dirname(row["file"]), tidy(row["image"]))
            row["image"] = posixpath.normpath(path).removeprefix(f"{root}/")
    outcomes = {name: outcome for table in tables for name, outcome in table.outcomes.items()}
    return Reading(pa.Table.from_pylist(rows, arrow_schema(PARSED["photos"])), outcomes)


def locate(root: Path, image: str) -> ExportFile:
    path = Path(os.path.realpath(root / image.replace("\0", "")))
    if not any(path.is_relative_to(os.path.realpath(folder)) for folder in (root, root / "photos")):
        raise Unreadable("file points outside exports/; copy the image into exports/photos")
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        raise Unreadable("file names an image that is not there; give its path relative to the table")
    return export_file(path, image)


def _marks(path: Path) -> dict[str, Any]:
    """What a DICOM image says of itself, which a row in a table does not overrule."""
    if not dicom.is_dicom(path):
        return {}
    tags = dicom.read_tags(path)
    marks = {"eye": cells.coded_eye(tags.text(0x00200062) or tags.text(0x00200060))}
    return marks | ({} if cells.is_colour(tags.text(0x00080008)) else {"is_colour": False})


def decode(site: Site, rows: pa.Table, options: Options) -> tuple[pa.Table, dict[str, str]]:
    """The rows with their pixels' hash and views; and the setting, if any, that each image waits for."""
    from assets.ingest.readers.images import read_views

    folder, code = views_folder(site), code_fingerprint(*CODE["ingest"])
    index = read_json(folder / "index.json", {})
    folder.mkdir(parents=True, exist_ok=True)

    def decode_one(wanted: tuple[str, bool | None]) -> dict:
        image, stereo = wanted
        try:
            file = locate(site.exports, image)
            key = fingerprint(file[:3], stereo, code)
            known = index.get(key)
            if known and (folder / known["views"]).exists():
                is_same = known["changed_ns"] == file.changed_ns or known["digest"] == cache.digest_of(
                    site.exports, file
                )
                if is_same:
                    return known | {"key": key, "changed_ns": file.changed_ns}
            views, pixels = read_views(site.exports / image, stereo)
            marks = _marks(site.exports / image)
        except Unreadable as problem:
            return {"problem": str(problem)}
        except NeedsSetting as need:
            return {"problem": "the image waits for a setting", "needs": str(need)}
        name = f"{fingerprint(key, pixels)}.{len(views)}.npy"
        np.save(folder / name, views)  # the index names the file only once it is whole
        cache.require_unchanged(site.exports, [file])
        digest = cache.digest_of(site.exports, file)
        return {
            "key": key,
            "changed_ns": file.changed_ns,
            "digest": digest,
            "pixels": pixels,
            "views": name,
            "marks": marks,
            "new": True,
        }

    records = rows.to_pylist()
    readable = [row for row in records if not row["set_aside"]]
    for row in readable:
        row["stereo"] = options.settings.stereo if row["stereo"] is None else row["stereo"]
    wanted = list(dict.fromkeys((row["image"], row["stereo"]) for row in readable))
    with ThreadPoolExecutor(cores()) as pool:
        decoded = dict(zip(wanted, pool.map(decode_one, wanted), strict=True))
    if new := sum(found.pop("new", False) for found in decoded.values()):
        log.info("photos: decoded %d of %d images", new, len(wanted))
    for row in readable:
        found = decoded[row["image"], row["stereo"]]
        own_eye = found.get("marks", {}).get("eye") or row["eye"]
        if {own_eye, row["eye"]} == {"OD", "OS"}:
            found = {"problem": "the row and the image's own tags name different eyes; correct the row"}
        if "problem" in found:
            row |= {"set_aside": "unreadable", "problem": found["problem"]}
        else:
            row |= {"pixels": found["pixels"], "views": found["views"], "stereo": bool(row["stereo"])}
            row |= found["marks"] | {"eye": "OU" if "OU" in (own_eye, row["eye"]) else own_eye}
            row["content"] ^= found["pixels"]
    whole = {found["key"]: found for found in decoded.values() if "key" in found}
    write_json(folder / "index.json", whole)
    keep_only(folder, {"index.json", *(found["views"] for found in whole.values())})
    needs = {image: found["needs"] for (image, _), found in decoded.items() if "needs" in found}
    return pa.Table.from_pylist(records, rows.schema), needs


class Views:
    """Cached views as an array that reads from disk, so that memory does not grow with their number."""

    def __init__(self, site: Site, names: list[str]) -> None:
        self._folder = views_folder(site)
        counts = [int(name.split(".")[1]) for name in names]
        self._places = [(name, view) for name, count in zip(names, counts, strict=True) for view in range(count)]
        self.owners = np.repeat(np.arange(len(names)), counts)  # the photograph of each view

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        places = (self._places[row] for row in rows)
        return np.stack([np.load(self._folder / name)[view] for name, view in places])
