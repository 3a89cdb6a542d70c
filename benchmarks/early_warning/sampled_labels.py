"""Recall over 7 days when only a sample of the predictions gets a label, chosen by score."""

from dataclasses import replace

import numpy as np

from benchmarks.early_warning.streams import DAY, HOUR, START, Replay, Stream, even_traffic

DAYS, RATE_CHANGE, FALL = 42, 21, 35
_LOOKS = (*range(14, FALL, 3), *range(FALL, DAYS + 1))
SETTINGS = {"label_sampling": "by_score"}

# Each gives the chance of a label, from the scores and from whether the rate has changed yet.
SCHEMES = {
    "2% of the blocked let through, then 5%": lambda scores, later: np.where(
        scores >= 0.5, np.where(later, 0.05, 0.02), 1
    ),
    "all flagged reviewed, and 2% of the rest, then 10%": lambda scores, later: np.where(
        scores >= 0.5, 1, np.where(later, 0.1, 0.02)
    ),
    "review from a score of 0.8, then 0.35, and 3% of the rest": lambda scores, later: np.where(
        scores >= np.where(later, 0.35, 0.8), 1, 0.03
    ),
    "chance equal to the score, then a fifth of it": lambda scores, later: (
        scores.clip(0.02) * np.where(later, 0.2, 1)
    ),
}


def stream_of(scheme, seed, a_day=20_000):
    """A tenth are positive. Recall is 0.76, and 0.55 from the fall. Labels take a few hours."""
    rng = np.random.default_rng(seed)
    times, actual = even_traffic(rng, DAYS * a_day, DAYS * DAY, prevalence=0.1)
    means = np.where(actual, np.where(times < START + FALL * DAY, 0.85, 0.15), -2.2)
    scores = 1 / (1 + np.exp(-rng.normal(means, 1.2)))
    stream = Stream(times, scores, actual, times + rng.exponential(3 * HOUR, len(times)))
    is_chosen = rng.random(len(times)) < SCHEMES[scheme](scores, times >= START + RATE_CHANGE * DAY)
    return replace(stream, label_times=np.where(is_chosen, stream.label_times, np.inf))


def run(scheme, seed, days=_LOOKS, a_day=20_000):
    """By day: the errors of corrected and observed recall, whether the interval covers, and the alarms."""
    replay, looks = Replay(stream_of(scheme, seed, a_day), SETTINGS), {}
    for day in days:
        report = replay.advance(START + day * DAY).report(window="7d")
        truth = replay.stream.recall(replay.stream.between(report.start.timestamp(), replay.now))
        corrected = report.corrected["recall"]
        looks[day] = {
            "corrected": abs(corrected.value - truth),
            "observed": abs(report.observed["recall"].value - truth),
            "covered": corrected.low <= truth <= corrected.high,
            "alarms": {alarm.kind for alarm in replay.alarms()},
        }
    return looks
