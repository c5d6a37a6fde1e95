"""The commands that use trained models: `models`, `predict`, `evaluate` and `export`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.core.listing import list_files
from arcuate.assets.core.run import Run
from arcuate.assets.core.site import STUDIES, Site
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.models import champions, versions
from arcuate.assets.publish.spreadsheet import write_csv
from arcuate.ml.geometry import grid
from arcuate.pipelines import console, outputs

if TYPE_CHECKING:
    from arcuate.assets.models.prediction import Prediction

SHOWN = 50
DRAWING_NAME = re.compile(r"\d{4,}-O[DSU]\.png")


def manage(site: Site, promote: str | None, rollback: str | None) -> None:
    if promote and rollback:
        raise ArcuateError("Give --promote or --rollback, not both.")
    if promote or rollback:
        with site.lock():
            if promote:
                champions.record(site, version := versions.named(site, promote), True, "promoted by hand")
            else:
                version = champions.roll_back(site, str(rollback))
        console.say(f"{version.id} is the {version.study} champion. Predictions use it now; the report, after a run.")
    stored = {study: versions.stored(site, study) for study in STUDIES}
    if not any(stored.values()):
        return console.say("There are no models yet. Train some: arcuate run SITE")
    withdrawn = IdentityResolver.of(Run.begin(site)).withdrawn_keys()
    for study in filter(stored.get, STUDIES):
        champion, rows = champions.champion(site, study), []
        for version in stored[study]:
            about, count = (version.about, len(withdrawn.intersection(version.fitted_on["patient_key"].to_pylist())))
            marks = ["champion"] * (version == champion) + ["simulated data"] * about["simulated"]
            marks += [f"trained on {count} withdrawn patient{'s' * (count > 1)}"] * bool(count)
            rows.append(
                [
                    version.id,
                    about["profile"],
                    about["created_at"][:16],
                    f"{about['validation_mae']:.2f}",
                    ", ".join(marks),
                ]
            )
        console.say(f"\n{study.capitalize()} study")
        console.table(["version", "profile", "trained (UTC)", "validation MAE", ""], rows)


def _flat(found: "Prediction") -> dict[str, Any]:
    row = {name: value for name, value in vars(found).items() if not name.endswith(("_db", "_um"))} | {
        "flags": " ".join(found.flags)
    }
    estimates = {("md", "_db"): found.md_db} if found.md_db else {}
    estimates |= {(f"td_{point}", ""): value for point, value in zip(grid.POINTS, found.td_db, strict=False)}
    estimates |= {(name, "_um"): value for name, value in found.thickness_um.items()}
    for place, end in enumerate(("", "_low", "_high")):
        row |= {f"{name}{end}{unit}": round(value[place], 3) for (name, unit), value in estimates.items()}
    return row


def _line(found: "Prediction") -> list[object]:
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
        from arcuate.assets.publish.drawing import is_estimated_field

        earlier += outputs.require_safe_folder(site, draw, DRAWING_NAME, is_estimated_field)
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
    from arcuate.assets.models.prediction import FAR, Predictor

    earlier_outputs = _require_safe_outputs(site, files, out, draw)
    found = Predictor(site.root).predict(_without(files, earlier_outputs), eye)
    if out:  # again, as only now is it known which images the tables list
        outputs.require_not_input(out, {Path(one.file) for one in found})
    used = {
        one.model_version: versions.at(site, one.study, one.model_version)
        for one in found
        if one.study and one.model_version
    }
    console.table(
        ["file", "row", "eye", "estimate (90% interval)", "flags"], map(_line, found[: SHOWN if out else None])
    )
    if far := sum(FAR in one.flags for one in found):
        console.say(
            f"{far:,} inputs do not look like the training data (another device or framing?). Do not trust them."
        )
    for version in used.values():
        console.say(
            f"Model {version.id}{', trained on simulated data' * version.about['simulated']}. For research only."
        )
    if out and found:
        rows = list(map(_flat, found))
        with replacing(outputs.real(out)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, list({name: None for row in rows for name in row}), rows)
        console.say(f"Wrote {len(rows):,} rows to {out}")
    if draw:
        from arcuate.assets.publish import drawing

        for number, one in enumerate(found, 1):
            if one.md_db and one.eye and one.model_version:
                caption = f"Model {one.model_version}." + f" Flags: {', '.join(one.flags)}." * bool(one.flags)
                figure = drawing.estimated_field(
                    one.td_db, one.md_db, one.eye, caption, used[one.model_version].about["simulated"]
                )
                drawing.save(figure, draw / f"{number:04}-{one.eye}.png")
        console.say(f"Drew the fields in {draw}, numbered as the rows are.")
    if not used:
        raise ArcuateError("Nothing could be scored. The table above says why.")


def evaluate(site: Site, other: Site) -> None:
    from arcuate.assets.publish import external, schemas

    with site.lock():
        found, notes = external.evaluate(Run.begin(site), other)
    console.say("\n".join(notes))
    for study, rows in found.items():
        console.headline(study, rows)
        path = site.reports / "external" / f"{study}-{rows[0]['model_version']}.csv"
        with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(file, [column.name for column in schemas.METRICS], rows)
        console.say(f"  By subgroup: {path}")


def export(site: Site, name: str, out: Path) -> None:
    from arcuate.assets.models import onnx_export

    version = champions.champion(site, name) if name in STUDIES else versions.named(site, name)
    if version is None:
        raise ArcuateError(f"The site has no {name} model yet. Train one: arcuate run SITE")
    outputs.require_safe_file(site, out, [], onnx_export.is_exported)
    onnx_export.export(version, outputs.real(out))
    console.say(f"Wrote {version.id} to {out}")
