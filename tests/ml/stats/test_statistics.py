import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics

from arcuate.ml.stats import statistics
from arcuate.ml.stats.statistics import Bootstrap, estimate


def clustered(rng, patients=60):
    """Each row's patient, an x and a y that correlate at 0.6 and are alike within a patient, and a mask of all rows."""
    owners = np.repeat(np.arange(patients), rng.integers(1, 8, patients))
    x, noise = (rng.normal(size=patients)[owners] * 0.8 + 0.6 * rng.normal(size=len(owners)) for _ in range(2))
    return owners, x, 0.6 * x + 0.8 * noise, np.ones(len(owners), bool)


def test_each_statistic_matches_its_reference_on_the_data_and_on_a_resample():
    owners, x, y, everyone = clustered(np.random.default_rng(0))
    bootstrap = Bootstrap(owners, draws=10)
    is_case = y > 0
    scores = x.round(1)  # with ties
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
    rng = np.random.default_rng(2)
    covered = []
    rejected = []
    for _ in range(400):
        owners, x, y, rows = clustered(rng)
        bootstrap = Bootstrap(owners, draws=300)
        is_case = owners % 2 == 0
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
