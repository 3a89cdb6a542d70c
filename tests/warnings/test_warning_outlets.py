"""A warning reaches the report, the gauge and the log, and leaves them when its cause does."""

import pytest

from scorewatch.tasks.registry import TASKS
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of
from tests.tasks.toy import Days

WIDE_GAP = {"code": "wide_gap", "message": "Guesses are over 100 days off."}


def wide_gap(task, totals):
    gap = task.evaluate(totals).metrics["days_off"].value
    return tuple(WIDE_GAP.values()) if gap and gap > 100 else None


class WarningDays(Days):
    metrics = tuple(own.using(own.formula, warning=wide_gap) for own in Days.metrics)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def monitor(monkeypatch, clock):
    monkeypatch.setitem(TASKS, Days.name, WarningDays)
    monitor = monitor_with(clock, task=Days.name)
    monitor.log_prediction("m", 1, predicted=500)
    monitor.log_label("m", 1, 5)
    return monitor


def gauge(monitor):
    return values_of(scrape(monitor), "scorewatch_warning", model="m", code="wide_gap")


def test_a_warning_is_in_the_report_and_the_gauge_and_is_logged_once(monitor, clock, caplog):
    assert monitor.report("m").warnings == monitor.report("m").to_dict()["warnings"] == [WIDE_GAP]
    for _ in range(3):
        assert gauge(monitor) == [1]
        clock.now += DAY
    assert caplog.messages == ["model 'm': wide_gap: Guesses are over 100 days off."]


def test_a_warning_ends_when_its_cause_has_left_the_longest_window(monitor, clock):
    clock.now += 8 * DAY
    monitor.log_prediction("m", 2, predicted=6)
    monitor.log_label("m", 2, 5)
    assert gauge(monitor) == monitor.report("m", window="7d").warnings == []
    assert monitor.report("m").warnings == [WIDE_GAP]
