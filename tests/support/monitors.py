"""Shorthands for tests of a Monitor."""

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from scorewatch import InvalidEvent, Monitor
from tests.support.clock import Clock
from tests.support.servers import samples_of


def monitor_with(clock=None, data_dir=None, limits=None, **settings):
    """A monitor with these settings for the model "m"."""
    return Monitor({"models": {"m": settings}, "limits": limits or {}}, data_dir, clock or Clock())


def report_of(labels, settings=None, **columns):
    """The report of a model that made these predictions and got these labels."""
    monitor = monitor_with(**(settings or {}))
    ids = list(range(len(labels)))
    monitor.log_predictions("m", ids, **columns)
    monitor.log_labels("m", ids, labels)
    return monitor.report("m")


def values(metrics):
    return {name: metric.value for name, metric in metrics.items()}


def reason_for(log, *arguments, **keywords):
    """Why a logging call refused its one bad event."""
    with pytest.raises(InvalidEvent) as raised:
        log(*arguments, **keywords)
    (rejection,) = raised.value.rejected
    return rejection["reason"]


def scrape_text(monitor):
    registry = CollectorRegistry()
    registry.register(monitor.collector())
    return generate_latest(registry).decode()


def scrape(monitor):
    return samples_of(scrape_text(monitor))
