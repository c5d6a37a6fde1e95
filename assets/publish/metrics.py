"""Metrics by model and subgroup, and paired differences between models, with patient-clustered intervals."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.settings import Evaluation
from arcuate.assets.core.store import Table
from arcuate.assets.publish.predictions import Scored
from arcuate.ml.geometry import grid
from arcuate.ml.stats import statistics
from arcuate.ml.stats.estimates import Estimates
from arcuate.ml.stats.statistics import Bootstrap

AGE_BANDS = {"under 50": (0, 50), "50-59": (50, 60), "60-69": (60, 70), "70-79": (70, 80), "80 and over": (80, 200)}
MAX_CATEGORIES = 20

Row = dict[str, Any]


def with_demographics(pairs: pa.Table, people: Table) -> pa.Table:
    known = people.read(["patient_key", "sex", "race"])
    places = pc.index_in(pairs["patient_key"], known["patient_key"])
    for name in ("sex", "race"):
        pairs = pairs.append_column(name, known[name].take(places).fill_null("unknown"))
    return pairs


def commonest(values: np.ndarray) -> list[str]:
    names, counts = np.unique(values.astype(str), return_counts=True)
    return names[np.argsort(-counts, kind="stable")][:MAX_CATEGORIES].tolist()


@dataclass
class Judge:
    """The rows that a study is measured on, and the rule that small groups are not shown."""

    pairs: pa.Table
    settings: Evaluation

    def column(self, name: str) -> np.ndarray:
        return np.asarray(self.pairs[name])

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.column("patient_key").astype(str), self.settings.bootstrap_draws)

    @cached_property
    def stages(self) -> dict[str, np.ndarray]:
        md_db = self.column("md_db")
        return {name: (grid.stage(md_db) == stage) & ~np.isnan(md_db) for stage, name in enumerate(grid.STAGES)}

    @cached_property
    def subgroups(self) -> dict[str, np.ndarray]:
        age = self.column("age_years")
        groups = {"all": np.ones(len(age), bool)} | {f"stage={name}": rows for name, rows in self.stages.items()}
        for name in ("diagnosis", "sex", "race"):
            groups |= {f"{name}={value}": self.column(name) == value for value in commonest(self.column(name))}
        return groups | {f"age={name}": (age >= low) & (age < high) for name, (low, high) in AGE_BANDS.items()}

    def why_not(self, rows: np.ndarray) -> str | None:
        patients = self.bootstrap.count(rows)
        if patients < self.settings.min_group_patients:
            return f"too few patients (under {self.settings.min_group_patients})" if patients else "no patients"
        return None

    def counts(self, rows: np.ndarray) -> Row:
        return {"n_pairs": int(rows.sum()), "n_patients": self.bootstrap.count(rows)}

    def cell(self, rows: np.ndarray, draws: np.ndarray, *names: str) -> Row:
        """A statistic and its interval, under three column names; or under `x`, `x_low` and `x_high`."""
        names = names if len(names) == 3 else (names[0], f"{names[0]}_low", f"{names[0]}_high")
        return dict(zip(names, statistics.estimate(draws, self.bootstrap.count(rows)), strict=True))


def _measures(model: Scored, observed: Estimates, target: str) -> dict[str, np.ndarray]:
    truth, low, high = observed[target], model.low[target], model.high[target]
    errors = model.predicted[target] - truth
    by_point = {
        "mae": np.abs(errors),
        "bias": errors,
        "coverage": (low <= truth) & (truth <= high),
        "width": high - low,
    }
    return {name: values.mean(1) for name, values in by_point.items()}


def metrics(judge: Judge, models: list[Scored], observed: Estimates, **about: Any) -> list[Row]:
    found = []
    for model, (place, target) in itertools.product(models, enumerate(observed)):
        measures = _measures(model, observed, target)
        groups = judge.subgroups | {
            f"predicted_stage={name}": model.stage == stage for stage, name in enumerate(grid.STAGES)
        }
        shared = about | {"model": model.label, "target": target, "model_version": model.version.id}
        shared |= {"profile": model.version.about["profile"], "is_champion": model.is_champion}
        for subgroup, members in groups.items() if place == 0 or target == "md" else [("all", groups["all"])]:
            rows = members & model.rows
            # The headline stands however small the site is: it singles nobody out. The report still hides it.
            if (note := judge.why_not(rows)) and (subgroup != "all" or not rows.any()):
                found += [shared | {"subgroup": subgroup, "metric": name, "note": note} for name in measures]
                continue
            draws = dict(zip(measures, judge.bootstrap.means(rows, *measures.values()), strict=True))
            if subgroup == "all" and observed[target].shape[1] == 1:
                draws["r"] = judge.bootstrap.correlation(rows, model.predicted[target][:, 0], observed[target][:, 0])
            for name, values in draws.items():
                cell = judge.cell(rows, values, "value", "ci_low", "ci_high")
                note = "the values do not vary enough" if np.isnan(cell["ci_low"]) else None
                found.append(shared | {"subgroup": subgroup, "metric": name, "note": note} | cell | judge.counts(rows))
    return found


def comparisons(judge: Judge, models: list[Scored], observed: Estimates) -> list[Row]:
    errors = {model.label: _measures(model, observed, next(iter(observed)))["mae"] for model in models}
    groups = {name: rows for name, rows in judge.subgroups.items() if name == "all" or name.startswith("stage=")}
    found = []
    for (other, model), (subgroup, members) in itertools.product(itertools.combinations(models, 2), groups.items()):
        rows = members & model.rows & other.rows
        row: Row = {"model": model.label, "other": other.label, "subgroup": subgroup, "note": judge.why_not(rows)}
        if not row["note"]:
            (draws,) = judge.bootstrap.means(rows, errors[model.label] - errors[other.label])
            row |= (
                judge.cell(rows, draws, "difference", "ci_low", "ci_high")
                | judge.counts(rows)
                | {"p": statistics.p_value(draws, judge.bootstrap.count(rows))}
            )
        found.append(row)
    return found
