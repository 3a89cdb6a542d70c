"""`metrics` just after a change, and between batches of labels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.early_warning import label_alarms
from benchmarks.early_warning import label_shapes as shapes
from benchmarks.early_warning.label_shapes import Traffic, looks, traffic_of
from benchmarks.early_warning.streams import DAY, HOUR, MODEL, START, WEEK
from scorewatch import Monitor


def readings(shape, days, a_day, key, seed=0):
    """For each of the days: the metric of the last week, and its truth."""
    traffic = traffic_of(shape, seed, int(days[-1]) + 1, a_day)
    return [(report.metrics[key], traffic.truths[key](own)) for _, report, own in looks(traffic, days)]


def weekly(traffic, rng):
    known = START + np.ceil((traffic.times + traffic.delays - START) / WEEK) * WEEK
    return replace(traffic, delays=known + rng.uniform(0, 300, len(known)) - traffic.times)


def only_positives(rng, times, delays):
    traffic = shapes.prompt_and_random(rng, times)
    return replace(traffic, delays=np.where(traffic.labels, delays, np.inf), settings={"missing_label": 0})


def test_precision_holds_between_weekly_batches_of_positives():
    def shape(rng, times):
        return weekly(only_positives(rng, times, rng.exponential(5 * HOUR, len(times))), rng)

    for found, truth in readings(shape, [56.5, 59, 61.5], 600, "precision"):
        assert found.value == pytest.approx(truth, abs=0.06)
        assert found.low <= truth <= found.high


def test_a_small_second_batch_is_not_taken_for_strays():
    def shape(rng, times):
        return weekly(only_positives(rng, times, rng.exponential(DAY, len(times))), rng)

    [(found, truth)] = readings(shape, [14.3], 80, "recall")
    assert found.low <= truth <= found.high


def test_recall_is_undefined_while_no_positive_is_due():
    def shape(rng, times):
        return only_positives(rng, times, rng.uniform(8 * DAY, 12 * DAY, len(times)))

    [(found, _)] = readings(shape, [60], 300, "recall")
    assert found.value is None


def test_the_quick_errors_show_a_rise_in_the_slow_ones():
    def shape(rng, times):
        values = rng.lognormal(1, 0.5, len(times))
        labels = values * rng.lognormal(0.03, np.where(times < START + 50 * DAY, 0.33, 0.6))
        truths = {"mae": lambda own: np.abs(values - labels)[own].mean()}
        return Traffic(times, {"value": values}, labels, labels * DAY, truths)

    (_, before), *after = readings(shape, [50, 53, 58, 64], 300, "mae")
    for found, truth in after:
        # No label of the largest errors is due yet, so the value shows most of the rise but not all.
        assert found.value - before > (truth - before) / 2
        assert found.low <= truth <= found.high


def test_larger_forecasts_raise_the_error_before_their_labels_come():
    def shape(rng, times):
        values = rng.lognormal(1, 0.5, len(times)) * np.where(times < START + 50 * DAY, 1, 1.5)
        labels = values * rng.lognormal(0.03, 0.33, len(times))
        truths = {"mae": lambda own: np.abs(values - labels)[own].mean()}
        return Traffic(times, {"value": values}, labels, np.full(len(times), 4.0 * DAY), truths)

    [(found, truth)] = readings(shape, [53.5], 400, "mae")
    assert found.value == pytest.approx(truth, rel=0.1)
    assert found.low <= truth <= found.high


def test_forecasts_that_collapse_are_not_taken_for_smaller_errors():
    def shape(rng, times):
        traffic = shapes.deliveries(rng, times)
        values = traffic.outputs["value"] * np.where(times < START + 43 * DAY, 1, 0.4)
        truths = {"mae": lambda own: np.abs(values - traffic.labels)[own].mean()}
        return replace(traffic, outputs={"value": values}, truths=truths)

    (_, before), (found, truth) = readings(shape, [43, 46], 600, "mae")
    assert before < found.value and truth <= found.high


def test_the_interval_admits_a_fall_that_only_the_decisions_show_yet():
    def shape(rng, times):
        actual = rng.random(len(times)) < 0.2
        chance = np.where(actual, np.where(times < START + 48 * DAY, 0.8, 0.55), 0.1)
        flagged = rng.random(len(times)) < chance
        delays = np.where(actual & ~flagged, rng.gamma(2, 5 * DAY, len(times)), HOUR)
        delays += rng.exponential(2 * DAY, len(times)) * ~actual
        truths = {"recall": lambda own: flagged[own & actual].mean()}
        return Traffic(times, {"predicted": flagged}, actual.astype(int), delays, truths)

    [(found, truth)] = readings(shape, [50], 2000, "recall")
    assert found.low <= truth < 0.75


def test_untimed_labels_do_not_lengthen_the_horizon():
    rng, now = np.random.default_rng(0), START + 60 * DAY
    times = START + rng.random(6_000) * 40 * DAY
    labels, known = rng.integers(0, 2, 6_000), times + rng.uniform(0, 12 * DAY, 6_000)
    with Monitor(clock=lambda: now) as monitor:
        monitor.log_predictions(MODEL, range(6_000), score=rng.random(6_000), timestamp=times)
        monitor.log_labels(MODEL, range(4_000), labels[:4_000], timestamp=known[:4_000])
        before = monitor.report(MODEL).horizon
        monitor.log_labels(MODEL, range(4_000, 6_000), labels[4_000:], untimed=True)
        assert monitor.report(MODEL).horizon == before


def weekly_class(rng, times, accuracy_later=0.8):
    """The easiest class is confirmed in a weekly batch, and the others in hours."""
    actual, names = rng.integers(0, 3, len(times)), np.array(["a", "b", "c"])
    fall = (0.8 - accuracy_later) * (times >= START + 50 * DAY)
    is_right = rng.random(len(times)) < np.array([0.98, 0.71, 0.71])[actual] - fall
    outputs = {"predicted": names[np.where(is_right, actual, actual + 1) % 3]}
    truths = {"accuracy": lambda own: is_right[own].mean()}
    traffic = Traffic(times, outputs, names[actual], rng.exponential(3 * HOUR, len(times)), truths)
    return replace(traffic, delays=np.where(actual == 0, weekly(traffic, rng).delays, traffic.delays))


def test_an_outcome_with_a_weekly_batch_of_its_own_is_corrected_all_week():
    def shape(rng, times):
        traffic = shapes.slow_searches(rng, times)
        prompt = replace(traffic, delays=rng.exponential(3 * HOUR, len(times)))
        return replace(
            prompt, delays=np.where(traffic.labels[:, 0] > 2, weekly(prompt, rng).delays, prompt.delays)
        )

    for found, truth in readings(shape, [42.3, 44.5, 46.5, 48.8], 400, "ndcg@5"):
        assert found.value == pytest.approx(truth, abs=0.02)
        assert found.low <= truth <= found.high


def test_a_class_with_a_weekly_batch_of_its_own_pages_only_for_a_fall():
    traffic = traffic_of(partial(weekly_class, accuracy_later=0.6), 0, 57, 1500)
    kinds = {
        day: {alarm.kind for alarm in alarms}
        for day, alarms in label_alarms.looks(traffic, [35.5, 38, 41.8, 42.2, 45, 48.8, 54, 56.5])
    }
    # The other classes show the fall first. Accuracy needs the batch.
    assert kinds.pop(54) == {"recall_drop"}
    assert kinds.pop(56.5) == {"recall_drop", "accuracy_drop"}
    assert not any(kinds.values())


def test_the_first_days_admit_that_the_labels_so_far_may_be_the_easy_ones():
    def shape(rng, times):
        traffic = shapes.slow_searches(rng, times)
        is_first = traffic.labels[:, 0] == 1
        return replace(traffic, delays=np.where(is_first, rng.exponential(DAY, len(times)), 6 * DAY))

    [(found, truth)] = readings(shape, [4.5], 400, "ndcg@5")
    assert found.low <= truth <= found.high


def right_and_wrong(rng, times, right, wrong):
    """Of three classes, with accuracy 0.8. The last two arguments make the times of each kind's labels."""
    actual, is_right = rng.integers(0, 3, len(times)), rng.random(len(times)) < 0.8
    names = np.array(["a", "b", "c"])
    outputs = {"predicted": names[np.where(is_right, actual, actual + 1) % 3]}
    soon = times + rng.exponential(2 * HOUR, len(times))
    delays = np.where(is_right, right(soon), wrong(soon)) + rng.uniform(0, 600, len(times)) - times
    return Traffic(times, outputs, names[actual], delays, {"accuracy": lambda own: is_right[own].mean()})


def on_weekday(day):
    return lambda known: START + (np.ceil((known - START - day * DAY) / WEEK) * 7 + day) * DAY


def test_two_sources_that_upload_at_midnight_on_different_weekdays():
    shape = partial(right_and_wrong, right=on_weekday(0), wrong=on_weekday(4))
    traffic, days = traffic_of(shape, 0, 49, 200), [36, 40, 41.5, 43, 47, 48.5]
    for monitor, report, own in looks(traffic, days):
        found = report.metrics["accuracy"]
        assert found.low <= traffic.truths["accuracy"](own) <= found.high
        assert not [alarm for alarm in monitor.alarms(MODEL) if alarm.kind.endswith("_drop")]


def test_a_steady_source_is_not_taken_for_strays_after_the_batch_of_another():
    shape = partial(right_and_wrong, right=on_weekday(0), wrong=lambda known: known)
    for found, truth in readings(shape, [42.6, 43.3, 49.9], 300, "accuracy"):
        assert found.value == pytest.approx(truth, abs=0.01)


def test_good_searches_with_a_fixed_delay_raise_no_alarm():
    def shape(rng, times):
        traffic = shapes.slow_searches(rng, times)
        is_poor = traffic.labels[:, 0] > 2
        return replace(traffic, delays=np.where(is_poor, rng.gamma(3, DAY / 3, len(times)), 3.2 * DAY))

    traffic = traffic_of(shape, 0, 36, 1400)
    assert not any(alarms for _, alarms in label_alarms.looks(traffic, np.arange(13, 36, 3.3)))
