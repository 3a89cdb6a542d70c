"""Labels that are a sample, chosen by score."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning import sampled_labels
from benchmarks.early_warning.sampled_labels import FALL, RATE_CHANGE, SCHEMES, SETTINGS
from benchmarks.early_warning.streams import DAY, MINUTE, MODEL, START, Delays, Replay, constant
from scorewatch import ConfigError
from tests.early.scenes import LATE, QUICK, at, replayed, scene
from tests.support.monitors import monitor_with


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.thinned(4)
def test_recall_is_right_and_alarms_for_a_fall_and_not_for_a_new_rate(scheme):
    looks = sampled_labels.run(scheme, 0, [RATE_CHANGE, RATE_CHANGE + 3, FALL, FALL + 7], a_day=10_000)
    assert np.mean([look["corrected"] for look in looks.values()]) <= 0.03
    assert min(look["observed"] for look in looks.values()) > 0.05
    assert sum(look["covered"] for look in looks.values()) >= 3
    assert [look["alarms"] for day, look in looks.items() if day <= FALL] == [set()] * 3
    assert "recall_drop" in looks[FALL + 7]["alarms"]


def sampled(stream, chance):
    is_chosen = np.random.default_rng(1).random(len(stream.times)) < chance
    return replace(stream, label_times=np.where(is_chosen, stream.label_times, np.inf))


def test_a_sample_whose_misses_are_also_late():
    stream = scene(200, {0: 0.8}, delays=LATE, per_minute=1000)
    replay = replayed(sampled(stream, np.where(stream.flagged, 0.1, 0.5)), 200, {**QUICK, **SETTINGS})
    report = replay.report(window="30m")
    assert report.corrected["recall"].value == pytest.approx(0.8, abs=0.03)
    assert sum(report.corrected[name].value for name in report.confusion) == pytest.approx(
        report.counts["predictions"]
    )
    assert report.warnings == replay.alarms() == []


def test_decisions_with_no_score_are_sampled_by_decision():
    stream = scene(60, {0: 0.8}, per_minute=1000)
    stream = replace(sampled(stream, np.where(stream.flagged, 1, 0.1)), scores=None, decisions=stream.flagged)
    assert replayed(stream, 60, SETTINGS).report().corrected["recall"].value == pytest.approx(0.8, abs=0.02)


def test_a_stretch_with_no_labels_leaves_undefined_what_depends_on_it():
    stream = scene(60, {0: 0.8}, per_minute=1000)
    replay = replayed(sampled(stream, stream.scores >= 0.4), 60, SETTINGS)
    report = replay.report()
    assert report.corrected["recall"].value is None
    assert report.corrected["precision"].value == pytest.approx(8 / 9, abs=0.01)
    assert any("label a random few there" in note for note in report.notes)
    assert replay.monitor.curves(MODEL).corrected is None


def test_a_queue_that_stops_short_is_no_fall():
    stream = scene(120, {0: 0.8}, per_minute=500)
    is_cut = (stream.times > at(60)) & stream.flagged & (stream.scores < 0.8)
    assert replayed(sampled(stream, 0.5 * ~is_cut), 120, SETTINGS).alarms() == []


def test_the_corrected_curve_is_of_all_predictions():
    stream = sampled_labels.stream_of(next(iter(SCHEMES)), 0, a_day=10_000)
    curves = Replay(stream, SETTINGS).advance(START + FALL * DAY).monitor.curves(MODEL).corrected
    positives = stream.scores[stream.actual & (stream.times < START + FALL * DAY)]
    truth = [(positives >= threshold).mean() for threshold in curves.thresholds[::50]]
    assert curves.recall[::50] == pytest.approx(truth, abs=0.04)


def test_it_is_refused_where_it_cannot_hold():
    with pytest.raises(ConfigError, match="is for binary models"):
        monitor_with(**SETTINGS, task="ranking")


def test_recall_is_undefined_while_no_miss_is_due():
    stream = scene(200, {0: 0.7}, delays=Delays(missed=constant(25 * MINUTE)))
    replay = replayed(sampled(stream, np.where(stream.flagged, 1, 0.3)), 200, {**QUICK, **SETTINGS})
    assert replay.report(window="15m").corrected["recall"].value is None


def test_one_label_by_hand_is_no_sample_of_a_stretch():
    stream = scene(60, {0: 0.8}, per_minute=500)
    replay = replayed(sampled(stream, stream.scores >= 0.4), 60, SETTINGS)
    replay.monitor.log_label(MODEL, int(np.flatnonzero(stream.actual & (stream.scores < 0.3))[-1]), 1)
    assert replay.report().corrected["recall"].value is None
