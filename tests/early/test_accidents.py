"""No single event, and no ordinary accident, moves a corrected number or silences an alarm."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning.streams import (
    DAY,
    HOUR,
    MINUTE,
    MODEL,
    START,
    WEEK,
    Delays,
    Replay,
    even_traffic,
    exponential,
    gamma,
    never,
    simulate,
)
from scorewatch.analysis.alarms.state import AlarmState
from scorewatch.analysis.alarms.step import step
from scorewatch.analysis.correction.answer import answer_of
from scorewatch.counts.scope import read_query, scope_of
from scorewatch.tasks.registry import task_of
from tests.early.scenes import LATE, QUICK, at, on_a_service, scene
from tests.support.services import DirectService

RATES = ("recall", "precision", "f1", "accuracy", "specificity", "false_positive_rate", "prevalence")


def between_uploads(period):
    """Labels have their own timestamps, and were last uploaded most of a period ago."""
    rng = np.random.default_rng(0)
    delays = Delays(exponential(0.3 * DAY), gamma(2, DAY, 6 * DAY), exponential(DAY), exponential(DAY))
    stream = simulate(rng, *even_traffic(rng, 60_000, 30 * DAY), 0.8, delays=delays)
    replay = Replay(stream, {"horizon": "14d"}).advance(START + 21 * DAY)
    replay.now += 0.8 * period
    replay.send_predictions()
    return replay


def a_typo(replay):
    replay.monitor.log_label(MODEL, "typo", 0)


def one_by_hand(replay):
    row = replay.stream.times.searchsorted(replay.now) - 5
    replay.monitor.log_label(MODEL, row, replay.stream.actual[row])


def twenty_by_hand(replay):
    for row in replay.stream.times.searchsorted(replay.now) - np.arange(5, 25):
        replay.now += 1
        replay.monitor.log_label(MODEL, row, replay.stream.actual[row])


def an_old_file_with_no_times(replay):
    rows = np.flatnonzero(replay.stream.label_times < START + 20 * DAY)
    replay.monitor.log_labels(MODEL, rows, replay.stream.actual[rows])


@pytest.mark.parametrize("period", [DAY, WEEK], ids=["nightly", "weekly"])
@pytest.mark.thinned(2)
def test_labels_between_uploads_do_not_make_the_rest_look_overdue(period):
    replay = between_uploads(period)
    start = START + 15 * DAY
    before = replay.report(start=start).corrected["recall"].value
    assert before == pytest.approx(0.8, abs=0.02)
    for accident in (a_typo, one_by_hand, an_old_file_with_no_times, twenty_by_hand):
        accident(replay)
        assert replay.report(start=start).corrected["recall"].value == pytest.approx(before, abs=0.005), (
            accident
        )
        assert not replay.alarms("recall_drop", "precision_drop", "auc_drop"), accident


@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_that_ran_ahead_hides_no_later_fall(restart, tmp_path):
    stream = scene(
        3000,
        {0: 0.8, 120: 0.4, 1500: 0.8, 2800: 0.4},
        per_minute=20,
        versions={0: "v1", 120: "v2", 1500: "v3"},
    )
    with Replay(stream, None, tmp_path) as replay:
        replay.advance(at(100)).alarms()
        replay.now += 60 * DAY
        replay.monitor.log_prediction(MODEL, "early", score=0.5, version="v1")
        replay.alarms()
        replay.now = at(100)
        if restart:
            replay.restart()
        (alarm,) = replay.advance(at(300)).alarms("recall_drop")
        assert alarm.version == "v2"
        assert alarm.value == pytest.approx(0.4, abs=0.06)
        # From the next day on, buckets are narrow enough to date a fall again.
        alarm = replay.advance(at(3000)).alarms("recall_drop")[-1]
        assert (alarm.version, alarm.since.timestamp()) == ("v3", pytest.approx(at(2800), abs=HOUR))


@pytest.mark.parametrize("seed", range(5))
def test_a_flipped_stretch_that_is_sent_again_leaves_no_alarm(seed):
    stream = scene(190, {0: 0.8}, delays=LATE, per_minute=100, seed=seed)
    truth, flipped = (
        stream.actual.copy(),
        np.flatnonzero((stream.label_times > at(150)) & (stream.label_times <= at(155))),
    )
    stream.actual[flipped] ^= True
    replay = Replay(stream, QUICK)
    assert replay.advance(at(156)).alarms("recall_drop", "precision_drop", "auc_drop")
    replay.monitor.log_labels(MODEL, flipped, truth[flipped])
    for minute in (156, 160, 170):
        assert replay.advance(at(minute)).alarms() == [], minute


def with_one_more_event(service, replay, rng):
    """The snapshot after a random prediction, label, or both."""
    back = rng.choice([-HOUR, MINUTE, HOUR, DAY, 399 * DAY], 2) * rng.random(2)
    known = rng.random() < 0.5
    id = int(rng.integers(replay.stream.times.searchsorted(replay.now))) if known else "stray"
    version = str(rng.choice([*service.snapshot(MODEL).feed.versions, "new"]))
    events = {
        "predictions": {"score": rng.random(), "version": version, "timestamp": replay.now - back[0]},
        "labels": {"label": int(rng.integers(2)), "timestamp": replay.now - back[1]},
    }
    for kind in (["predictions"], ["labels"], list(events))[rng.integers(3)]:
        assert {own.cause for own in service.log(MODEL, kind, id=[id], **events[kind])} <= {"repeat"}
    return service.snapshot(MODEL)


def corrected_rates(snapshot):
    metrics = answer_of(scope_of(snapshot, read_query("30m")), task_of(snapshot)).metrics
    return {name: metrics[name].value for name in RATES}


def falls(snapshot):
    return {
        (own.kind, own.version) for own in step(snapshot, AlarmState()).alarms if own.kind.endswith("_drop")
    }


@pytest.mark.parametrize("fallen", [0.8, 0.5], ids=["steady", "a bad version"])
@pytest.mark.parametrize("missing_label", [None, 0])
@pytest.mark.thinned(4)
def test_any_one_extra_event_changes_nothing(tmp_path, fallen, missing_label):
    delays = LATE if missing_label is None else replace(LATE, false_alarm=never, cleared=never)
    stream = scene(200, {0: 0.8, 160: fallen}, delays=delays, per_minute=300, versions={0: "v1", 160: "v2"})
    replay, settings = Replay(stream), {**QUICK, "missing_label": missing_label}
    with on_a_service(replay, settings, tmp_path / "original") as service:
        # The labels lag, as between two uploads.
        replay.advance(at(190)).now = at(200)
        replay.send_predictions()
        before = service.snapshot(MODEL)
    rates, alarms = corrected_rates(before), falls(before)
    assert (("recall_drop", "v2") in alarms) == (alarms != set()) == (fallen < 0.8)
    rng = np.random.default_rng(0)
    for number in range(12):
        copy = shutil.copytree(tmp_path / "original", tmp_path / str(number))
        with DirectService({"models": {MODEL: settings}}, copy, lambda: replay.now) as service:
            after = with_one_more_event(service, replay, rng)
        assert corrected_rates(after) == pytest.approx(rates, abs=0.005)
        assert falls(after) == alarms
