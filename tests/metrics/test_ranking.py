"""Ranking metrics against scikit-learn and worked examples."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support.monitors import monitor_with, reason_for, report_of, values


def test_ndcg_matches_sklearn_after_late_corrections():
    random = np.random.default_rng(1)
    relevance = random.choice([0, 0, 0, 1, 2, 3.5], (500, 30))
    relevance[:, 0] = 1
    scores = relevance + random.normal(0, 2, relevance.shape)
    monitor = monitor_with()
    # Only 12 of the 30 judged items are served; the ideal list uses them all.
    monitor.log_predictions("m", range(500), ranking=np.argsort(-scores, axis=1)[:, :12])
    monitor.log_labels("m", range(500), [[1, 2]] * 500)
    monitor.log_labels("m", range(500), [dict(enumerate(row)) for row in relevance])
    found = values(monitor.report("m").metrics)
    for k in (1, 5, 10):
        assert found[f"ndcg@{k}"] == pytest.approx(metrics.ndcg_score(relevance, scores, k=k), abs=1e-8)


def test_a_worked_example():
    rankings = [["a", "b", "c", "d"], ["a", "b", "c", "d"], ["a"]]
    found = values(report_of([["b", "c", "z"], ["d"], ["z"]], {"k": [3]}, ranking=rankings).metrics)
    found.pop("ndcg@3")
    expected = {"hit_rate@3": 1 / 3, "precision@3": 2 / 9, "recall@3": 2 / 9, "mrr": (1 / 2 + 1 / 4) / 3}
    assert found == pytest.approx(expected, abs=1e-8)


def test_a_repeated_item_earns_once_and_huge_grades_do_not_overflow():
    found = values(report_of([{1: 1e308, 2: 1e308}], {"k": [3]}, ranking=[[1, "1", 2]]).metrics)
    assert found["ndcg@3"] == pytest.approx(1.5 / (1 + 1 / np.log2(3)))
    assert found["recall@3"] == 1


def test_a_class_is_no_label_for_a_ranking():
    monitor = monitor_with(task="ranking")
    assert "list of relevant items" in reason_for(monitor.log_label, "m", 1, "a")
    assert "relevance" in reason_for(monitor.log_label, "m", 1, {"a": "high"})
