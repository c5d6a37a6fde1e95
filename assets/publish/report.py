"""The report page and its CSV copies, made from a publication's tables and from nothing else."""

import csv
import re
from dataclasses import dataclass

from arcuate.assets.core.files import write_json
from arcuate.assets.core.published import Publication, StudyResults
from arcuate.assets.core.schema import Row
from arcuate.assets.core.site import SIMULATED_MARKER
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.study import Study
from arcuate.assets.core.templates import render
from arcuate.assets.evaluation.hiding import hide_small
from arcuate.assets.publish.flow_chart import FeedFlow, feed_flows
from arcuate.assets.publish.folder import Draft
from arcuate.assets.publish.html_tables import HtmlTable, TableWriter, count_text, with_interval
from arcuate.assets.publish.spreadsheet import write_csv
from arcuate.assets.publish.tables import published

_COUNT_IN_A_NOTE = re.compile(r"(?<![\d.,])\d+(?![\d.,%])(?= (patients|tested|set|records|fields|rows|training|codes))")


@dataclass
class Section:
    """One study's part of the report."""

    study: Study
    publication: Publication
    tables: dict[str, list[Row]]
    writer: TableWriter
    least: int  # patients in a group that is shown

    def rows(self, ending: str) -> list[Row]:
        return self.tables[self.study.table_name(ending)]

    def _own(self, name: str) -> list[Row]:
        return [row for row in self.tables[name] if row["study"] == self.study.name]

    @property
    def results(self) -> StudyResults:
        return self.publication.studies[self.study.name]

    @property
    def profile(self) -> str | None:
        """The profile that its models were trained under, or None if it has no results."""
        return next((row["profile"] for row in self.rows("metrics")), None)

    @property
    def headlines(self) -> list[Row]:
        """Those of enough patients to be shown."""
        return [row for row in self.study.headlines(self.rows("metrics")) if (row["n_patients"] or 0) >= self.least]

    @property
    def champion(self) -> Row:
        return next((row for row in self.headlines if row["is_champion"]), {})

    @property
    def is_of_earlier_cohort(self) -> bool:
        return bool(self.results.version) and self.results.cohort_fingerprint != self.publication.pairs[self.study.name]

    @property
    def new_champion(self) -> str | None:
        """The champion, if it has changed since the metrics were made."""
        champion = self.publication.champions[self.study.name]
        return champion if self.profile and champion != self.results.champion else None

    @property
    def last_decision(self) -> Row | None:
        return next(reversed(self._own("promotions")), None)

    def flows(self) -> list[FeedFlow]:
        return feed_flows(self._own("attrition"), self.least)

    def enrolment(self) -> HtmlTable:
        return self.writer.table(self._own("enrolment"), ["characteristic", "category", "patients"])

    def every_model(self) -> HtmlTable:
        return self.writer.table(
            [{"model": row["model"]} | with_interval(row, "value", "mae") for row in self.headlines]
        )

    def as_in_the_paper(self, number: int) -> list[list[str]]:
        """The header, then the rows."""
        return [row[1:] for row in csv.reader(self.study.text_of("paper.csv").splitlines()) if row[0] == str(number)]

    def subgroups(self) -> HtmlTable:
        groups, champion = dict[str, Row](), self.champion
        for row in self.rows("metrics"):
            if (row["model"], row["target"]) == (champion["model"], champion["target"]) and row["metric"] != "r":
                group = groups.setdefault(
                    row["subgroup"], {name: row[name] for name in ("subgroup", "n_patients", "note")}
                )
                group |= with_interval(row, "value", row["metric"])
        return self.writer.table(list(groups.values()), ["subgroup", "n_patients", "mae", "bias", "coverage", "width"])

    def comparisons(self) -> HtmlTable:
        champion = self.champion["model"]
        rows = [
            row | with_interval(row, "difference", "difference")
            for row in self.rows("comparisons")
            if row["subgroup"] == "all" and champion in (row["model"], row["other"])
        ]
        return self.writer.table(rows, ["model", "other", "difference", "p"])


def _with_small_counts_hidden(rows: list[Row], least: int, *columns: str) -> list[Row]:
    return [row | {column: count_text(row[column], least) for column in columns} for row in rows]


def _enrolment_as_shown(rows: list[Row], least: int) -> list[Row]:
    shown = []
    for key in dict.fromkeys((row["study"], row["characteristic"]) for row in rows):
        own = [row for row in rows if (row["study"], row["characteristic"]) == key]
        counts = [row["patients"] for row in own]
        for row, count, is_hidden in zip(own, counts, hide_small(counts, least), strict=True):
            shown.append(row | {"patients": "hidden" if is_hidden else f"{count:,} ({count / sum(counts):.1%})"})
    return shown


def write(snapshot: SiteSnapshot, draft: Draft, publication: Publication) -> None:
    least, out = snapshot.settings.evaluation.min_group_patients, draft.path / "report"
    summaries = [spec for spec in published(snapshot.studies) if spec.is_summary]
    names = [*(spec.name for spec in summaries), *(study.table_name("figures") for study in snapshot.studies)]
    tables = {name: draft.read(name).to_pylist() for name in names}
    tables["enrolment"] = _enrolment_as_shown(tables["enrolment"], least)
    tables["disease_exclusions"] = _with_small_counts_hidden(tables["disease_exclusions"], least, "patients")

    (out / "tables").mkdir(parents=True)
    if publication.simulated:
        (out / "tables" / SIMULATED_MARKER).write_text("These tables come from simulated data.\n")
    for spec in summaries:
        with (out / "tables" / f"{spec.name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(file, [column.name for column in spec.schema], tables[spec.name])
    # A study's own settings are those that its published models were trained with.
    trained_with = {name: results.settings[name] for name, results in publication.studies.items() if results.settings}
    write_json(out / "settings.json", snapshot.settings.model_dump(mode="json") | trained_with)
    write_json(out / "publication.json", publication.model_dump())
    (out / "index.html").write_text(_page(snapshot, publication, tables), encoding="utf-8")


def _page(snapshot: SiteSnapshot, publication: Publication, tables: dict[str, list[Row]]) -> str:
    least = snapshot.settings.evaluation.min_group_patients
    writer = TableWriter({name: word for study in snapshot.studies for name, word in study.words.items()})
    feeds = _with_small_counts_hidden(tables["feeds"], least, "records", "unreadable", "withdrawn")
    diseases = [{"reason": row["group"], "patients": row["patients"]} for row in tables["disease_exclusions"]]
    return render(
        "publish/report.html.jinja",
        publication=publication,
        settings=snapshot.settings,
        least=least,
        tables=tables,
        writer=writer,
        sections=[Section(study, publication, tables, writer, least) for study in snapshot.studies],
        feeds=writer.table(
            [row for row in feeds if row["files"]],
            ["feed", "files", "records", "unreadable", "withdrawn", "files_of_another_kind", "fingerprint"],
        ),
        diseases=writer.table([row for row in diseases if row["patients"] != "0"]),
        changes=writer.table(_with_small_counts_hidden(tables["cohort_changes"], least, "pairs", "patients")),
        notes=[
            _COUNT_IN_A_NOTE.sub(lambda count: count_text(int(count[0]), least), note) for note in publication.notes
        ],
    )
