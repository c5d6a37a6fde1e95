"""`arcuate predict`: estimates on the terminal, as CSV, and drawn."""

import re
from pathlib import Path
from typing import Any

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.site import Site
from arcuate.assets.publish.spreadsheet import write_csv
from arcuate.assets.registry import versions
from arcuate.assets.registry.prediction import UNLIKE_TRAINING_DATA, Prediction
from arcuate.assets.registry.versions import Version
from arcuate.assets.studies import STUDIES
from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.geometry import grid
from arcuate.pipelines import console, outputs
from arcuate.pipelines.predictor import Predictor

SHOWN = 50
DRAWING_NAME = re.compile(r"\d{4,}-O[DSU]\.png")


def _flat(found: Prediction) -> dict[str, Any]:
    row = {name: value for name, value in vars(found).items() if not name.endswith(("_db", "_um"))} | {
        "flags": " ".join(found.flags)
    }
    estimates = {("md", "_db"): found.md_db} if found.md_db else {}
    estimates |= {(f"td_{point}", ""): value for point, value in zip(grid.POINTS, found.td_db, strict=False)}
    estimates |= {(name, "_um"): value for name, value in found.thickness_um.items()}
    for place, end in enumerate(("", "_low", "_high")):
        row |= {f"{name}{end}{unit}": round(value[place], 3) for (name, unit), value in estimates.items()}
    return row


def _line(found: Prediction) -> list[object]:
    name, unit, value = ("MD", "dB", found.md_db) if found.md_db else ("global", "µm", found.thickness_um.get("global"))
    estimate = "{} {:.1f} {unit} ({:.1f} to {:.1f})".format(name, *value, unit=unit) if value else ""
    return [found.file, found.row or "", found.eye or "", estimate, found.problem or ", ".join(found.flags)]


def _is_estimates(path: Path) -> bool:
    """Whether `predict --out` wrote this file, going by its header."""
    with path.open("rb") as file:
        header = file.readline(1000).rstrip().split(b",")
    return header[:3] == [b"file", b"row", b"study"] and b"model_version" in header


def _require_safe_outputs(site: Site, files: list[Path], out: Path | None, draw: Path | None) -> set[Path]:
    """Refuse before the slow work. Give the real paths of what an earlier `predict` wrote to these places."""
    earlier = []
    if out:
        outputs.require_safe_file(site, out, files, _is_estimates)
        if out.exists():
            earlier.append(out)
    if draw:
        earlier += outputs.require_safe_folder(site, draw, DRAWING_NAME, FIELD.part("drawing").is_estimated_field)
    return set(map(outputs.real, earlier))


def _without(files: list[Path], unwanted: set[Path]) -> list[Path]:
    """The inputs, with each folder that holds an unwanted file replaced by its other files."""
    kept = []
    for path in files:
        inside = [Path(file.name) for file in list_files(path, str(path))] if unwanted and path.is_dir() else []
        wanted = [file for file in inside if outputs.real(file) not in unwanted]
        kept += [path] if wanted == inside else wanted
    return kept


def predict(site: Site, files: list[Path], out: Path | None, draw: Path | None, eye: Any) -> None:
    earlier_outputs = _require_safe_outputs(site, files, out, draw)
    found = Predictor(site.root).predict(_without(files, earlier_outputs), eye)
    if out:  # again, as only now is it known which images the tables list
        outputs.require_not_input(out, {Path(one.file) for one in found})
    scored = {(one.study, one.model_version) for one in found}
    used = {
        name: versions.at(site, study, name) for study in STUDIES for own, name in scored if name and own == study.name
    }
    console.table(
        ["file", "row", "eye", "estimate (90% interval)", "flags"], map(_line, found[: SHOWN if out else None])
    )
    if far := [one for one in found if UNLIKE_TRAINING_DATA in one.flags]:
        console.say(
            f"{len(far):,} inputs do not look like the training data (another device or framing?). Do not trust them."
        )
    for version in used.values():
        trained_on = ", trained on simulated data" if version.metadata.simulated else ""
        console.say(f"Model {version.id}{trained_on}. For research only.")
    if out and found:
        rows = list(map(_flat, found))
        with replacing(outputs.real(out)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, list({name: None for row in rows for name in row}), rows)
        console.say(f"Wrote {len(rows):,} rows to {out}")
    if draw:
        _draw_fields(found, used, draw)
        console.say(f"Drew the fields in {draw}, numbered as the rows are.")
    if not used:
        raise ArcuateError("Nothing could be scored. The table above says why.")


def _draw_fields(found: list[Prediction], used: dict[str, Version], folder: Path) -> None:
    drawing = FIELD.part("drawing")
    for number, one in enumerate(found, 1):
        if one.md_db and one.eye and one.model_version:
            caption = f"Model {one.model_version}." + (f" Flags: {', '.join(one.flags)}." if one.flags else "")
            is_simulated = used[one.model_version].metadata.simulated
            figure = drawing.estimated_field(one.td_db, one.md_db, one.eye, caption, is_simulated)
            with replacing(folder / f"{number:04}-{one.eye}.png") as draft:
                figure.savefig(draft, format="png", dpi=drawing.DPI)
