import pytest

from arcuate.ml.training.schedules import restart_share


def test_the_rate_restarts_after_1_3_and_7_epochs():
    assert [restart_share(epochs) for epochs in (0, 0.5, 1, 2, 3, 5, 7)] == pytest.approx([1, 0.5, 1, 0.5, 1, 0.5, 1])
