"""One model's counts at one moment. Reports, alarms and the exporter read nothing else."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scorewatch.config import ModelSettings
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.slices import Slices
from scorewatch.counts.timeline import Timeline
from scorewatch.counts.totals import Sums
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Snapshot:
    model: str
    settings: ModelSettings
    now: float
    # None until the model has an event that shows it.
    task: Task | None
    timeline: Timeline
    # In time order. A stretch with no predictions has no bucket.
    buckets: tuple[Bucket, ...]
    slices: Slices
    feed: Feed
    # What was stored with the model by key, such as the state of its alarms.
    memos: Mapping[str, bytes] = field(default_factory=dict)
    # Said in every report, such as that a shard is missing.
    notes: tuple[str, ...] = ()

    @property
    def settled_before(self) -> int:
        """The bucket edge before which no prediction is pending."""
        return self.timeline.floor(self.now - self.settings.horizon_seconds)

    def between(self, start: float, end: float) -> tuple[Bucket, ...]:
        """The buckets that start in a range."""
        first, last = (
            bisect_left(self.buckets, time, key=lambda bucket: bucket.start) for time in (start, end)
        )
        return self.buckets[first:last]

    def sums(
        self,
        buckets: Sequence[Bucket],
        groups: Array,
        *,
        group_count: int | None = None,
        periods: Sequence[int] | None = None,
    ) -> Sums:
        """`groups` is a mask of slices or each slice's group; `periods` is each bucket's period."""
        return Sums(
            buckets,
            self.slices,
            groups,
            group_count=group_count,
            periods=periods,
            overdue_before=self.settled_before,
            defaults_overdue=self.settings.missing_label is not None,
        )
