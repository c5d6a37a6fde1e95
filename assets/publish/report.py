"""All that a publication writes under reports/. It is made from the publication's tables, and from nothing else."""

import base64
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from arcuate.assets.core.files import write_json
from arcuate.assets.core.published import Publication
from arcuate.assets.core.schema import Row
from arcuate.assets.core.site import SIMULATED_MARKER
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.core.templates import render
from arcuate.assets.evaluation.tables import FIGURES
from arcuate.assets.publish import disclosure
from arcuate.assets.publish.disclosure import Tables
from arcuate.assets.publish.folder import REPORT_FOLDERS, Draft
from arcuate.assets.publish.html_tables import TableWriter, count_text
from arcuate.assets.publish.section import Section
from arcuate.assets.publish.spreadsheet import write_csv
from arcuate.assets.publish.tables import of_study, published

_RESULTS_SHOWN = {
    "version",
    "evaluated_at",
    "cohort_fingerprint",
    "champion",
    "skipped",
    "evaluation",
    "settings",
    "plan",
    "task",
}


def write(snapshot: SiteSnapshot, draft: Draft, publication: Publication) -> None:
    studies, out = snapshot.studies, draft.path / "report"
    summaries = [spec for spec in published(studies) if spec.is_summary]
    parts = [study.table_name("groups") for study in studies]
    parts += [name for study in studies for name in _figure_tables(study)]
    exact = {name: draft.read(name).to_pylist() for name in (*(spec.name for spec in summaries), *parts)}
    tables = disclosure.as_shown(summaries, exact, studies, snapshot.settings.evaluation.min_group_patients)
    tables |= {name: exact[name] for name in parts} | {"enrolment": _with_shares(tables["enrolment"])}
    notes = list(dict.fromkeys(map(disclosure.without_counts, publication.notes)))

    values = _for_templates(snapshot, publication, tables, notes)
    sections: list[Section] = values["sections"]
    for section in sections:
        if section.study.shows_patients and section.champion and section.champion["n_patients"] is None:
            tables[section.study.table_name("figures")] = []  # their dots could be counted

    _make_folders(out, publication, sections)
    stamps = {name: stamp for section in sections for name, stamp in _stamps(section)}
    for spec in summaries:
        names = [column.name for column in spec.schema]
        _write_csv(out / "tables" / f"{spec.name}.csv", names, tables[spec.name], stamps.get(spec.name, {}))
    for study in studies:
        for name in _figure_tables(study):
            if tables[name] and stamps[name]["out_of_date"]:
                from arcuate.assets.publish import stale_figures  # loads pypdf

                tables[name] = list(map(stale_figures.marked, tables[name]))
            for figure in tables[name]:
                _write_figure(out / "figures" / study.table_name(figure["name"]), figure, stamps[name])
    # A study's own settings are those that its published models were trained with.
    made_with = {name: results.settings for name, results in publication.studies.items() if results.settings}
    settings = snapshot.settings.model_dump(mode="json") | {name: then[name] for name, then in made_with.items()}
    write_json(out / "settings.json", settings | {"results_made_with": made_with})
    write_json(out / "publication.json", _record_as_shown(publication, tables) | {"notes": notes})
    (out / "index.html").write_text(render("publish/report.html.jinja", **values), encoding="utf-8")
    (out / "tables" / "manuscript.html").write_text(render("publish/manuscript.html.jinja", **values), encoding="utf-8")


def _figure_tables(study: Study) -> list[str]:
    return [spec.name for spec in (*study.results, *study.refreshed) if spec.schema == FIGURES]


def _stamps(section: Section) -> Iterator[tuple[str, Row]]:
    """By table, the columns with which a file that leaves the report still says what made it."""
    for spec in of_study(section.study) if section.profile else ():
        yield spec.name, {"cohort_fingerprint": section.cohort_fingerprint, "out_of_date": section.is_stale}
    for spec in section.study.refreshed:
        yield spec.name, {"made_on": section.refresh.made_at[:10], "out_of_date": not section.refresh.is_current}


def _what_is_stale(sections: list[Section]) -> Iterator[str]:
    for section in sections:
        if section.is_stale:
            yield (
                f"The {section.study.name} study's results are of cohort {section.cohort_fingerprint}. "
                "The cohort, the settings or the champion has changed since.\n"
            )
        is_shown = any(spec.is_summary for spec in section.study.refreshed)
        if is_shown and section.refresh.version and not section.refresh.is_current:
            yield f"The {section.study.name} study's trends date from {section.refresh.made_at[:10]}.\n"


def _make_folders(out: Path, publication: Publication, sections: list[Section]) -> None:
    for name in REPORT_FOLDERS:
        (out / name).mkdir(parents=True)
        if publication.simulated:
            (out / name / SIMULATED_MARKER).write_text(f"These {name} come from simulated data.\n")
        if stale := "".join(_what_is_stale(sections)):
            (out / name / "OUT_OF_DATE.txt").write_text(stale)


def _write_csv(path: Path, names: Sequence[str], rows: list[Row], stamp: Row) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        write_csv(file, list(dict.fromkeys([*names, *stamp])), (row | stamp for row in rows))


def _write_figure(path: Path, figure: Row, stamp: Row) -> None:
    """`path` lacks its ending."""
    Path(f"{path}.png").write_bytes(base64.b64decode(figure["uri"].partition(",")[2]))
    if figure["svg"]:  # format 1 kept only the PNG
        for kind in ("svg", "pdf"):
            Path(f"{path}.{kind}").write_bytes(figure[kind])
        numbers = json.loads(figure["numbers"])
        _write_csv(Path(f"{path}.csv"), list(numbers[0]) if numbers else [], numbers, stamp)


def _with_shares(enrolment: list[Row]) -> list[Row]:
    """Shares are given only where no count is hidden, since they would tell the total."""
    shown = []
    for key in dict.fromkeys((row["study"], row["characteristic"]) for row in enrolment):
        own = [row for row in enrolment if (row["study"], row["characteristic"]) == key]
        counts = [row["patients"] for row in own]
        for row in own:
            share = "" if None in counts else f" ({row['patients'] / sum(counts):.1%})"
            shown.append(row | {"patients": count_text(row["patients"]) + share})
    return shown


def _record_as_shown(publication: Publication, tables: Tables) -> dict[str, Any]:
    shown = publication.model_dump(exclude={"files", "studies"})
    return shown | {
        "records": {row["feed"]: row["records"] for row in tables["feeds"]},
        "studies": {name: results.model_dump(include=_RESULTS_SHOWN) for name, results in publication.studies.items()},
    }


def _for_templates(
    snapshot: SiteSnapshot, publication: Publication, tables: Tables, notes: list[str]
) -> dict[str, Any]:
    writer = TableWriter({name: word for study in snapshot.studies for name, word in study.words.items()})
    set_aside = ["in_files_set_aside"] if any(row["in_files_set_aside"] != 0 for row in tables["feeds"]) else []
    diseases = [{"reason": row["group"], "patients": row["patients"]} for row in tables["disease_exclusions"]]
    return {
        "publication": publication,
        "settings": snapshot.settings,
        "least": snapshot.settings.evaluation.min_group_patients,
        "writer": writer,
        "notes": notes,
        "sections": [Section(study, publication, snapshot.settings, tables, writer) for study in snapshot.studies],
        "feeds": writer.table(
            [row for row in tables["feeds"] if row["files"] != 0],
            ["feed", "files", "records", "unreadable", "withdrawn", *set_aside, "files_of_another_kind", "fingerprint"],
        ),
        "diseases": writer.table([row for row in diseases if row["patients"] != 0]),
        "changes": writer.table(tables["cohort_changes"]),
    }
