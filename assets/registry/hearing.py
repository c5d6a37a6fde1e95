"""The evidence that a challenger must give. Errors in, a verdict out: nothing here reads a site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from arcuate.assets.registry.ledger import Verdict
from arcuate.ml.geometry import grid
from arcuate.ml.stats import statistics

DRAWS = 2000
MIN_PATIENTS_A_STAGE = 3
CONFIDENCE = 0.975  # one side of a 95% interval


class Comparison(NamedTuple):
    """One version against a rival, on the pairs where both may be judged."""

    mae: float
    rival_mae: float
    difference: statistics.Estimate  # its interval is NaN with too few patients
    margin: float
    n_patients: int

    @property
    def is_no_worse(self) -> bool:
        return self.difference.high < self.margin

    @property
    def is_clearly_better(self) -> bool:
        return self.difference.high < 0


@dataclass
class Evidence:
    """Some versions' errors on the same pairs."""

    patients: np.ndarray
    stages: np.ndarray  # as measured: places in `grid.STAGES`
    errors: Mapping[str, np.ndarray]  # by version; NaN for a patient whom it was trained on
    margin_fraction: float

    @cached_property
    def _clustered(self) -> statistics.Clustered:
        return statistics.Clustered(self.patients, DRAWS)

    def compare(self, version: str, rival: str) -> Comparison:
        differences = self.errors[version] - self.errors[rival]
        rows = ~np.isnan(differences)
        mae, rival_mae = (float(self.errors[name][rows].mean()) if rows.any() else np.nan for name in (version, rival))
        return Comparison(
            mae=mae,
            rival_mae=rival_mae,
            difference=self._clustered.mean(rows, differences),
            margin=self.margin_fraction * rival_mae,
            n_patients=self._clustered.count(rows),
        )

    def worse_stage(self, version: str, rival: str) -> str | None:
        """The gravest stage, if any, in which the version is clearly worse by more than the margin.

        The sickest eyes are few, so this is Student's t on each patient's mean, which can speak from three of them.
        """
        excess = self.errors[version] - (1 + self.margin_fraction) * self.errors[rival]
        for stage, name in reversed(list(enumerate(grid.STAGES))):
            rows = (self.stages == stage) & ~np.isnan(excess)
            owners = statistics.numbered(self.patients[rows])
            by_patient = np.bincount(owners, excess[rows]) / np.bincount(owners)
            if (count := len(by_patient)) >= MIN_PATIENTS_A_STAGE:
                standard_error = by_patient.std(ddof=1) / np.sqrt(count)
                if by_patient.mean() > special.stdtrit(count - 1, CONFIDENCE) * standard_error:
                    return name
        return None

    def best_of(self, champions: Sequence[str]) -> str:
        """The one that does best against the last, which is the present champion, of those that can be compared."""
        found = {name: self.compare(name, champions[-1]).difference for name in reversed(champions)}
        testable = {name: difference.value for name, difference in found.items() if not np.isnan(difference.high)}
        return min(testable, key=testable.__getitem__, default=champions[-1])


def hear(evidence: Evidence, challenger: str, champions: Sequence[str]) -> Verdict:
    """Whether the challenger is no worse than the champion, which comes last, and than the best of those before it."""
    champion, best = champions[-1], evidence.best_of(champions)
    against_champion, against_best = (evidence.compare(challenger, rival) for rival in (champion, best))
    if np.isnan(against_champion.difference.high):
        return Verdict(promoted=False, reason="too few validation patients to test it, so the champion stays")
    refusal = None
    for rival, words, found in (
        (champion, "the champion", against_champion),
        (best, "the best past champion", against_best),
    ):
        if not refusal and (stage := evidence.worse_stage(challenger, rival)):
            refusal = f"clearly worse than {words} in {stage} disease"
        if not refusal and not found.is_no_worse:
            refusal = f"not shown to be no worse than {words}"
    return Verdict(
        promoted=refusal is None,
        reason=refusal or "no worse than the champion",
        challenger_mae=against_champion.mae,
        champion_mae=against_champion.rival_mae,
        difference=against_champion.difference.value,
        ci_low=against_champion.difference.low,
        ci_high=against_champion.difference.high,
        margin=against_champion.margin,
        n_patients=against_champion.n_patients,
        best_champion=best,
        best_ci_high=against_best.difference.high,
        best_margin=against_best.margin,
    )


def next_yardstick(evidence: Evidence, champions: Sequence[str], yardstick: str | None) -> str:
    """The past champion that is kept, however old, for challengers to be held against.

    Only one that is clearly better takes its place. If luck were enough, the standard could slip a little each week.
    """
    best = evidence.best_of(champions)
    if yardstick is None or yardstick not in champions or evidence.compare(best, yardstick).is_clearly_better:
        return best
    return yardstick
