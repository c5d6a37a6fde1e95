"""The commands that use trained models: `models`, `predict`, `evaluate` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from assets.core.errors import ArcuateError
from assets.core.files import replacing
from assets.core.run import Run
from assets.core.site import STUDIES, Site
from assets.ingest.door import Door
from assets.models import champions, versions
from assets.publish.spreadsheet import write_csv
from ml import grid
from pipelines import console

if TYPE_CHECKING:
    from assets.models.prediction import Prediction

SHOWN = 50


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
    withdrawn = Door.of(Run.begin(site)).withdrawn_keys()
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


def _require_free(site: Site, out: Path, inputs: list[Path]) -> None:
    if out.is_dir() or out.resolve() in map(Path.resolve, inputs) or out.resolve().is_relative_to(site.exports):
        raise ArcuateError(f"{out} is a folder, an input or under exports/. Write to another file.")


def predict(site: Site, files: list[Path], out: Path | None, draw: Path | None, eye: Any) -> None:
    from assets.models.prediction import FAR, Predictor

    if out:
        _require_free(site, out, files)
    found = Predictor(site.root).predict(files, eye)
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
    if out:
        rows = list(map(_flat, found))
        with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, list({name: None for row in rows for name in row}), rows)
        console.say(f"Wrote {len(rows):,} rows to {out}")
    if draw:
        from assets.publish import drawing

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
    from assets.publish import external, schemas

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
    from assets.models import onnx_export

    version = champions.champion(site, name) if name in STUDIES else versions.named(site, name)
    if version is None:
        raise ArcuateError(f"The site has no {name} model yet. Train one: arcuate run SITE")
    _require_free(site, out, [])
    onnx_export.export(version, out)
    console.say(f"Wrote {version.id} to {out}")
