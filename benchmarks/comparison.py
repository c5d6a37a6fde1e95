"""One model's error against another's, with a 95% interval over patients and seeds.

A table of errors has a row for each test pair of each seed: `seed`, `patient`, and a column of errors for each model.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 2000
MIN_PATIENTS = 10


class Difference(NamedTuple):
    """In percent of the baseline's error. Below zero, the model is the better."""

    percent: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        figures = f"{self.percent:+.1f}% ({self.low:+.1f} to {self.high:+.1f})"
        return figures if self.is_clear else f"{figures}, no clear difference"


def difference(errors: pd.DataFrame, model: str, baseline: str) -> Difference:
    """Patients and seeds are both resampled. A patient who is tested under several seeds is drawn for all at once."""
    sums = errors.groupby(["patient", "seed"])[[model, baseline]].sum().unstack(fill_value=0)
    patients, seeds = sums[model].shape
    if seeds < 2:
        raise ValueError("An interval over seeds needs at least two.")

    def percent(patient_counts: np.ndarray, seed_counts: np.ndarray) -> np.ndarray:
        ours, theirs = ((patient_counts @ sums[name].to_numpy() * seed_counts).sum(-1) for name in (model, baseline))
        return 100 * (ours[theirs > 0] / theirs[theirs > 0] - 1)  # a resample of a rare stage may be empty

    rng = np.random.default_rng(0)
    drawn_patients, drawn_seeds = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in (patients, seeds))
    estimate = percent(np.ones((1, patients)), np.ones(seeds)).item()
    # Resampling a few seeds understates their variance, and leaves it uncertain: hence n / (n - 1), and Welch's t.
    resampled_seed_variance = percent(np.ones(patients), drawn_seeds).var()
    seed_variance = resampled_seed_variance * seeds / (seeds - 1)
    variance = percent(drawn_patients, drawn_seeds).var() - resampled_seed_variance + seed_variance
    degrees = (seeds - 1) * (variance / seed_variance) ** 2 if seed_variance else np.inf
    half_width = stats.t.ppf(0.975, min(degrees, patients - 1)) * np.sqrt(variance)
    return Difference(estimate, estimate - half_width, estimate + half_width)


def report(errors: pd.DataFrame, models: list[str], baseline: str) -> None:
    """Print the models' errors against the baseline's: by seed, overall, and by `stage` if the table has it."""
    print(errors.groupby("seed")[[baseline, *models]].mean().round(3).to_string())
    groups = {"all": errors}
    if "stage" in errors:
        groups |= dict(iter(errors.groupby("stage", observed=True)))
    for model in models:
        for name, rows in groups.items():
            means = f"{model} {rows[model].mean():.2f}, {baseline} {rows[baseline].mean():.2f}"
            is_enough = rows.patient.nunique() >= MIN_PATIENTS and rows.seed.nunique() > 1
            verdict = difference(rows, model, baseline) if is_enough else "too few to compare"
            print(f"{name}: {means}: {verdict}", flush=True)
