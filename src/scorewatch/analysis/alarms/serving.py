"""When each version served. A few stray predictions, such as one with a wrong clock, do not change it."""

from typing import NamedTuple

import numpy as np

from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS
from scorewatch.stats.arrays import Array

# At either end of a version's predictions, this many are passed over, or a twentieth if that is fewer.
_MOST_STRAYS = 3
# A version has been away if the others made this many predictions meanwhile, and so many times as many as in
# its usual gaps. A small canary has gaps all the time, and so have versions whose batches take turns.
_FEWEST_WHILE_AWAY, _TIMES_USUAL_GAP = 100, 3
_STRAY_SHARE = 0.02


class ServingPeriod(NamedTuple):
    first: float
    last: float
    # When it last began to serve: `first`, or the time of a rollback to it.
    released: float
    has_stopped: bool = False


def serving_periods(snapshot: Snapshot) -> dict[str, ServingPeriod]:
    """A version whose counts have passed their retention goes by its first and last timestamps."""
    periods = {
        name: ServingPeriod(own.first_time or 0, min(own.last_time or 0, snapshot.now), own.first_time or 0)
        for name, own in snapshot.feed.versions.items()
    }
    names, buckets = snapshot.slices.version_names, snapshot.buckets
    events = snapshot.by_version(buckets, EVENTS)
    counts = events.by_row(len(buckets), events.code, len(names))
    total = counts @ [name not in snapshot.settings.shadow_versions for name in names]
    for name, own in zip(names, counts.T, strict=True):
        so_far = own.cumsum()
        if name in periods and own.any():
            strays = min(_MOST_STRAYS, so_far[-1] // 20)
            rows = so_far.searchsorted(strays, side="right"), so_far.searchsorted(so_far[-1] - strays)
            first, last = max(periods[name].first, buckets[rows[0]].start), periods[name].last
            back, has_stopped = _last_release(own[rows[0] :], total[rows[0] :], rows[1] - rows[0])
            released = buckets[rows[0] + back].start if back else first
            periods[name] = ServingPeriod(first, min(last, buckets[rows[1]].end), released, has_stopped)
    return periods


def _last_release(own: Array, total: Array, last: int) -> tuple[int, bool]:
    """The row at which a version last took the traffic back, or 0, and whether it has since stopped."""
    since_last, own, total = total[last + 1 :].sum(), own[: last + 1], total[: last + 1]
    served = np.flatnonzero(own > _STRAY_SHARE * total * (own.sum() > total.sum() / 4))
    gaps = np.append(0, np.diff((total - own).cumsum()[served]) - (total - own)[served[1:]])
    usual = np.sort(gaps)[-4] if len(gaps) > 3 else 0
    returns = np.flatnonzero(gaps > max(_FEWEST_WHILE_AWAY, _TIMES_USUAL_GAP * usual))
    place = returns[-1] if len(returns) else 0
    back = (
        int(served[place]) if place and own[served[place] :].sum() > total[served[place] :].sum() / 2 else 0
    )
    longest = gaps[place + 1 if back else 0 :].max(initial=0)
    return back, bool(since_last > max(_FEWEST_WHILE_AWAY, _TIMES_USUAL_GAP * longest))
