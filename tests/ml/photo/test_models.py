from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from arcuate.ml.photo import backbones, models, recipes
from arcuate.ml.photo.augment import augmented
from arcuate.ml.photo.gradcam import heatmaps
from arcuate.ml.photo.jobs import restart_share
from arcuate.ml.photo.plan import PHOTO_PLANS
from arcuate.ml.training import sweep
from arcuate.ml.training.errors import TrainingError
from arcuate.ml.training.loop import State, advance, weights_of
from arcuate.pipelines.simulator import eyes, photograph
from tests.support import TINY_BACKBONE

PLAN = replace(
    PHOTO_PLANS["standard"],
    image_px=64,
    max_epochs=32,
    patience=32,
    tuned_epochs=2,
    backbone=TINY_BACKBONE,
    tuned_backbones=[TINY_BACKBONE],
)


def photos(count, seed):
    rng = np.random.default_rng(seed)
    rims, is_left = rng.uniform(100, 400, (count, 1)) * np.ones(6), rng.random(count) < 0.5
    images = [photograph.render(seed * 1000 + n, rng, rims[n], np.zeros(eyes.STEPS), is_left[n]) for n in range(count)]
    views = np.array([view for image in images for view in np.hsplit(np.asarray(image), 2)])
    return models.Photos(views, is_left.repeat(2), rims[:, :2].repeat(2, 0))


@pytest.fixture(scope="module")
def architectures():
    return {name: recipes.architecture_of(name, ["global", "t"], PLAN) for name in ("resnet34", "tuned")}


@pytest.fixture(scope="module")
def data(architectures):
    return models.PhotoData(
        photos(48, 0), photos(12, 1), {name: recipes.pretrained(a, None) for name, a in architectures.items()}
    )


@pytest.fixture(scope="module")
def fitted(architectures, data):
    return recipes.fit(architectures, PLAN, 96, sweep.trainer(sweep.LocalWorkers(data), {}))


@pytest.mark.parametrize("name", ["resnet34", "tuned"])
def test_every_model_beats_the_mean_in_either_precision(name, data, fitted):
    new = photos(16, 2)
    plain, fast = (models.predict(fitted[name].net, new.views, new.is_left, is_fast) for is_fast in (False, True))
    assert np.abs(plain - new.targets_um).mean() < 0.8 * np.abs(data.train.targets_um.mean(0) - new.targets_um).mean()
    assert np.abs(plain - fast).mean() < 0.1 * new.targets_um.std()


def test_the_tuned_model_sees_a_left_eye_as_a_right_one(data, fitted):
    views, sides = data.validation.views[:2], np.array([False, False])
    right, left = (
        models.predict(fitted["tuned"].net, views, sides),
        models.predict(fitted["tuned"].net, views[:, :, ::-1].copy(), ~sides),
    )
    np.testing.assert_allclose(right, left, atol=0.05)


def test_the_head_trains_first_and_then_every_layer(architectures, data):
    (job,) = recipes.jobs_of(architectures["resnet34"], PLAN, 96)
    name = "conv1.0.weight"
    frozen = advance(job, data, None, 0)
    for saved, is_same in ((frozen, True), (advance(job, data, frozen, 0), False)):
        assert (
            np.array_equal(State.loads(saved).weights[f"backbone.{name}"], data.pretrained["resnet34"][name]) == is_same
        )


def test_the_paper_profile_trains_a_network_a_target():
    plan = PHOTO_PLANS["paper"]
    jobs = recipes.jobs_of(recipes.architecture_of("resnet34", list("abcdefg"), plan), plan, 5000)
    assert [(job.columns, job.batch, job.is_fast) for job in jobs] == [((n,), 64, False) for n in range(7)]


def test_the_rate_restarts_after_1_3_and_7_epochs():
    assert [restart_share(epochs) for epochs in (0, 0.5, 1, 2, 3, 5, 7)] == pytest.approx([1, 0.5, 1, 0.5, 1, 0.5, 1])


def test_augmentation_flips_sideways_and_never_upside_down():
    torch.manual_seed(0)
    images = torch.zeros(200, 3, 32, 32)
    images[..., :16, :16] = 0.8
    changed = augmented(images.clone(), flips=True).mean(1)
    assert (changed[:, :16].mean((1, 2)) > changed[:, 16:].mean((1, 2))).all()
    assert 0.4 < (changed[..., :16].mean((1, 2)) > changed[..., 16:].mean((1, 2))).float().mean() < 0.6


def test_grad_cam_is_the_class_activation_map_of_a_linear_head(data, fitted):
    net = models.build(fitted["resnet34"].architecture).nets[0].eval()
    net.load_state_dict(fitted["resnet34"].net.nets[0].state_dict())
    net.head = torch.nn.Linear(net.head[1].in_features, 1)
    net.head.weight.data = -net.head.weight.data.abs()
    views, sides = data.validation.views[:1], data.validation.is_left[:1]
    by_hand = (
        (-net.head.weight[0, :, None, None] * net.feature_map(net.images(torch.tensor(views), None))[0]).sum(0).detach()
    )
    assert heatmaps(net, views, sides)[0, [0, -1], [0, -1]] == pytest.approx(
        (by_hand / by_hand.max()).numpy()[[0, -1], [0, -1]], abs=1e-4
    )


def test_weights_come_from_a_named_folder_or_not_at_all(tmp_path):
    with pytest.raises(TrainingError, match="weights_folder lacks"):
        backbones.create(TINY_BACKBONE, 64, True, tmp_path)
    (tmp_path / f"{TINY_BACKBONE}.safetensors").write_text("not weights")
    with pytest.raises(TrainingError, match="could not be loaded"):
        backbones.create(TINY_BACKBONE, 64, True, tmp_path)
    own = weights_of(backbones.create(TINY_BACKBONE, 64))
    save_file(own, tmp_path / f"{TINY_BACKBONE}.safetensors")
    torch.testing.assert_close(weights_of(backbones.create(TINY_BACKBONE, 64, True, tmp_path)), own)
    with pytest.raises(TrainingError, match="no pretrained backbone"):
        backbones.create("resnet35", 64)


@pytest.mark.parametrize(
    "backbone", ["convnext_atto.d2_in1k", "vit_tiny_patch16_224.augreg_in21k", "efficientnet_b0.ra_in1k"]
)
@pytest.mark.parametrize("name", ["resnet34", "tuned"])
def test_other_kinds_of_backbone_fit_both_models(name, backbone, data):
    plan = replace(PLAN, image_px=128, backbone=backbone, tuned_backbones=[backbone])
    net = models.build(recipes.architecture_of(name, ["global", "t"], plan))
    assert models.predict(net, data.validation.views[:2], data.validation.is_left[:2]).shape == (2, 2)
