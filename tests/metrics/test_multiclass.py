"""Multiclass metrics against scikit-learn."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, reason_for, report_of, scrape, values
from tests.support.servers import values_of


def sample(size, classes, seed, lift=2.0):
    random = np.random.default_rng(seed)
    labels = (classes * random.random(size) ** 1.5).astype(int)
    logits = random.normal(size=(size, classes))
    logits[np.arange(size), labels] += lift
    return labels, softmax(logits, axis=1)


def test_every_metric_matches_sklearn():
    labels, scores = sample(4_000, 12, seed=1)
    decisions, truth = scores.argmax(axis=1), np.eye(12)[labels]
    report = report_of(labels, scores=scores, classes=range(12))
    found = values(report.metrics)
    matrix = [[report.confusion[str(row)].get(str(column), 0) for column in range(12)] for row in range(12)]
    assert matrix == metrics.confusion_matrix(labels, decisions).tolist()
    (tn, fp), _ = metrics.multilabel_confusion_matrix(labels, decisions).transpose(1, 2, 0)
    expected = {
        "accuracy": metrics.accuracy_score(labels, decisions),
        "mcc": metrics.matthews_corrcoef(labels, decisions),
        "specificity": np.mean(tn / (tn + fp)),
    }
    for average, suffix in (("macro", ""), ("weighted", "_weighted")):
        rates = metrics.precision_recall_fscore_support(labels, decisions, average=average)
        expected |= {
            name + suffix: rate for name, rate in zip(("precision", "recall", "f1"), rates, strict=False)
        }
    for k in (1, 5, 10):
        expected[f"top_k_accuracy@{k}"] = metrics.top_k_accuracy_score(labels, scores, k=k)
        expected[f"ndcg@{k}"] = metrics.ndcg_score(truth, scores, k=k)
    assert found.pop("log_loss") == pytest.approx(metrics.log_loss(labels, scores), abs=1e-7)
    assert found.pop("roc_auc") == pytest.approx(
        metrics.roc_auc_score(labels, scores, multi_class="ovr"), abs=1e-4
    )
    assert found == pytest.approx(expected, abs=1e-9)
    for code, rates in enumerate(
        zip(*metrics.precision_recall_fscore_support(labels, decisions), strict=True)
    ):
        own = values(report.classes[str(code)])
        assert [own[name] for name in ("precision", "recall", "f1", "support")] == pytest.approx(
            rates, abs=1e-9
        )
        assert own["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(labels == code, scores[:, code]), abs=1e-4
        )


def test_a_thousand_classes_work_and_the_caps_are_stated():
    labels, scores = sample(3_000, 1_000, seed=2, lift=3.5)
    monitor = monitor_with(windows=["1h"])
    monitor.log_predictions("m", range(3_000), scores=scores, classes=range(1_000))
    monitor.log_labels("m", range(3_000), labels)
    report = monitor.report("m")
    found = values(report.metrics)
    decisions = scores.argmax(axis=1)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, decisions), abs=1e-9)
    assert found["recall"] == pytest.approx(
        metrics.recall_score(labels, decisions, average="macro", zero_division=0), abs=1e-9
    )
    assert found["top_k_accuracy@5"] == pytest.approx(
        metrics.top_k_accuracy_score(labels, scores, k=5, labels=range(1_000)), abs=1e-9
    )
    assert found["roc_auc"] is None
    assert sum("100" in note for note in report.notes) == 2
    support = values_of(scrape(monitor), "scorewatch_class_support", basis="observed")
    assert (len(support), sum(support)) == (101, 3_000)


def test_a_class_that_appears_mid_stream_had_a_score_of_zero_before():
    labels, scores = sample(2_000, 4, seed=3)
    scores[:1_000, 3] = 0
    monitor = monitor_with()
    monitor.log_predictions("m", range(1_000), scores=scores[:1_000, :3], classes=[0, 1, 2])
    monitor.log_predictions("m", range(1_000, 2_000), scores=[dict(enumerate(row)) for row in scores[1_000:]])
    monitor.log_labels("m", range(2_000), labels)
    area = monitor.report("m").classes["3"]["roc_auc"].value
    assert area == pytest.approx(metrics.roc_auc_score(labels == 3, scores[:, 3]), abs=1e-4)


def test_bad_scores_are_named():
    monitor = monitor_with(classes=["a", "b", "7"])
    for scores, words in [
        ({"a": 0.5, "z": 0.5}, "'z' is not in this model's classes"),
        ({"a": 2.0}, "score_type"),
        ({"a": float("nan")}, "finite"),
        ({7: 0.5, "7": 0.5}, "twice"),
        ({None: 1}, "null"),
        ({}, "1 to 16,384 classes"),
        ([0.2, 0.8], "`classes`"),
    ]:
        assert words in reason_for(monitor.log_predictions, "m", [1, 2], scores=[{"a": 1}, scores])
    assert monitor.report("m").counts["predictions"] == 1


def test_with_missing_label_the_other_classes_have_a_recall_at_once():
    monitor = monitor_with(clock := Clock(), missing_label="ok", horizon="1d")
    monitor.log_predictions("m", range(4), predicted=["spam", "ok", "scam", "ok"])
    monitor.log_labels("m", [0, 1], "spam")
    report = monitor.report("m")
    assert (report.classes["spam"]["recall"].value, report.metrics["accuracy"].value) == (0.5, None)
    clock.now += 2 * DAY
    assert monitor.report("m").metrics["accuracy"].value == 0.5
