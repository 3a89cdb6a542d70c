"""A shadow version is reported, and changes no pooled number and no alarm."""

from msgspec.structs import replace

from tests.operations.scenes import kinds, log_hour, serve
from tests.support.clock import Clock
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
