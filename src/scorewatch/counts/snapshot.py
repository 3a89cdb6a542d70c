"""One model's counts at one moment. Reports, alarms and the exporter read nothing else."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.features import FeatureBucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.slices import Slices
from scorewatch.counts.timeline import Timeline
from scorewatch.counts.totals import Sums
from scorewatch.stats.arrays import Array

if TYPE_CHECKING:
    from scorewatch.tasks.base import Task

_Derived = TypeVar("_Derived")


class ExampleIds(NamedTuple):
    """A label that has met no prediction, and a prediction to compare it with, where they are known."""

    prediction: str | None = None
    label: str | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    model: str
    settings: ModelSettings
    now: float
    # None until the model has an event that shows it.
    task: "Task | None"
    timeline: Timeline
    # In time order. A stretch with no predictions has no bucket.
    buckets: tuple[Bucket, ...]
    slices: Slices
    feed: Feed
    # What was stored with the model by key, such as the state of its alarms.
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    # Said in every report, such as that a shard is missing.
    notes: tuple[str, ...] = ()
    # How much the model counts against limits.held_events.
    held: int = 0
    # In time order. Empty for a model that logs no features.
    features: tuple[FeatureBucket, ...] = ()
    limits: Limits = field(default_factory=Limits)
    example_ids: ExampleIds = field(default_factory=ExampleIds)
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def derived(self, key: Hashable, compute: Callable[[], _Derived]) -> _Derived:
        """A value that several reports on this snapshot need, computed once."""
        if key not in self._derived:
            self._derived[key] = compute()
        found: _Derived = self._derived[key]
        return found

    @cached_property
    def content_key(self) -> tuple[object, ...]:
        """Equal for two snapshots with the same events and settings. Buckets compare by identity."""
        # These two levels fall as ids expire, which moves no metric.
        feed = replace(self.feed, held_predictions=0, waiting_labels=0)
        task = self.task if self.buckets else self.task and self.task.name
        return self.buckets, self.features, self.slices, task, feed, self.settings, self.limits, self.notes

    def rows_before(self, time: float) -> int:
        """How many buckets start before a time."""
        return bisect_left(self.buckets, time, key=lambda bucket: bucket.start)

    @property
    def baseline_span(self) -> float:
        """How many seconds of the past stand for what is usual: eight windows, or two horizons if longer."""
        return max(8 * max(self.settings.window_seconds.values()), 2 * self.settings.horizon_seconds)

    @property
    def settled_before(self) -> int:
        """The bucket edge before which no prediction is pending."""
        return self.timeline.floor(self.now - self.settings.horizon_seconds)

    def pooled(self, segments: Mapping[str, str]) -> Array:
        """A mask of the slices with these segment values, in every version but the shadows."""
        mask = self.slices.matching(None, segments)
        for version in self.settings.shadow_versions:
            mask &= ~self.slices.matching(version)
        return mask

    def between(self, start: float, end: float) -> tuple[Bucket, ...]:
        """The buckets that start in a range."""
        return self.buckets[self.rows_before(start) : self.rows_before(end)]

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
