"""What clears a firing alarm, and what must not."""

import numpy as np
import pytest

from benchmarks.early_warning.streams import DAY, MODEL, Delays, Replay
from scorewatch import InvalidQuery, StorageError
from scorewatch.engine.core import Engine
from tests.early.scenes import (
    LATE,
    POSITIVES_ONLY,
    QUICK,
    accept,
    at,
    kinds,
    minutes_of,
    off_duty,
    on_a_service,
    replayed,
    scene,
)
from tests.support.monitors import scrape
from tests.support.servers import values_of


def test_it_clears_on_recovery_and_fires_again_from_the_old_level():
    replay = Replay(scene(150, {0: 0.9, 30: 0.6, 90: 0.9, 120: 0.8}))
    assert replay.advance(at(90)).alarms("recall_drop")
    assert not replay.advance(at(100)).alarms("recall_drop")
    (alarm,) = replay.advance(at(150)).alarms("recall_drop")
    assert (alarm.reference, alarm.value) == pytest.approx((0.9, 0.8), abs=0.02)


def test_a_part_recovery_keeps_it_firing_at_the_new_level():
    replay = Replay(scene(120, {0: 0.9, 30: 0.5, 60: 0.8}))
    for minute in range(35, 121, 5):
        (alarm,) = replay.advance(at(minute)).alarms("recall_drop")
    assert minutes_of(alarm.since) == 30
    assert alarm.value == pytest.approx(0.8, abs=0.02)


def test_how_often_it_is_asked_does_not_matter():
    stream = scene(160, {0: 0.9, 30: 0.6, 50: 0.9, 80: 0.5, 100: 0.9, 140: 0.7})
    often = Replay(stream)
    for minute in range(4, 161, 4):
        often.advance(at(minute)).alarms()
    (seen_often,), (seen_once,) = often.alarms("recall_drop"), replayed(stream, 160).alarms("recall_drop")
    assert minutes_of(seen_once.since) == pytest.approx(minutes_of(seen_often.since), abs=1)
    assert seen_once.value == pytest.approx(seen_often.value, abs=0.02)
    assert not replayed(stream, 135).alarms("recall_drop")


def test_the_bad_period_does_not_become_the_reference_even_past_retention():
    settings = {"horizon": "10m", "windows": ["5m"], "retention": "1d"}
    replay = Replay(scene(4 * 1440, {0: 0.9, 300: 0.6}, per_minute=4), settings)
    for hour in range(12, 97, 12):
        (alarm,) = replay.advance(at(60 * hour)).alarms("recall_drop")
        assert alarm.reference == pytest.approx(0.9, abs=0.03)
    assert replay.report().start > alarm.since


def test_it_outlives_a_restart_the_end_of_the_data_and_the_counts_themselves(tmp_path):
    with Replay(scene(90, {0: 0.9, 60: 0.7}), {"retention": "30d"}, tmp_path) as replay:
        fired = replay.advance(at(90)).alarms("recall_drop")
        assert fired
        for days in (0, 1, 20, 60):
            replay.advance(at(90) + days * DAY).restart()
            assert replay.alarms("recall_drop") == fired
        assert replay.report().counts["predictions"] == 0
        assert accept(replay, "default", "recall_drop") == fired
        assert not replay.alarms("recall_drop")


def test_corrected_labels_take_it_back():
    replay = replayed(stream := scene(90, {0: 0.9}), 60)
    truth, late = stream.actual.copy(), np.flatnonzero(stream.times > at(60))
    stream.actual[late] = True
    assert replay.advance(at(90)).alarms("recall_drop")
    replay.monitor.log_labels(MODEL, late, truth[late])
    assert not replay.alarms()


def test_a_usual_pause_in_confirming_misses_is_no_recovery():
    delays = Delays(caught=LATE.caught, missed=off_duty(LATE.caught))
    replay = Replay(scene(360, {0: 0.8, 305: 0.6}, delays=delays), QUICK)
    for minute in (335, 350, 360):
        assert replay.advance(at(minute)).alarms("recall_drop"), minute


def test_a_load_in_progress_raises_no_alarm():
    replay = Replay(stream := scene(300, {0: 0.8}, delays=POSITIVES_ONLY), {**QUICK, "missing_label": 0})
    replay.now = at(300)
    replay.send_predictions()
    assert not replay.alarms()
    for rows in np.array_split(np.flatnonzero(stream.label_times <= replay.now), 4):
        replay.monitor.log_labels(MODEL, rows, 1, timestamp=stream.label_times[rows])
        assert not replay.alarms()


def test_an_accepted_level_is_the_reference_for_the_next_fall(tmp_path):
    with Replay(scene(200, {0: 0.9, 30: 0.75, 50: 0.6, 170: 0.45}), None, tmp_path) as replay:
        firing = replay.advance(at(80)).alarms()
        assert accept(replay) == firing != []
        replay.restart()
        for minute in (80, 100, 170):
            assert not replay.advance(at(minute)).alarms()
        (alarm,) = replay.advance(at(200)).alarms("recall_drop")
        assert (alarm.reference, alarm.value) == pytest.approx((0.6, 0.45), abs=0.03)


def test_one_accepted_batch_is_the_reference_for_the_next():
    stream = scene(4, {0: 0.9, 2: 0.65, 3: 0.4}, per_minute=2000)
    stream.times = stream.label_times = at(150) + (stream.times - at(0)) // 60 * DAY
    replay = Replay(stream).advance(at(200) + 2 * DAY)
    assert accept(replay, kind="recall_drop")
    assert not replay.advance(at(100) + 3 * DAY).alarms("recall_drop")
    (alarm,) = replay.advance(at(200) + 3 * DAY).alarms("recall_drop")
    assert (alarm.reference, alarm.value) == pytest.approx((0.65, 0.4), abs=0.04)


def test_accepting_one_kind_leaves_the_others():
    replay = replayed(scene(90, {0: 0.9, 60: 0.6}), 90)
    assert [alarm.kind for alarm in accept(replay, kind="recall_drop")] == ["recall_drop"]
    assert "recall_drop" not in kinds(replay)
    assert "auc_drop" in kinds(replay)


def test_an_accepted_version_is_no_longer_held_to_the_one_before():
    replay = replayed(scene(150, {0: 0.8, 60: 0.6}, versions={0: "v1", 60: "v2", 120: "v3"}), 80)
    assert accept(replay, "v2")
    assert not replay.advance(at(150)).alarms("recall_drop", "precision_drop", "auc_drop")


def test_an_accepted_floor_is_silent_until_it_has_cleared():
    settings = {"alarms": {"recall_floor": 0.7}}
    replay = replayed(scene(90, {0: 0.6, 30: 0.85, 60: 0.6}), 15, settings)
    assert accept(replay, kind="recall_floor")
    assert not replay.advance(at(30)).alarms()
    assert not replay.advance(at(60)).alarms()
    assert replay.advance(at(90)).alarms("recall_floor")


def test_a_retired_version_is_quiet_until_it_serves_again():
    stream = scene(
        150, {0: 0.8, 60: 0.6, 80: 0.8, 120: 0.6}, versions={0: "v1", 60: "v2", 80: "v1", 120: "v2"}
    )
    replay = replayed(stream, 100)
    assert {alarm.version for alarm in accept(replay, "v2", retire=True)} == {"v2"}
    assert not replay.advance(at(120)).alarms()
    assert values_of(scrape(replay.monitor), "scorewatch_alarm", model_version="v2", kind="recall_drop") == [
        0
    ]
    (alarm,) = replay.advance(at(150)).alarms("recall_drop")
    assert (alarm.version, minutes_of(alarm.since)) == ("v2", 120)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"kind": "recal_drop"}, "use one of recall_drop"),
        ({"version": "v9"}, "no version 'v9'"),
        ({"retire": True}, "retire needs a version"),
        ({"retire": True, "version": "default", "kind": "auc_drop"}, "leave kind out"),
    ],
)
def test_a_mistaken_acceptance_is_refused_and_clears_nothing(asked, words):
    replay = replayed(scene(20, {0: 0.9, 10: 0.6}), 20)
    with pytest.raises(InvalidQuery, match=words):
        accept(replay, **asked)
    assert "recall_drop" in kinds(replay)


def test_alarms_work_while_their_state_cannot_be_stored(monkeypatch):
    def full_disk(*record):
        raise StorageError("the disk is full")

    replay = Replay(scene(90, {0: 0.9, 60: 0.7}))
    service = on_a_service(replay, {"retention": "30d"})
    replay.advance(at(90))
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "apply", full_disk)
        assert replay.alarms("recall_drop")
        assert replay.advance(at(90) + 60 * DAY).alarms("recall_drop")
        assert not service.snapshot(MODEL).metadata
    replay.alarms()
    assert service.snapshot(MODEL).metadata
