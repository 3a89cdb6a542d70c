"""The age at which a prediction's silence means something."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.feed import DELAY_BOUNDS, Feed
from scorewatch.counts.reader import Entries, by_slice
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.timeline import DAY
from scorewatch.stats.grid import DELAY_BINS
from scorewatch.stats.triangle import Curves, Labels, Triangle

SHORTEST = 7 * DAY
SHARE_WITHIN = 0.95
# The delays have levelled off once history is this many times as long as they are.
HISTORY_WANTED = 2
_BUCKETS_OF_A_TRIAL, _SHARE_OF_A_TRIAL, _LARGEST_TRIAL = 32, 0.02, 1000


class Horizon(NamedTuple):
    seconds: int
    # As the settings spell it.
    text: str
    # It is set, or the delays have levelled off. Until then `missing_label` applies to nothing.
    is_known: bool = True


def history_seconds(buckets: Sequence[Bucket], feed: Feed, now: float) -> float:
    """The first few predictions do not count: a trial before the launch shows nothing of the delays."""
    if not buckets:
        return 0.0
    events = by_slice(first := buckets[:_BUCKETS_OF_A_TRIAL], EVENTS)
    so_far = events.by_row(len(first), 0, 1).cumsum()
    few = min(_SHARE_OF_A_TRIAL * feed.predictions.stored, _LARGEST_TRIAL)
    return now - first[min(int(so_far.searchsorted(few)), len(first) - 1)].start


def horizon_of_quick_labels(feed: Feed, history: float) -> Horizon | None:
    """Where the running totals show that it is the shortest, with no bucket read."""
    slowest = [
        bound for bound, count in zip((*DELAY_BOUNDS, math.inf), feed.delay_counts, strict=True) if count
    ]
    if not slowest:
        return Horizon(SHORTEST, "7d", any(version.outcomes for version in feed.versions.values()))
    if slowest[-1] <= SHORTEST and history >= HISTORY_WANTED * slowest[-1]:
        return Horizon(SHORTEST, "7d")
    return None


def slowest_delay(buckets: Sequence[Bucket], delays: Entries, outcomes: int, as_of: float) -> float:
    """The age by which SHARE_WITHIN of each outcome's labels have come, up to the time `as_of`."""
    if not buckets:
        return 0.0
    edges = np.array([(bucket.end, bucket.start) for bucket in buckets], np.float64).T
    labels = Labels(delays.row, delays.place // DELAY_BINS, delays.place % DELAY_BINS, delays.amount)
    youngest, oldest = as_of - edges
    each = np.arange(outcomes)
    triangle = Triangle(youngest, oldest, np.zeros((len(buckets), 1)), labels, 0 * each, each)
    return Curves(triangle, 120 * DAY, 0).longest(SHARE_WITHIN)


def learned_horizon(delay: float, history: float) -> Horizon:
    days = math.ceil(max(delay, SHORTEST) / DAY)
    return Horizon(days * DAY, f"{days}d", history >= HISTORY_WANTED * delay)
