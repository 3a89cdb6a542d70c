"""`compare` against McNemar's and DeLong's tests, and the coverage of its intervals."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from scorewatch.config import ModelSettings
from scorewatch.stats import paired
from scorewatch.tasks.registry import make_task
from scorewatch.tasks.row_rules import Answers
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with


def two_models(random, count):
    labels = random.random(count) < 0.3
    shared = random.normal(size=count)
    logits = (skill * (labels - 0.5) + shared + random.normal(0, 0.6, count) for skill in (1.6, 2.0))
    return labels, *(np.round(1 / (1 + np.exp(-own)), 2).clip(0.01, 0.99) for own in logits)


def delong(labels, a, b):
    """From the definition, over every pair of a positive and a negative."""
    kernels = [np.sign(own[labels][:, None] - own[~labels]) / 2 + 0.5 for own in (a, b)]
    covariance = sum(
        np.cov([own.mean(axis) for own in kernels]) / kernels[0].shape[1 - axis] for axis in (0, 1)
    )
    return kernels[1].mean() - kernels[0].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])


def test_it_agrees_with_mcnemar_delong_and_scikit_learn():
    labels, a, b = two_models(np.random.default_rng(0), 900)
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_predictions("m", range(900), score=a, version="old")
        monitor.log_predictions("m", range(100, 900), score=b[100:], version="new")
        monitor.log_labels("m", range(800), labels[:800])
        found = monitor.compare("m", "old", "new")
    labels, a, b = (own[100:800] for own in (labels, a, b))
    assert (found.count, found.labelled) == (800, 700)
    for name, function in (
        ("accuracy", metrics.accuracy_score),
        ("precision", metrics.precision_score),
        ("recall", metrics.recall_score),
        ("f1", metrics.f1_score),
    ):
        assert found.values[name] == pytest.approx([function(labels, own >= 0.5) for own in (a, b)])
    for name, function in (("log_loss", metrics.log_loss), ("brier", metrics.brier_score_loss)):
        assert found.metrics[name].value == pytest.approx(function(labels, b) - function(labels, a), rel=1e-5)
    right_a, right_b = ((own >= 0.5) == labels for own in (a, b))
    discordant = [(right_a & ~right_b).sum(), (right_b & ~right_a).sum()]
    assert found.p_values["accuracy"] == pytest.approx(stats.chisquare(discordant).pvalue)
    difference, error = delong(labels, a, b)
    auc = found.metrics["roc_auc"]
    assert (auc.low, auc.high) == pytest.approx(stats.norm.interval(0.95, difference, error))
    assert found.p_values["roc_auc"] == pytest.approx(2 * stats.norm.sf(abs(difference) / error))


@pytest.mark.ci
def test_the_intervals_cover():
    random, rules = np.random.default_rng(1), make_task("binary", ModelSettings()).row_rules

    def compared(count):
        labels, *scores = two_models(random, count)
        return rules.compare(*(Answers((own >= 0.5) * 1.0, own) for own in scores), labels * 1.0)

    truth, trials = compared(1_000_000), [compared(400) for _ in range(1500)]
    for name, exact in truth.items():
        covered = np.mean([own[name].low <= exact.second - exact.first <= own[name].high for own in trials])
        assert 0.93 <= covered <= 0.97, name


@pytest.mark.parametrize(
    ("gained", "lost", "count"), [(0, 0, 30), (5, 0, 5), (0, 5, 5), (9, 1, 50), (1, 0, 1)]
)
def test_an_interval_of_proportions_holds_at_the_edges_and_excludes_0_as_mcnemar_does(gained, lost, count):
    places = np.arange(count)
    found = paired.proportions(places < lost, (places >= lost) & (places < lost + gained))
    assert -1 <= found.low <= (gained - lost) / count <= found.high <= 1
    assert found.low < found.high
    assert (found.low > 0 or found.high < 0) == (found.p_value < 0.05)


def test_regression_and_multiclass():
    random = np.random.default_rng(2)
    truth = random.normal(100, 10, 300)
    a, b = truth + random.normal(0, 5, 300), truth + random.normal(0, 3, 300)
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_labels("m", range(300), truth)
        for version, values in ((1, a), (2, b)):
            monitor.log_predictions("m", range(300), value=values, version=version)
        mae = monitor.compare("m", 1, 2).metrics["mae"]
    assert (mae.low, mae.high) == pytest.approx(
        stats.ttest_rel(abs(b - truth), abs(a - truth)).confidence_interval()
    )
    with monitor_with(keep_rows="1d") as monitor:
        for version, classes in ((1, "aabc"), (2, "abcc")):
            monitor.log_predictions("m", range(4), predicted=list(classes), version=version)
        monitor.log_labels("m", range(4), list("abcb"))
        assert monitor.compare("m", 1, 2).values["accuracy"] == (0.25, 0.75)


def test_ids_are_compared_only_once_their_slow_labels_are_in():
    random, clock, count = np.random.default_rng(0), Clock(), 12_000
    labels, a, b = two_models(random, count)
    made = clock.now - random.uniform(0, 25 * DAY, count)
    is_missed = labels & (a < 0.5)
    known = made + np.where(is_missed, random.gamma(4, DAY, count), random.exponential(DAY / 4, count))
    is_in = known < clock.now
    with monitor_with(clock, keep_rows="30d") as monitor:
        for version, scores in (("a", a), ("b", b)):
            monitor.log_predictions("m", range(count), score=scores, version=version, timestamp=made)
        monitor.log_labels("m", np.flatnonzero(is_in), labels[is_in], timestamp=known[is_in])
        found, young = (monitor.compare("m", "a", "b", window=window) for window in ("14d", "3d"))
    chosen = labels & (made >= found.start.timestamp())
    truth = [(own[chosen] >= 0.5).mean() for own in (a, b)]
    assert (a[chosen & is_in] >= 0.5).mean() > truth[0] + 0.05
    assert found.values["recall"] == pytest.approx(truth, abs=0.03)
    assert clock.now - 10 * DAY < found.end.timestamp() < clock.now - 5 * DAY
    assert young.metrics["recall"].value is None
    assert "labelled later than others" in young.notes[0]


def test_where_one_class_gets_no_labels_only_settled_ids_are_compared():
    clock = Clock()
    with monitor_with(clock, keep_rows="9d", horizon="1d", missing_label=0) as monitor:
        for version, scores in (("a", [0.9, 0.9]), ("b", [0.9, 0.1]), ("c", [])):
            monitor.log_predictions("m", [1, 2] if scores else [3], score=scores or 0.5, version=version)
        monitor.log_label("m", 1, 1)
        pending = monitor.compare("m", "a", "b")
        assert pending.metrics["precision"].value is None
        assert "pending" in pending.notes[0]
        clock.now += 2 * DAY
        assert monitor.compare("m", "a", "b").metrics["precision"].value == 0.5
        assert "No id in this range was scored by both" in monitor.compare("m", "a", "c").notes[0]
