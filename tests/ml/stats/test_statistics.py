import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics

from arcuate.ml.geometry import grid
from arcuate.ml.stats import intervals, novelty, statistics
from arcuate.ml.stats.statistics import Bootstrap, estimate


def clustered(rng, patients=60):
    owners = np.repeat(np.arange(patients), rng.integers(1, 8, patients))
    x, noise = (rng.normal(size=patients)[owners] * 0.8 + 0.6 * rng.normal(size=len(owners)) for _ in range(2))
    return owners, x, 0.6 * x + 0.8 * noise, np.ones(len(owners), bool)


def test_each_statistic_matches_its_reference_on_the_data_and_on_a_resample():
    owners, x, y, everyone = clustered(np.random.default_rng(0))
    bootstrap, is_case, scores = Bootstrap(owners, 10), y > 0, x.round(1)  # with ties
    rows = everyone & (owners % 5 > 0)
    area, sensitivity = bootstrap.roc(rows, scores, is_case)
    for draw in (0, 7):
        taken = np.repeat(np.arange(len(x)), (bootstrap.weights[draw, owners] * rows).astype(int))
        assert bootstrap.means(rows, np.abs(x - y))[0, draw] == pytest.approx(
            metrics.mean_absolute_error(y[taken], x[taken])
        )
        assert bootstrap.correlation(rows, x, y)[draw] == pytest.approx(stats.pearsonr(x[taken], y[taken])[0])
        assert bootstrap.explained(rows, x, y)[draw] == pytest.approx(metrics.r2_score(y[taken], x[taken]))
        assert area[draw] == pytest.approx(metrics.roc_auc_score(is_case[taken], scores[taken]))
        alarms, hits, _ = metrics.roc_curve(is_case[taken], scores[taken], drop_intermediate=False)
        assert sensitivity[draw] == pytest.approx(hits[alarms <= 0.05].max())
    assert statistics.naive_standard_error(np.stack([x, y])) == pytest.approx(stats.sem(np.concatenate([x, y])))


def test_gee_matches_least_squares_with_clustered_errors():
    owners, x, y, _ = clustered(np.random.default_rng(1), 15)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": owners, "use_correction": False}}
    assert statistics.gee_p_value(y, owners) == pytest.approx(sm.OLS(y, np.ones(len(y))).fit(**options).pvalues[0])
    assert statistics.gee_p_value(y, owners, x) == pytest.approx(
        sm.OLS(y, sm.add_constant(x)).fit(**options).pvalues[1]
    )


def test_intervals_cover_95_percent_on_clustered_data_where_ignoring_clusters_does_not():
    rng, covered, rejected = np.random.default_rng(2), [], []
    for _ in range(400):
        owners, x, y, rows = clustered(rng)
        bootstrap, is_case = Bootstrap(owners, 300), owners % 2 == 0
        found = {
            np.sqrt(2 / np.pi): bootstrap.means(rows, np.abs(x))[0],
            0.6: bootstrap.correlation(rows, x, y),
            stats.norm.cdf(1 / np.sqrt(2)): bootstrap.roc(rows, x + is_case, is_case)[0],
            0: Bootstrap(np.arange(len(x)), 300).means(rows, x)[0],
        }
        covered.append([estimate(draws, 60).low < truth < estimate(draws, 60).high for truth, draws in found.items()])
        rejected.append(statistics.p_value(bootstrap.means(rows, x - y)[0], 60) < 0.05)
    *ours, naive = np.mean(covered, 0)
    assert ours == pytest.approx([0.95] * 3, abs=0.03)
    assert naive < 0.8
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.03)


def test_values_that_do_not_vary_give_no_number():
    owners, x, _, rows = clustered(np.random.default_rng(3))
    assert np.isnan(estimate(Bootstrap(owners, 100).correlation(rows, x, x * 0 + 3), 60)).all()
    assert np.isnan(statistics.gee_p_value(x * 0, owners))


def test_prediction_intervals_cover_90_percent_in_each_stage_and_widen_with_disease():
    def sample(rng):
        md = -rng.exponential(6, (6000, 1))
        predicted = {"pointwise": md + rng.normal(size=(6000, 52)), "md": md}
        return predicted, {
            name: values - (1 - md / 4) * (rng.gamma(2, 0.7, values.shape) - 1) for name, values in predicted.items()
        }

    rng = np.random.default_rng(4)
    calibration = intervals.calibrate(*sample(rng), np.arange(6000))
    predicted, observed = sample(rng)
    lows, highs = intervals.limits(calibration, predicted)
    stages = grid.stage(predicted["md"][:, 0])
    for name, truth in observed.items():
        inside, width = (lows[name] <= truth) & (truth <= highs[name]), highs[name] - lows[name]
        assert [inside[stages == s].mean() for s in range(3)] == pytest.approx([0.9] * 3, abs=0.04)
        assert (np.diff([width[stages == s].mean() for s in range(3)]) > 0).all()


def test_novelty_flags_what_breaks_the_correlations():
    rng = np.random.default_rng(5)
    usual = rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 4))
    fitted = novelty.fit(usual[:1000], usual[1000:2000])
    assert novelty.is_far(fitted, usual[2000:]).mean() < 0.01
    assert novelty.is_far(fitted, np.array([[1.5, -1.5, 1.5, -1.5]])).all()
