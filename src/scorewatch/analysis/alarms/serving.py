"""When each version served. A few stray predictions, such as one with a wrong clock, do not change it."""

from typing import NamedTuple

import numpy as np

from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS

# At either end of a version's predictions, this many are passed over, or a twentieth if that is fewer.
_MOST_STRAYS = 3


class ServingPeriod(NamedTuple):
    first: float
    last: float


def serving_periods(snapshot: Snapshot) -> dict[str, ServingPeriod]:
    """A version whose counts have passed their retention goes by its first and last timestamps."""
    periods = {
        name: ServingPeriod(own.first_time or 0, min(own.last_time or 0, snapshot.now))
        for name, own in snapshot.feed.versions.items()
    }
    events = snapshot.by_version(snapshot.buckets, EVENTS)
    events = events.where(np.lexsort((events.row, events.code)))
    bounds = events.code.searchsorted(np.arange(len(snapshot.slices.version_names) + 1))
    for code, name in enumerate(snapshot.slices.version_names):
        own = events.where(slice(bounds[code], bounds[code + 1]))
        so_far = np.bincount(own.row, own.amount).cumsum()
        if name in periods and len(so_far) and so_far[-1] > 0:
            strays, (first, last) = min(_MOST_STRAYS, so_far[-1] // 20), periods[name]
            start = snapshot.buckets[so_far.searchsorted(strays, side="right")].start
            end = snapshot.buckets[so_far.searchsorted(so_far[-1] - strays)].end
            periods[name] = ServingPeriod(max(first, start), min(last, end))
    return periods
