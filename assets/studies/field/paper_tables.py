"""Tables 1 to 4 of Datta et al., and the registry's own test-retest floor."""

import math

import numpy as np
import pyarrow as pa

from arcuate.assets.cohort.deviations import field_values, read_normals
from arcuate.assets.core.duck import query
from arcuate.assets.core.schema import Row
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Table
from arcuate.assets.evaluation.metrics import EvaluationSet
from arcuate.assets.evaluation.scoring import ScoredModel
from arcuate.assets.evaluation.table_one import Describer
from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.geometry import grid
from arcuate.ml.stats import statistics
from arcuate.ml.stats.estimates import Estimates


def table_1(everyone: EvaluationSet) -> list[Row]:
    """The cohort by stage of disease."""
    of = Describer(everyone)
    characteristics = {
        "Pairs": of.distinct("pair_id"),
        "OCT scans": of.distinct("oct_id"),
        "Visual fields": of.distinct("sap_id"),
        "Eyes": of.eyes,
        "Patients": of.distinct("patient_key"),
        "Age in years, mean (SD)": of.mean("age_years"),
        **of.shares("sex"),
        **of.shares("race"),
        "RNFL thickness in µm, mean (SD)": of.mean("global_um"),
        "MD in dB, median (IQR)": of.median("md_db"),
        "PSD in dB, median (IQR)": of.median("psd_db"),
    }
    return of.table(everyone.stages | {"overall": np.ones(len(everyone.pairs), bool)}, characteristics)


def _maes(test: EvaluationSet, columns: dict[str, tuple[np.ndarray, np.ndarray]], **shared: str) -> Row:
    """A row of MAEs. Each column has its pairs and their errors."""
    row: Row = dict(shared)
    notes: dict[str, list[str]] = {}
    for name, (rows, errors) in columns.items():
        if note := test.why_hidden(rows):
            notes.setdefault(note, []).append(name.replace("_", " "))
        else:
            row |= test.cell(rows, test.bootstrap.means(rows, np.abs(errors).mean(1))[0], name)
            row[f"{name}_se"] = statistics.naive_standard_error(np.abs(errors[rows]))
    return row | {"note": "; ".join(f"{', '.join(names)}: {note}" for note, names in notes.items()) or None}


def table_2(test: EvaluationSet, models: list[ScoredModel], observed: Estimates) -> list[Row]:
    """Pointwise MAE by stage."""
    found = []
    for model in models:
        errors = model.predicted["pointwise"] - observed["pointwise"]
        groups = test.stages | {"overall": model.rows}
        found.append(
            _maes(test, {name: (rows & model.rows, errors) for name, rows in groups.items()}, model=model.label)
        )
    return found


def table_3(test: EvaluationSet, models: list[ScoredModel], observed: Estimates) -> list[Row]:
    """MAE by sector: of its points, and of its mean."""
    pointwise, of_means = [], []
    for model in models:
        errors = model.predicted["pointwise"] - observed["pointwise"]
        sectors = {name: errors[:, np.equal(grid.DISC_SECTOR, sector)] for name, sector in grid.FIELD_SECTORS.items()}
        sectors["md"] = model.predicted["md"] - observed["md"]
        pointwise.append(
            _maes(test, {name: (model.rows, e) for name, e in sectors.items()}, model=model.label, measure="pointwise")
        )
        means = {name: (model.rows, e.mean(1, keepdims=True)) for name, e in sectors.items()}
        of_means.append(_maes(test, means, model=model.label, measure="sector mean"))
    return pointwise + of_means


def table_4(test: EvaluationSet, models: list[ScoredModel], observed: Estimates) -> list[Row]:
    """How much of each sector's mean pattern deviation is explained."""
    found, truth = [], grid.pattern_deviation(observed["pointwise"])
    measures = {"r²": lambda *given: test.bootstrap.correlation(*given) ** 2, "1 - SSE/SST": test.bootstrap.explained}
    for measure, statistic in measures.items():
        for model in models:
            row: Row = {"model": model.label, "measure": measure, "note": test.why_hidden(model.rows)}
            predicted = grid.pattern_deviation(model.predicted["pointwise"])
            for name, sector in () if row["note"] else grid.FIELD_SECTORS.items():
                draws = statistic(model.rows, grid.sector_mean(predicted, sector), grid.sector_mean(truth, sector))
                row |= test.cell(model.rows, draws, name)
                row["note"] = "the values do not vary" if np.isnan(draws[0]) else row["note"]
            found.append(row)
    return found


def retest(snapshot: SiteSnapshot, sap: Table, normals: Table) -> list[Row]:
    """How much two fields of one eye differ, which no model could explain."""
    rows = query("field/retests", field_sap=sap, max_days=FIELD.settings(snapshot.settings).window_days)
    second, first = (field_values(snapshot, rows, read_normals(normals), prefix)[0] for prefix in ("", "first_"))
    test = EvaluationSet(
        rows.append_column("md_db", pa.array((first + second) / 2 @ grid.MD_WEIGHTS)), snapshot.settings.evaluation
    )
    found = []
    stages = {f"stage={stage}": members for stage, members in test.stages.items()}
    for name, members in ({"all": np.ones(len(rows), bool)} | stages).items():
        row: Row = {"subgroup": name, "note": test.why_hidden(members) if len(rows) else "no repeat fields"}
        if not row["note"]:
            (draws,) = test.bootstrap.means(members, np.abs(second - first).mean(1))
            row |= (
                {"retest_mae_db": draws[0]}
                | test.cell(members, draws / math.sqrt(2), "floor_db")
                | test.counts(members)
            )
        found.append(row)
    return found
