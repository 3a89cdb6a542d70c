"""The alarms that need no metric: stalled feeds and score drift."""

import numpy as np
import pytest

from benchmarks.early_warning.streams import (
    DAY,
    HOUR,
    MINUTE,
    START,
    WEEK,
    Delays,
    Replay,
    batched,
    even_traffic,
    exponential,
    simulate,
)
from tests.early.scenes import (
    LATE,
    POSITIVES_ONLY,
    QUICK,
    accept,
    at,
    kinds,
    minutes_of,
    replayed,
    scene,
    stepped,
)


def test_predictions_stall_by_model_and_clear_with_the_next_one():
    replay = replayed(scene(120, {0: 0.9}, versions={0: "v1", 30: "v2"}), 120)
    assert not replay.advance(at(125)).alarms()
    (alarm,) = replay.advance(at(150)).alarms()
    assert (alarm.kind, alarm.version, minutes_of(alarm.since), alarm.value) == (
        "predictions_stalled",
        None,
        120,
        1800,
    )
    assert kinds(replay.advance(at(150) + 30 * DAY)) == {"predictions_stalled"}
    assert accept(replay) != []
    assert not replay.advance(replay.now + DAY).alarms()
    replay.monitor.log_prediction("fraud", "again", score=0.5, version="v2")
    assert not replay.alarms()


@pytest.mark.parametrize(
    ("is_open", "last", "quiet", "stalled"),
    [
        (
            lambda t: (t % DAY >= 9 * HOUR) & (t % DAY < 17 * HOUR) & (t % WEEK < 5 * DAY),
            25 * DAY + 17 * HOUR,
            63 * HOUR,
            5 * DAY,
        ),
        (lambda t: t % DAY < 10 * MINUTE, 25 * DAY + 10 * MINUTE, 24 * HOUR, 2 * DAY),
    ],
    ids=["office hours", "a nightly job"],
)
def test_a_usual_gap_is_no_stall(is_open, last, quiet, stalled):
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 100_000, last)
    replay = Replay(simulate(rng, times[is_open(times - START)], actual[is_open(times - START)], 0.9))
    replay.advance(START + last)
    for silence in (HOUR, 5 * HOUR, quiet):
        assert not replay.advance(START + last + silence).alarms()
    assert kinds(replay.advance(START + last + stalled)) == {"predictions_stalled"}


def test_stall_after_overrides_what_is_learned():
    replay = replayed(scene(60, {0: 0.9}), 60, {"alarms": {"stall_after": "6h"}})
    assert not replay.advance(at(60) + 5 * HOUR).alarms()
    assert kinds(replay.advance(at(60) + 7 * HOUR)) == {"predictions_stalled"}


def test_a_longer_stall_after_clears_a_stall_that_it_allows(tmp_path):
    with Replay(stream := scene(60, {0: 0.9}), None, tmp_path) as replay:
        assert kinds(replay.advance(at(60)).advance(at(240))) == {"predictions_stalled"}
    for allowed, references in (("2h", [2 * HOUR]), ("6h", [])):
        with Replay(stream, {"alarms": {"stall_after": allowed}}, tmp_path) as replay:
            replay.now = at(240)
            assert [alarm.reference for alarm in replay.alarms()] == references


@pytest.mark.parametrize("kind", ["predictions_stalled", "labels_stalled"])
def test_the_wait_for_a_nightly_upload_is_learned_in_two_nights(kind, tmp_path):
    rng = np.random.default_rng(0)
    with Replay(simulate(rng, *even_traffic(rng, 8000, 8 * DAY), 0.9), None, tmp_path) as replay:

        def kinds_after(day, hours):
            replay.now = START + day * DAY + hours * HOUR
            if kind == "labels_stalled":
                replay.send_predictions()
            return kinds(replay)

        for day in range(1, 6):
            assert not replay.advance(START + day * DAY).alarms()
            assert kinds_after(day, 23) == ({kind} if day <= 2 else set())
            if day == 3:
                replay.restart()
        assert kinds_after(5, 37) == {kind}


def test_outages_that_are_far_apart_teach_no_wait():
    replay = Replay(scene(1500, {0: 0.9}, per_minute=5))
    for minute in (200, 500, 800):
        assert not replay.advance(at(minute)).alarms()
        replay.now = at(minute + 100)
        assert kinds(replay) == {"predictions_stalled"}
        assert not replay.advance(at(minute + 101)).alarms()


@pytest.mark.parametrize(
    ("delays", "settings"), [(Delays(), {}), (LATE, QUICK), (POSITIVES_ONLY, {**QUICK, "missing_label": 0})]
)
def test_stalled_labels_are_not_taken_for_a_fall(delays, settings):
    replay = replayed(scene(300, {0: 0.8}, delays=delays), 150, settings)
    for minute in (180, 300):
        replay.now = at(minute)
        replay.send_predictions()
        (alarm,) = replay.alarms()
        assert (alarm.kind, alarm.version, minutes_of(alarm.since)) == ("labels_stalled", "default", 150)
    replay.send_labels()
    assert not replay.alarms()


def test_the_wait_for_a_weekly_batch_is_no_stall():
    rng = np.random.default_rng(0)
    weekly = batched(exponential(DAY), WEEK)
    stream = simulate(rng, *even_traffic(rng, 20_000, 60 * DAY), 0.9, delays=Delays(*[weekly] * 4))
    replay = Replay(stream, {"horizon": "14d"}).advance(START + 6 * WEEK)
    for days, expected in ((3, set()), (7, set()), (17, {"labels_stalled"})):
        replay.now = START + 6 * WEEK + days * DAY
        replay.send_predictions()
        assert kinds(replay) == expected


def test_a_version_that_no_label_meets_is_named():
    stream = scene(150, {0: 0.8})
    stream.versions = np.where(
        np.arange(len(stream.times)) % 2, "v1", stepped(stream.times, {0: "v1", 100: "v2"})
    )
    stream.label_times[stream.versions == "v2"] = np.inf
    (alarm,) = replayed(stream, 150).alarms()
    assert (alarm.kind, alarm.version, minutes_of(alarm.since)) == ("labels_stalled", "v2", 100)


def test_a_model_that_never_had_labels_does_not_miss_them():
    stream = scene(150, {0: 0.8})
    stream.label_times[:] = np.inf
    assert not replayed(stream, 150).alarms()


def drifting(minutes, powers, **more):
    stream = scene(minutes, {0: 0.8}, **more)
    stream.scores **= stepped(stream.times, powers)
    stream.label_times[:] = np.inf
    return stream


def test_score_drift_fires_without_labels_stays_and_clears():
    replay = Replay(drifting(400, {0: 1, 30: 2, 360: 1}), {"horizon": "10m", "windows": ["5m"]})
    assert not replay.advance(at(30)).alarms()
    for minute in (40, 150, 360):
        (alarm,) = replay.advance(at(minute)).alarms()
        assert (alarm.kind, minutes_of(alarm.since), alarm.reference) == ("score_drift", 30, 0.25)
        assert alarm.value > 0.5
    assert not replay.advance(at(400)).alarms()


@pytest.mark.parametrize(("max_psi", "fires"), [(0.25, False), (0.01, True)])
def test_a_small_sure_shift_is_drift_only_under_a_lower_limit(max_psi, fires):
    stream = drifting(60, {0: 1, 30: 1.15}, per_minute=1000)
    assert bool(replayed(stream, 60, {"alarms": {"max_psi": max_psi}}).alarms()) == fires


def test_accepted_scores_are_the_new_reference():
    replay = replayed(drifting(150, {0: 1, 30: 2, 120: 1}), 60)
    assert accept(replay, kind="score_drift")
    assert not replay.advance(at(120)).alarms()
    assert kinds(replay.advance(at(150))) == {"score_drift"}


def test_a_new_versions_scores_are_compared_with_its_own():
    replay = replayed(drifting(120, {0: 1, 60: 2, 100: 1}, versions={0: "v1", 60: "v2"}), 100)
    assert not replay.alarms()
    (alarm,) = replay.advance(at(120)).alarms()
    assert (alarm.kind, alarm.version, minutes_of(alarm.since)) == ("score_drift", "v2", 100)


def test_training_scores_are_the_reference_of_the_first_version_only():
    stream = drifting(130, {0: 1, 30: 2, 60: 4}, versions={0: "training", 30: "v1", 60: "v2"})
    replay = replayed(stream, 60, {"reference": {"start": at(0), "end": at(30)}})
    assert [(own.kind, own.version) for own in replay.alarms()] == [("score_drift", "v1")]
    assert not replay.advance(at(130)).alarms()


def test_drift_goes_by_a_configured_period():
    stream = drifting(120, {0: 1, 60: 2})
    assert not replayed(stream, 120, {"reference": {"start": at(60), "end": at(80)}}).alarms()
    assert replayed(stream, 120, {"reference": {"start": at(0), "end": at(20)}}).alarms("score_drift")


def test_scores_that_differ_every_night_are_not_drift():
    rng = np.random.default_rng(0)
    stream = simulate(rng, *even_traffic(rng, 60_000, 10 * DAY), 0.8)
    stream.scores **= np.where((stream.times - START) % DAY < 6 * HOUR, 2.5, 1)
    assert not Replay(stream).advance(START + 9 * DAY + 6 * HOUR).alarms("score_drift")
