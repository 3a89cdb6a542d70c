import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn import metrics

from scorewatch import Monitor
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock

OLD, RECENT = NEW_YEAR - 10 * DAY, NEW_YEAR - HOUR / 2


def monitor_of(**settings):
    return Monitor({"models": {"m": settings}}, clock=Clock())


def log(monitor, time, labels=None, version="v1", **outputs):
    ids = [f"{time}-{version}-{row}" for row in range(len(next(iter(outputs.values()))))]
    monitor.log_predictions("m", ids, timestamp=time, version=version, **outputs)
    if labels is not None:
        monitor.log_labels("m", ids, labels, timestamp=time + 60)


def overconfident(rng, count, spread, centre=0.0):
    """Scores that mean something, but not what they say."""
    logits = rng.normal(centre, spread, count)
    return expit(3 * logits), rng.random(count) < expit(logits)


def test_labels_of_one_class_calibrate_nothing():
    rng, monitor = np.random.default_rng(0), monitor_of()
    scores, actual = overconfident(rng, 2_000, 3.0)
    log(monitor, OLD, actual[actual], score=scores[actual])
    log(monitor, OLD + 1, score=scores[~actual])
    log(monitor, RECENT, score=scores)
    report = monitor.report("m", window="1h")
    assert {metric.value for metric in report.estimated.values()} == {None}
    assert any("set missing_label" in note for note in report.notes)


def test_estimates_follow_a_shift_in_the_scores_before_any_label():
    rng, monitor = np.random.default_rng(0), monitor_of()
    scores, actual = overconfident(rng, 30_000, 3.0)
    log(monitor, OLD, actual, score=scores)
    scores, actual = overconfident(rng, 10_000, 1.0, -0.3)
    log(monitor, RECENT, score=scores)
    report = monitor.report("m", window="1h")
    truth = {
        "recall": metrics.recall_score(actual, scores >= 0.5),
        "precision": metrics.precision_score(actual, scores >= 0.5),
        "f1": metrics.f1_score(actual, scores >= 0.5),
        "accuracy": metrics.accuracy_score(actual, scores >= 0.5),
        "roc_auc": metrics.roc_auc_score(actual, scores),
    }
    assert report.metrics["recall"].value is None
    for name, value in truth.items():
        assert report.estimated[name].low <= value <= report.estimated[name].high, name
        assert report.estimated[name].high - report.estimated[name].low < 0.06
        assert monitor.report("m", end=OLD + DAY).metrics[name].value > value + 0.1


def test_estimates_cannot_see_a_change_in_what_a_score_means():
    rng, monitor = np.random.default_rng(0), monitor_of()
    scores, actual = overconfident(rng, 10_000, 3.0)
    log(monitor, OLD, actual, score=scores)
    log(monitor, RECENT, rng.permutation(actual), score=scores)
    report = monitor.report("m", window="1h")
    assert report.metrics["roc_auc"].value < 0.52 < 0.9 < report.estimated["roc_auc"].value


def test_each_version_is_calibrated_on_its_own_history():
    rng, monitor = np.random.default_rng(0), monitor_of()
    scores, actual = overconfident(rng, 10_000, 3.0)
    log(monitor, OLD, actual, "good", score=scores)
    log(monitor, OLD, rng.permutation(actual), "useless", score=scores)
    for version in ("good", "useless", "new"):
        log(monitor, RECENT, version=version, score=scores)
    good, useless, new = (
        monitor.report("m", window="1h", version=name) for name in ("good", "useless", "new")
    )
    assert good.estimated["accuracy"].value == pytest.approx(np.mean((scores >= 0.5) == actual), abs=1e-6)
    assert useless.estimated["accuracy"].value == pytest.approx(0.5, abs=0.02)
    assert any("other versions" in note for note in new.notes if note.startswith("estimated"))


def test_estimates_need_history_of_each_decision():
    rng, monitor = np.random.default_rng(0), monitor_of()
    scores, actual = overconfident(rng, 2000, 3.0)
    log(monitor, RECENT, score=scores)
    assert monitor.report("m", window="1h").estimated["recall"].value is None
    log(monitor, OLD, actual[scores > 0.5], score=scores[scores > 0.5])
    report = monitor.report("m", window="1h")
    assert report.estimated["recall"].value is None
    assert any(note.startswith("estimated is undefined") for note in report.notes)


def test_multiclass_accuracy_is_estimated_and_its_mixes_compared():
    rng, monitor = np.random.default_rng(0), monitor_of()
    sure, unsure = rng.dirichlet([0.3] * 3, 10_000), rng.dirichlet([4, 1, 1], 5000)
    then, now = ((rng.random((len(p), 1)) > p.cumsum(axis=1)).sum(axis=1) for p in (sure, unsure))
    log(monitor, OLD, then, scores=sure, classes=[0, 1, 2])
    log(monitor, RECENT, now, scores=unsure, classes=[0, 1, 2])
    report = monitor.report("m", window="1h")
    assert report.estimated["accuracy"].value == pytest.approx(report.metrics["accuracy"].value, abs=0.02)
    for name, (before, after) in {
        "label_mix": (then, now),
        "predicted_mix": (sure.argmax(1), unsure.argmax(1)),
    }.items():
        assert report.drift[name].value == pytest.approx(
            np.abs(np.bincount(before) / 10_000 - np.bincount(after) / 5000).sum() / 2
        )


def drift_between(before, after, **settings):
    monitor = monitor_of(**settings)
    log(monitor, OLD, score=before)
    log(monitor, RECENT, score=after)
    return {name: metric.value for name, metric in monitor.report("m", window="1h").drift.items()}


@pytest.mark.parametrize("score_type", ["probability", "raw"])
def test_distances_match_those_of_the_raw_scores(score_type):
    rng = np.random.default_rng(0)
    before, after = expit(rng.normal(-5, 1, 20_000)), expit(rng.normal(-4.5, 1.2, 10_000))
    edges = np.quantile(before, np.linspace(0.1, 0.9, 9))
    then, now = (np.bincount(edges.searchsorted(scores)) / len(scores) for scores in (before, after))
    found = drift_between(before, after, score_type=score_type)
    assert found["psi"] == pytest.approx(((now - then) * np.log(now / then)).sum(), abs=0.005)
    assert found["ks"] == pytest.approx(ks_2samp(before, after).statistic, abs=0.002)


def test_equal_distributions_are_close_by_every_measure():
    rng = np.random.default_rng(0)
    found = drift_between(rng.random(20_000), rng.random(5000))
    assert max(found["psi"], found["jensen_shannon"], found["ks"], found["predicted_mix"]) < 0.05


@pytest.mark.parametrize("sizes", [(1000, 1000), (3000, 70), (7, 1)])
def test_disjoint_scores_are_at_a_jensen_shannon_distance_of_one(sizes):
    rng = np.random.default_rng(0)
    found = drift_between(rng.uniform(0.1, 0.4, sizes[0]), rng.uniform(0.6, 0.9, sizes[1]))
    assert (found["jensen_shannon"], found["ks"], found["predicted_mix"]) == pytest.approx((1, 1, 1))


def test_an_empty_bin_gives_a_small_finite_psi():
    scores = [0.1, 0.5, 0.9]
    assert 0 < drift_between(np.repeat(scores, [50, 49, 1]), np.repeat(scores, [50, 50, 0]))["psi"] < 0.02


def test_a_move_away_from_a_constant_score_shows():
    assert drift_between(np.full(500, 0.3), np.full(500, 0.2))["psi"] > 1


def test_a_configured_period_is_the_reference():
    rng = np.random.default_rng(0)
    monitor = monitor_of(reference={"start": OLD - DAY, "end": OLD + DAY})
    log(monitor, OLD, score=rng.beta(2, 5, 3000))
    for time in (OLD + 5 * DAY, RECENT):
        log(monitor, time, score=rng.beta(5, 2, 3000))
    report = monitor.report("m", window="1h")
    assert report.drift["ks"].value > 0.7
    assert any("2025-12-21T00:00:00Z to 2025-12-23T00:00:00Z" in note for note in report.notes)


def test_drift_with_no_earlier_history_is_undefined():
    monitor = monitor_of()
    log(monitor, RECENT, score=[0.2, 0.7])
    assert {metric.value for metric in monitor.report("m").drift.values()} == {None}
