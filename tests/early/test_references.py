"""What an alarm compares with, and how it announces a further fall."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning.streams import (
    DAY,
    HOUR,
    MINUTE,
    START,
    Delays,
    Replay,
    constant,
    even_traffic,
    gamma,
    simulate,
)
from tests.early.scenes import LATE, QUICK, at, minutes_of, replayed, scene


@pytest.mark.parametrize(
    ("recall", "versions"),
    [
        ({0: 0.9, 30: 0.6, 60: 0.9, 120: 0.7}, None),
        ({0: 0.7, 30: 0.5, 50: 0.75, 70: 0.55, 90: 0.85, 120: 0.5}, None),
        ({0: 0.7, 40: 0.9, 120: 0.6}, {0: "v1", 120: "v2"}),
    ],
    ids=["after an incident", "each recovery higher", "a new version"],
)
def test_the_reference_is_the_true_level_of_the_period_that_is_named(recall, versions):
    replay = Replay(stream := scene(150, recall, versions=versions))
    for minute in range(10, 151, 10):
        for alarm in replay.advance(at(minute)).alarms("recall_drop"):
            period = stream.between(alarm.reference_start.timestamp(), alarm.reference_end.timestamp())
            assert alarm.reference == pytest.approx(stream.recall(period), abs=0.001)
            assert f"{alarm.reference_start:%Y-%m-%dT%H:%M:%S}Z to " in alarm.message
    assert minutes_of(alarm.since) == 120


@pytest.mark.ci
def test_the_last_days_that_the_retention_leaves_are_no_reference():
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 40_000, 200 * DAY)
    recall = np.where((times - START) // DAY == 80, 1.0, 0.3)
    replay = Replay(simulate(rng, times, actual, recall), {"retention": "100d"})
    replay.advance(START + 90 * DAY)
    for day in (179, 180, 181):
        assert not replay.advance(START + day * DAY).alarms("recall_drop")


@pytest.mark.parametrize(("delays", "settings"), [(None, {}), (LATE, QUICK)], ids=["prompt", "late"])
@pytest.mark.thinned(2)
def test_each_further_fall_is_announced_once(delays, settings, tmp_path):
    with Replay(
        scene(260, {0: 0.9, 100: 0.75, 150: 0.5, 210: 0.1}, delays=delays), settings, tmp_path
    ) as replay:
        for minute, escalations in ((125, 0), (150, 0), (175, 1), (210, 1), (235, 2), (260, 2)):
            (alarm,) = replay.advance(at(minute)).alarms("recall_drop")
            assert alarm.escalations == escalations, minute
            replay.restart()
        assert (alarm.reference, alarm.value) == pytest.approx((0.9, 0.1), abs=0.03)
        assert minutes_of(alarm.since) == pytest.approx(100, abs=2)
        assert "It fell further, from 0.5" in alarm.message or "It fell further, from 0.4" in alarm.message


@pytest.mark.parametrize("start", [20.25, 20.5, 20.75])
def test_a_fall_that_begins_inside_a_bucket_pages_once(start):
    replay = Replay(scene(26, {0: 0.9, start: 0.4}, per_minute=5_000))
    for minute in range(21, 27):
        (alarm,) = replay.advance(at(minute)).alarms("recall_drop")
        assert alarm.escalations == 0


@pytest.mark.parametrize("fallen_shops", [1, 3])
@pytest.mark.parametrize("step", [200.2, 200.5])
def test_a_history_with_one_step_never_worsens_as_its_buckets_age(step, fallen_shops):
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 60_000, 50 * MINUTE)
    times, shops = times + 170 * MINUTE, rng.integers(0, 3, len(times))
    recall = np.where((times > at(step)) & (shops < fallen_shops), 0.05, 0.9)
    stream = simulate(
        rng, times, actual, recall, segments={"shop": shops, "device": rng.integers(0, 2, len(times))}
    )
    replay = Replay(replace(stream, scores=None, decisions=stream.flagged))
    assert escalations_at(replay, 220, 225, 300, 600) == [0] * 4


def test_a_batch_that_is_worse_than_the_one_before_is_a_further_fall():
    stream = scene(24, {0: 0.9, 22: 0.6, 23: 0.2}, per_minute=2_000)
    hours = START + (stream.times - START) // MINUTE * HOUR
    replay = Replay(replace(stream, times=hours, label_times=hours))
    for hour, escalations in ((22, 0), (23, 1)):
        (alarm,) = replay.advance(START + hour * HOUR + MINUTE).alarms("recall_drop")
        assert alarm.escalations == escalations


def test_falls_that_are_loaded_together_page_once():
    (alarm,) = replayed(scene(120, {0: 0.9, 40: 0.7, 80: 0.3}), 120).alarms("recall_drop")
    assert (alarm.escalations, alarm.value) == (0, pytest.approx(0.3, abs=0.03))


@pytest.mark.parametrize("first_in", [range(40), [3]], ids=["overall", "another segment"])
def test_a_segment_that_collapses_behind_an_alarm_is_announced(first_in):
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 75_000, 150 * MINUTE)
    shops = rng.integers(0, 40, len(times))
    recall = np.where((times > at(60)) & np.isin(shops, first_in), 0.6, 0.85)
    recall[(times > at(120)) & (shops == 7)] = 0.1
    replay = Replay(simulate(rng, times, actual, recall, segments={"shop": shops}))
    assert [alarm.escalations for alarm in replay.advance(at(120)).alarms("recall_drop")] == [0]
    (alarm,) = replay.advance(at(135)).alarms("recall_drop")
    assert alarm.escalations == 1
    assert "It fell further in segment 'shop' = '7'" in alarm.message


def escalations_at(replay, *minutes):
    return [
        alarm.escalations for minute in minutes for alarm in replay.advance(at(minute)).alarms("recall_drop")
    ]


def test_a_fall_after_a_partial_recovery_is_announced():
    assert escalations_at(Replay(scene(165, {0: 0.9, 40: 0.3, 120: 0.8, 150: 0.4})), 60, 150, 165) == [
        0,
        0,
        1,
    ]


def test_a_collapse_that_began_before_a_segments_alarm_fired_is_announced():
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 60_000, 150 * MINUTE)
    shops = rng.integers(0, 20, len(times))
    recall = np.select([times > at(119), (times > at(100)) & (shops == 3)], [0.2, 0.3], 0.85)
    delays = Delays(*[gamma(1, 15 * MINUTE, 3500)] * 4)
    replay = Replay(simulate(rng, times, actual, recall, delays=delays, segments={"shop": shops}), QUICK)
    assert escalations_at(replay, 120, 130) == [0, 1]


def test_a_retention_hardly_longer_than_the_horizon_hides_no_fall():
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 20_000, 100 * DAY)
    delays = Delays(*[constant(26 * DAY)] * 4)
    stream = simulate(rng, times, actual, np.where(times < START + 60 * DAY, 0.85, 0.3), delays=delays)
    replay = Replay(stream, {"horizon": "30d", "retention": "45d"})
    for day in range(4, 88, 4):
        replay.advance(START + day * DAY)
    assert replay.advance(START + 89 * DAY).alarms("recall_drop")


@pytest.mark.parametrize("settings", [{}, {"label_sampling": "by_score"}])
def test_a_new_version_whose_catches_are_not_confirmed_yet_is_quiet(settings):
    stream = scene(200, {0: 0.8}, delays=Delays(caught=constant(25 * MINUTE)), versions={0: "v1", 185: "v2"})
    assert replayed(stream, 200, QUICK | settings).alarms() == []
