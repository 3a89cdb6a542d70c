"""Binary metrics against scikit-learn and river."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from river import metrics as river_metrics
from scipy.special import expit, ndtr
from sklearn import metrics
from sklearn.calibration import calibration_curve

from scorewatch.stats.confusion import Confusion
from scorewatch.stats.curves import roc_auc, sketch_of
from scorewatch.stats.grid import PROBABILITIES
from scorewatch.tasks.registry import TASKS
from scorewatch.tasks.specs import spec_of
from tests.support.monitors import monitor_with, report_of, values
from tests.support.needs import data_file

# The share of positives, the logit means of negatives and positives, and their standard deviation.
DISTRIBUTIONS = {
    "balanced": (0.5, -1, 1, 1.5),
    "1% positives": (0.01, -7, -3.5, 1.8),
    "0.2% positives": (0.002, -6.4, -5.9, 0.5),
    "overconfident": (0.5, -12, 9, 9),
}


def sample(random, size, share, low, high, spread):
    labels = random.random(size) < share
    return labels, random.normal(np.where(labels, high, low), spread)


def assert_ranked_like_sklearn(report, labels, scores):
    area = report.metrics["roc_auc"]
    error = abs(area.value - metrics.roc_auc_score(labels, scores))
    precision_error = abs(
        report.metrics["average_precision"].value - metrics.average_precision_score(labels, scores)
    )
    print(
        f"AUC error {error:.1e}, bound {area.error_bound:.1e}, average precision error {precision_error:.1e}"
    )
    assert error <= min(1e-4, area.error_bound + 1e-12)
    assert precision_error <= 1e-3


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_sketch_on_hard_distributions(name):
    labels, logits = sample(np.random.default_rng(1), 200_000, *DISTRIBUTIONS[name])
    scores = expit(logits)
    report = report_of(labels, score=scores)
    assert_ranked_like_sklearn(report, labels, scores)
    assert report.metrics["log_loss"].value == pytest.approx(metrics.log_loss(labels, scores), abs=1e-7)
    assert report.metrics["brier"].value == pytest.approx(metrics.brier_score_loss(labels, scores), abs=1e-7)


@pytest.mark.parametrize("scale", [lambda x: x, lambda x: np.rint(575 + 40 * x), lambda x: -np.exp(-3 * x)])
def test_the_sketch_on_raw_scores(scale):
    labels, logits = sample(np.random.default_rng(2), 100_000, *DISTRIBUTIONS["balanced"])
    assert_ranked_like_sklearn(
        report_of(labels, {"score_type": "raw"}, score=scale(logits)), labels, scale(logits)
    )


def test_a_real_networks_probabilities_which_overshoot_1():
    frame = pd.read_parquet(data_file("imdb.parquet"))
    labels, scores = frame["label"], frame["p1"]
    assert scores.max() > 1
    report = report_of(labels, score=scores)
    assert_ranked_like_sklearn(report, labels, scores)
    assert report.metrics["roc_auc"].value == pytest.approx(0.958049, abs=1e-4)


def test_every_metric_matches_sklearn():
    labels, logits = sample(np.random.default_rng(3), 5_000, 0.3, -1, 1, 1.5)
    scores = expit(logits).round(2)
    decisions = scores >= 0.5
    report = report_of(labels, score=scores)
    assert list(report.confusion.values()) == metrics.confusion_matrix(labels, decisions).ravel().tolist()
    precision, recall = (
        metric(labels, decisions) for metric in (metrics.precision_score, metrics.recall_score)
    )
    npv, specificity = (
        metric(~labels, ~decisions) for metric in (metrics.precision_score, metrics.recall_score)
    )
    above, below = metrics.class_likelihood_ratios(labels, decisions)
    from_counts = {
        "accuracy": metrics.accuracy_score(labels, decisions),
        "precision": precision,
        "recall": recall,
        "f1": metrics.f1_score(labels, decisions),
        "specificity": specificity,
        "false_positive_rate": 1 - specificity,
        "false_negative_rate": 1 - recall,
        "negative_predictive_value": npv,
        "false_discovery_rate": 1 - precision,
        "false_omission_rate": 1 - npv,
        "prevalence": labels.mean(),
        "positive_likelihood_ratio": above,
        "negative_likelihood_ratio": below,
        "diagnostic_odds_ratio": above / below,
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, decisions),
        "mcc": metrics.matthews_corrcoef(labels, decisions),
    }
    rates, means = calibration_curve(labels, scores, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], scores))
    from_scores = {
        "roc_auc": metrics.roc_auc_score(labels, scores),
        "average_precision": metrics.average_precision_score(labels, scores),
        "log_loss": metrics.log_loss(labels, scores),
        "brier": metrics.brier_score_loss(labels, scores),
        "calibration_error": np.average(np.abs(rates - means), weights=sizes),
    }
    found = values(report.metrics)
    assert {name: found.pop(name) for name in from_counts} == pytest.approx(from_counts, abs=1e-9)
    assert found == pytest.approx(from_scores, abs=1e-7)


def test_the_metrics_follow_river_event_by_event():
    labels, logits = sample(np.random.default_rng(4), 120, 0.4, -1, 1, 1.5)
    peers = {
        "accuracy": river_metrics.Accuracy(),
        "precision": river_metrics.Precision(),
        "recall": river_metrics.Recall(),
        "f1": river_metrics.F1(),
        "mcc": river_metrics.MCC(),
    }
    monitor = monitor_with()
    for id, (label, score) in enumerate(zip(labels.tolist(), expit(logits).tolist(), strict=True)):
        monitor.log_prediction("m", id, score=score)
        monitor.log_label("m", id, label)
        found = values(monitor.report("m").metrics)
        for name, peer in peers.items():
            peer.update(label, score >= 0.5)
            # river says 0 where we say undefined.
            assert (found[name] or 0) == pytest.approx(peer.get(), abs=1e-9)


def test_a_correction_leaves_no_trace():
    labels, logits = sample(np.random.default_rng(5), 3_000, *DISTRIBUTIONS["balanced"])
    monitor, ids = monitor_with(), np.arange(3_000)
    monitor.log_predictions("m", ids, score=expit(logits))
    monitor.log_labels("m", ids, ids % 2)
    assert monitor.report("m").metrics["roc_auc"].value < 0.6
    monitor.log_labels("m", ids, labels)
    assert monitor.report("m").metrics == report_of(labels, score=expit(logits)).metrics


@pytest.mark.parametrize(("size", "share", "gap"), [(300, 0.5, 1.5), (2_000, 0.1, 2.0), (10_000, 0.01, 2.5)])
def test_intervals_cover_the_truth_93_to_97_percent_of_the_time(size, share, gap):
    random, runs = np.random.default_rng(6), 2_500
    caught = ndtr(gap / 2)
    shares = ((1 - share) * caught, (1 - share) * (1 - caught), share * (1 - caught), share * caught)
    tn, fp, fn, tp = shares
    truth = {
        "accuracy": caught,
        "recall": caught,
        "specificity": caught,
        "balanced_accuracy": caught,
        "precision": tp / (tp + fp),
        "negative_predictive_value": tn / (tn + fn),
        "prevalence": share,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "roc_auc": ndtr(gap / np.sqrt(2)),
    }
    covered = dict.fromkeys(truth, 0)
    for _ in range(runs):
        labels, logits = sample(random, size, share, -gap / 2, gap / 2, 1)
        cells = np.bincount(2 * (logits >= 0) + labels, minlength=4)
        digest = SimpleNamespace(cells=cells.reshape(2, 2), confusion=Confusion(*cells.tolist()))
        sketch = sketch_of(PROBABILITIES.bins(logits.astype(np.float32)), labels, np.ones(size))
        for name, value in truth.items():
            metric = (
                roc_auc(sketch)
                if name == "roc_auc"
                else spec_of(TASKS["binary"].metrics, name).formula(digest)
            )
            covered[name] += metric.low <= value <= metric.high
    coverage = {name: float(hits / runs) for name, hits in covered.items()}
    print(coverage)
    assert {name: rate for name, rate in coverage.items() if not 0.93 <= rate <= 0.97} == {}
