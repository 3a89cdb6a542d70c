"""The event rules, one example each."""

import threading
from datetime import UTC, date, datetime, time, timedelta, timezone
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from scorewatch import InvalidEvent, InvalidQuery, Monitor, UnknownModel
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock
from tests.support.monitors import monitor_with, reason_for, report_of, scrape, values
from tests.support.servers import values_of


def test_one_label_scores_every_version_and_the_report_says_when_they_are_pooled():
    monitor = monitor_with()
    monitor.log_prediction("m", 42, score=0.9, version="old")
    monitor.log_label("m", "42", 1)
    monitor.log_prediction("m", 42.0, score=0.2, version="new")
    assert monitor.report("m", version="old").metrics["recall"].value == 1
    assert monitor.report("m", version="new").metrics["recall"].value == 0
    pooled = monitor.report("m")
    assert pooled.versions == ["new", "old"]
    assert any("pooled" in note for note in pooled.notes)


def test_an_equal_label_sent_later_outranks_an_older_correction_and_keeps_its_first_delay():
    monitor = monitor_with(Clock(NEW_YEAR + 100))
    monitor.log_prediction("m", "a", score=0.9, timestamp=NEW_YEAR)
    for label, second in [(1, 10), (1, 30), (0, 20)]:
        monitor.log_label("m", "a", label, timestamp=NEW_YEAR + second)
    assert monitor.report("m").confusion["tp"] == 1
    assert values_of(scrape(monitor), "scorewatch_label_delay_seconds_sum") == [10]


def test_corrections_go_by_the_millisecond_and_then_by_arrival():
    monitor = monitor_with()
    monitor.log_predictions("m", ["a", "b"], score=0.9)
    monitor.log_labels("m", ["a", "b"], 1, timestamp=NEW_YEAR + 0.002)
    monitor.log_labels("m", ["a", "b"], 0, timestamp=[NEW_YEAR + 0.001, NEW_YEAR + 0.002])
    assert monitor.report("m").confusion == {"tn": 0, "fp": 1, "fn": 0, "tp": 1}


def test_history_older_than_the_horizon_can_be_loaded_and_labelled():
    monitor = monitor_with(missing_label=0, horizon="7d")
    monitor.log_predictions("m", ["a", "b"], score=0.9, timestamp=NEW_YEAR - 100 * DAY)
    assert monitor.report("m").counts["defaulted"] == 2
    monitor.log_label("m", "a", 1)
    report = monitor.report("m")
    assert (report.counts["labelled"], report.counts["defaulted"]) == (1, 1)
    assert report.metrics["precision"].value == report.settled["precision"].value == 0.5


def test_with_missing_label_only_recall_is_defined_while_predictions_are_pending():
    monitor = monitor_with(clock := Clock(), missing_label=0, horizon="1d", windows=["24h"])
    monitor.log_predictions("m", range(4), score=[0.9, 0.9, 0.1, 0.1])
    monitor.log_labels("m", [0, 2], 1)
    report = monitor.report("m")
    defined = {name for name, value in values(report.metrics).items() if value is not None}
    assert defined == {"recall", "false_negative_rate"}
    assert any("missing_label" in note for note in report.notes)
    assert not values_of(scrape(monitor), "scorewatch_confusion", basis="observed", outcome="fp")
    clock.now += DAY + HOUR
    assert monitor.report("m", window="24h").settled["precision"].value == 0.5


def test_a_label_after_the_horizon_counts_and_one_that_meets_nothing_is_an_orphan():
    monitor = monitor_with(clock := Clock(), horizon="1d")
    monitor.log_prediction("m", "a", score=0.9)
    clock.now += 2 * DAY
    assert monitor.report("m").counts["expired"] == 1
    monitor.log_labels("m", ["a", "b"], 1)
    assert values_of(scrape(monitor), "scorewatch_waiting_labels") == [1]
    clock.now += 2 * DAY
    assert monitor.report("m").counts["labelled"] == 1
    assert values_of(scrape(monitor), "scorewatch_orphan_labels_total") == [1]


def test_labels_for_an_unknown_model_are_held_and_checked_at_the_join():
    monitor = Monitor()
    monitor.log_labels("new", ["a", "b"], ["yes", "maybe"])
    assert monitor.report("new").task is None
    monitor.log_predictions("new", ["a", "b"], score=0.9)
    assert monitor.report("new").counts["labelled"] == 1
    assert values_of(scrape(monitor), "scorewatch_refused_events_total", event="label", reason="class") == [1]
    monitor.close()


NOON = NEW_YEAR - 12 * HOUR


@pytest.mark.parametrize(
    "timestamp",
    [
        NOON,
        NOON * 1000,
        float(NOON),
        str(NOON),
        "2025-12-31T12:00:00Z",
        "2025-12-31 12:00:00",
        "2025-12-31T14:00:00+02:00",
        datetime(2025, 12, 31, 12),  # noqa: DTZ001
        datetime(2025, 12, 31, 7, tzinfo=timezone(timedelta(hours=-5))),
        np.datetime64("2025-12-31T12:00:00", "ns"),
        pd.Timestamp("2025-12-31T13:00:00", tz="Europe/Berlin"),
    ],
    ids=repr,
)
def test_the_spellings_of_a_time(timestamp):
    report = report_of([1], score=[0.9], timestamp=[timestamp])
    assert report.start == datetime(2025, 12, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "timestamp",
    [
        NEW_YEAR - 1e-6,
        NEW_YEAR * 1000 - 0.1,
        "2025-12-31T23:59:59.999999Z",
        datetime.combine(date(2025, 12, 31), time.max),
        np.datetime64("2025-12-31T23:59:59.999999999"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("column", [list, np.array])
def test_the_last_moment_of_a_day_is_in_that_day(timestamp, column):
    assert report_of([1], score=[0.9], timestamp=column([timestamp])).end == datetime(2026, 1, 1, tzinfo=UTC)


def test_ranges_are_exact_on_midnights_at_any_age_and_a_window_has_the_open_bucket():
    monitor = monitor_with(Clock(NEW_YEAR + 90))
    midnight = NEW_YEAR - 300 * DAY
    times = [midnight - 0.001, midnight, midnight + DAY - 0.001, midnight + DAY, NEW_YEAR + 90]
    monitor.log_predictions("m", range(5), score=0.5, timestamp=times)
    assert monitor.report("m", start=midnight, end=midnight + DAY).counts["predictions"] == 2
    snapped = monitor.report("m", start=midnight + 5, end=midnight + 10)
    assert (snapped.start.timestamp(), snapped.end.timestamp()) == (midnight, midnight + DAY)
    window = monitor.report("m", window="1h")
    assert (window.counts["predictions"], window.end.timestamp()) == (1, NEW_YEAR + 120)


def test_a_logged_decision_stands_and_a_threshold_sees_the_unrounded_score():
    below = float(np.nextafter(0.3, 0))
    settings = {"threshold": {"v1": 0.3, "v2": 0.9}}
    report = report_of(
        [1] * 5,
        settings,
        score=[0.3, below, 0.8, 0.5, 0.99],
        predicted=[None] * 4 + [0],
        version=["v1", "v1", "v2", "v3", "v1"],
    )
    assert (report.confusion["tp"], report.confusion["fn"]) == (2, 3)


def test_raw_scores_without_a_threshold_define_only_what_needs_no_decision():
    report = report_of([0, 1], {"score_type": "raw"}, score=[300, 850])
    defined = {name for name, value in values(report.metrics).items() if value is not None}
    assert defined == {"roc_auc", "average_precision", "prevalence"}
    assert any("threshold" in note for note in report.notes)


def test_named_classes_match_without_case_or_spaces_and_a_third_is_refused():
    monitor = monitor_with(positive="Fraud")
    monitor.log_predictions("m", range(4), predicted=["fraud", "OK", " FRAUD ", "ok"])
    assert "third class" in reason_for(monitor.log_labels, "m", range(4), ["fraud ", "ok", "Ok", "unsure"])
    assert monitor.report("m").confusion == {"tn": 1, "fp": 1, "fn": 0, "tp": 1}


@pytest.mark.parametrize(
    ("positive", "labels"), [(0, [False, "no", 1]), (2, [2, "2.0", 1]), (None, [1, "YES", -1])]
)
def test_any_class_can_be_the_positive_one(positive, labels):
    report = report_of(labels, {"positive": positive}, score=0.9)
    assert (report.confusion["tp"], report.confusion["fp"]) == (2, 1)


def test_a_binary_model_takes_the_two_columns_of_predict_proba():
    report = report_of(
        ["b", "a"], {"positive": "b"}, scores=np.array([[0.2, 0.8], [0.6, 0.4]]), classes=["a", "b"]
    )
    assert (report.task, report.metrics["accuracy"].value) == ("binary", 1)


def test_two_logits_count_by_their_difference_and_a_tie_goes_to_the_first_class():
    logits = [[5, 4], [-3, -1], [2, 1], [-2, 0], [7, 7]]
    report = report_of(
        [0, 1, 0, 1, 0], {"task": "binary", "score_type": "raw"}, scores=logits, classes=[0, 1]
    )
    assert (report.metrics["accuracy"].value, report.metrics["roc_auc"].value) == (1, 1)


def test_with_classes_1_and_2_a_0_is_neither():
    monitor = monitor_with(classes=[1, 2], positive=1)
    assert "third class" in reason_for(monitor.log_labels, "m", range(3), [1, 2, 0])


def test_labels_spelled_otherwise_than_the_classes_get_a_note():
    report = report_of(["no", "yes"], {"task": "multiclass"}, scores=[[0.9, 0.1], [0.2, 0.8]], classes=[0, 1])
    assert any("spellings such as 'no' and '0'" in note for note in report.notes)


def test_class_names_are_text():
    report = report_of([7.0, "7", "007"], {"task": "multiclass"}, predicted=[7, "7.0", 7])
    assert report.confusion == {"007": {"7": 1}, "7": {"7": 2}}


@pytest.mark.parametrize(("classes", "winner"), [(None, "a"), (["b", "c", "a"], "b")])
def test_tied_scores_rank_by_the_classes_setting_or_by_name(classes, winner):
    report = report_of(["a"], {"classes": classes}, scores=[{"c": 0.3, "b": 0.3, "a": 0.3}])
    assert report.confusion == {"a": {winner: 1}}


@pytest.mark.parametrize(
    ("output", "task"),
    [
        ({"score": [0.1, 0.2]}, "binary"),
        ({"predicted": ["yes", "no"]}, "binary"),
        ({"predicted": ["cat", "dog"]}, "multiclass"),
        ({"predicted": [0, 2]}, "multiclass"),
        ({"predicted": [0, -1]}, "multiclass"),
        ({"scores": {"a": 1}}, "multiclass"),
        ({"ranking": ["x", "y", "z"]}, "ranking"),
    ],
)
def test_the_first_prediction_shows_the_task(output, task):
    monitor = Monitor()
    monitor.log_predictions("m", [1, 2], **output)
    assert (monitor.report("m").task, monitor.report("m").counts["predictions"]) == (task, 2)


@pytest.mark.parametrize(
    "column", [list, tuple, np.array, pd.Series, pl.Series], ids=lambda kind: kind.__module__ + kind.__name__
)
def test_the_kinds_of_column(column):
    monitor = monitor_with()
    times = [datetime(2025, 12, 31, hour) for hour in (1, 2, 3)]  # noqa: DTZ001
    monitor.log_predictions(
        "m",
        column([1, 2, 3]),
        score=column([0.9, 0.2, 0.7]),
        timestamp=column(times),
        segments={"country": column(["DE", "FR", "DE"])},
    )
    monitor.log_labels("m", column(["3", "2", "1"]), column([False, False, True]))
    report = monitor.report("m", segments={"country": "DE"})
    assert report.confusion == {"tn": 0, "fp": 1, "fn": 0, "tp": 1}
    assert report.start.hour == 1


@pytest.mark.parametrize("column", [lambda ids: pd.Series(ids, dtype="Int64"), pl.Series])
def test_a_gap_in_a_column_of_long_ids_costs_only_its_own_event(column):
    monitor = monitor_with()
    assert "id is missing" in reason_for(
        monitor.log_predictions, "m", column([2**60, None, 2**60 + 1]), score=0.9
    )
    monitor.log_labels("m", [str(2**60), str(2**60 + 1)], 1)
    assert monitor.report("m").confusion["tp"] == 2


def test_a_uuid_and_its_text_are_one_id_and_the_callers_arrays_are_not_kept():
    monitor, scores = monitor_with(), np.array([0.9])
    monitor.log_predictions("m", [UUID(int=5)], score=scores)
    scores[:] = 0
    monitor.log_label("m", str(UUID(int=5)), True)
    assert monitor.report("m").metrics["brier"].value == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"id": None}, ["id", "missing"]),
        ({"id": ""}, ["id", "empty"]),
        ({"id": 1.5}, ["id", "1.5", "whole number"]),
        ({"id": "x" * 1025}, ["id", "1025", "shorten"]),
        ({"id": "\ud800"}, ["id", "Unicode"]),
        ({"score": float("nan")}, ["score", "nan", "finite"]),
        ({"score": float("inf")}, ["score", "inf", "finite"]),
        ({"score": "high"}, ["score", "'high'", "number"]),
        ({"score": 1.002}, ["score", "1.002", "score_type"]),
        ({"score": None}, ["score", "missing"]),
        ({"score": None, "ranking": ["a"]}, ["binary", "`score`"]),
        ({"predicted": "cat"}, ["predicted", "'cat'", "positive"]),
        ({"timestamp": "yesterday"}, ["timestamp", "'yesterday'", "ISO 8601"]),
        ({"timestamp": NEW_YEAR * 10**9}, ["timestamp", "milliseconds"]),
        ({"timestamp": NEW_YEAR + 2 * HOUR}, ["timestamp", "2026-01-01T02:00:00Z", "clock"]),
        ({"timestamp": NEW_YEAR - 401 * DAY}, ["timestamp", "400d", "retention"]),
        ({"version": ["v1"]}, ["version", "['v1']", "text"]),
        ({"segments": "DE"}, ["segments", "'DE'", "country"]),
        ({"segments": {"country": {"a": 1}}}, ["segment 'country'", "text"]),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_prediction_is_named_and_its_neighbours_are_kept(bad, words):
    monitor = monitor_with()
    events = [{"id": "a", "score": 0.1}, {"id": "b", "score": 0.5} | bad, {"id": "c", "score": 1.001}]
    columns = {name: [event.get(name) for event in events] for name in events[1]}
    with pytest.raises(InvalidEvent) as raised:
        monitor.log_predictions("m", columns.pop("id"), **columns)
    (rejection,) = raised.value.rejected
    assert rejection["index"] == 1
    assert [word for word in words if word not in rejection["reason"]] == []
    assert monitor.report("m").counts["predictions"] == 2
    assert sum(values_of(scrape(monitor), "scorewatch_refused_events_total")) == 1


def test_a_refusal_in_a_very_large_call_has_its_own_index():
    scores = np.full(250_000, 0.5)
    scores[240_000] = np.nan
    with pytest.raises(InvalidEvent) as raised:
        monitor_with().log_predictions("m", np.arange(250_000), score=scores)
    assert [rejection["index"] for rejection in raised.value.rejected] == [240_000]


def test_columns_of_unequal_length_store_nothing():
    monitor = monitor_with()
    with pytest.raises(InvalidEvent, match="'score' has 1 values and id has 2"):
        monitor.log_predictions("m", [1, 2], score=[0.5])
    assert monitor.report("m").counts["predictions"] == 0


def test_bad_questions():
    monitor = monitor_with()
    monitor.log_prediction("m", 1, score=0.5, version="v1")
    with pytest.raises(UnknownModel, match=r"no model 'n'.*\['m'\]"):
        monitor.report("n")
    with pytest.raises(InvalidQuery, match=r"window is 'week'.*7d"):
        monitor.report("m", window="week")
    with pytest.raises(InvalidQuery, match="not before end"):
        monitor.report("m", start=NEW_YEAR, end=NEW_YEAR - 1)
    assert any("has 'v1'" in note for note in monitor.report("m", version="v2").notes)


def test_threads_share_a_monitor(tmp_path):
    def work(worker):
        for step in range(25):
            ids = [f"{worker}-{step}-{event}" for event in range(10)]
            monitor.log_labels("m", ids, 1)
            monitor.log_predictions("m", ids, score=0.9)
            monitor.report("m")

    with monitor_with(data_dir=tmp_path) as monitor:
        threads = [threading.Thread(target=work, args=[worker]) for worker in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert monitor.report("m").confusion["tp"] == 1_000
