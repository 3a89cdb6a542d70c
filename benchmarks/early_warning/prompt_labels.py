"""Alarms when labels come at once: beside river's detectors, for a new version, and inside one segment."""

import numpy as np
from river.drift import ADWIN, PageHinkley

from benchmarks.early_warning.streams import DAY, HOUR, MINUTE, START, Replay, even_traffic, simulate

STEADY, FALLEN = 0.9, 0.8
POSITIVES_BEFORE, POSITIVES_AFTER = 5_000, 2_500
SEGMENTS, FALLEN_SEGMENT = 20, "s07"
_WINDOW, _WINDOW_LIMIT = 200, 0.85


def _river_alerts(detector, misses):
    alerts = []
    for place, miss in enumerate(misses.tolist()):
        detector.update(miss)
        if detector.drift_detected:
            alerts.append(place)
    return np.array(alerts, int)


def _window_alerts(misses):
    is_low = np.convolve(misses, np.ones(_WINDOW), "valid") > round(_WINDOW * (1 - _WINDOW_LIMIT))
    return np.flatnonzero(is_low[1:] & ~is_low[:-1]) + _WINDOW


def baseline_alerts(stream):
    """By method, the positives at which it spoke. Each looks after every positive."""
    misses = (~stream.flagged[stream.actual]).astype(int)
    return {
        "river ADWIN": _river_alerts(ADWIN(), misses),
        "river PageHinkley": _river_alerts(PageHinkley(), misses),
        f"last {_WINDOW} under {_WINDOW_LIMIT}": _window_alerts(misses),
    }


def _first_alarm(replay, start, step, kind):
    """Moves the replay on from `start` until an alarm of this kind fires, or the stream ends."""
    for now in np.arange(start + step, replay.stream.times[-1], step):
        if alarms := replay.advance(now).alarms(kind):
            return alarms[0]
    return None


def _positives_since(replay, start):
    return int((replay.stream.between(start, replay.now) & replay.stream.actual).sum())


def delay_to_alarm(seed):
    """By method, the positives from a fall in recall to its first alert, or to the end if it has none."""
    rng = np.random.default_rng(seed)
    positives, per_minute = POSITIVES_BEFORE + POSITIVES_AFTER, 20
    times, actual = even_traffic(rng, 2 * positives, positives / per_minute * MINUTE)
    fall = START + POSITIVES_BEFORE / per_minute * MINUTE
    stream = simulate(rng, times, actual, np.where(times < fall, STEADY, FALLEN))
    with Replay(stream) as replay:
        _first_alarm(replay, fall, MINUTE, "recall_drop")
        delays = {"scorewatch": _positives_since(replay, fall)}
    before = int((stream.actual & (times < fall)).sum())
    for name, alerts in baseline_alerts(stream).items():
        delays[name] = int(alerts[alerts >= before].min(initial=stream.actual.sum())) - before + 1
    return delays


def false_alarms(seed, positives, positives_a_look=200):
    """By method, the alerts on a steady stream. Ours are of every kind, and not just of recall."""
    rng = np.random.default_rng(seed)
    seconds = positives / positives_a_look * MINUTE
    stream = simulate(rng, *even_traffic(rng, 2 * positives, seconds), STEADY)
    count, firing = 0, set()
    with Replay(stream) as replay:
        for now in np.arange(START + MINUTE, START + seconds + 1, MINUTE):
            kinds = {alarm.kind for alarm in replay.advance(now).alarms()}
            count, firing = count + len(kinds - firing), kinds
    return {"scorewatch": count} | {name: len(alerts) for name, alerts in baseline_alerts(stream).items()}


def bad_deploy(seed):
    """The alarm on a version with recall 0.6 that replaces one with 0.8, and the positives that it took."""
    rng = np.random.default_rng(seed)
    times, actual = even_traffic(rng, 12_000, 5 * HOUR)
    is_old = times < (deploy := START + 4 * HOUR)
    stream = simulate(rng, times, actual, np.where(is_old, 0.8, 0.6), versions=np.where(is_old, "v1", "v2"))
    with Replay(stream) as replay:
        return _first_alarm(replay, deploy, MINUTE, "recall_drop"), _positives_since(replay, deploy)


def segment_fall(seed):
    """The alarm when recall falls from 0.8 to 0.6 in one of 20 segments, and its positives by then."""
    rng = np.random.default_rng(seed)
    times, actual = even_traffic(rng, 96_000, 4 * DAY)
    segments = np.char.mod("s%02d", rng.integers(0, SEGMENTS, len(times)))
    has_fallen = (segments == FALLEN_SEGMENT) & (times >= (fall := START + 2 * DAY))
    stream = simulate(rng, times, actual, np.where(has_fallen, 0.6, 0.8), segments={"shop": segments})
    with Replay(stream) as replay:
        alarm = _first_alarm(replay, fall, HOUR, "recall_drop")
        return alarm, int((has_fallen & actual & (times < replay.now)).sum())
