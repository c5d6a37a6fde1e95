from arcuate.assets.evaluation.hiding import hide_small


def test_a_lone_small_group_is_hidden_with_the_next_smallest():
    assert hide_small([100, 40, 3, 0], 11) == [False, True, True, False]
