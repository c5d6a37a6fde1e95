import numpy as np
import pytest

from arcuate.assets.evaluation.hiding import Count, to_hide
from benchmarks.hiding import attack, random_table


@pytest.mark.parametrize(
    ("parts", "hidden"),
    [
        ([100, 40, 3, 0], {1, 2}),
        ([100, 40, 11], set()),
        ([100, 3, 4], {0, 1, 2}),  # the two would add up to a small group
        ([100, 3, 8], {1, 2}),
        ([100, 10, 10], {0, 1, 2}),  # two small counts can add up to 20 in only one way
        ([100, 11, 1], {0, 2}),  # 11 is the least that a large count can be, so it would be no cover
    ],
)
def test_the_parts_of_a_known_total(parts, hidden):
    counts = {"total": Count(sum(parts), worth=1000)} | {place: Count(part) for place, part in enumerate(parts)}
    found = to_hide(counts, [{"total": 1} | dict.fromkeys(range(len(parts)), -1)], least=11)
    assert found == hidden


def test_a_solver_recovers_small_counts_unless_their_complements_are_hidden():
    rng = np.random.default_rng(1)
    tables = [random_table(rng) for _ in range(10)]
    assert sum(attack(table, hides_complements=False).recovered for table in tables) > 10
    assert [attack(table).recovered for table in tables] == [0] * 10
