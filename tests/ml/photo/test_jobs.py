import numpy as np
import torch

from arcuate.ml.photo import recipes
from arcuate.ml.photo.augment import augmented
from arcuate.ml.photo.plan import PHOTO_PLANS
from arcuate.ml.training.loop import advance
from arcuate.ml.training.state import State
from tests.ml.photo.support import PLAN


def test_the_head_trains_first_and_then_every_layer(architectures, data):
    (job,) = recipes.jobs_of(architectures["resnet34"], PLAN, train_views=96)
    pretrained = data.pretrained["resnet34"]["conv1.0.weight"]
    first_epoch = advance(job, data, saved=None, seconds=0)
    second_epoch = advance(job, data, saved=first_epoch, seconds=0)
    assert np.array_equal(State.loads(first_epoch).weights["backbone.conv1.0.weight"], pretrained)
    assert not np.array_equal(State.loads(second_epoch).weights["backbone.conv1.0.weight"], pretrained)


def test_the_paper_profile_trains_a_network_a_target():
    plan = PHOTO_PLANS["paper"]
    jobs = recipes.jobs_of(recipes.architecture_of("resnet34", list("abcdefg"), plan), plan, train_views=5000)
    assert [(job.columns, job.batch, job.is_fast) for job in jobs] == [((n,), 64, False) for n in range(7)]


def test_augmentation_flips_sideways_and_never_upside_down():
    torch.manual_seed(0)
    images = torch.zeros(200, 3, 32, 32)
    images[..., :16, :16] = 0.8
    changed = augmented(images.clone(), flips=True).mean(1)
    assert (changed[:, :16].mean((1, 2)) > changed[:, 16:].mean((1, 2))).all()
    assert 0.4 < (changed[..., :16].mean((1, 2)) > changed[..., 16:].mean((1, 2))).float().mean() < 0.6
