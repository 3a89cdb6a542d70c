from dataclasses import replace

import numpy as np
import pytest

from benchmarks.early_warning.streams import (
    DAY,
    MINUTE,
    MODEL,
    START,
    Delays,
    Replay,
    constant,
    even_traffic,
    exponential,
    gamma,
    never,
    only_some,
    simulate,
    switching,
)
from scorewatch import Monitor
from tests.early.scenes import LATE, POSITIVES_ONLY, QUICK, at, replayed, scene


def eventual_counts(replay, report, unlabelled_too=False):
    stream = replay.stream
    chosen = stream.between(report.start.timestamp(), replay.now) & (
        np.isfinite(stream.label_times) | unlabelled_too
    )
    return dict(
        zip(
            ("tn", "fn", "fp", "tp"),
            np.bincount(2 * stream.flagged[chosen] + stream.actual[chosen]),
            strict=True,
        )
    )


def assert_covers(report, counts):
    for name, count in counts.items():
        found = report.corrected[name]
        assert found.low - 1 <= count <= found.high + 1, name
        assert found.value == pytest.approx(count, rel=0.25), name


def test_it_is_right_where_the_labels_so_far_are_not():
    replay = replayed(scene(200, {0: 0.8}, delays=LATE), 200, QUICK)
    report = replay.report(window="15m")
    assert report.observed["recall"].value > 0.93
    assert report.corrected["recall"].value == pytest.approx(0.8, abs=0.04)
    counts = eventual_counts(replay, report)
    assert_covers(report, counts)
    assert sum(report.corrected[name].value for name in counts) == pytest.approx(
        report.counts["predictions"], abs=1
    )


def test_intervals_widen_as_fewer_labels_are_in():
    replay = replayed(scene(200, {0: 0.8}, delays=LATE), 200, QUICK)
    recalls = [replay.report(start=at(end - 10), end=at(end)).corrected["recall"] for end in (150, 195, 200)]
    widths = [recall.high - recall.low for recall in recalls]
    assert widths == sorted(widths)
    assert widths[-1] > widths[0]


def test_it_is_the_observed_basis_once_every_label_is_in():
    report = replayed(scene(200, {0: 0.8}, delays=LATE), 200, QUICK).report(start=at(60), end=at(120))
    for name in ("recall", "precision", "f1"):
        assert report.corrected[name] == report.metrics[name] == report.observed[name]
    assert {name: report.corrected[name].value for name in report.confusion} == report.confusion


def test_labels_that_come_by_decision_stand_for_the_rest():
    delays = Delays(
        *(
            only_some(delay, share)
            for delay, share in zip(vars(LATE).values(), (0.9, 0.3, 0.9, 0.3), strict=True)
        )
    )
    replay = replayed(scene(200, {0: 0.8}, delays=delays, per_minute=400), 200, QUICK)
    report = replay.report(window="30m")
    assert_covers(report, eventual_counts(replay, report, unlabelled_too=True))


@pytest.mark.parametrize(
    ("missing", "delays"),
    [(0, POSITIVES_ONLY), (1, replace(LATE, caught=never, missed=never))],
    ids=["negative", "positive"],
)
def test_a_silent_class_is_what_the_other_leaves(missing, delays):
    replay = replayed(scene(200, {0: 0.8}, delays=delays), 200, {**QUICK, "missing_label": missing})
    report = replay.report(window="30m")
    assert report.observed["precision"].value is None
    counts = eventual_counts(replay, report, unlabelled_too=True)
    assert_covers(report, counts)
    assert report.corrected["precision"].value == pytest.approx(
        counts["tp"] / (counts["tp"] + counts["fp"]), abs=0.01
    )


def test_a_cell_with_no_label_due_says_so_and_spares_the_rest():
    delays = replace(POSITIVES_ONLY, missed=constant(40 * MINUTE))
    report = replayed(scene(200, {0: 0.8}, delays=delays), 200, {**QUICK, "missing_label": 0}).report(
        window="15m"
    )
    assert report.corrected["recall"].value is None
    assert report.corrected["precision"].value == pytest.approx(8 / 9, abs=0.03)
    assert any("Ask for a longer range" in note for note in report.notes)


def test_with_too_little_history_the_interval_admits_it():
    report = replayed(scene(12, {0: 0.8}, delays=LATE), 12, QUICK).report(window="15m")
    assert report.metrics["recall"].low < 0.8 < report.observed["recall"].low
    assert any(note.startswith("History is too short") for note in report.notes)


def test_history_need_not_reach_the_horizon_if_it_is_all_labelled():
    report = replayed(scene(200, {0: 0.8}, delays=LATE), 200).report(window="15m")
    assert report.corrected["recall"].value == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("how", [{"untimed": True}, {}], ids=["untimed", "stamped at the load"])
def test_labels_without_their_own_times_teach_no_delay(how):
    replay = Replay(stream := scene(200, {0: 0.8}, delays=LATE), QUICK)
    replay.now = at(200)
    replay.send_predictions()
    rows = np.flatnonzero(stream.label_times <= replay.now)
    replay.monitor.log_labels(MODEL, rows, stream.actual[rows], **how)
    replay.now += 10 * MINUTE
    recall = replay.report(window="30m").metrics["recall"]
    assert recall.low < 0.8 < recall.high


def test_a_label_feed_that_lags_does_not_bend_it():
    stream = scene(200, {0: 0.8}, delays=POSITIVES_ONLY)
    replay = replayed(stream, 190, {**QUICK, "missing_label": 0})
    replay.now = at(200)
    replay.send_predictions()
    assert replay.report(window="30m").corrected["precision"].value == pytest.approx(8 / 9, abs=0.03)


def test_timestamps_that_are_only_dates():
    rng = np.random.default_rng(0)
    delays = Delays(exponential(DAY), gamma(2, 2 * DAY, 12 * DAY), never, never)
    stream = simulate(rng, *even_traffic(rng, 80_000, 40 * DAY), 0.8, delays=delays)
    stream.times, stream.label_times = (
        np.floor(times / DAY) * DAY for times in (stream.times, stream.label_times)
    )
    replay = Replay(stream, {"horizon": "14d", "missing_label": 0}).advance(START + 39.5 * DAY)
    corrected = replay.report(window="7d").corrected
    assert (corrected["recall"].value, corrected["precision"].value) == pytest.approx((0.8, 8 / 9), abs=0.02)
    assert not replay.alarms()


def test_a_segment_has_its_own_delays():
    quick, slow = (scene(200, {0: 0.8}, delays=delays) for delays in (Delays(), LATE))
    is_slow = np.arange(len(slow.times)) % 2 == 0
    stream = replace(slow, label_times=np.where(is_slow, slow.label_times, quick.label_times))
    stream.segments = {"post": np.where(is_slow, "slow", "quick")}
    replay = replayed(stream, 200, QUICK)
    for post in ("slow", "quick"):
        assert replay.report(window="30m", segments={"post": post}).corrected[
            "recall"
        ].value == pytest.approx(0.8, abs=0.035)


def test_loading_at_once_gives_what_streaming_gave():
    stream, settings = scene(150, {0: 0.8}, delays=LATE, per_minute=50), {"horizon": "90m"}
    streamed = Replay(stream, settings)
    for minute in range(10, 151, 10):
        streamed.advance(at(minute))
    reports = [replay.report(window="15m") for replay in (streamed, replayed(stream, 150, settings))]
    assert reports[0].corrected == reports[1].corrected
    assert reports[0].corrected["recall"].value is not None


def test_the_history_has_a_corrected_point_beside_each_observed_one():
    replay = replayed(scene(200, {0: 0.8}, delays=LATE), 200, QUICK)
    points = replay.monitor.history(MODEL, start=at(100), step="20m").points
    assert [point.corrected["recall"].value for point in points] == pytest.approx([0.8] * 5, abs=0.04)
    assert points[-1].observed["recall"].value > 0.9


def test_labels_that_come_after_the_horizon_are_expected_too():
    report = replayed(scene(200, {0: 0.8}, delays=LATE), 200, {**QUICK, "horizon": "10m"}).report(
        window="15m"
    )
    assert report.metrics["recall"].value == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(("delays", "settings"), [(LATE, {}), (POSITIVES_ONLY, {"missing_label": 0})])
def test_in_an_incident_the_corrected_curve_keeps_the_promise_that_the_observed_one_breaks(delays, settings):
    replay = replayed(
        stream := scene(200, {0: 0.9, 160: 0.6}, delays=delays, per_minute=600), 200, QUICK | settings
    )
    curves = replay.monitor.curves(MODEL, window="30m")
    in_window = stream.between(at(170), at(200))
    positives, negatives = (stream.scores[in_window & (stream.actual == side)] for side in (True, False))

    def recall_promised_90(own):
        return (positives >= own.thresholds[np.searchsorted(own.recall, 0.9)]).mean()

    assert recall_promised_90(curves) < 0.85
    assert recall_promised_90(curves.corrected) == pytest.approx(0.9, abs=0.03)
    truth = [(negatives >= threshold).mean() for threshold in curves.corrected.thresholds[::40]]
    assert curves.corrected.false_positive_rate[::40] == pytest.approx(truth, abs=0.04)
    assert curves.corrected.thresholds == curves.thresholds
    assert curves.warnings == []


def test_curves_warn_where_labels_are_missing_and_cannot_be_corrected_for():
    curves = replayed(scene(200, {0: 0.8}, delays=POSITIVES_ONLY), 200, QUICK).monitor.curves(MODEL)
    assert (curves.corrected, [own["code"] for own in curves.warnings]) == (None, ["uncorrected_curves"])
    settled = replayed(scene(200, {0: 0.8}, delays=LATE), 200, QUICK).monitor.curves(MODEL, end=at(100))
    assert (settled.corrected, settled.warnings) == (None, [])


def test_the_correction_follows_delays_that_drift():
    sooner = switching(LATE.missed, gamma(2, 6 * MINUTE, 59 * MINUTE), at(110))
    replay = replayed(scene(200, {0: 0.8}, delays=replace(LATE, missed=sooner), per_minute=600), 200, QUICK)
    assert replay.report(window="15m").corrected["recall"].value == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("dated", ["both", "labels"])
@pytest.mark.parametrize("hour", [2, 12, 23.9])
@pytest.mark.thinned(2)
def test_bare_dates_at_any_time_of_day(dated, hour):
    rng = np.random.default_rng(0)
    delays = Delays(exponential(0.2 * DAY), gamma(2, DAY, 6 * DAY), never, never)
    stream = simulate(rng, *even_traffic(rng, 90_000, 30 * DAY), 0.7, delays=delays)
    now = START + 29 * DAY + hour * 3600
    monitor = Monitor({"models": {MODEL: {"missing_label": 0}}}, clock=lambda: now)
    made, known = np.flatnonzero(stream.times <= now), np.flatnonzero(stream.label_times <= now)
    times = stream.times[made] // DAY * DAY if dated == "both" else stream.times[made]
    monitor.log_predictions(MODEL, made, score=stream.scores[made], timestamp=times)
    monitor.log_labels(MODEL, known, 1, timestamp=stream.label_times[known] // DAY * DAY)
    corrected = monitor.report(MODEL, start=START + 25 * DAY).corrected
    assert corrected["recall"].value == pytest.approx(0.7, abs=0.02)
    assert corrected["precision"].value == pytest.approx(0.875, abs=0.035)
    assert corrected["precision"].low <= 0.875 <= corrected["precision"].high
    assert monitor.alarms() == []
