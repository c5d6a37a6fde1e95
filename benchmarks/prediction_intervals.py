"""How often a 90% prediction interval covers a new eye. Run: python -m benchmarks.prediction_intervals"""

from pathlib import Path

import numpy as np

from arcuate.assets.studies.field.study import FIELD
from arcuate.ml.stats import intervals
from benchmarks.common import main

SIZES = (1, 3, 10, 25, 100, 1300)  # patients in each half of the validation split
POINTS = 52


def scored(rng: np.random.Generator, patients: int) -> intervals.Scored:
    """Estimates whose errors are skewed, grow with disease, and are alike within a patient."""
    owners = np.repeat(np.arange(patients), rng.geometric(0.35, patients))
    md_db = -np.minimum(rng.exponential(4, patients), 20)[owners, None]
    spread_db = 1 - md_db / 6
    md_error_db = spread_db * (1 - rng.gamma(2, 0.5, patients)[owners, None] + 0.3 * rng.normal(size=md_db.shape))
    td_error_db = md_error_db + spread_db * (1 - rng.gamma(2, 0.5, (len(owners), POINTS)))
    predicted = {"pointwise": md_db + rng.normal(size=td_error_db.shape), "md": md_db}
    observed = {"pointwise": predicted["pointwise"] + td_error_db, "md": md_db + md_error_db}
    return intervals.Scored(predicted, FIELD.scale.bounded(observed), owners)


def coverage(rng: np.random.Generator, size: int, trials: int) -> dict[str, float]:
    """By target, averaged over calibrations."""
    new, covered = scored(rng, 1000), []
    for _ in range(trials):
        calibration = intervals.calibrate(scored(rng, size), scored(rng, size), FIELD.scale)
        lows, highs = intervals.limits(calibration, new.predicted, FIELD.scale)
        covered.append(
            [np.mean((lows[name] <= truth) & (truth <= highs[name])) for name, truth in new.observed.items()]
        )
    return dict(zip(new.observed, np.mean(covered, axis=0).round(3).tolist(), strict=True))


def by_size(work: Path) -> None:
    """coverage over 400 calibrations, by the number of patients who calibrate"""
    for size in SIZES:
        print(size, coverage(np.random.default_rng(size), size, trials=400), flush=True)


if __name__ == "__main__":
    main({"by_size": by_size})
