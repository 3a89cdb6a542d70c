"""After a deletion, a monitor equals one that never got those events."""

import numpy as np
import pytest

from scorewatch import InvalidQuery, Monitor, UnknownModel
from tests.operations.scenes import kinds, serve
from tests.support.clock import DAY, HOUR, NEW_YEAR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of

COUNT = 1_500
CONFIG = {"models": {"m": {"horizon": "2d", "series": "minimal"}}}
NOW = NEW_YEAR + 20 * DAY


def outputs(task, random):
    """Columns of predictions, and labels."""
    if task == "binary":
        return {"score": random.random(COUNT)}, random.integers(0, 2, COUNT)
    if task == "multiclass":
        return {"scores": random.dirichlet([1] * 3, COUNT)}, random.choice(list("abc"), COUNT)
    rankings = np.argsort(random.random((COUNT, 6)), axis=1)
    return {"ranking": rankings}, random.integers(0, 9, (COUNT, 1))


class Traffic:
    """Versions a and b both score most ids, over the last 12 days. Some labels never come."""

    def __init__(self, task, seed=1):
        random = np.random.default_rng(seed)
        self.times = np.sort(NOW - random.integers(1, 12 * DAY, COUNT))
        self.shops = random.choice(list("xyz"), COUNT)
        self.served = {"a": random.random(COUNT) < 0.9, "b": random.random(COUNT) < 0.6}
        self.outputs = {version: outputs(task, random)[0] for version in self.served}
        self.labels, self.has_label = outputs(task, random)[1], random.random(COUNT) < 0.8
        self.extra = {"classes": list("abc")} if task == "multiclass" else {}

    def chosen(self, version=None, start=0, end=2**40):
        in_range = (self.times >= start) & (self.times < end)
        return {name: own & in_range & (version in (None, name)) for name, own in self.served.items()}

    def send(self, monitor, masks):
        for version, mask in masks.items():
            columns = {name: own[mask] for name, own in self.outputs[version].items()} | self.extra
            context = {"segments": {"shop": self.shops[mask]}, "timestamp": self.times[mask]}
            if mask.any():
                monitor.log_predictions("m", np.flatnonzero(mask), version=version, **columns, **context)
        if (mask := (masks["a"] | masks["b"]) & self.has_label).any():
            monitor.log_labels(
                "m", np.flatnonzero(mask), self.labels[mask].tolist(), timestamp=self.times[mask] + 1
            )


def readings(monitor):
    queries = [{}, {"window": "24h"}, {"version": "a"}, {"version": "b"}, {"segments": {"shop": "x"}}]
    samples = scrape(monitor)
    levels = [values_of(samples, f"scorewatch_{name}") for name in ("held_predictions", "waiting_labels")]
    reports = [monitor.report("m", **query).to_dict() for query in queries]
    assert all(levels)
    return reports, monitor.history("m").to_dict(), monitor.models()[0].versions, levels


FILTERS = {
    "a version": {"version": "b"},
    "days": {"start": NOW - 11 * DAY, "end": NOW - 9 * DAY},
    "within buckets": {"start": NOW - 10 * DAY - 30_001, "end": NOW - 2 * DAY + 1_234},
    "a version's end": {"version": "a", "start": NOW - DAY - 777},
    "the beginning": {"end": NOW - 5 * DAY + 1},
}


@pytest.mark.parametrize(
    ("task", "name"),
    [
        *(("binary", name) for name in FILTERS),
        ("multiclass", "within buckets"),
        ("ranking", "a version's end"),
    ],
)
@pytest.mark.thinned(4)
def test_it_is_as_if_they_never_came_and_they_can_come_again(task, name, tmp_path):
    traffic, clock = Traffic(task), Clock(NOW)
    going = traffic.chosen(**FILTERS[name])
    with Monitor(CONFIG, clock=clock) as never:
        traffic.send(never, {version: own & ~going[version] for version, own in traffic.served.items()})
        with Monitor(CONFIG, tmp_path, clock) as monitor:
            traffic.send(monitor, traffic.served)
        with Monitor(CONFIG, tmp_path, clock) as monitor:
            assert monitor.delete_events("m", **FILTERS[name]) == sum(own.sum() for own in going.values())
            assert readings(monitor) == (expected := readings(never))
        with Monitor(CONFIG, tmp_path, clock) as monitor:
            assert readings(monitor) == expected
            for own in (monitor, never):
                traffic.send(own, going)
                # Corrections show whether each id still leads to its own predictions.
                own.log_labels("m", range(COUNT), traffic.labels[::-1].tolist())
            assert readings(monitor) == readings(never)
            clock.now += 3 * DAY
            assert readings(monitor) == readings(never)


def test_counts_whose_ids_are_gone_go_only_by_whole_buckets():
    traffic, clock = Traffic("binary"), Clock(NOW)
    monitor = Monitor(CONFIG | {"limits": {"memory": "1kB", "disk": "1kB"}}, clock=clock)
    traffic.send(monitor, traffic.served)
    clock.now += 30 * DAY
    before = monitor.report("m").counts["predictions"]
    with pytest.raises(InvalidQuery, match="from 2026-01-11T00:00:00Z to 2026-01-12T00:00:00Z"):
        monitor.delete_events("m", start=NOW - 11 * DAY, end=NOW - 10 * DAY + HOUR)
    assert monitor.report("m").counts["predictions"] == before
    days = {"start": NOW - 11 * DAY, "end": NOW - 9 * DAY}
    going = sum(own.sum() for own in traffic.chosen(**days).values())
    assert monitor.delete_events("m", **days) == going
    assert monitor.report("m").counts["predictions"] == before - going


def test_a_mistake_deletes_nothing():
    monitor = Monitor()
    monitor.log_prediction("m", 1, score=0.5)
    for mistake in ({}, {"version": "typo"}, {"version": ""}, {"start": "x"}, {"start": NOW, "end": NOW}):
        with pytest.raises(InvalidQuery):
            monitor.delete_events("m", **mistake)
    with pytest.raises(UnknownModel):
        monitor.delete_events("n", version="default")
    assert monitor.delete_events("m", end=NEW_YEAR) == 0
    assert monitor.report("m").counts["predictions"] == 1


def test_deleting_everything_leaves_a_model_that_works():
    with monitor_with() as monitor:
        for _ in range(2):
            monitor.log_predictions("m", [1, 2], score=0.9, segments={"shop": "x"})
            monitor.log_labels("m", [1, 2], 1)
            assert monitor.report("m").confusion["tp"] == monitor.delete_events("m", start=0) == 2
            assert monitor.report("m").counts["predictions"] == 0
            assert (monitor.models()[0].segments, monitor.alarms()) == ([], [])
            assert scrape(monitor)


def test_a_class_that_only_deleted_events_had_is_gone():
    monitor, never = monitor_with(), monitor_with()
    monitor.log_prediction("m", 0, scores={"typo": 0.6, "a": 0.4}, version="bad")
    monitor.log_label("m", 0, "typo")
    for own in (monitor, never):
        own.log_predictions("m", [1, 2, 3], scores=[[0.7, 0.2, 0.1]] * 3, classes=list("abc"))
        own.log_labels("m", [1, 2, 3], list("abc"))
    monitor.delete_events("m", version="bad")
    assert monitor.report("m").to_dict() == never.report("m").to_dict()


@pytest.mark.parametrize("by", ["version", "time"])
def test_an_alarm_goes_with_the_events_that_raised_it_and_no_others(by):
    clock = Clock()
    monitor = monitor_with(clock, alarms={"stall_after": "1d"})
    serve(monitor, clock, 12, 0.9)
    began = clock.now + 1
    serve(monitor, clock, 3, 0.6, version="v2" if by == "version" else "v1")
    assert kinds(monitor.alarms()) == ["recall_drop"]
    assert monitor.delete_events("m", end=NEW_YEAR + 2 * HOUR) > 0
    assert [event.status for event in monitor.alarm_history()] == ["firing"]
    monitor.delete_events("m", **({"version": "v2"} if by == "version" else {"start": began}))
    assert monitor.alarms() == []
    last = monitor.alarm_history()[-1]
    assert (last.status, last.note) == ("resolved", "Its events were deleted.")
    serve(monitor, clock, 3, 0.6)
    assert kinds(monitor.alarms()) == ["recall_drop"]
