import math
from dataclasses import replace

import pytest
import torch

from arcuate.ml.field import recipes
from arcuate.ml.field.jobs import PaperJob, TunedJob
from arcuate.ml.field.plan import FIELD_PLANS
from arcuate.ml.training import sweep
from arcuate.ml.training.loop import advance
from arcuate.ml.training.state import State

THREE_EPOCHS = {"model": "any", "variant": "", "run": 1, "seed": 0, "max_epochs": 3, "patience": 3}


@pytest.mark.parametrize("job", [PaperJob(**THREE_EPOCHS, halve_after=1), TunedJob(**THREE_EPOCHS, steps_an_epoch=5)])
def test_pausing_after_every_epoch_changes_no_weight(job, data):
    whole = State.loads(advance(job, data, saved=None, seconds=math.inf))
    saved = None
    for _ in range(3):
        saved = advance(job, data, saved, seconds=0)
    assert State.loads(saved).is_done
    torch.testing.assert_close(State.loads(saved).best, whole.best, atol=0, rtol=0)


def test_worker_processes_give_the_same_weights_and_a_finished_job_is_not_repeated(data):
    jobs = [replace(PaperJob(**THREE_EPOCHS), run=run, max_epochs=1) for run in (1, 2)]
    checkpoints = {}
    workers = sweep.LocalWorkers(data, use_processes=True)
    apart = sweep.train(jobs, workers, checkpoints)
    workers.close()
    together = sweep.train(jobs, sweep.LocalWorkers(data), {})
    torch.testing.assert_close([s.best for s in apart], [s.best for s in together], atol=0, rtol=0)
    assert apart[0].best_loss != apart[1].best_loss
    assert sweep.train(jobs, sweep.LocalWorkers(None), checkpoints)[1].seconds == apart[1].seconds


@pytest.mark.parametrize(
    ("names", "threads"), [(["retinervenet"], [3]), (["linear"], [1]), (["retinervenet", "linear"], [1, 1])]
)
def test_only_a_heavy_network_that_trains_alone_takes_more_cores(data, monkeypatch, names, threads):
    monkeypatch.setattr("arcuate.ml.field.jobs.cores", lambda: 3)
    taken = []

    def train(jobs):
        taken.extend(job.threads for job in jobs)
        return sweep.train(jobs, sweep.LocalWorkers(data), {})

    recipes.fit(names, data, replace(FIELD_PLANS["quick"], max_epochs=1), train)
    assert taken == threads
