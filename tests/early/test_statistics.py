"""The pure statistics, against scipy, scikit-learn and known distributions."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from scorewatch.stats import drift
from scorewatch.stats.calibration import calibration_of
from scorewatch.stats.changes import find_changes
from scorewatch.stats.curves import sketch_of
from scorewatch.stats.delay import half_wait, learn_delay
from scorewatch.stats.estimates import auc_reader, evidence, fixed_estimate

EDGES = np.append(0, np.geomspace(0.1, 30, 67))


def cohorts_of(draw, days=45, size=2000):
    """Daily cohorts, oldest first, each showing only the labels that it is old enough for."""
    ages = np.arange(days, 0, -1.0)
    delays = [draw(size, day) for day in range(days)]
    return np.array(
        [np.histogram(d[d <= age], EDGES)[0] for d, age in zip(delays, ages, strict=True)], float
    ), ages


def test_young_cohorts_do_not_make_the_delay_look_short():
    rng = np.random.default_rng(0)
    labels, ages = cohorts_of(lambda size, day: rng.gamma(2, 5, size))
    truth = stats.gamma(2, scale=5).cdf(EDGES) / stats.gamma(2, scale=5).cdf(30)
    curve = learn_delay(labels, ages, EDGES)
    plain = np.append(0, labels.sum(axis=0).cumsum() / labels.sum())
    assert np.abs(curve.share - truth).max() < 0.01 < 0.05 < np.abs(plain - truth).max()
    assert curve.overdispersion.max() < 0.01


def test_a_weekly_batch_shows_as_overdispersion():
    rng = np.random.default_rng(0)
    labels, ages = cohorts_of(lambda size, day: 7 - day % 7 - rng.random(size))
    halfway = learn_delay(labels, ages, EDGES).due(np.array([3.5]), np.array([3.5]))
    assert halfway.share == pytest.approx(0.5, abs=0.1)
    assert halfway.overdispersion > 0.4


@pytest.mark.parametrize("delay", [stats.expon(0, 1), stats.uniform(2, 4), stats.gamma(2, 0, 2)])
def test_just_after_a_weekly_batch_no_label_is_waiting(delay):
    rng, ages = np.random.default_rng(0), np.arange(62.5, 0, -1)
    known = np.ceil((delay.rvs((len(ages), 2000), rng) - ages[:, None]) / 7) * 7
    labels = np.array(
        [np.histogram(own[own <= 0] + age, EDGES)[0] for own, age in zip(known, ages, strict=True)], float
    )
    curve = learn_delay(labels, ages + half_wait(7, 1), EDGES).after_batch(7, 1, ages[0])
    wanted = np.append(ages, -1)
    assert curve.due(wanted, wanted).share == pytest.approx(delay.cdf(wanted), abs=0.1)


def test_evidence_is_half_the_g_statistic():
    g = stats.chi2_contingency([[900, 100], [160, 40]], correction=False, lambda_="log-likelihood").statistic
    assert evidence(fixed_estimate(0.9, 1000), fixed_estimate(0.8, 200)) == pytest.approx(g / 2)
    assert drift.log_likelihood_ratio(np.array([900.0, 100]), np.array([160.0, 40])) == pytest.approx(g / 2)


def test_auc_from_sums_is_scikit_learns():
    rng = np.random.default_rng(0)
    actual = rng.random(3000) < 0.2
    bins = rng.binomial(15, np.where(actual, 0.6, 0.4))
    sums = np.concatenate([[0, 0], *(np.bincount(bins[actual == side], minlength=16) for side in (0, 1))])
    assert auc_reader(np.ones(16, bool))(sums.astype(float)).value == pytest.approx(
        roc_auc_score(actual, bins)
    )


def test_calibration_is_scikit_learns_isotonic_regression():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 50, 4000)
    actual = (rng.random(4000) < (bins / 50) ** 2).astype(int)
    found = calibration_of(sketch_of(bins, actual, np.ones(4000))).expected(np.arange(50), np.ones(50))
    assert found.positives == pytest.approx(IsotonicRegression().fit(bins, actual).predict(np.arange(50)))


def test_histograms_of_one_shape_are_at_no_distance():
    for counts in np.random.default_rng(0).integers(1, 100, (50, 10)):
        assert drift.jensen_shannon(counts, counts * 0.1) == pytest.approx(0, abs=1e-7)


def test_distances_match_scipy():
    before, after = np.array([30.0, 50, 15, 5]), np.array([10.0, 40, 30, 40])
    samples = [np.repeat(np.arange(4), counts.astype(int)) for counts in (before, after)]
    assert drift.jensen_shannon(before, after) == pytest.approx(jensenshannon(before, after, base=2))
    assert drift.kolmogorov_smirnov(before, after) == pytest.approx(stats.ks_2samp(*samples).statistic)
    assert drift.psi(before, after) == pytest.approx(
        stats.entropy(before, after) + stats.entropy(after, before)
    )


def test_adwin_marks_each_step_once_and_where_it_was():
    rng = np.random.default_rng(0)
    means = rng.binomial(100, np.repeat([0.1, 0.3, 0.1], 100)) / 100
    changes, resume = find_changes(np.full(300, 100.0), means, means * (1 - means))
    assert [change.row for change in changes] == pytest.approx([100, 200], abs=1)
    assert changes[0].before < 0.12 < 0.2 < changes[0].after
    assert resume > changes[-1].row
