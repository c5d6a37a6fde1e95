"""90% prediction intervals by split conformal calibration, within each predicted stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from arcuate.ml.geometry import grid
from arcuate.ml.stats.estimates import Estimates

COVERAGE = 0.9
KNOTS = 24
MIN_PATIENTS_A_STAGE = 20


@dataclass(frozen=True)
class Scale:
    """How a study's estimates fall into stages of disease, and where they stop."""

    stage_target: str  # the estimate that tells the stage
    stage_bounds: tuple[float, ...] | None  # None for thirds of the validation estimates
    lowest: float


def predicted_stage(predicted: Estimates, bounds: list[float], scale: Scale) -> np.ndarray:
    """0 for the mildest stage, and 2 for the worst."""
    return grid.stage(predicted[scale.stage_target][:, 0], tuple(bounds))


def _typical_error(predicted: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean absolute error at knots along the prediction, never smaller where the prediction is worse."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(predicted, axis=None, kind="stable")
    bins = np.array_split(order, int(np.clip(len(predicted) // 20, 1, KNOTS)))
    knots, sizes = (np.array([values.ravel()[rows].mean() for rows in bins]) for values in (predicted, np.abs(errors)))
    return knots, np.maximum(isotonic_regression(sizes, increasing=False).x, 1e-6)


def calibrate(predicted: Estimates, observed: Estimates, patients: np.ndarray, scale: Scale) -> dict[str, Any]:
    """From pairs that the model was not fitted on."""
    bounds = scale.stage_bounds or np.quantile(predicted[scale.stage_target], [2 / 3, 1 / 3])
    stages = predicted_stage(predicted, list(bounds), scale)
    targets = {}
    for target, values in predicted.items():
        errors = observed[target] - values
        knots, sizes = _typical_error(values, errors)
        scores = errors / np.interp(values, knots, sizes)
        limits = []
        for stage in range(len(grid.STAGES)):
            rows = stages == stage
            if len(set(patients[rows])) < MIN_PATIENTS_A_STAGE:
                rows = np.ones_like(rows)
            # The conformal allowance for a finite sample, counted in patients since their pairs are alike.
            tail = max(1 - COVERAGE * (1 + 1 / len(set(patients[rows]))), 0) / 2
            low, high = np.quantile(scores[rows], [tail, 1 - tail])
            limits.append([min(float(low), 0), max(float(high), 0)])
        targets[target] = {"knots": knots.tolist(), "sizes": sizes.tolist(), "limits": limits}
    return {"bounds": [float(bound) for bound in bounds], "targets": targets}


def limits(calibration: dict[str, Any], predicted: Estimates, scale: Scale) -> tuple[Estimates, Estimates]:
    """Each estimate's lower and upper limit."""
    stages = predicted_stage(predicted, calibration["bounds"], scale)
    lows, highs = {}, {}
    for target, values in predicted.items():
        fitted = calibration["targets"][target]
        size = np.interp(values, fitted["knots"], fitted["sizes"])
        low, high = np.array(fitted["limits"])[stages].T[..., None]
        lows[target] = np.minimum(np.maximum(values + low * size, scale.lowest), values)
        highs[target] = values + high * size
    return lows, highs
