"""Inputs that other tools got wrong."""

import numpy as np
import pandas as pd
import pytest

from scorewatch.analysis.reports.report import full_report
from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.scope import Query
from scorewatch.engine.checkpoint import opened
from scorewatch.engine.ingest import ingest
from scorewatch.engine.records import Ingest
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from scorewatch.runs.space import RunSpace
from tests.support.clock import NEW_YEAR
from tests.support.monitors import monitor_with, reason_for, report_of, scrape, values
from tests.support.needs import ROOT
from tests.support.servers import values_of


def test_the_textbook_matrix():
    report = report_of([1, 1, 0, 1, 0, 0, 1, 0, 0, 0], predicted=[1, 0, 0, 1, 0, 0, 1, 1, 1, 0])
    assert report.confusion == {"tn": 4, "fp": 2, "fn": 1, "tp": 3}
    assert report.to_dict()["metrics"]["recall"] == pytest.approx(
        {"value": 0.75, "low": 0.30, "high": 0.95}, abs=0.005
    )
    assert report.to_dict()["metrics"]["roc_auc"] == {"value": None}


def test_the_textbook_curve():
    frame = pd.read_csv(ROOT / "examples" / "roc_example.csv")
    assert report_of(frame["actual"], score=frame["predict"]).metrics["roc_auc"].value == pytest.approx(
        60 / 77
    )


def test_a_broken_detector_only_looks_accurate():
    found = values(report_of([1, 1] + [0] * 998, predicted=0).metrics)
    assert [found[name] for name in ("accuracy", "recall", "f1", "precision")] == [0.998, 0, 0, None]


def report_of_many(*groups):
    """From (count, predicted, label) triples. One event of each is joined, and counted many times."""
    model = opened("m", ModelSettings(), Limits(), RunSpace(), lambda part: None)
    for count, predicted, label in groups:
        for kind, event in (("predictions", {"predicted": predicted}), ("labels", {"label": label})):
            ingest(
                model, Ingest("m", NEW_YEAR, parse(kind, table_of(kind, [event | {"id": 1}]), NEW_YEAR).batch)
            )
        [[change]] = model.join.as_counted(0, NEW_YEAR + 1, lambda rows: np.ones(1, bool))
        model.join.clear()
        for start in range(1, count, 2**16):
            rows = {name: own.repeat(min(count - start, 2**16)) for name, own in change.rows.items()}
            model.counters.outcomes.add([change._replace(rows=rows)])
    return full_report(model.snapshot(NEW_YEAR), Query())


def test_rare_positives():
    found = values(report_of_many((9_999_990, 0, 0), (5, 1, 1), (5, 0, 1)).metrics)
    assert (found["accuracy"], found["recall"]) == (0.9999995, 0.5)


def test_a_count_goes_on_past_float32():
    assert report_of_many((2**24, 1, 1), (1, 1, 1), (1, 1, 1), (1, 1, 1)).confusion["tp"] == 16_777_219


def test_scores_that_crowd_near_0():
    report = report_of([0, 0, 1, 0, 1, 1], score=np.array([1, 2, 3, 4, 6, 8]) * 1e-4)
    assert report.metrics["roc_auc"].value == pytest.approx(8 / 9)


def test_logits_and_probabilities_are_never_guessed():
    monitor = monitor_with(score_type="raw")
    for id, score in enumerate([-1, 0.9, 1.2, 3]):
        monitor.log_prediction("m", id, score=score)
        monitor.log_label("m", id, id >= 2)
    assert monitor.report("m").metrics["roc_auc"].value == 1
    assert "score_type" in reason_for(monitor_with().log_prediction, "m", 0, score=-1)


def test_one_class_in_the_window():
    monitor = monitor_with()
    monitor.log_predictions("m", range(3), predicted=0)
    monitor.log_labels("m", range(3), 0)
    report = monitor.report("m")
    assert report.confusion["tn"] == 3
    assert [values(report.metrics)[name] for name in ("accuracy", "f1", "roc_auc")] == [1, None, None]
    assert monitor.alarms() == []
    assert values_of(scrape(monitor), "scorewatch_f1") == []


def test_a_constant_model_is_not_flattered():
    assert report_of([1, 0, 0, 0, 0], score=0.3).metrics["average_precision"].value == pytest.approx(0.2)


def test_the_positive_class_is_never_implicit():
    labels, scores = ["sick", "ok", "sick", "ok", "ok"], [0.9, 0.2, 0.4, 0.5, 0.1]
    assert report_of(labels, {"positive": "sick"}, score=scores).metrics["roc_auc"].value == pytest.approx(
        5 / 6
    )
    monitor = monitor_with()
    monitor.log_predictions("m", range(5), score=scores)
    assert "`positive`" in reason_for(monitor.log_label, "m", 0, "sick")


def test_label_types_differ():
    found = values(report_of(["1.0", 1, True, "0.0", 0], predicted=[1, 1, 0, 0, "True"]).metrics)
    assert (found["accuracy"], found["f1"]) == pytest.approx((0.6, 2 / 3))


def test_a_class_is_absent():
    scores = [(0.7, 0.2, 0.1), (0.3, 0.5, 0.2), (0.4, 0.45, 0.15), (0.1, 0.8, 0.1)]
    report = report_of(list("aabb"), scores=scores, classes=list("abc"))
    assert [report.classes[name]["roc_auc"].value for name in "abc"] == [0.75, 0.75, None]
    assert report.metrics["roc_auc"].value == 0.75


def test_null_is_no_class():
    monitor = monitor_with()
    assert "null" in reason_for(monitor.log_predictions, "m", range(4), predicted=[None, "b", "a", "b"])
    monitor.log_labels("m", range(4), list("abab"))
    report = monitor.report("m")
    assert (list(report.classes), report.metrics["f1"].value) == (["a", "b"], 1)


def test_slices_do_not_repeat_the_total():
    monitor = monitor_with(windows=["1h"])
    monitor.log_predictions("m", range(4), predicted=[1, 1, 0, 0], segments={"group": list("AABB")})
    monitor.log_labels("m", range(4), 1)
    samples = scrape(monitor)
    for group, recall in (("A", 1), ("B", 0)):
        assert monitor.report("m", segments={"group": group}).metrics["recall"].value == recall
        assert values_of(samples, "scorewatch_segment_recall", segment_value=group, basis="observed") == [
            recall
        ]
    assert values_of(samples, "scorewatch_recall", basis="observed") == [0.5]


def test_a_query_with_no_relevant_item_is_left_out():
    report = report_of([["a"], {"b": 2, "a": 1}, {"a": 0}], ranking=[["a", "b"], ["b", "a"], ["a", "b"]])
    assert (report.metrics["ndcg@5"].value, report.counts["left_out"]) == (1, 1)


def test_negative_relevance_counts_as_0():
    report = report_of([{"x": -1, "y": 0, "z": 2}], {"k": [3]}, ranking=[["x", "y", "z"]])
    assert report.metrics["ndcg@3"].value == 0.5
