"""The demo's traffic on a test clock, looked at as unevenly as on a busy machine."""

import numpy as np
import pytest

from scorewatch import Monitor
from scorewatch.demo.models import STUCK_FEATURE
from scorewatch.demo.traffic import CONFIG, FAULTY_MODEL, Traffic, scenarios
from tests.support.clock import Clock


@pytest.mark.ci
def test_the_stuck_feature_has_one_alarm_with_the_right_start_and_the_harmless_one_none():
    clock, found = Clock(), {}
    monitor = Monitor({"models": {FAULTY_MODEL: CONFIG["models"][FAULTY_MODEL]}}, clock=clock)
    traffic = Traffic(next(scenarios()), monitor, clock.now, 0)
    traffic.fault_at = clock.now + 15.4
    for wait in [0, *np.random.default_rng(0).exponential(12, 15)]:
        clock.now += wait
        traffic.play_to(clock.now)
        firing = {own.id: own for own in monitor.alarms() if own.feature}
        assert found.keys() <= firing.keys()
        found |= firing
    (alarm,) = found.values()
    assert (alarm.feature, alarm.escalations) == (STUCK_FEATURE, 0)
    assert alarm.since.timestamp() == pytest.approx(traffic.fault_at, abs=2)
