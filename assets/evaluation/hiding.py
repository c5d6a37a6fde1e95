"""Which counts may be shown, so that no small one can be read or worked out from the rest.

This is complementary cell suppression, as statistics offices do it. For each small count it finds the cheapest other
world in which that count is very different and every sum still holds, and hides all that differs between the two.
A reader cannot tell the worlds apart, even knowing which of the hidden counts are the small ones.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

# Counts with the signs that they have in a sum whose result the reader knows: {total: 1, women: -1, men: -1}.
Sum = Mapping[Hashable, int]

NEVER_SHOWN = 0.0
_COST_OF_HIDDEN = 1e-3  # not nothing, so that no count moves without need
# What may be hidden for each step that a small count moves: first, all but the dearest; and then anything.
_REWARD, _LAST_REWARD = 2500.0, 1e7
_ENOUGH_STEPS = 3


class Count(NamedTuple):
    value: int
    worth: float = 1.0  # what a reader loses if it is hidden


def is_small(value: int | None, least: int) -> bool:
    return value is not None and 0 < value < least


def to_hide(counts: Mapping[Hashable, Count], sums: Iterable[Sum], least: int) -> set[Hashable]:
    """The counts under `least`, and those that would give one away. A zero is always shown.

    With 100 women, 40 men and 3 others in a known total, the 3 are hidden, and so are the 40.
    """
    values, worths = np.array(list(counts.values()), float).reshape(-1, 2).T
    small = (values > 0) & (values < least)
    hidden = small.copy()
    if small.any():
        worlds = _OtherWorlds(list(counts), list(sums), values, small, least=least)
        wanted = np.where(values <= least // 2, least - 1, 1) - values  # to the far end of what is small
        is_covered = ~small | (wanted == 0)
        worths = worths * (1 + np.log10(1 + values) / 20)  # of two alike, the smaller goes
        for place in np.flatnonzero(~is_covered).tolist():
            if not is_covered[place]:
                costs = np.where(hidden, 0, worths) + _COST_OF_HIDDEN
                direction = int(np.sign(wanted[place]))
                moves = worlds.cheapest(place, direction, costs, _REWARD)
                if moves[place] != wanted[place]:  # a dear count holds it back, but the other way may be open
                    back = worlds.cheapest(place, -direction, costs, _REWARD)
                    if abs(moves[place] - back[place]) >= _ENOUGH_STEPS:
                        hidden |= back != 0
                    else:
                        moves = worlds.cheapest(place, direction, costs, _LAST_REWARD)
                hidden |= moves != 0
                is_covered |= moves == wanted
    return {key for key, is_hidden in zip(counts, hidden, strict=True) if is_hidden}


class _OtherWorlds:
    """The changes to the counts that keep every sum, and leave each count as it was: zero, small or large."""

    def __init__(
        self,
        keys: list[Hashable],
        sums: list[Sum],
        values: np.ndarray,
        small: np.ndarray,
        least: int,
    ) -> None:
        places = {key: place for place, key in enumerate(keys)}
        self._signs = np.zeros((len(sums), len(keys)))
        for row, terms in zip(self._signs, sums, strict=True):
            row[[places[key] for key in terms]] = list(terms.values())
        can_move = values > 0
        self._signs[:, ~can_move] = 0
        self._most_up = np.where(small, least - 1 - values, np.inf)
        self._most_down = values - np.where(small, 1, least)

    def _linked_to(self, place: int) -> np.ndarray:
        """The counts that a chain of sums ties to this one. No other need move."""
        linked = np.arange(self._signs.shape[1]) == place
        while (wider := linked | self._signs[self._signs[:, linked].any(1)].any(0)).sum() > linked.sum():
            linked = wider
        return linked

    def cheapest(self, place: int, direction: int, costs: np.ndarray, reward_a_step: float) -> np.ndarray:
        """Each count's change, where this one goes as far in one direction as is worth the cost."""
        from scipy import optimize  # slow to import, and most commands hide nothing

        linked = self._linked_to(place)
        signs = self._signs[self._signs[:, linked].any(1)][:, linked]
        reward = reward_a_step * direction * (np.flatnonzero(linked) == place)
        # The unknowns are how far each count goes up, and then how far each goes down.
        solve = partial(
            optimize.milp,
            np.concatenate([costs[linked] - reward, costs[linked] + reward]),
            constraints=[optimize.LinearConstraint(np.hstack([signs, -signs]), lb=0, ub=0)] if len(signs) else [],
            bounds=optimize.Bounds(0, np.concatenate([self._most_up[linked], self._most_down[linked]])),
        )
        found = solve(options={"presolve": False}).x  # twice as fast, and nearly always in whole numbers anyway
        if not np.allclose(found, found.round()):
            found = solve(integrality=1).x
        up, down = found.round().reshape(2, -1)
        moves = np.zeros(len(linked))
        moves[linked] = up - down
        return moves
