"""The time up to which a model's labels are in.

It is not simply the newest label's time. Between two nightly uploads, one label sent by hand would then
make a whole day's labels look overdue. So only labels that met a prediction for the first time count, and
a few that follow a long gap are passed over.
"""

from typing import NamedTuple

import numpy as np

from scorewatch.counts.label_times import unpacked
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY, HOUR
from scorewatch.events import MAX_AHEAD_SECONDS
from scorewatch.stats.arrays import Array

# The newest labels are strays if they are this few, under this share of all, and came at under this share of
# the rate before them.
_MOST_STRAYS, _STRAY_RATE = 100, 0.1
_TIMES_FOR_A_RATE, _FEWEST_OF_A_BATCH = 3, 10
_TIMES_FOR_A_STEP = 8
# An upload may stop for this many seconds and go on.
_PAUSE = 600


class Watermark(NamedTuple):
    time: float
    # The seconds between label times, if they are evenly spaced, as bare dates are. Otherwise 0.
    step: float = 0.0
    # How much of the last step's labels is in: today's date may have had only the morning's.
    last_step_share: float = 1.0
    # Labels have bare dates, and the newest date is not over.
    is_open: bool = False
    # Labels with times of their own came within the last hour or so.
    is_recent: bool = False
    # The labels after it that were passed over.
    strays: int = 0


def watermark_of(snapshot: Snapshot, most_strays: int = _MOST_STRAYS) -> Watermark:
    now, feed = snapshot.now, snapshot.feed
    seconds, counts = unpacked(feed.label_times)
    is_possible = seconds <= now + MAX_AHEAD_SECONDS
    if not is_possible.any():
        return Watermark(min(now, (feed.labels.newest_time or -1) // 1 + 1))
    seconds, counts = seconds[is_possible], counts[is_possible]
    strays = _stray_count(
        np.minimum(seconds, now), counts, min(most_strays, _STRAY_RATE * feed.labels.stored)
    )
    passed, seconds, counts = int(counts[:strays].sum()), seconds[strays:], counts[strays:]
    is_recent = now // HOUR <= (seconds[0] + _PAUSE) // HOUR
    by_time = Watermark(min(now, seconds[0] + 1.0), is_recent=is_recent, strays=passed)
    is_shared = counts >= max(2, np.median(counts) / 10)
    shared = seconds[is_shared][:_TIMES_FOR_A_STEP]
    gaps = -np.diff(shared)
    step = float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) >= 2 else 0.0
    if step <= 1 or 2 * np.count_nonzero(gaps == step) <= len(gaps):
        return by_time
    # A few seconds of an upload may be evenly spaced by chance.
    if step < HOUR and counts @ ((seconds - shared[0]) % step > 0) > _STRAY_RATE * counts.sum():
        return by_time
    if (seconds[0] - shared[0]) % step:
        is_newer = seconds > shared[0]
        if counts[is_newer].sum() > min(_MOST_STRAYS, _STRAY_RATE * np.median(counts[is_shared])):
            return by_time
        seconds, counts, is_shared = seconds[~is_newer], counts[~is_newer], is_shared[~is_newer]
    newest = float(seconds[0])
    if step < DAY or now // HOUR * HOUR >= newest + step:
        return Watermark(newest, step)
    # The date is not over. The same weekday says best how many labels a whole one has, unless it was in the
    # first week, when slow labels had yet to start.
    week_ago = counts[(seconds == newest - 7 * DAY) & (seconds >= seconds[-1] + 7 * DAY)]
    usual = week_ago[0] if len(week_ago) else np.median(counts[is_shared][:_TIMES_FOR_A_STEP])
    return Watermark(newest, step, min(float(counts[0] / usual), 1.0), is_open=True)


def _stray_count(seconds: Array, counts: Array, most: float) -> int:
    """How many of the newest times to pass over."""
    places = np.arange(1, len(seconds) - _TIMES_FOR_A_RATE + 1)
    newer = counts.cumsum()[places - 1]
    rate_before = (counts[:-1].sum() - newer) / np.maximum(seconds[places] - seconds[-1], 1)
    shortfall = _STRAY_RATE * rate_before * (seconds[0] - seconds[places]) - newer
    # A weekend's batch may be as few, but it comes at the usual hour.
    days, rest = np.divmod(seconds[0] - seconds[places] + HOUR, DAY)
    is_batch = (days > 0) & (rest < 2 * HOUR) & (newer >= _FEWEST_OF_A_BATCH)
    shortfall = np.append(0.0, np.where((newer <= most) & ~is_batch, shortfall, -1.0))
    return int(shortfall.argmax())
