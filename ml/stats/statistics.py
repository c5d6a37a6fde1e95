"""Statistics on clustered data. A patient's eyes and visits are alike, so patients are what is resampled."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

SPECIFICITY = 0.95
INTERVAL_TAIL = 0.025  # on each side of a 95% interval
MIN_VARIANCE = 1e-10  # under this, a variance is only rounding error
ROUNDING = 1e-12
ROC_DRAWS_AT_A_TIME = 200  # bounds the memory


class Estimate(NamedTuple):
    """A value and its 95% interval, whose limits are NaN where the data cannot give them."""

    value: float
    low: float
    high: float


class _Moments(NamedTuple):
    x_variance: np.ndarray
    y_variance: np.ndarray
    covariance: np.ndarray


def numbered(labels: np.ndarray) -> np.ndarray:
    """Labels as 0, 1, 2... in order of first appearance, so that results do not depend on the pseudonyms.

    For example, ["z", "a", "z"] gives [0, 1, 0].
    """
    _, first_rows, sorted_numbers = np.unique(labels, return_index=True, return_inverse=True)
    rank_of_first_row = np.argsort(np.argsort(first_rows))
    return rank_of_first_row[sorted_numbers]


class Bootstrap:
    """Resamples of patients, drawn once and shared by every statistic, so that two models can be compared in pairs.

    `patients` gives each row's patient, and each method's `rows` is a mask that chooses among those rows.
    Each statistic comes as an array: its value on the data, then its value on every resample.
    """

    def __init__(self, patients: np.ndarray, draws: int, seed: int = 0) -> None:
        self.patients = numbered(patients)
        count = int(self.patients.max(initial=0)) + 1
        rng = np.random.default_rng(seed)
        # How often each patient (column) is in each resample (row). The first row is the data itself.
        self.weights = np.ones((draws + 1, count))
        for resample in self.weights[1:]:
            resample[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def count(self, rows: np.ndarray) -> int:
        """How many patients the chosen rows have."""
        return int(np.count_nonzero(np.bincount(self.patients[rows])))

    def means(self, rows: np.ndarray, *values: np.ndarray) -> np.ndarray:
        """The mean of each of `values` over the chosen rows."""
        sums_by_patient = [
            np.bincount(self.patients[rows], weights=column[rows], minlength=self.weights.shape[1])
            for column in (np.ones(len(rows)), *values)
        ]
        totals = np.array(sums_by_patient) @ self.weights.T
        row_counts = totals[0]
        with np.errstate(invalid="ignore"):
            return totals[1:] / row_counts

    def _moments(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> _Moments:
        x = _centred(x, rows)
        y = _centred(y, rows)
        mean_x, mean_y, mean_xx, mean_yy, mean_xy = self.means(rows, x, y, x * x, y * y, x * y)
        return _Moments(
            x_variance=_nan_if_none(mean_xx - mean_x**2),
            y_variance=_nan_if_none(mean_yy - mean_y**2),
            covariance=mean_xy - mean_x * mean_y,
        )

    def correlation(self, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Pearson's r."""
        moments = self._moments(rows, x, y)
        return moments.covariance / np.sqrt(moments.x_variance * moments.y_variance)

    def explained(self, rows: np.ndarray, predicted: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """R², the share of the observed variance that the predictions explain: 1 - SSE/SST."""
        (mean_squared_error,) = self.means(rows, (predicted - observed) ** 2)
        return 1 - mean_squared_error / self._moments(rows, x=predicted, y=observed).y_variance

    def roc(self, rows: np.ndarray, scores: np.ndarray, is_case: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The area under the curve, and the sensitivity at 95% specificity. A higher score means a case."""
        highest_first = np.flatnonzero(rows)[np.argsort(-scores[rows], kind="stable")]
        step_ends = np.flatnonzero(np.diff(scores[highest_first], append=np.inf))  # tied scores make one step
        is_case = is_case[highest_first]
        areas = []
        sensitivities = []
        for weights in np.array_split(self.weights, len(self.weights) // ROC_DRAWS_AT_A_TIME + 1):
            row_weights = weights[:, self.patients[highest_first]]
            hit_rates = _cumulative_shares(np.where(is_case, row_weights, 0), step_ends)
            alarm_rates = _cumulative_shares(np.where(is_case, 0, row_weights), step_ends)
            area = np.trapezoid(hit_rates, alarm_rates)
            is_specific = alarm_rates <= 1 - SPECIFICITY + ROUNDING
            sensitivity = np.where(is_specific, hit_rates, 0).max(1)
            areas.append(area)
            sensitivities.append(np.where(np.isnan(area), np.nan, sensitivity))
        return np.concatenate(areas), np.concatenate(sensitivities)


def _centred(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Without this, a variance would be the small difference of two large numbers."""
    return values.astype(float) - (values[rows].mean() if rows.any() else 0)


def _nan_if_none(variance: np.ndarray) -> np.ndarray:
    return np.where(variance > MIN_VARIANCE, variance, np.nan)


def _cumulative_shares(weights: np.ndarray, step_ends: np.ndarray) -> np.ndarray:
    """For each resample: 0, then the share of its weight up to the end of each step."""
    totals = np.pad(weights.cumsum(1)[:, step_ends], ((0, 0), (1, 0)))
    with np.errstate(invalid="ignore"):
        return totals / totals[:, -1:]


def estimate(draws: np.ndarray, patients: int) -> Estimate:
    """The value and its 95% percentile interval, widened for few patients as Student's t widens the normal's."""
    value = float(draws[0])
    resampled = draws[1:][np.isfinite(draws[1:])]
    if patients < 2 or len(resampled) < len(draws) / 2 or not np.isfinite(value):
        return Estimate(value, low=np.nan, high=np.nan)
    t_quantile = special.stdtrit(patients - 1, INTERVAL_TAIL)
    tail = special.ndtr(np.sqrt(patients / (patients - 1)) * t_quantile)
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return Estimate(value, low=float(low), high=float(high))


def p_value(differences: np.ndarray, patients: int) -> float:
    """Two-sided, for a difference against 0, from its bootstrap standard error and Student's t."""
    difference = differences[0]
    standard_error = np.nanstd(differences[1:], ddof=1) * np.sqrt(patients / max(patients - 1, 1))
    if standard_error > 0:
        return float(2 * special.stdtr(patients - 1, -abs(difference) / standard_error))
    return 1.0 if difference == 0 else np.nan


def naive_standard_error(errors: np.ndarray) -> float:
    """As the field paper has it: every point of every field taken as independent."""
    return float(errors.std(ddof=1) / np.sqrt(errors.size)) if errors.size > 1 else np.nan


def gee_p_value(outcome: np.ndarray, patients: np.ndarray, predictor: np.ndarray | None = None) -> float:
    """The p-value of the outcome's mean or, given a predictor, of its slope.

    It is by generalised estimating equations (GEE): a regression whose errors are clustered by patient.
    """
    from statsmodels.genmod.generalized_estimating_equations import GEE  # slow to import, and seldom needed

    if np.ptp(outcome) == 0 or (predictor is not None and np.ptp(predictor) == 0):
        return np.nan
    columns = [np.ones(len(outcome))]
    if predictor is not None:
        columns.append(predictor - predictor.mean())
    with warnings.catch_warnings(action="ignore"):
        regression = GEE(endog=outcome.astype(float), exog=np.column_stack(columns), groups=numbered(patients))
        return float(regression.fit().pvalues[-1])
