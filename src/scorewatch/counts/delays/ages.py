"""How old each bucket's predictions are, as far as the labels have got."""

import numpy as np

from scorewatch.counts.delays.watermark import Watermark
from scorewatch.counts.feed import DELAY_BOUNDS
from scorewatch.counts.snapshot import Snapshot


class Ages:
    """The edges of a snapshot's buckets, and their ages.

    Ages are measured to the watermark. A label feed that lags or stops then makes the recent buckets look
    young, rather than making them look wrong.
    """

    def __init__(self, snapshot: Snapshot, watermark: Watermark) -> None:
        feed = snapshot.feed
        self.starts = np.array([bucket.start for bucket in snapshot.buckets], np.float64)
        self.ends = np.array([bucket.end for bucket in snapshot.buckets], np.float64)
        self.watermark, self.as_of = watermark, watermark.time
        first = min((own.first_time or 0 for own in feed.versions.values()), default=0)
        last = min(feed.predictions.newest_time or np.inf, snapshot.now)
        self.oldest = self.as_of - np.clip(first, self.starts, self.ends)
        self.youngest = self.as_of - np.clip(last, self.starts, self.ends)
        self.reach = _reach(snapshot)
        self.is_settled = self.youngest >= self.reach


def _reach(snapshot: Snapshot) -> float:
    """The age by which a prediction has all its labels. A learned horizon leaves a twentieth to come."""
    usual = snapshot.settings.horizon_seconds
    later = sum(snapshot.feed.delay_counts[sum(bound <= usual for bound in DELAY_BOUNDS) :])
    return usual if snapshot.settings.horizon is not None or not later else 2 * snapshot.horizon.seconds
