"""`arcuate predict`: estimates on the terminal, as CSV, and drawn."""

import re
from pathlib import Path
from typing import Any

from arcuate.assets.core import progress
from arcuate.assets.core.errors import ArcuateError, log
from arcuate.assets.core.files import replacing
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.site import Site
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.publish.spreadsheet import write_csv
from arcuate.assets.registry import standing, versions
from arcuate.assets.registry.prediction import OTHER_DEVICE, UNLIKE_TRAINING_DATA, Prediction
from arcuate.assets.registry.versions import Version
from arcuate.assets.studies import BY_NAME, STUDIES
from arcuate.pipelines import console, outputs
from arcuate.pipelines.predictor import Predictor

SHOWN = 50
ABOUT_A_RECORD = ("file", "row", "study", "patient_id", "eye", "date", "model_version", "problem")
DRAWING_NAME = re.compile(r"\d{4,}(-O[DSU])?\.png")


def _flat(found: Prediction) -> dict[str, Any]:
    row = {name: getattr(found, name) for name in ABOUT_A_RECORD} | {"flags": " ".join(found.flags)}
    if found.crop_px:
        row["crop_px"] = str([edge for box in found.crop_px for edge in box])
    for place, end in enumerate(("", "low", "high")):
        for name, unit, interval in found.estimates:
            row["_".join(filter(None, (name, end, unit)))] = round(interval[place], 3)
    return row


def _line(found: Prediction) -> list[object]:
    estimate = ""
    for name, _, (value, low, high) in found.estimates[:1]:
        study = BY_NAME[str(found.study)]
        estimate = f"{study.words.get(name, name)} {value:.1f} {study.unit} ({low:.1f} to {high:.1f})"
    return [found.file, found.row or "", found.eye or "", estimate, found.problem or ", ".join(found.flags)]


def _is_drawing(path: Path) -> bool:
    return any(study.part("drawing").is_drawing(path) for study in STUDIES if study.draws_estimates)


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
        earlier += outputs.require_safe_folder(site, draw, DRAWING_NAME, _is_drawing)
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
    scored = {one.model_version: BY_NAME[str(one.study)] for one in found if one.model_version}
    used = {name: versions.at(site, study, name) for name, study in scored.items()}
    console.table(
        ["file", "row", "eye", "estimate (90% interval)", "flags"], map(_line, found[: SHOWN if out else None])
    )
    if far := [one for one in found if UNLIKE_TRAINING_DATA in one.flags]:
        console.say(
            f"{len(far):,} inputs do not look like the training data (another device or framing?). Do not trust them."
        )
    if others := [one for one in found if OTHER_DEVICE in one.flags]:
        console.say(f"{len(others):,} scans are from a device that the model never saw, and devices read differently.")
    for version in used.values():
        trained_on = ", trained on simulated data" if version.metadata.simulated else ""
        console.say(f"Model {version.id}{trained_on}. For research only.")
        if warning := standing.champion_warning(SiteSnapshot.take(site, STUDIES), version.study):
            log.warning("%s", warning)
    if out and found:
        rows = list(map(_flat, found))
        with replacing(outputs.real(out)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, list({name: None for row in rows for name in row}), rows)
        console.say(f"Wrote {len(rows):,} rows to {out}")
    if draw:
        _draw(found, used, draw)
        console.say(f"Drew the estimates in {draw}, numbered as the rows are.")
    if not used:
        raise ArcuateError("Nothing could be scored. The table above says why.")


def _draw(found: list[Prediction], used: dict[str, Version], folder: Path) -> None:
    for number, one in enumerate(progress.counted(found, len(found), "estimates drawn"), 1):
        if (version := used.get(one.model_version or "")) and version.study.draws_estimates:
            with replacing(folder / (f"{number:04}-{one.eye}.png" if one.eye else f"{number:04}.png")) as draft:
                draft.write_bytes(version.study.part("drawing").draw(one, version))
