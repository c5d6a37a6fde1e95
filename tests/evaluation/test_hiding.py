import numpy as np
import pytest

from arcuate.assets.evaluation.groups import blank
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


def test_a_dear_total_stays_while_the_small_count_has_room_and_goes_when_it_has_none():
    for small, hidden in ((4, {"large", "small"}), (1, {"total", "small"})):
        counts = {"total": Count(11 + small, worth=3000), "large": Count(11), "small": Count(small)}
        assert to_hide(counts, [{"total": 1, "large": -1, "small": -1}], least=11) == hidden


def test_a_share_of_a_hidden_count_does_not_tell_what_it_was_divided_by():
    row = {"sensitivity_observed": 40 / 54, "sensitivity_predicted": 35 / 54, "observed_um": 6101 / 29, "p": 0.00412}
    blank(row, "sensitivity_observed")
    assert row == {"sensitivity_observed": 0.75, "sensitivity_predicted": 0.65, "observed_um": 210.4, "p": 0.0041}


def test_a_solver_recovers_small_counts_unless_their_complements_are_hidden():
    rng = np.random.default_rng(1)
    tables = [random_table(rng) for _ in range(10)]
    assert sum(attack(table, hides_complements=False).recovered for table in tables) > 10
    assert [attack(table).recovered for table in tables] == [0] * 10
