"""How often a challenger is promoted, where the truth is known. Run: python -m benchmarks.promotion"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from arcuate.assets.registry import hearing
from benchmarks.common import main

MARGIN = 0.02
STAGE_SHARES = (0.71, 0.14, 0.15)
STAGE_MAE_DB = np.array([3.0, 6.0, 10.0])
SIZES = (15, 50, 250, 1300)  # patients in half of the validation split: a tenth of a registry's
KEPT_CHAMPIONS = 4

# A challenger's MAE as a multiple of the champion's, in early, moderate and advanced disease.
ALL_WORSE = (1.01, 1.01, 1.01)
TRADES_THE_SICKEST = (0.988, 0.988, 1.015)
FAILS_THE_SICKEST = (0.80, 0.85, 1.20)  # 5% better over all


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


def loss_after(
    rng: np.random.Generator, size: int, weeks: int, change: Sequence[float] = ALL_WORSE, keeps_past: bool = True
) -> np.ndarray:
    """By stage, the last champion's loss against the first, if each challenger is its champion times `change`."""
    qualities, champions, yardsticks = {"0": np.ones(3)}, ["0"], dict[str, str]()
    for week in map(str, range(1, weeks + 1)):
        qualities[week] = qualities[champions[-1]] * change
        kept = {*yardsticks.values(), *champions[-KEPT_CHAMPIONS:]} if keeps_past else {champions[-1]}
        rivals = [name for name in champions if name in kept]
        evidence = Patients(rng, size).evidence({name: qualities[name] for name in (*rivals, week)})
        if hearing.hear(evidence, week, rivals).promoted:
            champions.append(week)
            rivals.append(week)
        yardsticks = hearing.next_yardsticks(evidence, rivals, yardsticks)
    return qualities[champions[-1]] - 1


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
    """the loss in advanced disease after 52 challengers: its mean and its most, of 20 years"""
    rng = np.random.default_rng(1)
    for change, keeps_past in itertools.product((ALL_WORSE, TRADES_THE_SICKEST), (True, False)):
        losses = [[loss_after(rng, size, 52, change, keeps_past)[-1] for _ in range(20)] for size in SIZES]
        rule = "against past champions too" if keeps_past else "against the champion alone"
        print(change, rule, [f"{np.mean(found):.1%} ({max(found):.1%})" for found in losses], flush=True)


if __name__ == "__main__":
    main({"single_hearings": single_hearings, "a_year_of_weeks": a_year_of_weeks})
