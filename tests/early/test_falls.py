"""When the alarms on metrics fire, what they say, and when they keep quiet."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.early_warning.streams import (
    DAY,
    HOUR,
    MINUTE,
    MODEL,
    START,
    Delays,
    Replay,
    constant,
    even_traffic,
    exponential,
    only_some,
    simulate,
)
from scorewatch import Monitor
from tests.early.scenes import (
    LATE,
    POSITIVES_ONLY,
    QUICK,
    accept,
    at,
    kinds,
    minutes_of,
    off_duty,
    replayed,
    scene,
    stepped,
)


def test_the_message_says_what_fell_from_what_to_what_since_when_and_where():
    (alarm,) = replayed(scene(90, {0: 0.9, 60: 0.7}), 90).alarms("recall_drop")
    assert (alarm.model, alarm.version, alarm.segment, minutes_of(alarm.since)) == (
        MODEL,
        "default",
        None,
        60,
    )
    assert (alarm.reference, alarm.value) == pytest.approx((0.9, 0.7), abs=0.02)
    assert alarm.message == (
        f"Recall of model 'fraud' version 'default' fell overall "
        f"from {alarm.reference:.2f} to {alarm.value:.2f} since 2025-01-06T01:00:00Z. "
        "The reference is 2025-01-06T00:00:00Z to 2025-01-06T01:00:00Z."
    )
    assert (minutes_of(alarm.reference_start), minutes_of(alarm.reference_end)) == (0, 60)


def test_more_false_positives_are_no_fall_in_recall():
    found = kinds(replayed(scene(90, {0: 0.9}, false_positives={0: 0.1, 60: 0.25}), 90))
    assert found == {"precision_drop", "auc_drop"}


def test_a_rise_is_no_alarm():
    assert not kinds(replayed(scene(90, {0: 0.75, 60: 0.85}), 90))


@pytest.mark.parametrize(
    ("fallen", "min_drop", "fires"), [(0.89, 0.02, False), (0.8, 0.15, False), (0.885, 0.001, True)]
)
def test_a_fall_under_min_drop_never_alarms_however_certain(fallen, min_drop, fires):
    stream = scene(20, {0: 0.9, 10: fallen}, per_minute=12_000)
    assert bool(replayed(stream, 20, {"alarms": {"min_drop": min_drop}}).alarms("recall_drop")) == fires


@pytest.mark.parametrize(
    ("rose_at", "fires"), [(110, False), (70, True)], ids=["a good spell", "a new level"]
)
def test_coming_down_is_a_fall_only_from_a_level_that_lasted(rose_at, fires):
    stream = scene(200, {0: 0.6, rose_at: 0.95, 125: 0.6}, per_minute=400)
    assert bool(replayed(stream, 200).alarms("recall_drop")) == fires


def test_a_few_misses_in_a_row_are_not_enough():
    stream = scene(61, {0: 0.99, 60: 0.0}, per_minute=10)
    assert not replayed(stream, 61).alarms()


def test_one_class_in_the_window_is_no_alarm():
    stream = scene(120, {0: 0.9}, false_positives={0: 0.0})
    stream.actual[stream.times > at(60)] = False
    stream.scores[stream.times > at(60)] = 0.2
    assert not replayed(stream, 120).alarms("recall_drop", "precision_drop", "auc_drop")

    monitor = Monitor({"models": {"m": {"alarms": {"recall_floor": 0.7}}}})
    monitor.log_predictions("m", [1, 2, 3], predicted=[0, 0, 0])
    monitor.log_labels("m", [1, 2, 3], [0, 0, 0])
    assert monitor.alarms() == []


@pytest.mark.parametrize(
    ("delays", "settings"),
    [
        (Delays(caught=LATE.missed, missed=LATE.caught), QUICK),
        (Delays(caught=LATE.missed, missed=LATE.caught), {}),
        (Delays(caught=constant(20 * MINUTE)), QUICK),
        (replace(POSITIVES_ONLY, caught=LATE.missed), {**QUICK, "missing_label": 0}),
        (Delays(*(only_some(delay, 0.3) for delay in vars(LATE).values())), {}),
    ],
    ids=["good news is slow", "before the horizon", "a fixed delay", "positives only", "few are labelled"],
)
@pytest.mark.thinned(3)
def test_late_labels_raise_no_alarm_and_hide_no_fall(delays, settings):
    settings = {**settings, "alarms": {"recall_floor": 0.7}}
    replay = Replay(scene(200, {0: 0.8, 150: 0.5}, delays=delays, per_minute=400), settings)
    for minute in (5, 15, 22, 40, 65, 100, 150):
        assert replay.advance(at(minute)).alarms() == [], minute
    (alarm,) = replay.advance(at(190)).alarms("recall_drop")
    assert (alarm.reference, alarm.value) == pytest.approx((0.8, 0.5), abs=0.05)


def test_untimed_labels_for_some_predictions_still_alarm():
    replay = Replay(stream := scene(90, {0: 0.9, 60: 0.7}))
    replay.now = at(90)
    replay.send_predictions()
    replay.monitor.log_labels(MODEL, np.arange(0, len(stream.times), 3), stream.actual[::3], untimed=True)
    assert "recall_drop" in kinds(replay)


@pytest.mark.parametrize("settings", [{}, {"missing_label": 0}], ids=["a sample", "positives only"])
def test_untimed_labels_need_no_wait_for_the_horizon(settings):
    replay = Replay(stream := scene(90, {0: 0.9, 60: 0.6}), {**settings, "alarms": {"recall_floor": 0.7}})
    replay.now = at(90)
    replay.send_predictions()
    rows = np.flatnonzero(stream.actual) if settings else np.arange(0, len(stream.times), 3)
    replay.monitor.log_labels(MODEL, rows, stream.actual[rows], untimed=True)
    values = [alarm.value for alarm in replay.alarms("recall_drop", "recall_floor")]
    assert values == pytest.approx([0.6, 0.6], abs=0.04)


@pytest.mark.parametrize("settings", [{}, {"missing_label": 0}], ids=["all labelled", "positives only"])
def test_a_usual_pause_in_confirming_the_flagged_is_no_fall_and_hides_none(settings):
    analysts = off_duty(LATE.caught)
    delays = replace(POSITIVES_ONLY if settings else replace(LATE, false_alarm=analysts), caught=analysts)
    replay = Replay(scene(360, {0: 0.8, 340: 0.0}, delays=delays), {**QUICK, **settings})
    for minute in (290, 300, 301.5, 305):
        assert replay.advance(at(minute)).alarms() == [], minute
    assert replay.advance(at(400)).alarms("recall_drop")


def test_the_floor_needs_no_history_and_no_fall():
    settings = {"alarms": {"recall_floor": 0.7}}
    (alarm,) = replayed(scene(10, {0: 0.6}), 10, settings).alarms()
    assert (alarm.kind, alarm.reference) == ("recall_floor", 0.7)
    assert alarm.value == pytest.approx(0.6, abs=0.04)
    assert not replayed(scene(10, {0: 0.72}), 10, settings).alarms()
    assert not replayed(scene(20, {0: 0.6, 10: 0.85}), 20, settings).alarms()


def test_auc_is_watched_for_raw_scores_with_no_threshold():
    stream = scene(90, {0: 0.9, 60: 0.7})
    stream.scores = 300 + 550 * stream.scores
    replay = replayed(stream, 90, {"score_type": "raw"})
    (alarm,) = replay.alarms("auc_drop", "recall_drop", "precision_drop")
    assert alarm.value == pytest.approx(replay.report(start=at(60)).metrics["roc_auc"].value, abs=0.005)


def test_rescaled_scores_are_drift_and_no_fall_in_auc():
    stream = scene(90, {0: 0.9})
    stream.decisions = stream.flagged
    stream.scores[stream.times > at(60)] /= 100
    replay = Replay(stream)
    for minute in (61, 63, 70, 90):
        assert kinds(replay.advance(at(minute))) <= {"score_drift"}
    assert kinds(replay) == {"score_drift"}


def test_a_score_that_sticks_is_a_fall_in_auc():
    stream = scene(70, {0: 0.9})
    stream.scores[stream.times > at(60)] = 0.4
    (alarm,) = replayed(stream, 70).alarms("auc_drop")
    assert alarm.value == pytest.approx(0.5, abs=0.01)


def test_a_nightly_dip_is_learned_and_a_fall_beyond_it_still_fires():
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 130_000, 13 * DAY)
    recall = np.where((times - START) % DAY < 6 * HOUR, 0.76, 0.86) - 0.3 * (times > START + 11 * DAY)
    replay = Replay(simulate(rng, times, actual, recall))
    for hour in (3, 6, 9, 30):
        assert replay.advance(START + 9 * DAY + hour * HOUR).alarms() == []
    assert replay.advance(START + 12 * DAY).alarms("recall_drop")


def test_a_slow_decay_does_not_become_the_reference():
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 60_000, 300 * DAY)
    replay = Replay(simulate(rng, times, actual, np.linspace(0.9, 0.75, len(times))))
    assert replay.advance(START + 300 * DAY).alarms("recall_drop")


def test_a_new_version_is_compared_with_the_one_before():
    stream = scene(130, {0: 0.95, 60: 0.8, 120: 0.6}, versions={0: "b", 60: "c", 120: "a"})
    stream.scores[stream.times < at(60)] = scene(130, {0: 0.8}).scores[stream.times < at(60)]
    (alarm,) = replayed(stream, 125).alarms("recall_drop")
    assert (alarm.version, minutes_of(alarm.since)) == ("a", 120)
    assert "(version 'c')" in alarm.message


def test_a_bad_version_is_no_reference_for_the_next():
    stream = scene(120, {0: 0.8, 60: 0.6}, versions={0: "v1", 60: "v2", 90: "v3"})
    (alarm,) = replayed(stream, 120).alarms("recall_drop")
    assert (alarm.version, minutes_of(alarm.since)) == (None, 60)
    assert (alarm.reference, alarm.value) == pytest.approx((0.8, 0.6), abs=0.02)


@pytest.mark.parametrize(("trial", "last"), [(0.95, 0.8), (0.6, 0.6)], ids=["no fall", "a fall"])
def test_after_a_rollback_the_version_before_is_the_one_that_was_serving(trial, last):
    versions = {0: "v1", 30: "v2", 50: "v1", 90: "v3"}
    replay = replayed(scene(120, {0: 0.8, 30: trial, 50: 0.8, 90: last}, versions=versions), 60)
    accept(replay)
    found = [(alarm.version, alarm.reference) for alarm in replay.advance(at(120)).alarms("recall_drop")]
    assert found == ([("v3", pytest.approx(0.8, abs=0.02))] if last < 0.8 else [])


def test_an_equal_or_better_version_is_quiet():
    assert not replayed(scene(120, {0: 0.8, 90: 0.85}, versions={0: "v1", 60: "v2", 90: "v3"}), 120).alarms()


def segmented(recall_of, minutes=120, delays=None, **columns):
    rng = np.random.default_rng(1)
    times, actual = even_traffic(rng, minutes * 500, minutes * MINUTE)
    shops = rng.integers(0, 20, len(times))
    segments = {"shop": np.char.mod("s%d", shops), "device": rng.choice(["web", "app"], len(times))}
    columns = {name: stepped(times, levels) for name, levels in columns.items()}
    return simulate(
        rng, times, actual, recall_of(shops, times > at(60)), delays=delays, segments=segments, **columns
    )


@pytest.mark.parametrize("fallen", [0.6, 0.0], ids=["lost in the total", "plain in the total"])
@pytest.mark.parametrize("columns", [{}, {"versions": {0: "v1", 60: "v2"}}], ids=["one version", "a deploy"])
@pytest.mark.thinned(2)
def test_a_fall_in_one_segment_is_named(fallen, columns):
    stream = segmented(lambda shops, later: np.where(later & (shops == 7), fallen, 0.8), **columns)
    replay = replayed(stream, 120)
    for alarm in replay.alarms():
        assert alarm.segment == {"shop": "s7"}, alarm.message
    (alarm,) = replay.alarms("recall_drop")
    assert (alarm.reference, alarm.value) == pytest.approx((0.8, fallen), abs=0.05)
    assert "'shop' = 's7'" in alarm.message


@pytest.mark.parametrize("shops", [3, 40], ids=["plain in the total", "lost in the total"])
@pytest.mark.thinned(2)
def test_a_segment_that_fell_early_in_a_long_history_is_named_even_past_retention(shops):
    rng = np.random.default_rng(0)
    times, actual = even_traffic(rng, 100_000, 200 * DAY)
    shop = rng.integers(0, shops, len(times))
    recall = np.where((shop == 1) & (times > START + 15 * DAY), 0.4, 0.9)
    replay = Replay(simulate(rng, times, actual, recall, segments={"shop": shop}), {"retention": "170d"})
    for day in (165, 200):
        (alarm,) = replay.advance(START + day * DAY).alarms("recall_drop")
        assert alarm.segment == {"shop": "1"}


def test_two_fallen_segments_make_one_alarm_that_names_both():
    (alarm,) = replayed(segmented(lambda shops, later: np.where(later & (shops < 2), 0.55, 0.8)), 120).alarms(
        "recall_drop"
    )
    assert "'s0'" in alarm.message
    assert "'s1'" in alarm.message


@pytest.mark.parametrize("first", [0.55, 0.0], ids=["lost in the total", "plain in the total"])
def test_accepting_one_segment_leaves_the_others_their_references(first):
    stream = segmented(lambda shops, later: np.where(later & (shops == 7), first, 0.8))
    stream.scores[(stream.segments["shop"] == "s3") & (stream.times > at(80))] /= 2
    replay = replayed(stream, 80)
    assert [alarm.segment for alarm in accept(replay, kind="recall_drop")] == [{"shop": "s7"}]
    assert not replay.alarms("recall_drop")
    (alarm,) = replay.advance(at(90)).alarms("recall_drop")
    assert alarm.segment == {"shop": "s3"}
    before = stream.recall((stream.segments["shop"] == "s3") & (stream.times < at(80)))
    assert alarm.reference == pytest.approx(before, abs=0.001)


def test_a_segment_that_fell_less_than_the_whole_is_not_named():
    # Its scores all rise, which costs the pooled ranking far more than its own.
    random, ids, shops = np.random.default_rng(0), np.arange(20_000), np.arange(20_000) % 2
    times, actual = START + ids * MINUTE, random.random(len(ids)) < 0.3
    is_bad = (ids > 15_000) & (shops == 0)
    scores = 1 / (1 + np.exp(-random.normal(actual * np.where(is_bad, 1.6, 2.2) - 1.5 + 3 * is_bad)))
    monitor = Monitor(clock=lambda: times[-1] + MINUTE)
    monitor.log_predictions(MODEL, ids, score=scores, timestamp=times, segments={"shop": shops})
    monitor.log_labels(MODEL, ids, actual, timestamp=times)
    (alarm,) = [own for own in monitor.alarms() if own.kind == "auc_drop"]
    assert alarm.segment is None
    assert alarm.value == pytest.approx(roc_auc_score(actual[15_000:], scores[15_000:]), abs=0.02)


def test_a_segment_that_fell_further_is_given_at_its_present_level():
    recalls = np.repeat([0.8, 0.65, 0.3], [30_000, 25_000, 5_000])
    stream = segmented(lambda shops, later: np.where(shops < 4, recalls, 0.8))
    (alarm,) = [own for own in replayed(stream, 120).alarms() if own.kind == "recall_drop"]
    assert alarm.value == pytest.approx(0.3, abs=0.1)


def test_a_fall_everywhere_blames_no_segment():
    replay = Replay(segmented(lambda shops, later: np.where(later, 0.65, 0.8)))
    for minute in (63, 70, 120):
        (alarm,) = replay.advance(at(minute)).alarms("recall_drop")
        assert alarm.segment is None


def test_a_segment_that_was_always_worse_is_quiet():
    assert not replayed(segmented(lambda shops, later: np.where(shops == 7, 0.4, 0.8)), 120).alarms()


def test_a_segment_whose_misses_are_confirmed_sooner_is_quiet():
    stream = segmented(lambda shops, later: 0.8, minutes=150, delays=LATE)
    is_quick = stream.segments["shop"] == "s3"
    stream.label_times[is_quick] = exponential(MINUTE)(np.random.default_rng(0), stream.times[is_quick])
    assert not replayed(stream, 150, QUICK).alarms()
