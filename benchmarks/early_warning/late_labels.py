"""Recall and precision over 7 days when labels are late, by each method, under several shapes of delay."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.early_warning.streams import (
    DAY,
    HOUR,
    START,
    WEEK,
    Delays,
    Replay,
    batched,
    constant,
    daily_traffic,
    exponential,
    gamma,
    long_tail,
    never,
    only_some,
    simulate,
    switching,
)

HORIZON_DAYS = 30
# Days from the start. The history before the first look is loaded at once.
FIRST_LOOK, SPIKE, FALL, LAST_LOOK = 50, 58, 78, 99
SPIKE_DAYS, SPIKE_SIZE = 6, 2.5
POSITIVES, NEGATIVES = 400, 2000
RECALL_BEFORE, RECALL_AFTER = 0.8, 0.6
# With these volumes it makes precision 0.42 before the fall.
FALSE_POSITIVE_RATE = 0.221

_HOURS = exponential(0.3 * DAY)
_WEEKS = gamma(2, 5 * DAY, HORIZON_DAYS * DAY - 1)
_USUAL = Delays(caught=_HOURS, missed=_WEEKS, false_alarm=exponential(DAY), cleared=exponential(3 * DAY))
_POSITIVES_ONLY = replace(_USUAL, false_alarm=never, cleared=never)


def _each(change, delays):
    return Delays(*map(change, vars(delays).values()))


def _uploaded(delay):
    """Timed by their arrival, in a nightly upload of many requests."""
    return lambda rng, times: batched(delay, DAY)(rng, times) + rng.uniform(0, 1200, len(times))


@dataclass(frozen=True)
class Scenario:
    delays: Delays
    positives_only: bool = False
    # Otherwise the negatives stay as they are, as in a wave of fraud.
    spike_in_all_traffic: bool = True


MAIN, POSITIVES_ONLY, SLOW_POSITIVES = "hours and weeks", "positives only", "positives only, all in weeks"
SCENARIOS = {
    MAIN: Scenario(_USUAL),
    POSITIVES_ONLY: Scenario(_POSITIVES_ONLY, positives_only=True),
    SLOW_POSITIVES: Scenario(replace(_POSITIVES_ONLY, caught=_WEEKS), positives_only=True),
    "spike in positives alone": Scenario(_USUAL, spike_in_all_traffic=False),
    "40% never labelled": Scenario(_each(lambda delay: only_some(delay, 0.6), _USUAL)),
    "long tail": Scenario(replace(_USUAL, missed=long_tail(4 * DAY, 1.5, HORIZON_DAYS * DAY))),
    "constant 3 days": Scenario(replace(_USUAL, missed=constant(3 * DAY))),
    "constant 10 days": Scenario(replace(_USUAL, missed=constant(10 * DAY))),
    "nightly batch": Scenario(_each(lambda delay: batched(delay, DAY), _POSITIVES_ONLY), positives_only=True),
    "nightly upload over 20 minutes": Scenario(_each(_uploaded, _POSITIVES_ONLY), positives_only=True),
    "weekly batch of misses": Scenario(replace(_USUAL, missed=batched(exponential(DAY), WEEK))),
    "weekly batch of all": Scenario(_each(lambda _: batched(exponential(DAY), WEEK), _USUAL)),
    "delay halves": Scenario(
        replace(_USUAL, missed=switching(_WEEKS, gamma(2, 2.5 * DAY, 29 * DAY), START + SPIKE * DAY))
    ),
}


def stream_of(scenario, seed):
    rng = np.random.default_rng(seed)
    days = np.arange(LAST_LOOK + 1)
    weekly = np.where(days % 7 >= 5, 0.5, 1.0)
    spike = np.where((days >= SPIKE) & (days < SPIKE + SPIKE_DAYS), SPIKE_SIZE, 1.0)
    negatives = NEGATIVES * weekly * (spike if scenario.spike_in_all_traffic else 1.0)
    times, actual = daily_traffic(rng, POSITIVES * weekly * spike, negatives)
    recall = np.where(times < START + FALL * DAY, RECALL_BEFORE, RECALL_AFTER)
    return simulate(rng, times, actual, recall, FALSE_POSITIVE_RATE, scenario.delays)


def replay_of(scenario, seed):
    settings = {"horizon": f"{HORIZON_DAYS}d", **({"missing_label": 0} if scenario.positives_only else {})}
    return Replay(stream_of(scenario, seed), settings)


@dataclass(frozen=True)
class Look:
    """One day's readings. `recall` and `precision` go from a method's name to its value, or None."""

    day: float
    recall: dict
    precision: dict
    covered: bool | None
    alarms: frozenset


def run(name, seed, days=range(FIRST_LOOK, LAST_LOOK + 1)):
    # Each run looks at its own hour of the day, so that none gains from the timing of a batch.
    hour = seed * 7 % 24
    with replay_of(SCENARIOS[name], seed) as replay:
        return [_look(replay.advance(START + day * DAY + hour * HOUR)) for day in days]


def _look(replay):
    stream, report = replay.stream, replay.report(window="7d")
    window = stream.between(report.start.timestamp(), replay.now)
    arrived = stream.label_times <= replay.now
    corrected = report.corrected["recall"]
    truth = stream.recall(window)
    silent_as_negative = (stream.actual & arrived)[window & stream.flagged].mean()
    return Look(
        day=(replay.now - START) / DAY,
        recall={
            "truth": truth,
            "corrected": corrected.value,
            "labels so far": stream.recall(window & arrived),
            "settled window": report.settled["recall"].value,
            "labels by arrival": stream.recall(arrived & (stream.label_times > replay.now - WEEK)),
        },
        precision={
            "truth": stream.precision(window),
            "corrected": report.corrected["precision"].value,
            "labels so far": stream.precision(window & arrived),
            "settled window": report.settled["precision"].value,
            "silence as negative": float(silent_as_negative),
        },
        covered=None if corrected.value is None else corrected.low <= truth <= corrected.high,
        alarms=frozenset(alarm.kind for alarm in replay.alarms()),
    )


def mean_error(runs, metric, method):
    readings = [getattr(look, metric) for looks in runs for look in looks]
    errors = [abs(found[method] - found["truth"]) for found in readings if found[method] is not None]
    return float(np.mean(errors)) if errors else None


def share_defined(runs):
    return float(np.mean([look.covered is not None for looks in runs for look in looks]))


def coverage(runs):
    covered = [look.covered for looks in runs for look in looks if look.covered is not None]
    return float(np.mean(covered)) if covered else None


def days_until(runs, happened):
    """For each run, the days from the fall to the first look at which it had; None if there was none."""
    return [
        next((look.day - FALL for look in looks if look.day > FALL and happened(look)), None)
        for looks in runs
    ]


def days_to_alarm(runs):
    return days_until(runs, lambda look: "recall_drop" in look.alarms)


def early_alarms(runs):
    """The kinds that fired before the fall, for each run."""
    return [{kind for look in looks if look.day <= FALL for kind in look.alarms} for looks in runs]
