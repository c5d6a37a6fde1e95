"""How far an input lies from the training data, by Mahalanobis distance on a coarse description of it."""

from typing import Any

import numpy as np

SHRINKAGE = 0.05
FAR_QUANTILE = 0.99
FAR_MARGIN = 1.3


def describe_profiles(rnfl_um: np.ndarray) -> np.ndarray:
    return rnfl_um.reshape(len(rnfl_um), 16, rnfl_um.shape[1] // 16).mean(-1)


def describe_views(views: np.ndarray) -> np.ndarray:
    """Colour, light ring by ring, black surround and fine detail. A full-field image differs in all four."""
    small = views[:, ::4, ::4].astype(np.float32)
    grey = small.mean(-1) + 1
    relative = grey / grey.mean((1, 2), keepdims=True)
    side = np.linspace(-1, 1, grey.shape[1])
    ring = np.digitize(np.hypot(side[:, None], side), [0.25, 0.5, 0.8, 1.1])
    return np.column_stack(
        [
            small.mean((1, 2)) / grey.mean((1, 2))[:, None],
            *(np.log(relative[:, ring == number].mean(1) + 0.05) for number in range(5)),
            np.log(grey.mean((1, 2))),
            np.log(np.abs(np.diff(relative, axis=1)).mean((1, 2)) + 1e-3),
        ]
    )


def distances(fitted: dict[str, Any], described: np.ndarray) -> np.ndarray:
    return np.linalg.norm((described - fitted["mean"]) @ np.array(fitted["whitening"]), axis=1)


def fit(train: np.ndarray, validation: np.ndarray) -> dict[str, Any]:
    spread = train.std(0, dtype=np.float64) + 1e-6
    standard = (train - train.mean(0)) / spread
    correlation = (1 - SHRINKAGE) * standard.T @ standard / len(train) + SHRINKAGE * np.eye(len(spread))
    whitening = np.linalg.cholesky(np.linalg.inv(correlation)) / spread[:, None]
    fitted: dict[str, Any] = {
        "mean": train.mean(0).tolist(),
        "spread": spread.tolist(),
        "whitening": whitening.tolist(),
    }
    usual = max(np.quantile(distances(fitted, rows), FAR_QUANTILE) for rows in (train, validation))
    return fitted | {"far": float(FAR_MARGIN * usual)}


def is_far(fitted: dict[str, Any], described: np.ndarray) -> np.ndarray:
    return distances(fitted, described) > fitted["far"]


def shift(fitted: dict[str, Any], described: np.ndarray) -> float:
    """The largest move of any part of the description's mean, in the training data's standard deviations."""
    return float(np.abs((described.mean(0) - fitted["mean"]) / fitted["spread"]).max())
