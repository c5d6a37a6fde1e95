"""Metrics by model and subgroup, and paired differences between models, with patient-clustered intervals."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.schema import Row
from arcuate.assets.core.settings import Evaluation
from arcuate.assets.core.store import Table
from arcuate.assets.evaluation.scoring import ScoredModel
from arcuate.ml.geometry import grid
from arcuate.ml.stats import statistics
from arcuate.ml.stats.estimates import Estimates
from arcuate.ml.stats.statistics import Bootstrap

AGE_BANDS = {"under 50": (0, 50), "50-59": (50, 60), "60-69": (60, 70), "70-79": (70, 80), "80 and over": (80, 200)}
MAX_CATEGORIES = 20


def with_demographics(pairs: pa.Table, people: Table) -> pa.Table:
    """The pairs with their patients' sex and race."""
    known = people.read(["patient_key", "sex", "race"])
    places = pc.index_in(pairs["patient_key"], known["patient_key"])
    for name in ("sex", "race"):
        pairs = pairs.append_column(name, known[name].take(places).fill_null("unknown"))
    return pairs


def commonest(values: np.ndarray) -> list[str]:
    names, counts = np.unique(values.astype(str), return_counts=True)
    return names[np.argsort(-counts, kind="stable")][:MAX_CATEGORIES].tolist()


@dataclass
class EvaluationSet:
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

    def why_hidden(self, rows: np.ndarray) -> str | None:
        """Why nothing may be shown of these pairs, or None if it may."""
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


def _measures(model: ScoredModel, observed: Estimates, target: str) -> dict[str, np.ndarray]:
    truth, low, high = observed[target], model.low[target], model.high[target]
    errors = model.predicted[target] - truth
    by_point = {
        "mae": np.abs(errors),
        "bias": errors,
        "coverage": (low <= truth) & (truth <= high),
        "width": high - low,
    }
    return {name: values.mean(1) for name, values in by_point.items()}


def metrics(test: EvaluationSet, models: list[ScoredModel], observed: Estimates, **about: Any) -> list[Row]:
    """A row for each model, target, subgroup and metric. `about` is added to every row."""
    found = []
    for model, target in itertools.product(models, observed):
        measures = _measures(model, observed, target)
        groups = test.subgroups | {
            f"predicted_stage={name}": model.stage == stage for stage, name in enumerate(grid.STAGES)
        }
        shared = about | {"model": model.label, "target": target, "model_version": model.version.id}
        shared |= {"profile": model.version.metadata.profile, "is_champion": model.is_champion}
        if target not in model.version.study.subgroup_targets:
            groups = {"all": groups["all"]}
        for subgroup, members in groups.items():
            rows = members & model.rows
            # The headline stands however small the site is: it singles nobody out. The report still hides it.
            if (note := test.why_hidden(rows)) and (subgroup != "all" or not rows.any()):
                found += [shared | {"subgroup": subgroup, "metric": name, "note": note} for name in measures]
                continue
            draws = dict(zip(measures, test.bootstrap.means(rows, *measures.values()), strict=True))
            if subgroup == "all" and observed[target].shape[1] == 1:
                draws["r"] = test.bootstrap.correlation(rows, model.predicted[target][:, 0], observed[target][:, 0])
            for name, values in draws.items():
                cell = test.cell(rows, values, "value", "ci_low", "ci_high")
                note = "the values do not vary enough" if np.isnan(cell["ci_low"]) else None
                found.append(shared | {"subgroup": subgroup, "metric": name, "note": note} | cell | test.counts(rows))
    return found


def comparisons(test: EvaluationSet, models: list[ScoredModel], observed: Estimates) -> list[Row]:
    """Each two models' difference in headline MAE, on the pairs that both were scored on."""
    errors = {model.label: _measures(model, observed, next(iter(observed)))["mae"] for model in models}
    groups = {name: rows for name, rows in test.subgroups.items() if name == "all" or name.startswith("stage=")}
    found = []
    for (other, model), (subgroup, members) in itertools.product(itertools.combinations(models, 2), groups.items()):
        rows = members & model.rows & other.rows
        row: Row = {"model": model.label, "other": other.label, "subgroup": subgroup, "note": test.why_hidden(rows)}
        if not row["note"]:
            (draws,) = test.bootstrap.means(rows, errors[model.label] - errors[other.label])
            row |= (
                test.cell(rows, draws, "difference", "ci_low", "ci_high")
                | test.counts(rows)
                | {"p": statistics.p_value(draws, test.bootstrap.count(rows))}
            )
        found.append(row)
    return found
