"""The alarms of a regression model, on seeded streams."""

import numpy as np
import pytest

from scorewatch.analysis.alarms.changes import search
from tests.support.clock import DAY, HOUR, MINUTE, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import values_of
from tests.support.services import service_with

ERRORS = {
    "normal": lambda draw, size: draw.normal(0, 10, size),
    "heavy": lambda draw, size: 8 * draw.standard_t(3, size),
    "proportional": lambda draw, size: 10 * draw.normal(0, 1, size) * draw.lognormal(0, 0.7, size),
}


class Stream:
    def __init__(self, errors="normal", scale=1.0, seed=0, **settings):
        self.clock, self.draw = Clock(), np.random.default_rng(seed)
        self.monitor = monitor_with(self.clock, **settings)
        self.errors, self.scale, self.count = ERRORS[errors], scale, 0

    def serve(self, size, seconds, factor=1.0, shift=0.0, **context):
        """Labelled at once. Returns their mean absolute error."""
        ids = np.arange(self.count, self.count + size)
        times = self.clock.now + np.sort(self.draw.random(size)) * seconds
        self.count, self.clock.now = self.count + size, self.clock.now + seconds
        predicted = self.scale * (self.draw.normal(300, 50, size) + shift)
        errors = self.scale * factor * self.errors(self.draw, size)
        self.monitor.log_predictions("m", ids, value=predicted, timestamp=times, **context)
        self.monitor.log_labels("m", ids, predicted - errors, timestamp=times)
        return np.abs(errors).mean()

    def outlier(self, size=1e9):
        self.serve(1, MINUTE, size)

    def alarms(self, kind="error_rise"):
        return [alarm for alarm in self.monitor.alarms() if alarm.kind == kind]


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
@pytest.mark.thinned(2)
def test_a_doubled_error_alarms_at_once_and_clears(errors, scale):
    stream = Stream(errors, scale)
    before = stream.serve(1000, 2 * HOUR)
    assert stream.alarms() == []
    began = stream.clock.now
    after = stream.serve(1000, 10 * MINUTE, 2)
    (alarm,) = stream.alarms()
    assert (alarm.reference, alarm.value) == pytest.approx((before, after), rel=0.06, abs=0)
    assert abs(alarm.since.timestamp() - began) <= 20 * MINUTE
    assert alarm.message.startswith("MAE of model 'm' version 'default' rose overall from")
    assert values_of(scrape(stream.monitor), "scorewatch_alarm", kind="error_rise") == [1]
    stream.serve(3000, HOUR)
    assert stream.alarms() == []


@pytest.mark.parametrize("size", [30, 1e3, 1e9, 1e60])
@pytest.mark.parametrize("outliers", [1, 8])
@pytest.mark.thinned(3)
def test_outliers_do_not_alarm(size, outliers):
    stream = Stream()
    stream.serve(5000, DAY)
    for _ in range(outliers):
        stream.outlier(size)
        assert stream.alarms() == []
        stream.serve(40, 10 * MINUTE)
        assert stream.alarms() == []


def test_an_outlier_hides_no_rise():
    stream = Stream()
    stream.serve(2000, DAY)
    stream.outlier()
    stream.serve(2000, DAY)
    stream.serve(500, HOUR, 2)
    stream.outlier()
    stream.serve(500, HOUR, 2)
    (alarm,) = stream.alarms()
    assert alarm.value == pytest.approx(2 * alarm.reference, rel=0.15)


def test_a_few_in_a_hundred_that_are_far_off_alarm():
    stream = Stream()
    stream.serve(5000, DAY)
    stream.serve(2000, HOUR, np.where(np.arange(2000) % 30, 1, 100))
    assert len(stream.alarms()) == 1


def test_a_past_of_huge_errors_does_not_blur_the_present():
    stream = Stream()
    stream.serve(3000, 2 * DAY, 1e15)
    for _ in range(6):
        stream.serve(3000, 10 * DAY)
        assert stream.alarms() == []
    after = stream.serve(1000, HOUR, 2)
    assert stream.alarms()[0].value == pytest.approx(after, rel=0.03)


@pytest.mark.slow
def test_a_steady_year_with_a_weekly_rhythm_is_quiet():
    stream = Stream("heavy", seed=1)
    for day in range(365):
        stream.serve(300, DAY, 1.15 if day % 7 > 4 else 1)
        if day % 10 == 6:
            assert stream.alarms() == stream.alarms("score_drift") == [], day


def test_a_rise_under_min_rise_is_quiet():
    for min_rise, expected in ((0.05, 1), (0.3, 0)):
        stream = Stream(alarms={"min_rise": min_rise})
        stream.serve(20_000, DAY)
        stream.serve(20_000, HOUR, 1.2)
        assert len(stream.alarms()) == expected


def test_a_model_that_was_perfect():
    stream = Stream()
    stream.serve(1000, DAY, 0)
    stream.outlier()
    assert stream.alarms() == []
    stream.serve(300, HOUR)
    assert stream.alarms()[0].reference == 0


def test_a_segment_is_named_and_a_new_version_is_held_to_the_last():
    stream, city = Stream(), np.arange(6000) % 6
    stream.serve(6000, DAY, version="v1", segments={"city": city})
    stream.serve(6000, HOUR, np.where(city == 4, 3, 1), version="v2", segments={"city": city})
    (alarm,) = stream.alarms()
    assert (alarm.version, alarm.segment) == ("v2", {"city": "4"})
    assert "(version 'v1')" in alarm.message
    assert stream.monitor.accept_alarms("m") and stream.alarms() == []


def test_values_that_move_are_drift():
    stream = Stream()
    stream.serve(5000, DAY)
    stream.serve(2000, 2 * HOUR, shift=60)
    assert stream.alarms() == []
    assert stream.alarms("score_drift")[0].message.startswith("The values of model")
    assert stream.monitor.report("m", window="1h").drift["psi"].value > 0.5


@pytest.mark.ci
def test_labels_that_come_when_the_predicted_time_is_up():
    """A delivery's label comes on delivery, so the newest labels are of those that were far too quick."""
    draw, clock = np.random.default_rng(3), Clock()
    monitor = monitor_with(clock, horizon="2d")
    made = clock.now + np.sort(draw.random(40_000)) * 8 * DAY
    hours = draw.lognormal(1.8, 0.25, len(made))
    is_worse = made > clock.now + 7 * DAY
    actual = hours * draw.lognormal(0, np.where(is_worse, 0.6, 0.3))
    for _ in range(8 * 8):
        start, clock.now = clock.now, clock.now + 3 * HOUR
        for times, log, column in ((made, "predictions", hours), (made + actual * HOUR, "labels", actual)):
            own = np.flatnonzero((times > start) & (times <= clock.now))
            given = {"value" if log == "predictions" else "labels": column[own]}
            getattr(monitor, f"log_{log}")("m", own, timestamp=times[own], **given)
        firing = [alarm for alarm in monitor.alarms() if alarm.kind == "error_rise"]
        assert not firing or clock.now > made[is_worse][0]
    assert firing


def test_change_points_mark_a_shift_of_the_values_and_nothing_else():
    stream = Stream(scale=1e-6)
    stream.monitor = service = service_with(stream.clock)
    stream.serve(10_000, 2 * DAY)
    shifted_at = stream.clock.now
    stream.serve(5000, DAY, shift=60)
    (point,) = (point for signal in search(service.snapshot("m"), []) for point in signal.points)
    assert (point.signal, point.time.timestamp()) == ("mean_score", shifted_at)
    assert (point.before, point.after) == pytest.approx((300e-6, 360e-6), rel=0.02)
