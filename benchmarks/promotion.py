"""How often a challenger is promoted, where the truth is known. Run: python -m benchmarks.promotion"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from arcuate.assets.registry import hearing
from benchmarks.common import main

MARGIN = 0.02
STAGE_SHARES = (0.71, 0.14, 0.15)
STAGE_MAE_DB = np.array([3.0, 6.0, 10.0])
SIZES = (15, 50, 250, 1300)  # patients in half of the validation split: a tenth of a registry's


class Patients:
    """Some validation patients, and the errors of any model on them."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng = rng
        self.owners = np.repeat(np.arange(count), rng.geometric(0.35, count))
        self.stages = rng.choice(3, count, p=STAGE_SHARES)[self.owners]
        self._difficulty = STAGE_MAE_DB[self.stages] * self._factors(sigma=0.35)

    def _factors(self, sigma: float) -> np.ndarray:
        """With a mean of 1, and half of their spread shared within a patient."""
        by_patient, by_pair = self.rng.normal(size=(2, len(self.owners)))
        return np.exp(sigma * (by_patient[self.owners] + by_pair) / np.sqrt(2) - sigma**2 / 2)

    def errors(self, quality: float | Sequence[float], sigma: float = 0.08) -> np.ndarray:
        """Of a model whose true MAE is `quality` times the usual one, in all stages or in each."""
        return self._difficulty * np.broadcast_to(quality, 3)[self.stages] * self._factors(sigma)

    def evidence(self, qualities: dict[str, float | Sequence[float]]) -> hearing.Evidence:
        errors = {name: self.errors(quality) for name, quality in qualities.items()}
        return hearing.Evidence(self.owners, self.stages, errors, MARGIN)


def promoted_share(
    rng: np.random.Generator, size: int, quality: float | Sequence[float], trials: int, picked_among: int = 1
) -> float:
    """`picked_among` is how many like models the challenger is the best of, on the very patients who then test it."""
    verdicts = []
    for _ in range(trials):
        names = [f"model {number}" for number in range(picked_among)]
        evidence = Patients(rng, size).evidence({"champion": 1.0} | dict.fromkeys(names, quality))
        challenger = min(names, key=lambda name: evidence.errors[name].mean())
        verdicts.append(hearing.hear(evidence, challenger, ["champion"]).promoted)
    return float(np.mean(verdicts))


def loss_after(rng: np.random.Generator, size: int, weeks: int, keeps_past: bool = True, kept: int = 3) -> float:
    """How much worse the last champion is than the first, if each week's challenger is 1% worse than the champion."""
    qualities, champions, yardstick = {"0": 1.0}, ["0"], None
    for week in map(str, range(1, weeks + 1)):
        qualities[week] = 1.01 * qualities[champions[-1]]
        rivals = (
            [name for name in champions if name in (yardstick, *champions[-kept - 1 :])]
            if keeps_past
            else champions[-1:]
        )
        evidence = Patients(rng, size).evidence({name: qualities[name] for name in (*rivals, week)})
        if hearing.hear(evidence, week, rivals).promoted:
            champions.append(week)
            rivals = [*rivals, week]
        yardstick = hearing.next_yardstick(evidence, rivals, yardstick)
    return qualities[champions[-1]] - 1


# 5% better over all, and 20% worse in advanced disease.
FAILS_THE_SICKEST = (0.80, 0.85, 1.20)


def single_hearings(work: Path) -> None:
    """the share of challengers that are promoted, of 1,000, by the number of patients who test them"""
    rng = np.random.default_rng(0)
    cases = {
        "10% better": (0.9, 1),
        "equal": (1.0, 1),
        "2% worse: at the margin": (1 + MARGIN, 1),
        "the same, if the best of six were picked on those patients": (1 + MARGIN, 6),
        "5% better over all, 20% worse in advanced disease": (FAILS_THE_SICKEST, 1),
    }
    for name, (quality, picked_among) in cases.items():
        print(name, {size: promoted_share(rng, size, quality, 1000, picked_among) for size in SIZES}, flush=True)


def a_year_of_weeks(work: Path) -> None:
    """the loss after 52 challengers that are each 1% worse: its mean and its most, of 20 years"""
    rng = np.random.default_rng(1)
    for keeps_past in (True, False):
        for size in SIZES:
            losses = [loss_after(rng, size, 52, keeps_past) for _ in range(20)]
            rule = "against the best past champion too" if keeps_past else "against the champion alone"
            print(f"{rule}, {size} patients: {np.mean(losses):.1%}, {max(losses):.1%}", flush=True)


if __name__ == "__main__":
    main({"single_hearings": single_hearings, "a_year_of_weeks": a_year_of_weeks})
