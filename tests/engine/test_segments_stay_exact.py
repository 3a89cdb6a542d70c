"""A segment under its own limit is exact, whatever the other segments and the versions do."""

import shutil

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from scorewatch import InvalidQuery
from scorewatch.intake import parse
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of


class Traffic:
    """Logs a binary model's events, and keeps them for an independent answer."""

    def __init__(self, monitor, clock):
        self.monitor, self.clock, self.random = monitor, clock, np.random.default_rng(0)
        self.batches, self.count = [], 0

    def log(self, count, sizes, version="v", broken=None, label_now=True):
        """`sizes` has the number of values of each segment. In the segment `broken`, positives are missed."""
        ids, self.count = np.arange(count) + self.count, self.count + count
        segments = {name: self.random.integers(0, size, count) for name, size in sizes.items()}
        labels = self.random.random(count) < 0.4
        looks_positive = labels & (segments[broken[0]] != broken[1]) if broken else labels
        scores = 0.3 * looks_positive + 0.7 * self.random.random(count)
        times = self.clock.now - self.random.random(count) * HOUR
        self.monitor.log_predictions(
            "m", ids, score=scores, segments=segments, version=version, timestamp=times
        )
        if label_now:
            self.monitor.log_labels("m", ids, labels, timestamp=times)
        self.batches.append({"label": labels, "score": scores, **segments})
        return ids, labels

    def assert_exact(self, name, values):
        own = {
            key: np.concatenate([batch[key] for batch in self.batches]) for key in ("label", "score", name)
        }
        for value in [None, *values]:
            chosen = slice(None) if value is None else own[name] == value
            report = self.monitor.report("m", segments=None if value is None else {name: value})
            labels, scores = own["label"][chosen], own["score"][chosen]
            found = [report.confusion[key] for key in ("tn", "fp", "fn", "tp")]
            assert found == confusion_matrix(labels, scores >= 0.5).ravel().tolist()
            assert report.metrics["roc_auc"].value == pytest.approx(roc_auc_score(labels, scores), abs=2e-3)
            assert value is None or report.warnings == []


def traffic(data_dir=None, **limits):
    return Traffic(monitor_with(clock := Clock(), data_dir, limits), clock)


def warnings_of(monitor, **query):
    return {warning["code"]: warning["message"] for warning in monitor.report("m", **query).warnings}


def test_five_segments_of_ten_values_keep_all_their_traffic():
    own = traffic()
    own.log(100_000, dict.fromkeys("abcde", 10))
    own.assert_exact("a", [0, 9])
    own.assert_exact("e", [3])
    assert warnings_of(own.monitor) == {}
    for ask in (own.monitor.report, own.monitor.history, own.monitor.curves):
        with pytest.raises(InvalidQuery, match=r"limits.slices, which is 50,000.*'a' and 'b'"):
            ask("m", segments={"a": 1, "b": 2})


def test_a_user_id_for_one_day_blinds_no_other_segment_in_reports_series_or_alarms():
    own = traffic(slices=500, segment_values=100)
    own.log(5_000, {"country": 5, "device": 3, "user": 10**6})
    assert "'user' has passed limits.segment_values" in warnings_of(own.monitor)["folded_segments"]
    for day in range(14):
        own.clock.now += DAY
        own.log(2_000, {"country": 5, "device": 3}, broken=("country", 2) if day >= 12 else None)
        alarms = own.monitor.alarms()
        assert day >= 12 or alarms == []
    (alarm,) = [alarm for alarm in alarms if alarm.kind == "recall_drop"]
    assert "country=2" in alarm.message or alarm.segment == {"country": "2"}
    own.assert_exact("country", range(5))
    samples = scrape(own.monitor)
    where = {"segment": "country", "segment_value": "2", "window": "7d", "basis": "observed", "outcome": "fn"}
    report = own.monitor.report("m", window="7d", segments={"country": 2})
    assert values_of(samples, "scorewatch_segment_confusion", **where) == [report.confusion["fn"]]
    assert values_of(samples, "scorewatch_warning") == []


def test_a_version_a_day_blinds_no_segment():
    own = traffic(slices=2_000)
    for day in range(10):
        own.clock.now += DAY
        own.log(3_000, {"country": 50, "device": 3, "plan": 4}, version=f"day-{day}")
    own.assert_exact("country", [7, 49])
    last = own.monitor.report("m", version="day-9", segments={"plan": 1}).counts["predictions"]
    assert last == np.count_nonzero(own.batches[-1]["plan"] == 1)


@pytest.mark.parametrize("stop", ["cleanly", "killed"])
def test_late_and_corrected_labels_find_their_segments_after_a_restart(tmp_path, stop):
    own = traffic(tmp_path / "cleanly", slices=20)
    first = own.log(1_000, {"a": 6, "b": 6}, label_now=False)
    second = own.log(1_000, {"a": 6, "b": 6, "c": 6}, label_now=False)
    own.monitor.log_labels("m", first[0], ~first[1])
    shutil.copytree(tmp_path / "cleanly", tmp_path / "killed")
    own.monitor.close()
    own.clock.now += HOUR
    with monitor_with(own.clock, tmp_path / stop, {"slices": 20}) as own.monitor:
        for ids, labels in (first, second):
            own.monitor.log_labels("m", ids, labels)
        own.assert_exact("a", range(6))
        own.assert_exact("b", [5])


def test_a_full_store_of_the_first_release_replays_as_it_was_counted_and_is_exact_from_then_on(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(parse, "REVISION", 1)
    own = traffic(tmp_path / "live", slices=10)
    own.monitor.log_predictions(
        "m", range(-100, 0), score=0.9, segments={"a": [*range(10)] * 10, "b": range(100)}
    )
    shutil.copytree(tmp_path / "live", tmp_path / "killed")
    own.monitor.close()
    monkeypatch.undo()
    own.clock.now += 2 * DAY
    with monitor_with(own.clock, tmp_path / "killed", {"slices": 10}) as own.monitor:
        own.monitor.log_labels("m", range(-100, 0), 1)
        assert own.monitor.report("m", segments={"a": "__other__"}).confusion["tp"] == 90
        with pytest.raises(InvalidQuery, match=r"limits\.slices"):
            own.monitor.report("m", segments={"a": 3})
        own.log(1_000, {"a": 10, "b": 3})
        report = own.monitor.report("m", window="1d", segments={"a": 3})
    assert report.counts["labelled"] == np.count_nonzero(own.batches[0]["a"] == 3)
    assert report.warnings == []


def test_events_with_different_segment_names_each_count_once():
    monitor = monitor_with(limits={"slices": 1})
    given = [{"a": 0, "b": 0}, {"a": 1, "b": 1}, {"a": 1}, {}, {"b": 1, "c": 1}, {"a": 1, "b": 2, "c": 1}]
    given.append({f"name{number}": "x" for number in range(32)})
    monitor.log_predictions("m", range(len(given)), score=0.9, segments=given)
    filters = [None, {"a": 1}, {"b": 1}, {"c": 1}, {"name0": "x"}, {"__other__": "__other__"}]
    found = [monitor.report("m", segments=own).counts["predictions"] for own in filters]
    assert found == [7, 3, 2, 2, 1, 1]


def test_a_deletion_leaves_the_rest_exact():
    own = traffic(slices=20)
    own.log(1_000, {"a": 6, "b": 6}, version="old")
    own.clock.now += DAY
    kept = own.log(1_000, {"a": 6, "b": 6}, version="new", label_now=False)
    own.clock.now += 2 * HOUR
    own.log(1_000, {"a": 6, "b": 6}, version="new")
    own.monitor.delete_events("m", version="old")
    own.monitor.delete_events("m", start=own.clock.now - HOUR - 1)
    own.batches = own.batches[1:2]
    own.monitor.log_labels("m", *kept)
    own.assert_exact("a", range(6))
