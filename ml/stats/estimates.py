"""The one form that every model's estimates take."""

import numpy as np

# A matrix for each target, one row a pair. The field study has "pointwise" and "md"; the photo study has
# "global" and the sectors. The first is the headline.
Estimates = dict[str, np.ndarray]


def is_finite(estimates: Estimates) -> np.ndarray:
    """Which rows have a number for everything."""
    return np.all([np.isfinite(values).all(1) for values in estimates.values()], axis=0)


def headline_errors(predicted: Estimates, observed: Estimates) -> np.ndarray:
    """Each pair's mean absolute error on the headline target."""
    target = next(iter(observed))
    return np.abs(predicted[target] - observed[target]).mean(1, dtype=np.float64)
