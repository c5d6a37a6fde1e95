"""The report page and its CSV copies, made from a publication's tables and from nothing else."""

import re
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from arcuate.assets.cohort.schemas import SHARED_REASONS
from arcuate.assets.core.files import write_json
from arcuate.assets.core.settings import Settings
from arcuate.assets.core.site import SIMULATED_MARKER, STUDIES
from arcuate.assets.publish import display, headline, papers
from arcuate.assets.publish.cards import templates
from arcuate.assets.publish.describing import hide_small
from arcuate.assets.publish.metrics import Row
from arcuate.assets.publish.spreadsheet import write_csv

FEED_WORDS = {"sap": "Visual fields", "rnfl": "RNFL scans", "mrw": "Rim-width scans", "photos": "Photographs"}


def _count(count: int, least: int) -> str:
    return f"<{least}" if 0 < count < least else f"{count:,}"


def _box(title: str, steps: list[Row], least: int) -> dict[str, Any]:
    """What some rules removed, and what they left. Counts between the rules would give the small groups away."""
    removed = {row["reason"]: row["records_in"] - row["records_out"] for row in steps}
    last = steps[-1]
    left = f"{last['records_out']:,} records · {last['eyes']:,} eyes · {last['patients']:,} patients"
    return {
        "title": title,
        "removed": [f"{display.words(reason)}: {_count(count, least)}" for reason, count in removed.items() if count],
        "left": f"under {least} patients" if 0 < last["patients"] < least else left,
    }


def _flow(attrition: list[Row], study: str, least: int) -> list[dict[str, Any]]:
    flows = []
    for feed in dict.fromkeys(row["feed"] for row in attrition if row["study"] == study):
        steps = [row for row in attrition if (row["study"], row["feed"]) == (study, feed)]
        groups = {
            "Eligible": [row for row in steps if row["reason"] in SHARED_REASONS],
            "Usable": [row for row in steps if row["reason"] not in (*SHARED_REASONS, "unpaired")],
            "Paired": [row for row in steps if row["reason"] == "unpaired"],
        }
        boxes = [_box(title, rows, least) for title, rows in groups.items() if rows]
        if steps[0]["records_in"]:
            flows.append({"feed": FEED_WORDS[feed], "read": _count(steps[0]["records_in"], least), "boxes": boxes})
    return flows


def _hidden_enrolment(rows: list[Row], least: int) -> list[Row]:
    found = []
    for key in dict.fromkeys((row["study"], row["characteristic"]) for row in rows):
        own = [row for row in rows if (row["study"], row["characteristic"]) == key]
        counts = [row["patients"] for row in own]
        for row, is_hidden in zip(own, hide_small(counts, least), strict=True):
            found.append(
                row
                | {"patients": "hidden" if is_hidden else f"{row['patients']:,} ({row['patients'] / sum(counts):.1%})"}
            )
    return found


def _subgroups(metrics: list[Row], champion: Row) -> display.Shown:
    rows: dict[str, Row] = {}
    for row in metrics:
        if (row["model"], row["target"]) == (champion["model"], champion["target"]) and row["metric"] != "r":
            found = rows.setdefault(row["subgroup"], {name: row[name] for name in ("subgroup", "n_patients", "note")})
            found |= display.with_interval(row, "value", row["metric"])
    return display.shown(list(rows.values()), ["subgroup", "n_patients", "mae", "bias", "coverage", "width"])


def _study(name: str, tables: dict[str, list[Row]], publication: dict[str, Any], least: int) -> dict[str, Any]:
    about, metrics = publication["studies"][name], tables[f"{name}_metrics"]
    headlines = headline.headlines(name, metrics)
    visible = [row for row in headlines if (row["n_patients"] or 0) >= least]
    champion = next((row for row in visible if row["is_champion"]), None)
    differences = [
        row | display.with_interval(row, "difference", "difference")
        for row in tables[f"{name}_comparisons"]
        if row["subgroup"] == "all"
    ]
    compared = [row for row in differences if champion and champion["model"] in (row["model"], row["other"])]
    return {
        "about": about,
        "profile": headlines[0]["profile"] if headlines else None,
        "is_stale": bool(about) and about["cohort_fingerprint"] != publication["pairs"][name],
        "new_champion": publication["champions"][name]
        if headlines and about["champion"] != publication["champions"][name]
        else None,
        "others": display.shown(
            [{"model": row["model"]} | display.with_interval(row, "value", "mae") for row in visible]
        ),
        "champion": champion,
        "is_hidden": bool(headlines) and not visible,
        "flow": _flow(tables["attrition"], name, least),
        "enrolment": display.shown(
            [row for row in tables["enrolment"] if row["study"] == name], ["characteristic", "category", "patients"]
        ),
        "tables": {
            number: (display.shown(tables[f"{name}_table_{number}"]), papers.published(f"{name}_table_{number}"))
            for number in (1, 2, 3, 4)
        },
        "subgroups": _subgroups(metrics, champion) if champion else None,
        "comparisons": display.shown(compared, ["model", "other", "difference", "p"]),
        "figures": tables[f"{name}_figures"],
        "decision": next((row for row in reversed(tables["promotions"]) if row["study"] == name), None),
    }


def write(folder: Path, publication: dict[str, Any], settings: Settings, summaries: frozenset[str]) -> None:
    least, out = settings.evaluation.min_group_patients, folder / "report"
    stored = {
        path.stem: pq.ParquetFile(path).read()
        for path in folder.glob("*/*.parquet")
        if path.stem in summaries or path.stem.endswith("_figures")
    }
    tables = {name: table.to_pylist() for name, table in stored.items()}
    tables["enrolment"] = _hidden_enrolment(tables["enrolment"], least)
    for row in tables["disease_exclusions"]:
        row["patients"] = _count(row["patients"], least)

    (out / "tables").mkdir(parents=True)
    if publication["simulated"]:
        (out / "tables" / SIMULATED_MARKER).write_text("These tables come from simulated data.\n")
    for name in summaries & {path.stem for path in folder.glob("tables/*.parquet")}:
        with (out / "tables" / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(file, stored[name].column_names, tables[name])
    # A study's own settings are those that its published models were trained with.
    used = {name: about["settings"][name] for name, about in publication["studies"].items() if "settings" in about}
    write_json(out / "settings.json", settings.model_dump(mode="json") | used)
    write_json(out / "publication.json", publication)

    def counted(name: str, *columns: str) -> list[Row]:
        return [row | {column: _count(row[column], least) for column in columns} for row in tables[name]]

    retest: Row = next((row for row in tables["field_retest"] if row["subgroup"] == "all"), {})
    page = (
        templates()
        .get_template("report.html.jinja")
        .render(
            publication=publication,
            settings=settings,
            least=least,
            words=display.words,
            studies={name: _study(name, tables, publication, least) for name in STUDIES},
            floor_db=retest.get("floor_db"),
            retest=display.shown(tables["field_retest"], ["subgroup", "n_patients", "retest_mae_db", "floor_db"]),
            feeds=display.shown(
                [row for row in counted("feeds", "records", "unreadable", "withdrawn") if row["files"]],
                ["feed", "files", "records", "unreadable", "withdrawn", "files_of_another_kind", "fingerprint"],
            ),
            diseases=display.shown(
                [
                    {"reason": r["group"], "patients": r["patients"]}
                    for r in tables["disease_exclusions"]
                    if r["patients"] != "0"
                ]
            ),
            changes=display.shown(counted("cohort_changes", "pairs", "patients")),
            notes=[
                re.sub(
                    r"(?<![\d.,])\d+(?![\d.,%])(?= (patients|tested|set|records|fields|rows|training|codes))",
                    lambda n: _count(int(n[0]), least),
                    note,
                )
                for note in publication["notes"]
            ],
        )
    )
    (out / "index.html").write_text(page, encoding="utf-8")
