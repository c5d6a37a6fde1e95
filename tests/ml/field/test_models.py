import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from arcuate.ml.field import loss, models, networks, recipes
from arcuate.ml.field.jobs import PaperJob, TunedJob
from arcuate.ml.field.plan import FIELD_PLANS
from arcuate.ml.geometry import grid
from arcuate.ml.training import sweep
from arcuate.ml.training.hardware import precision
from arcuate.ml.training.loop import State, advance
from arcuate.pipelines.simulator import eyes
from benchmarks.baselines import PlainRetiNerveNet

MODELS = [*networks.NETWORKS, "retinervenet_ensemble", "tuned"]


def pairs(count, seed):
    rng, each = np.random.default_rng(seed), np.arange(count)
    visits = eyes.visits(
        rng, eyes.severities(rng, each % 4 > 0, each), each, rng.uniform(30, 85, count), np.zeros(count)
    )
    td_db = (eyes.sensitivities_db(rng, visits) - grid.normal_db(visits.age_years)).astype(np.float32)
    return models.Pairs(eyes.rnfl_um(rng, visits), visits.age_years, td_db, td_db @ grid.MD_WEIGHTS)


@pytest.fixture(scope="module")
def data():
    return models.FieldData(pairs(500, 0), pairs(150, 1), 500)


@pytest.fixture(scope="module")
def fitted(data):
    plan = replace(FIELD_PLANS["quick"], max_epochs=5, grid=(0.01, 0.99), variant_epochs=1, tuned_effort=0.3)
    return recipes.fit(MODELS, data, plan, sweep.trainer(sweep.LocalWorkers(data), {}))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_beats_the_mean_and_is_rebuilt_from_its_description(name, data, fitted):
    new = pairs(300, 2)
    rebuilt = models.build(fitted[name].architecture)
    rebuilt.load_state_dict(fitted[name].net.state_dict())
    predicted = models.predict(rebuilt, new.rnfl_um, new.age_years)
    assert np.abs(predicted["pointwise"] - new.td_db).mean() < 0.9 * np.abs(data.train.td_db.mean(0) - new.td_db).mean()
    assert np.corrcoef(predicted["md"][:, 0], new.md_db)[0, 1] > 0.6


@pytest.mark.parametrize(
    ("kind", "count", "tolerance"),
    [
        ("linear", 19_968, 0),
        ("fully_connected", 28_468, 0),
        ("convolutional", 27_840, 0.02),
        ("retinervenet", 18_864, 0.02),
    ],
)
def test_parameter_counts_are_the_papers(kind, count, tolerance):
    learned = sum(values.numel() for values in networks.FieldNet(kind).parameters() if values.requires_grad)
    assert learned == pytest.approx(count, rel=tolerance)


@pytest.mark.parametrize("kind", networks.NETWORKS)
@pytest.mark.parametrize(("half", "moves"), [(slice(0, 384), ~grid.SUPERIOR), (slice(384, 768), grid.SUPERIOR)])
def test_each_half_of_the_retina_moves_only_the_opposite_field(kind, half, moves, data, fitted):
    scans, age = data.validation.rnfl_um[:8], data.validation.age_years[:8]
    thinned = scans.copy()
    thinned[:, half] *= 0.5
    before, after = (models.predict(fitted[kind].net, values, age)["pointwise"] for values in (scans, thinned))
    assert ((before != after).any(0) == moves).all()


def test_both_halves_go_in_temporal_end_first():
    net, seen = networks.FieldNet("linear"), []
    for half in (net.superior_retina, net.inferior_retina):
        half.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, 0].item()))
    net(torch.arange(768.0)[None] + 1, torch.zeros(1))
    assert seen == [0, 767]


def test_the_loss_is_equations_2_to_6():
    # Four training pairs: two early, one at -16 (the third interval), one at -30. The second interval is empty.
    md_db = np.array([0, -1, -16, -30.0])
    costs = loss.pair_costs(md_db, md_db, alpha=0.5)
    assert costs.tolist() == [1 / 8 + 1 / 16, 1 / 8 + 1 / 16, 1 / 8 + 1 / 8, 1 / 8 + 1 / 8]
    assert loss.pair_costs(np.array([-10.0]), md_db, alpha=0.5).tolist() == [1 / 8]

    # Point 23 is at (-3, 3), so d² is 1/2; point 19 is at (-27, 3), so d² is 20.5. 2γ² is 50.
    total = sum(math.exp(-((x / 6) ** 2 + (y / 6) ** 2) / 50) for x, y in grid.XY_24_2 if (x, abs(y)) != (15, 3))
    td_errors, md_errors = torch.zeros(4, 52, dtype=torch.float64), torch.tensor([1.0, 0, 0, 4])
    td_errors[0, grid.POINTS.index(23)], td_errors[2, grid.POINTS.index(19)] = 2, -3
    field = 3 / 16 * 4 * math.exp(-0.01) / total + 1 / 4 * 9 * math.exp(-0.41) / total
    mean_deviation = 3 / 16 * 1 + 1 / 4 * 16
    found = loss.loss(td_errors, md_errors, torch.tensor(costs), torch.tensor(loss.point_costs()), beta=0.25)
    assert found.item() == pytest.approx(0.75 * field + 0.25 * mean_deviation)


def test_the_router_is_best_on_md_by_group_and_not_overall():
    stages = np.array([0, 0, 0, 0, 2])
    md_errors = np.array([[1, 1, 1, 1, 5], [2, 2, 2, 2, 2.0]])
    td_errors = np.array([[1, 1, 1, 1, 9], [2, 2, 2, 2, 8.0]])
    assert recipes.route(td_errors, md_errors, stages) == (1, [0, 0, 1])


def test_the_ensemble_answers_with_the_expert_of_the_routers_stage():
    ensemble = networks.RoutedEnsemble(router=0, experts=[1, 2, 3])
    for member, level in zip(ensemble.members, (-8, 10, 20, 30), strict=True):
        member.td_sd.zero_()
        member.td_mean.fill_(level)
    assert ensemble(torch.zeros(1, 768), torch.zeros(1))[0].unique().tolist() == [20]


def test_only_a_variant_with_beta_trains_its_md_mask(fitted):
    start = torch.tensor(grid.MD_WEIGHTS, dtype=torch.float32)
    assert torch.equal(fitted["retinervenet"].net.md_weights, start)
    assert not torch.equal(fitted["retinervenet_ensemble"].net.members[0].md_weights, start)


def test_the_fast_network_agrees_with_plain_convolutions(data, fitted):
    net, scans = fitted["retinervenet"].net, torch.tensor(data.validation.rnfl_um, dtype=torch.float32)
    plain = PlainRetiNerveNet(net)(scans, scans[:, 0])[0]
    torch.testing.assert_close(net(scans, scans[:, 0])[0], plain, atol=1e-3, rtol=0)
    with precision(True):
        assert (net(scans, scans[:, 0])[0] - plain).abs().mean() < 0.1


@pytest.mark.parametrize(
    "job", [PaperJob("r", "", 1, 0, 3, 3, halve_after=1), TunedJob("t", "", 1, 0, 3, 3, steps_an_epoch=5)]
)
def test_pausing_after_every_epoch_changes_no_weight(job, data):
    whole, saved = State.loads(advance(job, data, None, math.inf)), None
    for _ in range(3):
        saved = advance(job, data, saved, 0)
    assert State.loads(saved).is_done
    torch.testing.assert_close(State.loads(saved).best, whole.best, atol=0, rtol=0)


def test_worker_processes_give_the_same_weights_and_a_finished_job_is_not_repeated(data):
    jobs, checkpoints = [PaperJob("r", "", run, 0, 1, 1) for run in (1, 2)], {}
    workers = sweep.LocalWorkers(data, use_processes=True)
    apart = sweep.train(jobs, workers, checkpoints)
    workers.close()
    together = sweep.train(jobs, sweep.LocalWorkers(data), {})
    torch.testing.assert_close([s.best for s in apart], [s.best for s in together], atol=0, rtol=0)
    assert apart[0].best_loss != apart[1].best_loss
    assert sweep.train(jobs, sweep.LocalWorkers(None), checkpoints)[1].seconds == apart[1].seconds


def test_the_tuned_model_scores_a_scan_without_an_age(data, fitted):
    new = data.validation
    known, unknown = (
        models.predict(fitted["tuned"].net, new.rnfl_um, age)["md"] for age in (new.age_years, new.age_years * np.nan)
    )
    assert 0 < np.abs(known - unknown).mean() < 1.5
