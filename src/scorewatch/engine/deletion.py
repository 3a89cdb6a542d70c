"""Deleting a version or a range of prediction time from a model, as if those events had never come.

Counts are kept by bucket, and a range may end inside one. Such a bucket is counted again from the predictions
that stay, which needs all of them to be still held. Otherwise the deletion is refused: it never takes more or
less than it was asked to.
"""

import math
from collections.abc import Iterable

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.label_times import merged
from scorewatch.counts.reader import by_slice
from scorewatch.counts.tables import EVENTS, PLANES, Run, Table
from scorewatch.engine.accumulator import Accumulator
from scorewatch.engine.join import Change, select
from scorewatch.engine.records import DeleteEvents
from scorewatch.engine.slice_registry import SliceRegistry
from scorewatch.engine.stores import JoinedStore
from scorewatch.errors import InvalidQuery
from scorewatch.events import iso
from scorewatch.stats.arrays import Array


class Deletion:
    """Making one changes nothing, and raises InvalidQuery if it cannot be exact. `apply` carries it out."""

    def __init__(self, record: DeleteEvents, store: JoinedStore, slices: SliceRegistry, feed: Feed) -> None:
        self._store, self._slices, self._feed = store, slices, feed
        self._start, self._end = record.start or 0, math.inf if record.end is None else record.end
        self._is_chosen = slices.slices.matching(record.version)
        self._versions = [name for name in feed.versions if record.version in (None, name)]
        self._buckets = store.accumulator.buckets()
        # Only these predictions can still be told apart, and have their labels.
        self._id_slots, self._slots = store.join.linked()
        chosen = self._is_chosen[store.join.predictions["slice"][self._slots]]
        self._times = np.where(chosen, store.join.predictions["time"][self._slots].astype(np.int64), -1)
        self._whole: set[Bucket] = set()
        self._split: set[Bucket] = set()
        self.predictions = self._sort_buckets()
        featured = {own.start for own in store.features.buckets() if own.version in self._versions}
        for bucket in self._split:
            if bucket.start in featured:
                raise _inexact(bucket, "their features are not held")

    def _in_range(self, times: Array) -> Array:
        return (times >= self._start) & (times < self._end)

    def _sort_buckets(self) -> int:
        """Finds the buckets that go whole and those that are split. Returns how many predictions go."""
        entries = by_slice(self._buckets, EVENTS)
        counts = entries.where(self._is_chosen[entries.code]).by_row(len(self._buckets), 0, 1)[:, 0]
        feeds = [self._feed.versions[name] for name in self._versions]
        first = min((own.first_time or 0 for own in feeds), default=0)
        last = max((own.last_time or 0 for own in feeds), default=0)
        total = 0
        for bucket, count in zip(self._buckets, counts.astype(np.int64).tolist(), strict=True):
            start, end = max(bucket.start, first), min(bucket.end, last + 1)
            if not count or end <= self._start or self._end <= start:
                continue
            going = count
            if start < self._start or self._end < end:
                held = self._times[(self._times >= start) & (self._times < end)]
                if len(held) < count:
                    raise _inexact(bucket, "some are no longer held")
                going = int(np.count_nonzero(self._in_range(held)))
            if going:
                (self._whole if going == count else self._split).add(bucket)
            total += going
        return total

    def apply(self) -> None:
        accumulator = self._store.accumulator
        accumulator.replace_buckets(filter(None, map(self._remainder, self._buckets)))
        self._store.features.delete(self._versions, {bucket.start for bucket in self._whole})
        self._release_held()
        buckets, held = accumulator.buckets(), self._store.join.predictions
        entries = by_slice(buckets, EVENTS)
        in_use = np.bincount(entries.code, entries.amount, len(self._is_chosen)) != 0
        for name in held.added_columns:
            codes = held[name][held.slots()]
            in_use[codes[codes != 0] - 1] = True
        in_use[held["slice"][held.slots()]] = True
        self._slices.free(np.flatnonzero(self._is_chosen & ~in_use).tolist())
        self._mend_feed(buckets)
        self._store.mark_unsaved()

    def _remainder(self, bucket: Bucket) -> Bucket | None:
        if bucket not in self._whole and bucket not in self._split:
            return bucket
        runs = {
            table.name: kept
            for table in self._store.accumulator.task.schema.tables
            if (kept := _without(bucket.runs.get(table.name, ()), table, self._is_chosen))
        }
        rest = Bucket(bucket.start, bucket.end, runs)
        if bucket in self._split:
            recounted = self._recount(bucket)
            rest = rest.plus({name: run for name, (run,) in recounted.runs.items()})
        return rest if EVENTS.name in rest.runs else None

    def _recount(self, bucket: Bucket) -> Bucket:
        """The counts of a split bucket's chosen predictions that lie outside the range."""
        stays = (self._times >= bucket.start) & (self._times < bucket.end) & ~self._in_range(self._times)
        rows, labels, has_label = self._store.join.read(self._id_slots[stays], self._slots[stays])
        own = self._store.accumulator
        # With a feed of its own, as these labels have not just arrived.
        scratch = Accumulator(own.task, self._slices, Feed(), own.timeline)
        scratch.add([Change(select(rows, ~has_label), 1), Change(select(rows | labels, has_label), 1)])
        (counted,) = scratch.buckets()
        return counted

    def _release_held(self) -> None:
        join = self._store.join
        slots = join.predictions.slots()
        going = self._is_chosen[join.predictions["slice"][slots]]
        going &= self._in_range(join.predictions["time"][slots].astype(np.int64))
        if not going.any():
            return
        newest_label = join.ids["label_stamp"][: join.ids.top].max()
        join.remove(slots[going])
        if 0 < (stamp := int(join.ids["label_stamp"][: join.ids.top].max())) < newest_label:
            self._feed.labels.newest_time = (stamp - 1) / 1000
        id_slots, _ = join.linked()
        self._feed.label_times = merged(
            [], join.label_seconds(id_slots[join.ids["label_stamp"][id_slots] != 0])
        )

    def _mend_feed(self, buckets: tuple[Bucket, ...]) -> None:
        """Its totals by arrival stay, as Prometheus would take a fall for a restart. Its times change."""
        slices, held, feed = self._slices.slices, self._store.join.predictions, self._feed
        entries, slots = by_slice(buckets, EVENTS), held.slots()
        for name in self._versions:
            own, mask = feed.versions[name], slices.matching(name)
            if name not in slices.version_names:
                del feed.versions[name]
                continue
            rows = np.flatnonzero(entries.where(mask[entries.code]).by_row(len(buckets), 0, 1))
            if not len(rows):
                continue
            times = held["time"][slots[mask[held["slice"][slots]]]]
            first, last = buckets[rows[0]], buckets[rows[-1]]
            if self._start <= (own.first_time or 0) < self._end:
                inside = times[(times >= first.start) & (times < first.end)]
                own.first_time = int(inside.min()) if len(inside) else first.start
            if self._start <= (own.last_time or 0) < self._end:
                inside = times[times >= last.start]
                own.last_time = int(inside.max()) if len(inside) else last.end - 1
        newest = max((own.last_time or 0 for own in feed.versions.values()), default=None)
        if newest is None:
            feed.predictions.newest_time = feed.predictions.last_received = None
        elif newest + 1 <= (feed.predictions.newest_time or 0):
            feed.predictions.newest_time = newest


def _without(runs: Iterable[Run], table: Table, slices: Array) -> tuple[Run, ...]:
    """The runs, less the counts of the slices in a mask."""
    masks = ((run, ~slices[run.keys.astype(np.int64) // (PLANES * table.size)]) for run in runs)
    return tuple(Run(run.keys[kept], run.counts[kept]) for run, kept in masks if kept.any())


def _inexact(bucket: Bucket, why: str) -> InvalidQuery:
    return InvalidQuery(
        f"the predictions from {iso(bucket.start)} to {iso(bucket.end)} are counted together, and {why}, "
        "so a part of them cannot be deleted: start or end the range at one of those two times"
    )
