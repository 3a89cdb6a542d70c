"""`metrics` with no settings, however the labels come. The truth is what all the outcomes would give."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import scorewatch
from benchmarks.early_warning import label_shapes as shapes
from benchmarks.early_warning import task_streams
from benchmarks.early_warning.label_shapes import looks, traffic_of
from benchmarks.early_warning.streams import DAY, HOUR, MODEL, START
from scorewatch import Monitor
from tests.support.monitors import scrape
from tests.support.needs import ROOT, data_file
from tests.support.servers import Server, values_of


def look(shape, day=70, a_day=800, window="14d", **settings):
    """The traffic, its monitor, and the report and mask of a window."""
    traffic = traffic_of(shape, 0, day, a_day)
    return traffic, *next(looks(traffic, [day], window, **settings))


def covers(metric, truth):
    return metric.low <= truth <= metric.high


def has_note(report, words):
    return any(words in note for note in report.notes)


@pytest.mark.parametrize(
    "shape",
    [
        shapes.late_misses,
        shapes.review_queue,
        shapes.by_score,
        shapes.by_segment,
        shapes.fraud,
        shapes.moderation,
        shapes.deliveries,
        shapes.misrouted_tickets,
        shapes.unsure_tickets_reviewed,
        shapes.slow_searches,
    ],
)
@pytest.mark.thinned(4)
def test_every_metric_is_right_where_the_labels_so_far_are_not(shape):
    traffic, _, report, window = look(
        shape, a_day=3000 if shape in (shapes.fraud, shapes.moderation) else 1000
    )
    for key, truth in traffic.truths.items():
        # A hold-out of 2% knows precision only roughly.
        is_rough = shape is shapes.fraud and key != "recall"
        assert report.metrics[key].value == pytest.approx(
            truth(window), rel=0.05, abs=0.1 if is_rough else 0.04
        )
    key, truth = next(iter(traffic.truths.items()))
    assert covers(report.metrics[key], truth(window))
    assert not covers(report.observed[key], truth(window))
    assert has_note(report, f"{report.counts['labelled']:,} of {report.counts['predictions']:,} predictions")


@pytest.mark.parametrize("by_value", [False, True])
def test_a_delay_that_depends_on_the_prediction_where_only_some_get_a_label(by_value):
    def large_values_take_longer(rng, times):
        values = rng.lognormal(1, 0.5, len(times))
        labels = values * rng.lognormal(0.03, 0.35, len(times))
        is_labelled = rng.random(len(times)) < (np.minimum(0.1 + values / 9, 1) if by_value else 0.4)
        delays = np.where(is_labelled, values * rng.uniform(0.5, 1.5, len(times)) * DAY, np.inf)
        truths = {"mae": lambda own: np.abs(values - labels)[own].mean()}
        return shapes.Traffic(times, {"value": values}, labels, delays, truths)

    traffic, _, report, window = look(large_values_take_longer, a_day=1500, window="7d")
    truth = traffic.truths["mae"](window)
    assert report.metrics["mae"].value == pytest.approx(truth, rel=0.05)
    assert covers(report.metrics["mae"], truth)


def test_history_does_not_hide_a_fall_in_a_sample():
    def sampled_and_worse(rng, times):
        actual, unsure = rng.integers(0, 8, len(times)), rng.random(len(times)) < 0.5
        is_wrong = rng.random(len(times)) < np.where(times > START + 60 * DAY, 0.65, 0.3)
        chosen = (actual + is_wrong * rng.integers(1, 8, len(times))) % 8
        scores = np.where(np.eye(8)[chosen], np.where(unsure, 3, 30)[:, None], 1.0)
        delays = np.where(unsure | (rng.random(len(times)) < 0.1), HOUR, np.inf)
        truths = {"accuracy": lambda own: 1 - is_wrong[own].mean()}
        return shapes.Traffic(times, {"scores": scores / scores.sum(axis=1)[:, None]}, actual, delays, truths)

    traffic, _, report, window = look(sampled_and_worse, a_day=500, window="7d")
    truth = traffic.truths["accuracy"](window)
    assert report.metrics["accuracy"].value == pytest.approx(truth, abs=0.04)
    assert covers(report.metrics["accuracy"], truth)


def test_a_rise_in_the_slowest_errors_is_followed_within_weeks():
    def deliveries_get_worse(rng, times):
        values = rng.lognormal(1, 0.5, len(times))
        labels = values * rng.lognormal(0.03, np.where(times > START + 50 * DAY, 0.65, 0.33))
        truths = {"mae": lambda own: np.abs(values - labels)[own].mean()}
        return shapes.Traffic(times, {"value": values}, labels, labels * DAY, truths)

    traffic, _, report, window = look(deliveries_get_worse, a_day=500, window="7d")
    assert covers(report.metrics["mae"], traffic.truths["mae"](window))


@pytest.mark.parametrize("shape", [shapes.late_misses, shapes.misrouted_tickets, shapes.review_queue])
@pytest.mark.thinned(2)
def test_in_the_first_weeks_the_interval_covers_what_the_unlabelled_could_be(shape):
    traffic = traffic_of(shape, 0, 21, 800)
    key, truth = next(iter(traffic.truths.items()))
    for _, report, window in looks(traffic, [3, 8, 14, 21]):
        assert covers(report.metrics[key], truth(window))


@pytest.mark.parametrize("shape", [shapes.stamped_with_the_prediction, shapes.misses_uploaded_late])
def test_labels_that_are_later_than_their_timestamps_say_widen_the_interval(shape):
    traffic, _, report, window = look(shape, window="7d")
    assert report.observed["recall"].value == 1
    assert covers(report.metrics["recall"], traffic.truths["recall"](window))
    assert has_note(report, "Stamp each label")


@pytest.mark.parametrize("settings", [{}, {"horizon": "40d"}], ids=["no horizon", "a set horizon"])
def test_a_trial_long_before_the_launch_is_no_history(settings):
    traffic = traffic_of(shapes.late_misses, 0, 14, 500)
    traffic.times[5:] += 60 * DAY
    _, report, window = next(looks(traffic, [74], **settings))
    assert covers(report.metrics["recall"], traffic.truths["recall"](window))


@pytest.mark.parametrize(
    ("shape", "settings"), [(shapes.late_misses, {}), (shapes.only_positives, {"missing_label": 0})]
)
def test_a_metric_with_no_interval_of_its_own_allows_for_chance_in_the_labels_so_far(shape, settings):
    _, _, report, _ = look(shape, **settings)
    ratio, rate = (report.metrics[key] for key in ("positive_likelihood_ratio", "false_positive_rate"))
    assert 1 < (ratio.high / ratio.low - 1) / (rate.high / rate.low - 1) < 2.5


def test_a_set_horizon_ends_the_wait_for_history():
    widths = []
    for settings in ({}, {"horizon": "2d"}, {"label_sampling": "by_score"}):
        recall = look(shapes.review_queue, 10, 3000, **settings)[2].metrics["recall"]
        widths.append(recall.high - recall.low)
    assert widths[0] > 0.5 > 0.15 > max(widths[1:])


def test_an_error_has_no_bound_until_the_delays_have_levelled_off():
    report = look(shapes.deliveries, 3)[2]
    assert report.metrics["mae"].value is None
    assert report.observed["mae"].value is not None
    assert has_note(report, "`horizon`")


def test_labels_that_are_a_fair_sample_are_taken_as_they_are():
    report = look(shapes.prompt_and_random)[2]
    assert report.metrics == report.observed


def test_with_every_label_in_the_answer_is_exact():
    traffic = traffic_of(shapes.misrouted_tickets, 0, 10, 300)
    _, report, window = next(looks(traffic, [100], "100d"))
    assert report.metrics == report.observed
    for key, truth in traffic.truths.items():
        assert report.metrics[key].value == pytest.approx(truth(window), abs=1e-4)


def test_labels_of_one_class_give_its_recall_and_nothing_that_needs_the_other():
    traffic, _, report, window = look(shapes.only_positives)
    assert report.metrics["recall"].value == pytest.approx(traffic.truths["recall"](window), abs=0.03)
    for basis in (report.metrics, report.observed, report.settled, report.estimated):
        assert {basis[key].value for key in ("precision", "accuracy", "roc_auc")} == {None}
    assert has_note(report, "`missing_label`")


def test_a_decision_that_is_never_labelled_leaves_undefined_what_needs_it():
    _, _, report, _ = look(shapes.none_for_flagged)
    for basis in (report.metrics, report.observed, report.settled):
        assert {basis[key].value for key in ("recall", "precision", "accuracy")} == {None}
        assert basis["negative_predictive_value"].value > 0.9
    assert has_note(report, "Let a few through")


@pytest.mark.parametrize("shape", [shapes.fraud, shapes.blocked_unmarked])
def test_recall_is_not_0_before_the_hold_out_has_had_a_chargeback(shape):
    assert look(shape, 3, 2000)[2].metrics["recall"].value is None


def test_blocking_that_is_not_marked_is_noticed():
    report = look(shapes.blocked_unmarked)[2]
    assert report.metrics["recall"].value is report.observed["recall"].value is None
    assert has_note(report, "`censored=True`")


def test_a_censored_prediction_is_never_defaulted():
    now = START
    with Monitor({"models": {MODEL: {"missing_label": 0, "horizon": "1h"}}}, clock=lambda: now) as monitor:
        monitor.log_predictions(MODEL, [1, 2, 3], score=[0.9, 0.8, 0.1], censored=[True, False, False])
        monitor.log_prediction(MODEL, 4, score=0.7, censored=True)
        monitor.log_label(MODEL, 4, 1)
        now += 2 * HOUR
        report = monitor.report(MODEL)
    assert report.confusion == {"tn": 1, "fp": 1, "fn": 0, "tp": 1}
    assert [report.counts[name] for name in ("predictions", "labelled", "defaulted", "censored")] == [
        4,
        1,
        2,
        1,
    ]


def test_the_horizon_is_learned_and_nothing_is_defaulted_before_that():
    traffic = traffic_of(shapes.late_misses, 0, 70, 500)
    traffic.delays[traffic.labels == 0] = np.inf
    (_, early, _), (_, later, window) = looks(traffic, [25, 70], "70d", missing_label=0)
    assert early.counts["defaulted"] == 0
    assert early.metrics["precision"].value is None
    assert 28 <= int(later.horizon.removesuffix("d")) <= 33
    assert later.counts["defaulted"] > 0
    assert later.metrics["precision"].value == pytest.approx(traffic.truths["precision"](window), abs=0.01)
    assert look(shapes.review_queue, 10)[2].horizon == "7d"


def test_segments_classes_history_and_series_have_the_same_answer():
    traffic = traffic_of(shapes.misrouted_tickets, 0, 50, 1000)
    traffic.segments = {"desk": np.arange(len(traffic.times)) % 2}
    for monitor, report, window in looks(traffic, [50]):
        truth = traffic.truths["accuracy"](window)
        chosen = traffic.outputs["scores"].argmax(axis=1)
        for name, own in report.classes.items():
            recall = (chosen == int(name))[window & (traffic.labels == int(name))].mean()
            assert own["recall"].value == pytest.approx(recall, abs=0.04)
        newest = monitor.history(MODEL, start=START + 44 * DAY, step="1d").points[-2]
        assert newest.metrics["accuracy"].value == pytest.approx(truth, abs=0.04)
        assert newest.observed["accuracy"].value > 0.93
        series = scrape(monitor)
        labels = {"window": "7d", "basis": "corrected"}
        assert values_of(series, "scorewatch_accuracy", **labels) == [report.metrics["accuracy"].value]
        assert values_of(series, "scorewatch_segment_accuracy", **labels) == pytest.approx(
            [truth] * 2, abs=0.02
        )


def test_history_does_not_hide_errors_that_have_doubled():
    traffic = traffic_of(shapes.deliveries, 0, 50, 600)
    is_new = traffic.times > START + 43 * DAY
    traffic.outputs["value"][is_new] *= 0.4
    _, report, window = next(looks(traffic, [50]))
    truth = np.abs(traffic.outputs["value"] - traffic.labels)[window].mean()
    assert report.metrics["mae"].value == pytest.approx(truth, rel=0.1)


def real_run(name, every=None):
    return task_streams.run(data_file(f"late_labels/{name}.parquet").parents[1], name, every)


def test_a_real_stream_beats_counting_by_arrival():
    found = real_run("shelter_stay", every=112)
    assert found["error"] < found["by arrival"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "most"), [("shelter_stay", 0.7), ("shelter_outcome", 0.7), ("returns", 1.2)]
)
def test_the_real_streams_meet_their_targets(name, most):
    found = real_run(name)
    assert found["error"] <= most * found["by arrival"]
    assert found["covers"] >= 0.85
    assert found["width"] <= 7 * found["error"]


def test_the_recipes_run_and_print_what_they_say():
    recipes = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/recipes.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    assert len(recipes) == 2
    result = subprocess.run([sys.executable, "-c", "\n".join(recipes)], capture_output=True, text=True)
    assert result.stdout.splitlines() == re.findall(r"print\(.*# (.*)", "\n".join(recipes)), result.stderr


def test_the_marks_come_through_a_client_and_from_a_file(tmp_path):
    path = tmp_path / "log.csv"
    rows = ["0.9,,yes,", "0.8,1,no,", "0.1,0,,true", "0.2,,,"]
    path.write_text("id,score,label,blocked,audit\n" + "".join(f"{n},{row}\n" for n, row in enumerate(rows)))
    assert scorewatch.evaluate(pd.read_csv(path), censored="blocked").counts["censored"] == 1
    with Server(tmp_path / "server") as server, scorewatch.Client(server.url) as client:
        client.log_prediction(MODEL, "a", score=0.9, censored=np.True_)
        client.log_predictions(MODEL, ["b", "c"], score=[0.8, 0.1], censored=np.array([True, False]))
        client.log_label(MODEL, "c", 0, audit=True)
        client.log_labels(MODEL, ["d"], 1, audit=[True])
        assert client.flush()
        assert client.report(MODEL).counts["censored"] == 2
