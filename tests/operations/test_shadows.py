"""A shadow version is reported, and changes no pooled number and no alarm."""

import numpy as np
from msgspec.structs import replace

from tests.operations.scenes import kinds, log_hour, serve
from tests.support.clock import HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of


def test_a_worse_shadow_leaves_the_live_numbers_alone():
    clock = Clock()
    with monitor_with(clock, shadow_versions=["next"], alarms={"recall_floor": 0.7}) as monitor:
        alone = monitor_with(clock)
        for hour in range(12):
            serve(monitor, clock, 1, 0.83)
            log_hour(alone, clock.now, 0.83)
            if hour > 5:
                log_hour(monitor, clock.now, 0.5, version="next")
        pooled = monitor.report("m")
        assert replace(pooled, notes=[]) == replace(alone.report("m"), notes=[])
        assert "The shadow versions ['next'] are left out; name one to see it." in pooled.notes
        assert monitor.history("m").points == alone.history("m").points
        assert monitor.report("m", version="next").metrics["recall"].value == 0.5
        assert monitor.alarms() == []
        samples = scrape(monitor)
    own = {"model_version": "next", "window": "24h", "basis": "observed"}
    assert values_of(samples, "scorewatch_recall", **own) == [0.5]
    assert values_of(samples, "scorewatch_shadow_version", model_version="next") == [1]


def test_a_better_shadow_is_no_reference_for_the_next_version():
    clock = Clock()
    monitor = monitor_with(clock, shadow_versions=["next"])
    for hour in range(12):
        serve(monitor, clock, 1, 0.7, version="v1" if hour < 9 else "v2")
        if hour > 2:
            log_hour(monitor, clock.now, 0.95, version="next")
    assert monitor.alarms() == []


def test_a_version_is_judged_whenever_it_is_no_shadow(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path) as monitor:
        serve(monitor, clock, 8, 0.9)
        serve(monitor, clock, 3, 0.5, version="next")
        assert kinds(monitor.alarms()) == ["recall_drop"]
    with monitor_with(clock, tmp_path, shadow_versions=["next"]) as monitor:
        assert monitor.alarms() == []
        assert monitor.alarm_history()[-1].note == "Its version is now a shadow."
    with monitor_with(clock, tmp_path) as monitor:
        assert kinds(monitor.alarms()) == ["recall_drop"]


def test_a_shadows_features_and_late_labels_change_no_pooled_number():
    clock, random = Clock(), np.random.default_rng(1)
    monitor, alone = monitor_with(clock, shadow_versions=["next"]), monitor_with(clock)
    for hour in range(48):
        clock.now += HOUR
        ids, labels, scores = np.arange(200) + 200 * hour, random.random(200) < 0.5, random.random(200)
        for own in (monitor, alone):
            own.log_predictions("m", ids, score=scores, version="v1", features={"age": scores * 80})
            own.log_labels("m", ids[::2] - 600, labels[::2])
        monitor.log_predictions("m", ids, score=1 - scores, version="next", features={"age": scores * hour})
    for query in ({}, {"window": "24h"}):
        with_shadow, without = (replace(own.report("m", **query), notes=[]) for own in (monitor, alone))
        assert with_shadow.to_dict() == without.to_dict()
