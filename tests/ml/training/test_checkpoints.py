import logging
from contextlib import closing

import pytest
import torch

from arcuate.ml.field.data import FieldData
from arcuate.ml.field.jobs import PaperJob
from arcuate.ml.training import sweep
from arcuate.ml.training.errors import DamagedCheckpointError
from arcuate.ml.training.loop import advance
from arcuate.ml.training.state import State
from tests.ml.field.support import simulated_pairs

JOBS = [
    PaperJob(model="linear", variant="", run=run, seed=0, max_epochs=3, patience=3, kind="linear") for run in (1, 2)
]


def with_flipped_bit(saved, place):
    changed = bytearray(saved)
    changed[place] ^= 1
    return bytes(changed)


DAMAGE = {
    "flipped bit": lambda saved: with_flipped_bit(saved, len(saved) // 2),
    "cut short": lambda saved: saved[:-1],
    "empty": lambda saved: b"",
    "zeroed": lambda saved: bytes(len(saved)),
    "something else": lambda saved: b"not a checkpoint",
}


@pytest.fixture(scope="module")
def data():
    return FieldData(train=simulated_pairs(60, seed=0), validation=simulated_pairs(20, seed=1), train_patients=60)


def train_an_epoch_a_leg(data, checkpoints):
    with closing(sweep.LocalWorkers(data, leg_seconds=0)) as workers:
        return sweep.train(JOBS, workers, checkpoints)


def test_a_flipped_bit_or_a_cut_anywhere_is_noticed():
    saved = State(epochs=2, best={"weight": torch.ones(4)}).dumps()
    assert State.loads(saved).epochs == 2
    for place in range(len(saved)):
        for damaged in (with_flipped_bit(saved, place), saved[:place]):
            with pytest.raises(DamagedCheckpointError):
                State.loads(damaged)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("was_finished", [False, True])
def test_only_the_job_with_a_damaged_checkpoint_is_trained_again(damage, was_finished, data, caplog):
    checkpoints = {}
    expected = train_an_epoch_a_leg(data, checkpoints)
    saved = checkpoints["linear-1"] if was_finished else advance(JOBS[0], data, saved=None, seconds=0)
    checkpoints["linear-1"] = DAMAGE[damage](saved)

    again, untouched = train_an_epoch_a_leg(data, checkpoints)

    torch.testing.assert_close(again.best, expected[0].best, atol=0, rtol=0)
    assert untouched.seconds == expected[1].seconds
    assert State.loads(checkpoints["linear-1"]).is_done
    warnings = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert warnings == ["linear-1: its checkpoint is damaged, so it is trained again from the start"]


def test_a_sound_checkpoint_is_resumed(data, caplog):
    checkpoints = {job.name: advance(job, data, saved=None, seconds=0) for job in JOBS}
    with caplog.at_level(logging.INFO, logger="arcuate"):
        train_an_epoch_a_leg(data, checkpoints)
    assert [message.split(",")[0] for message in caplog.messages] == [
        "[1/2] linear-1: at epoch 2",
        "[1/2] linear-1: done at epoch 3",
        "[2/2] linear-2: at epoch 2",
        "[2/2] linear-2: done at epoch 3",
    ]
