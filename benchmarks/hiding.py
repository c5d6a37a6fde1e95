"""How many small counts a solver can recover from a table with its totals. Run: python -m benchmarks.hiding"""

import itertools
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize

from arcuate.assets.evaluation import hiding
from benchmarks.common import main

LEAST = 11


def could_be(target: np.ndarray, sums: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[int, int]:
    """The least and the most that a count may be, to a reader who knows each of `sums` to lie within its limits.

    `target` and each row of `sums` say which of some unknown whole numbers they add up.
    """
    known = optimize.LinearConstraint(sums, lows, highs)
    least, most = (sign * optimize.milp(sign * target, constraints=known, integrality=1).fun for sign in (1, -1))
    return round(least), round(most)


class Outcome(NamedTuple):
    small: int
    recovered: int
    also_hidden: int  # counts that are not small themselves
    counts: int


def attack(table: np.ndarray, hides_complements: bool = True) -> Outcome:
    """On a table with all its margins. The reader even knows which of the hidden counts are the small ones."""
    keys = list(itertools.product(*([None, *range(size)] for size in table.shape)))  # None stands for a total
    places = np.indices(table.shape).reshape(table.ndim, -1).T
    members = np.array(
        [
            [all(want in (None, have) for want, have in zip(key, place, strict=True)) for place in places]
            for key in keys
        ],
        float,
    )
    values = members @ table.ravel()
    is_small = (values > 0) & (values < LEAST)
    is_hidden = is_small
    if hides_complements:
        counts: dict[Hashable, hiding.Count] = {
            key: hiding.Count(int(value), 10.0 ** key.count(None)) for key, value in zip(keys, values, strict=True)
        }
        sums: list[hiding.Sum] = [
            {key: 1} | {(*key[:axis], part, *key[axis + 1 :]): -1 for part in range(table.shape[axis])}
            for key in keys
            for axis in range(table.ndim)
            if key[axis] is None
        ]
        hidden = hiding.to_hide(counts, sums, LEAST)
        is_hidden = np.array([key in hidden for key in keys])
    lows = np.where(is_small, 1, np.where(is_hidden, LEAST, values))
    highs = np.where(is_small, LEAST - 1, np.where(is_hidden, np.inf, values))
    ranges = [could_be(target, members, lows, highs) for target in members[is_small]]
    return Outcome(
        small=len(ranges),
        recovered=len([least for least, most in ranges if least == most]),
        also_hidden=int(np.sum(is_hidden & ~is_small)),
        counts=len(keys),
    )


def random_table(rng: np.random.Generator) -> np.ndarray:
    """Two or three ways, of 100 to 3,000 patients in unequal groups."""
    shares = [rng.dirichlet(np.ones(rng.integers(2, 5))) for _ in range(rng.integers(2, 4))]
    cells = np.prod(np.meshgrid(*shares, indexing="ij"), axis=0)
    return rng.multinomial(rng.integers(100, 3000), cells.ravel()).reshape(cells.shape)


def tables(work: Path) -> None:
    """over 300 random tables with their margins"""
    for hides_complements in (False, True):
        rng = np.random.default_rng(0)
        outcomes = [attack(random_table(rng), hides_complements) for _ in range(300)]
        print(
            "with complements" if hides_complements else "small counts alone",
            Outcome(*np.sum(outcomes, axis=0).tolist()),
        )


if __name__ == "__main__":
    main({"tables": tables})
