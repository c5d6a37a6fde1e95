"""What is kept of each experiment, and the database that lists them side by side."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field, ValidationError

from arcuate.assets.core import names
from arcuate.assets.core.duck import write_database
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import write_json
from arcuate.assets.core.schema import (
    FLAG,
    MODEL,
    NOTE,
    NUMBER,
    PROFILE,
    STUDY,
    TEXT,
    VERSION,
    WHOLE,
    Column,
    Row,
    TableSpec,
    from_rows,
)
from arcuate.assets.core.settings import fit_to_show
from arcuate.assets.core.site import Site, Versioned
from arcuate.assets.core.tidying import remove_folder

RECORD = "experiment.json"
EXPERIMENTS = TableSpec(
    "experiments",
    "Each experiment's models against the champion of its day.",
    (
        Column("experiment", TEXT, "Its name"),
        Column("settings", TEXT, "What it changed"),
        Column("scored_at", TEXT, "When, in UTC"),
        STUDY,
        MODEL,
        VERSION.but(about="The version that was measured"),
        PROFILE,
        Column("train_pairs", WHOLE, "Pairs that trained it"),
        Column("split", TEXT, "validation or test"),
        Column("champion", TEXT, "The version that it was compared with"),
        Column("mae", NUMBER, "Its headline MAE, in dB or µm"),
        Column("champion_mae", NUMBER, "The champion's, on the same pairs"),
        Column("difference", NUMBER, "Its MAE less the champion's: under zero is better"),
        Column("ci_low", NUMBER, "The difference's 95% patient-clustered interval"),
        Column("ci_high", NUMBER, "Its upper end"),
        Column("n_pairs", WHOLE, "Pairs measured"),
        Column("n_patients", WHOLE, "Their patients"),
        NOTE,
        Column("test_scored", FLAG, "Whether the experiment has ever been scored on test patients"),
        Column("simulated", FLAG, "Whether the data was simulated"),
    ),
    is_summary=True,
)


class Record(Versioned):
    changes: dict[str, Any]  # by a setting's dotted name
    settings: dict[str, Any] = Field(default_factory=dict)  # all of them, as it last ran
    test_scored_at: list[str] = Field(default_factory=list)
    results: list[Row] = Field(default_factory=list)

    @property
    def changes_in_words(self) -> str:
        values = {key: json.dumps(value, ensure_ascii=False) for key, value in sorted(self.changes.items())}
        return " ".join(f"{key}={fit_to_show(text) if key == 'cohort.rules' else text}" for key, text in values.items())


def read(folder: Path) -> Record | None:
    try:
        return Record.parse((folder / RECORD).read_bytes(), f"The experiment {folder.name}")
    except FileNotFoundError:
        return None
    except ValidationError:
        raise ArcuateError(
            f"The experiment {folder.name} is damaged. Restore its folder from your backup, or remove it: "
            f"arcuate experiment SITE {folder.name} --remove"
        ) from None


def write(site: Site, folder: Path, record: Record) -> None:
    write_json(folder / RECORD, record.model_dump())
    write_database(site.experiments_database, {EXPERIMENTS.name: side_by_side(site)})


def rows_of(name: str, record: Record) -> list[Row]:
    shared = {"experiment": name, "settings": record.changes_in_words, "test_scored": bool(record.test_scored_at)}
    return [shared | row for row in record.results or [{"note": "it has not finished"}]]


def side_by_side(site: Site) -> pa.Table:
    records = {folder.name: read(folder) for folder in names.folders_in(site.experiments, RECORD)}
    return from_rows([row for name, one in records.items() if one for row in rows_of(name, one)], EXPERIMENTS.schema)


def delete(site: Site, name: str) -> None:
    if not (folder := names.folder_named(site.experiments, name)).exists():
        raise ArcuateError(f"There is no experiment called {name}. To list them: arcuate experiment SITE")
    remove_folder(site, folder, (RECORD, "models"))
    write_database(site.experiments_database, {EXPERIMENTS.name: side_by_side(site)})
