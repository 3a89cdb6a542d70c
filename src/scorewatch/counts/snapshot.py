"""One model's counts at one moment. Reports, alarms and the exporter read nothing else."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from scorewatch.config import Limits, ModelSettings
from scorewatch.counts import horizon
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.features import FeatureBucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.horizon import Horizon
from scorewatch.counts.joined import joined
from scorewatch.counts.memo import Memo
from scorewatch.counts.reader import Entries, by_slice, by_version, of_slices, sizes_of, slice_index
from scorewatch.counts.recent import RecentResults
from scorewatch.counts.schema import Schema
from scorewatch.counts.slices import LEFT_OUT, Slices
from scorewatch.counts.tables import Table
from scorewatch.counts.timeline import HOUR, Timeline
from scorewatch.counts.totals import Sums
from scorewatch.stats.arrays import Array

_Derived = TypeVar("_Derived")
# A range with under this fraction of the buckets is quicker to unpack alone.
_SHORT_RANGE = 1 / 8
_FEW_BUCKETS = 16


class IdShapes(NamedTuple):
    """In words, how the ids are spelled of a label that has met no prediction, and of a prediction."""

    prediction: str | None = None
    label: str | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    model: str
    settings: ModelSettings
    now: float
    # None until the model has an event that shows it.
    schema: Schema | None
    timeline: Timeline
    # In time order. A stretch with no predictions has no bucket.
    buckets: tuple[Bucket, ...]
    slices: Slices
    feed: Feed
    # What was stored with the model by key, such as the state of its alarms.
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    # Said in every report, such as that a shard is missing.
    notes: tuple[str, ...] = ()
    # In time order. Empty for a model that logs no features.
    features: tuple[FeatureBucket, ...] = ()
    limits: Limits = field(default_factory=Limits)
    id_shapes: IdShapes = field(default_factory=IdShapes)
    # Some labels are left out, as `counts.unlabelling` tells. Kept rows still have them.
    omits_labels: bool = False
    # Shared by the snapshots of all a service's models.
    recent: RecentResults = field(default_factory=RecentResults, repr=False)

    def derived(self, key: Hashable, compute: Callable[[], _Derived]) -> _Derived:
        """A value that several readers need. It serves every snapshot with the same `window_key`."""
        results = self.recent.of(self.window_key)
        if key not in results:
            results[key] = compute()
        found: _Derived = results[key]
        return found

    @cached_property
    def memo(self) -> Memo:
        self.recent.memo.move_on(self.model, self.buckets)
        return self.recent.memo

    @cached_property
    def content_key(self) -> tuple[object, ...]:
        """Equal for two snapshots with the same events and settings. Buckets compare by identity."""
        # These two levels fall as ids expire, which moves no metric.
        feed = replace(self.feed, held_predictions=0, waiting_labels=0)
        counted = self.buckets, self.features, self.slices, self.schema
        return *counted, feed, self.settings, self.limits, self.notes

    @cached_property
    def window_key(self) -> tuple[object, ...]:
        """Equal for two snapshots on which each configured window has the same numbers.

        Time alone changes them only when an edge passes a bucket, on the hour, or while an event is ahead.
        """
        now, timeline, settled = self.now, self.timeline, self.settled_before
        edges = [settled, timeline.floor(now) + timeline.width_at(now)]
        for seconds in self.settings.window_seconds.values():
            edges += [timeline.floor(now - seconds), timeline.floor(settled - seconds)]
        newest = max(self.feed.predictions.newest_time or 0, self.feed.labels.newest_time or 0)
        return self.model, self.content_key, *map(self.rows_before, edges), now // HOUR, min(now, newest + 1)

    def rows_before(self, time: float) -> int:
        """How many buckets start before a time."""
        return bisect_left(self.buckets, time, key=lambda bucket: bucket.start)

    @property
    def baseline_span(self) -> float:
        """How many seconds of the past stand for what is usual: eight windows, or two horizons if longer."""
        return max(8 * max(self.settings.window_seconds.values()), 2 * self.settings.horizon_seconds)

    @cached_property
    def horizon(self) -> Horizon:
        """The set one, or else the age by which most labels of each outcome have come."""
        settings, buckets, feed = self.settings, self.buckets, self.feed
        if settings.horizon is not None:
            return Horizon(settings.horizon_seconds, settings.horizon)
        history = horizon.history_seconds(buckets, feed, self.now)
        if (found := horizon.horizon_of_quick_labels(feed, history)) or self.schema is None:
            return found or horizon.learned_horizon(0, history)
        key = feed.labels.stored, sum(feed.delay_counts), len(buckets), buckets and buckets[0].start
        if (known := self.recent.delays.get(self.model)) is None or known[0] != key:
            delays = by_version(buckets, self.slices, self.schema.delay)
            as_of = min(self.now, feed.labels.newest_time or self.now)
            known = key, horizon.slowest_delay(buckets, delays, len(self.schema.outcomes), as_of)
            self.recent.delays[self.model] = known
        return horizon.learned_horizon(known[1], history)

    @cached_property
    def settled_before(self) -> int:
        """The bucket edge before which no prediction is pending."""
        if self.settings.missing_label is not None and not self.horizon.is_known:
            return 0
        return self.timeline.floor(self.now - self.horizon.seconds)

    def pooled(self, segments: Mapping[str, str]) -> Array:
        """A mask of the slices with these segment values, in every version but the shadows."""
        mask = self.slices.matching(None, segments)
        for version in self.settings.shadow_versions:
            mask &= ~self.slices.matching(version)
        return mask

    def between(self, start: float, end: float) -> tuple[Bucket, ...]:
        """The buckets that start in a range."""
        return self.buckets[self.rows_before(start) : self.rows_before(end)]

    def by_version(self, buckets: Sequence[Bucket], table: Table) -> Entries:
        """The counts of some of the buckets."""
        return self._part(buckets, table, self.slices) or by_version(buckets, self.slices, table)

    def by_slice(self, buckets: Sequence[Bucket], table: Table) -> Entries:
        return self._part(buckets, table, None) or by_slice(buckets, table)

    def _part(self, buckets: Sequence[Bucket], table: Table, versions: Slices | None) -> Entries | None:
        """A small table is unpacked whole, once for all its ranges."""
        first = self.rows_before(buckets[0].start) if buckets else 0
        rows, key = slice(first, first + len(buckets)), (self.model, table, versions is None)

        def unpacked() -> Entries | None:
            found = self.memo.get(key, self.buckets, partial(joined, self.buckets, table, versions))
            return None if found is None else found.entries()

        is_worth_sharing = len(buckets) > _SHORT_RANGE * len(self.buckets) and self.buckets[rows] == buckets
        whole = self.derived(key, unpacked) if is_worth_sharing else None
        if whole is None or len(buckets) == len(self.buckets):
            return whole
        entries = whole.where(slice(*whole.row.searchsorted([rows.start, rows.stop])))
        return entries._replace(row=entries.row - first) if first else entries

    def sizes(self, table: Table) -> Array:
        """How many counts each bucket stores."""
        return self.derived((sizes_of, table), lambda: sizes_of(self.buckets, table, are_rolled_up=False))

    def of_slices(self, buckets: Sequence[Bucket], mask: Array, table: Table) -> Entries:
        """The counts of a few slices. A small table is sorted by slice, once for all its segments."""
        rows = self.derived(Bucket, lambda: {bucket: row for row, bucket in enumerate(self.buckets)})
        chosen = [rows.get(bucket, -1) for bucket in buckets]
        unpack = partial(slice_index, self.buckets, self.slices, table)
        if (
            len(chosen) <= _FEW_BUCKETS
            or -1 in chosen
            or not (index := self.derived((Slices, table), unpack))
        ):
            return of_slices(buckets, mask, table)
        positions = np.full(len(rows), -1)
        positions[chosen] = np.arange(len(chosen))
        entries = index.of(mask, table)
        entries = entries._replace(row=positions[entries.row])
        return entries if len(chosen) == len(rows) else entries.where(entries.row >= 0)

    def selected(self, buckets: Sequence[Bucket], mask: Array, table: Table) -> Entries:
        """The counts of the slices in a mask, by the quicker way for it."""
        codes = self.slices.version_codes
        if (mask | (codes == LEFT_OUT)).all():
            return self.by_version(buckets, table)
        is_chosen = np.bincount(codes[mask], minlength=len(self.slices.version_names)) > 0
        if is_chosen[codes[~mask & (codes != LEFT_OUT)]].any():
            return self.of_slices(buckets, mask, table)
        entries = self.by_version(buckets, table)
        return entries.where(is_chosen[entries.code])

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
            self,
            buckets,
            groups,
            group_count=group_count,
            periods=periods,
            overdue_before=self.settled_before,
            defaults_overdue=self.settings.missing_label is not None,
        )
