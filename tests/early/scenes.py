"""Small streams for the tests. Times are in minutes from START."""

import numpy as np

from benchmarks.early_warning.streams import (
    MINUTE,
    START,
    Delays,
    Replay,
    even_traffic,
    exponential,
    gamma,
    never,
    simulate,
)
from tests.support.services import DirectService

# Caught positives are confirmed in a minute and missed ones in twenty, within a horizon of an hour.
QUICK = {"horizon": "1h", "windows": ["5m", "15m"]}
_CAUGHT, _MISSED = exponential(MINUTE), gamma(2, 10 * MINUTE, 59 * MINUTE)
LATE = Delays(_CAUGHT, _MISSED, exponential(2 * MINUTE), exponential(6 * MINUTE))
POSITIVES_ONLY = Delays(_CAUGHT, _MISSED, never, never)


def at(minutes):
    return START + minutes * MINUTE


def off_duty(delay):
    """No label comes in the last 20 minutes of an hour. Those that wait come as the next hour starts."""

    def draw(rng, times):
        minutes = (delay(rng, times) - START) / MINUTE
        return at(np.where(minutes % 60 > 40, np.ceil(minutes / 60) * 60 + minutes % 60 / 30, minutes))

    return draw


def stepped(times, levels):
    """A level for each time, from a mapping of the minute at which each level starts."""
    return np.array([*levels.values()])[
        np.searchsorted([at(minute) for minute in levels], times, "right") - 1
    ]


def scene(minutes, recall, *, false_positives=None, per_minute=200, delays=None, versions=None, seed=0):
    rng = np.random.default_rng(seed)
    times, actual = even_traffic(rng, minutes * per_minute, minutes * MINUTE)
    rate = stepped(times, false_positives or {0: 0.1})
    return simulate(
        rng,
        times,
        actual,
        stepped(times, recall),
        rate,
        delays,
        versions=versions and stepped(times, versions),
    )


def replayed(stream, minutes, settings=None):
    return Replay(stream, settings).advance(at(minutes))


def on_a_service(replay, settings=None, data_dir=None):
    """From now on the replay goes to the service that this returns, in place of its Monitor."""
    replay.monitor.close()
    replay.monitor = DirectService({"models": {"fraud": settings or {}}}, data_dir, lambda: replay.now)
    return replay.monitor


def kinds(replay):
    return {alarm.kind for alarm in replay.alarms()}


def minutes_of(time):
    return (time.timestamp() - START) / MINUTE


def accept(replay, version=None, kind=None, retire=False):
    return replay.monitor.accept_alarms("fraud", version=version, kind=kind, retire=retire)
