"""Statistics on clustered data. A patient's eyes and visits are alike, so patients are what is resampled."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

SPECIFICITY = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def numbered(labels: np.ndarray) -> np.ndarray:
    """Labels as 0, 1, 2... in order of first appearance, so that results do not depend on the pseudonyms."""
    _, first, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[places]


class Bootstrap:
    """Each statistic comes as an array: its value on the data, then its value on every resample."""

    def __init__(self, patients: np.ndarray, draws: int, seed: int = 0) -> None:
        self.patients = numbered(patients)
        count, rng = int(self.patients.max(initial=0)) + 1, np.random.default_rng(seed)
        self.weights = np.ones((draws + 1, count))
        for row in self.weights[1:]:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def count(self, rows: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(self.patients[rows])))

    def means(self, rows: np.ndarray, *values: np.ndarray) -> np.ndarray:
        """The mean of each of `values` over the chosen rows."""
        size = self.weights.shape[1]
        sums = [np.bincount(self.patients[rows], column[rows], size) for column in (np.ones(len(rows)), *values)]
        totals = np.array(sums) @ self.weights.T
        with np.errstate(invalid="ignore"):
            return totals[1:] / totals[0]

    def _moments(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        x, y = (values.astype(float) - (values[rows].mean() if rows.any() else 0) for values in (x, y))
        mx, my, xx, yy, xy = self.means(rows, x, y, x * x, y * y, x * y)
        vx, vy = (np.where(v > 1e-10, v, np.nan) for v in (xx - mx**2, yy - my**2))
        return vx, vy, xy - mx * my

    def correlation(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        vx, vy, covariance = self._moments(rows, x, y)
        return covariance / np.sqrt(vx * vy)

    def explained(self, rows: np.ndarray, predicted: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """1 - SSE/SST."""
        return 1 - self.means(rows, (predicted - observed) ** 2)[0] / self._moments(rows, predicted, observed)[1]

    def roc(self, rows: np.ndarray, scores: np.ndarray, is_case: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The area under the curve, and the sensitivity at 95% specificity. A higher score means a case."""
        order = np.flatnonzero(rows)[np.argsort(-scores[rows], kind="stable")]
        ends = np.flatnonzero(np.diff(scores[order], append=np.inf))  # tied scores make one step
        areas, sensitivities = [], []
        for weights in np.array_split(self.weights, len(self.weights) // 200 + 1):
            chosen = weights[:, self.patients[order]]
            hits, alarms = (
                np.pad((chosen * kind).cumsum(1)[:, ends], ((0, 0), (1, 0)))
                for kind in (is_case[order], ~is_case[order])
            )
            with np.errstate(invalid="ignore"):
                hits, alarms = hits / hits[:, -1:], alarms / alarms[:, -1:]
            areas.append(np.trapezoid(hits, alarms))
            best = np.where(alarms <= 1 - SPECIFICITY + 1e-12, hits, 0).max(1)
            sensitivities.append(np.where(np.isnan(areas[-1]), np.nan, best))
        return np.concatenate(areas), np.concatenate(sensitivities)


def estimate(draws: np.ndarray, patients: int) -> Estimate:
    """The value and its 95% percentile interval, widened for few patients as Student's t widens the normal's."""
    resampled = draws[1:][np.isfinite(draws[1:])]
    if patients < 2 or len(resampled) < len(draws) / 2 or not np.isfinite(draws[0]):
        return Estimate(float(draws[0]), np.nan, np.nan)
    tail = special.ndtr(np.sqrt(patients / (patients - 1)) * special.stdtrit(patients - 1, 0.025))
    return Estimate(float(draws[0]), *map(float, np.quantile(resampled, [tail, 1 - tail])))


def p_value(differences: np.ndarray, patients: int) -> float:
    """Two-sided, for a difference against 0, from its bootstrap standard error and Student's t."""
    error = np.nanstd(differences[1:], ddof=1) * np.sqrt(patients / max(patients - 1, 1))
    return (
        float(2 * special.stdtr(patients - 1, -abs(differences[0]) / error))
        if error > 0
        else 1.0
        if differences[0] == 0
        else np.nan
    )


def naive_standard_error(errors: np.ndarray) -> float:
    """As the field paper has it: every point of every field taken as independent."""
    return float(errors.std(ddof=1) / np.sqrt(errors.size)) if errors.size > 1 else np.nan


def gee_p_value(outcome: np.ndarray, patients: np.ndarray, predictor: np.ndarray | None = None) -> float:
    """Of the outcome's mean or, given a predictor, of its slope; by GEE with errors clustered by patient."""
    from statsmodels.genmod.generalized_estimating_equations import GEE

    if np.ptp(outcome) == 0 or (predictor is not None and np.ptp(predictor) == 0):
        return np.nan
    design = np.column_stack([np.ones(len(outcome)), *([] if predictor is None else [predictor - predictor.mean()])])
    with warnings.catch_warnings(action="ignore"):
        return float(GEE(outcome.astype(float), design, numbered(patients)).fit().pvalues[-1])
