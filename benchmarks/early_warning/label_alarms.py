"""Alarms under awkward ways of labelling. Each stream is steady, and then falls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.early_warning.label_shapes import Traffic, log_labels, log_predictions
from benchmarks.early_warning.streams import DAY, HOUR, MODEL, START, WEEK
from scorewatch import Monitor

# Days from the start. The history before the first look is loaded at once.
FIRST_LOOK, CHANGE, FALL = 45, 60, 100
_QUALITY = ("_drop", "_rise")


def _binary(rng, times, prevalence=0.15, means=(1.05, 0.03)):
    """Recall is 0.81, and 0.51 from the fall. Labels take a few hours."""
    actual = rng.random(len(times)) < prevalence
    scores = 1 / (
        1 + np.exp(-rng.normal(np.where(actual, np.where(_has_fallen(times), *means[::-1]), -2.5), 1.2))
    )
    traffic = Traffic(times, {"score": scores}, actual.astype(int), rng.exponential(3 * HOUR, len(times)), {})
    return traffic, scores >= 0.5, actual


def _has_fallen(times):
    return times >= START + FALL * DAY


def _uploaded_weekly(traffic, chosen):
    """These labels keep their own timestamps, but are sent on Mondays."""
    known = traffic.times + traffic.delays
    traffic.sent = np.where(chosen, START + np.ceil((known - START) / WEEK) * WEEK, known)
    return traffic


def clusters(rng, times):
    """Orders of 8 lines on average, and a few of a hundred, that share an outcome and a label's time."""
    orders = np.repeat(np.arange(len(times)), np.ceil(rng.lognormal(1.3, 1.2, len(times))).astype(int))[
        : len(times)
    ]
    firsts = orders.searchsorted(orders)
    traffic = _binary(rng, times[firsts])[0]
    outputs, delays = (
        {"score": traffic.outputs["score"][firsts]},
        rng.exponential(2 * DAY, len(times))[firsts],
    )
    return Traffic(traffic.times, outputs, traffic.labels[firsts], delays, {})


def quicker_misses(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    missed = rng.gamma(2, np.where(times < START + CHANGE * DAY, 5, 2.5) * DAY)
    traffic.delays = np.select(
        [actual & ~flagged, ~actual], [missed, rng.exponential(2 * DAY, len(times))], traffic.delays
    )
    return traffic


def quicker_misses_of_positives_alone(rng, times):
    traffic = quicker_misses(rng, times)
    traffic.delays[traffic.labels == 0], traffic.settings = np.inf, {"missing_label": 0}
    return traffic


def late_catches(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    return _uploaded_weekly(traffic, flagged & actual)


def late_misses(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    return _uploaded_weekly(traffic, ~flagged & actual)


def late_reviews_of_positives_alone(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    traffic.delays, traffic.settings = np.where(actual, traffic.delays, np.inf), {"missing_label": 0}
    return _uploaded_weekly(traffic, flagged)


def late_country(rng, times):
    """The model is better there, so the rest alone reads low."""
    is_easy = rng.random(len(times)) < 0.4
    traffic = _binary(rng, times, means=(0.6 + 1.5 * is_easy, 0.03))[0]
    return _uploaded_weekly(traffic, is_easy)


def fraud(rng, times):
    traffic, flagged, actual = _binary(rng, times, 0.05)
    censored = traffic.outputs["censored"] = flagged & (rng.random(len(times)) > 0.03)
    traffic.delays = np.where(actual & ~censored, rng.gamma(2, 5 * DAY, len(times)), np.inf)
    traffic.settings = {"missing_label": 0}
    return traffic


def moderation(rng, times):
    """From the change on, users report twice as many of the bad posts."""
    traffic, flagged, actual = _binary(rng, times)
    chance = np.where(actual, np.where(times < START + CHANGE * DAY, 0.3, 0.6), 0.01)
    is_queued = flagged | (rng.random(len(times)) < chance)
    traffic.audits = ~is_queued & (rng.random(len(times)) < 0.05)
    traffic.delays = np.where(is_queued | traffic.audits, traffic.delays + traffic.audits * DAY, np.inf)
    return traffic


def review_queue(rng, times):
    traffic, flagged, _ = _binary(rng, times)
    chance = np.where(times < START + CHANGE * DAY, 0.05, 0.2)
    traffic.delays[~flagged & (rng.random(len(times)) > chance)] = np.inf
    return traffic


def slow_easy_class(rng, times):
    """Accuracy is 0.8, and then 0.6. The easiest class is confirmed after days, and the rest in hours."""
    actual = rng.integers(0, 3, len(times))
    is_right = rng.random(len(times)) < np.array([0.98, 0.71, 0.71])[actual] - 0.2 * _has_fallen(times)
    predicted = np.array(["a", "b", "c"])[np.where(is_right, actual, actual + 1) % 3]
    delays = np.where(actual == 0, rng.gamma(4, DAY, len(times)), rng.exponential(3 * HOUR, len(times)))
    return Traffic(times, {"predicted": predicted}, np.array(["a", "b", "c"])[actual], delays, {})


def slow_easy_class_of_a_sample(rng, times):
    traffic = slow_easy_class(rng, times)
    traffic.delays[(traffic.outputs["predicted"] == "b") & (rng.random(len(times)) > 0.3)] = np.inf
    return traffic


def quick_complaints(rng, times):
    """MAE is 0.8, and 1.2 from the fall. The larger an error, the sooner it is reported."""
    errors = rng.normal(0, np.where(_has_fallen(times), 1.5, 1.0))
    delays = rng.exponential(4 * DAY / (1 + errors**2))
    return Traffic(times, {"value": np.full(len(times), 10.0)}, 10 + errors, delays, {})


def _has_changed(times):
    return times >= START + CHANGE * DAY


def _tickets(rng, times):
    """Accuracy is 0.8, and then 0.6. Half are unsure, and those are wrong three times as often."""
    actual, is_unsure = rng.integers(0, 3, len(times)), rng.random(len(times)) < 0.5
    is_wrong = rng.random(len(times)) < np.where(is_unsure, 0.3, 0.1) * (1 + _has_fallen(times))
    top = np.where(is_unsure, 0.4, 0.75) + 0.2 * rng.random(len(times))
    scores = np.where(np.eye(3, dtype=bool)[(actual + is_wrong) % 3], top[:, None], (1 - top[:, None]) / 2)
    traffic = Traffic(times, {"scores": scores}, actual, rng.exponential(3 * HOUR, len(times)), {})
    return traffic, is_unsure, is_wrong


def _deliveries(rng, times):
    """MAE is 0.8, and then 1.2. Half are long, and their errors are three times as large."""
    is_long = rng.random(len(times)) < 0.5
    values = np.where(is_long, 20, 5) * rng.uniform(0.8, 1.2, len(times))
    errors = rng.normal(0, np.where(is_long, 1.5, 0.5) * np.where(_has_fallen(times), 1.5, 1))
    traffic = Traffic(times, {"value": values}, values + errors, rng.exponential(3 * HOUR, len(times)), {})
    return traffic, is_long, abs(errors) > 1.2


def _searches(rng, times):
    """NDCG is 0.8, and then 0.6."""
    is_poor = rng.random(len(times)) < np.where(_has_fallen(times), 0.4, 0.2)
    ranking, delays = np.tile([1, 2], (len(times), 1)), rng.exponential(3 * HOUR, len(times))
    return Traffic(times, {"ranking": ranking}, 1 + 2 * is_poor[:, None], delays, {}), None, is_poor


def _fewer_easy_reviews(task, rng, times):
    traffic, is_hard, _ = task(rng, times)
    traffic.delays[~is_hard & (rng.random(len(times)) > np.where(_has_changed(times), 0.15, 0.8))] = np.inf
    return traffic


def _more_complaints(task, rng, times):
    """An audit looks at 15% of the rest."""
    traffic, _, is_bad = task(rng, times)
    is_reported = is_bad & (rng.random(len(times)) < np.where(_has_changed(times), 0.6, 0.2))
    traffic.audits = ~is_reported & (rng.random(len(times)) < 0.15)
    traffic.delays[~is_reported & ~traffic.audits] = np.inf
    return traffic


def more_reviews_in_a_hard_country(rng, times):
    is_hard = rng.random(len(times)) < 0.4
    traffic = _binary(rng, times, means=(np.where(is_hard, 0.4, 1.75), 0.03))[0]
    traffic.segments = {"country": np.where(is_hard, "BR", "DE")}
    traffic.delays[is_hard & ~_has_changed(times) & (rng.random(len(times)) > 0.1)] = np.inf
    return traffic


def surge_from_a_late_source(rng, times):
    """For the week after the change, an easy source doubles the traffic. Its labels come a week later."""
    extra = START + (CHANGE + 7 * rng.random(int(len(times) / np.ptp(times) * WEEK))) * DAY
    order = np.append(times, extra).argsort()
    traffic, is_unsure, _ = _tickets(rng, np.append(times, extra)[order])
    is_late = ~is_unsure & _has_changed(traffic.times) & (traffic.times < START + (CHANGE + 7) * DAY)
    traffic.sent = np.where(is_late, START + (CHANGE + 9) * DAY, traffic.times + traffic.delays)
    return traffic


def _fewer_labels_from_the_fall(task, rng, times):
    traffic = task(rng, times)[0]
    traffic.delays[_has_fallen(times) & (rng.random(len(times)) < 0.5)] = np.inf
    return traffic


def stamped_with_the_prediction(rng, times):
    """Misses are sent in hours, and catches after days."""
    traffic, flagged, actual = _binary(rng, times)
    traffic.sent = times + np.where(flagged & actual, rng.gamma(2, 2 * DAY, len(times)), traffic.delays)
    traffic.delays = 0 * times
    return traffic


_ACCURACY, _ERROR = ("accuracy_drop", (0.8, 0.6)), ("error_rise", (0.8, 1.2))


@dataclass(frozen=True)
class Case:
    traffic: Callable
    # Days after the fall.
    found_within: int
    kind: str = "recall_drop"
    levels: tuple[float, float] = (0.81, 0.51)
    a_day: int = 1000


CASES = {
    "Labels in clusters": Case(clusters, 35),
    "Misses are confirmed twice as fast": Case(quicker_misses, 20, a_day=2000),
    "Catches are uploaded weekly": Case(late_catches, 16),
    "Misses are uploaded weekly": Case(late_misses, 16),
    "Only positives, and the flagged uploaded weekly": Case(late_reviews_of_positives_alone, 16),
    "An easy country is uploaded weekly": Case(late_country, 16),
    "Fraud, with `censored`": Case(fraud, 70, a_day=2500),
    "Moderation, with an `audit`": Case(moderation, 25),
    "A review queue whose rate changes": Case(review_queue, 10),
    "An easy class is slow": Case(slow_easy_class, 10, *_ACCURACY),
    "The same, and one decision is sampled": Case(slow_easy_class_of_a_sample, 10, *_ACCURACY),
    "Large errors are reported sooner": Case(quick_complaints, 10, *_ERROR),
    "Fewer sure tickets are reviewed": Case(partial(_fewer_easy_reviews, _tickets), 10, *_ACCURACY),
    "Fewer short deliveries are checked": Case(partial(_fewer_easy_reviews, _deliveries), 10, *_ERROR),
    "More complaints of tickets, with an `audit`": Case(partial(_more_complaints, _tickets), 10, *_ACCURACY),
    "The same of deliveries": Case(partial(_more_complaints, _deliveries), 10, *_ERROR),
    "The same of searches": Case(partial(_more_complaints, _searches), 10, "ndcg_drop", (0.8, 0.6)),
    "More reviews in a hard country": Case(more_reviews_in_a_hard_country, 10),
    "Traffic doubles, and an easy half is uploaded late": Case(surge_from_a_late_source, 10, *_ACCURACY),
    "Half the labels stop with the fall": Case(partial(_fewer_labels_from_the_fall, _binary), 16),
    "The same of tickets": Case(partial(_fewer_labels_from_the_fall, _tickets), 16, *_ACCURACY),
    "Labels have their prediction's time, and catches are slow": Case(stamped_with_the_prediction, 16),
}


class Result(NamedTuple):
    # The messages of all alarms on quality before the fall.
    early: list[str]
    # From the fall to the case's alarm; what that said at the last look; and how often it fired or worsened.
    days: float
    said: tuple[float, float] | None
    alarms: int


def looks(traffic, days):
    """On each of these days, the alarms on quality."""
    now, known = START, traffic.times + traffic.delays
    sent = known if traffic.sent is None else traffic.sent
    with Monitor({"models": {MODEL: traffic.settings}}, clock=lambda: now) as monitor:
        for day in days:
            before, now = now, START + day * DAY
            new = np.flatnonzero((traffic.times >= before) & (traffic.times < now))
            log_predictions(monitor, traffic, new)
            new = np.flatnonzero((sent >= before) & (sent < now))
            log_labels(monitor, traffic, new, known)
            yield day, [alarm for alarm in monitor.alarms(MODEL) if alarm.kind.endswith(_QUALITY)]


def traffic_of(shape, seed, days, a_day):
    rng = np.random.default_rng(seed)
    return shape(rng, START + np.sort(rng.random(days * a_day)) * days * DAY)


def run(name, seed, look_days=None):
    case = CASES[name]
    last = FALL + min(max(case.found_within, 21), 40)
    look_days = np.arange(FIRST_LOOK, last, 2) if look_days is None else np.array(look_days)
    early, days, said, pages = {}, np.inf, None, set()
    traffic = traffic_of(case.traffic, seed, last + 1, case.a_day)
    # Each run looks at its own hour, so that none gains from the timing of an upload.
    for day, alarms in looks(traffic, look_days + (seed * 7 + 5) % 24 / 24):
        if day <= FALL:
            early |= {
                alarm.id: f"Day {day:.0f}: {alarm.message}" for alarm in alarms if alarm.id not in early
            }
        for alarm in alarms if day > FALL else ():
            if alarm.kind == case.kind:
                days, said = min(days, day - FALL), (alarm.reference, alarm.value)
                pages.add((alarm.id, alarm.escalations))
    return Result(list(early.values()), days, said, len(pages))
