"""Deleting a version or a range of prediction time from a model, as if those events had never come.

Counts are kept by bucket, and a range may end inside one. Such a bucket is counted again from the predictions
that stay, which the join has. If it has let some go, or they had features, the deletion is refused: it never
takes more or less than it was asked to.

Every event waits meanwhile, so the join is read only for the times that matter.
"""

import math
from collections.abc import Iterable

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.label_times import TIMES_KEPT, merged, unpacked
from scorewatch.counts.reader import by_slice
from scorewatch.counts.tables import EVENTS, PLANES, Run, Table
from scorewatch.counts.unlabelling import stored_tables
from scorewatch.engine.accumulator import Accumulator
from scorewatch.engine.model import Counters, Model
from scorewatch.engine.records import DeleteEvents
from scorewatch.engine.slice_registry import marginal_columns
from scorewatch.errors import InvalidQuery
from scorewatch.events import iso
from scorewatch.runs.columns import Rows
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import FREE_CLASS
from scorewatch.tasks.registry import make_task


class Deletion:
    """Making one changes nothing, and raises InvalidQuery if it cannot be exact. `apply` carries it out."""

    def __init__(self, record: DeleteEvents, model: Model, counters: Counters) -> None:
        self._model, self._counters, self._join, self._feed = model, counters, model.join, model.feed
        self._start, self._end = record.start or 0, math.inf if record.end is None else record.end
        self._is_chosen = model.slices.slices.matching(record.version)
        self._versions = [name for name in model.feed.versions if record.version in (None, name)]
        feeds = [model.feed.versions[name] for name in self._versions]
        # The seconds in which those versions have predictions, and the part of them that is to go.
        self._first = min((own.first_time or 0 for own in feeds), default=0)
        self._after = max((own.last_time or 0 for own in feeds), default=0) + 1
        self._span = max(self._start, self._first), min(self._end, self._after)
        self._buckets = counters.outcomes.buckets()
        self._whole: set[Bucket] = set()
        self._split: set[Bucket] = set()
        self.predictions = self._sort_buckets()
        featured = {own.start for own in counters.features.buckets() if own.version in self._versions}
        for bucket in self._split:
            if bucket.start in featured:
                raise _inexact(bucket, "their features are not held")

    def _in_range(self, times: Array) -> Array:
        return (times >= self._start) & (times < self._end)

    def _are_chosen(self, rows: Rows) -> Array:
        return self._is_chosen[rows["slice"]]

    def _sort_buckets(self) -> int:
        """Finds the buckets that go whole and those that are split. Returns how many predictions go."""
        entries = by_slice(self._buckets, EVENTS)
        entries = entries.where(self._is_chosen[entries.code])
        counts, total = entries.by_row(len(self._buckets), 0, 1)[:, 0].astype(np.int64).tolist(), 0
        # Once a clock that ran ahead is set back, a bucket in the future may have labels and no prediction.
        for row in np.unique(entries.row).tolist():
            bucket, count = self._buckets[row], counts[row]
            start, end = max(bucket.start, self._first), min(bucket.end, self._after)
            if end <= self._start or self._end <= start:
                continue
            going = count
            if start < self._start or self._end < end:
                held = going = 0
                for rows in self._join.predictions(start, end):
                    times = rows["time"][self._are_chosen(rows)]
                    held, going = held + len(times), going + int(np.count_nonzero(self._in_range(times)))
                if held < count:
                    raise _inexact(bucket, "some are no longer held")
            if going or (self._start <= start and end <= self._end):
                (self._whole if going == count else self._split).add(bucket)
            total += going
        return total

    @property
    def bytes_to_write(self) -> int:
        return self._join.bytes_to_remove(*self._span)

    def apply(self) -> None:
        outcomes = self._counters.outcomes
        outcomes.replace_buckets(filter(None, map(self._remainder, self._buckets)))
        self._counters.features.delete(self._versions, {bucket.start for bucket in self._whole})
        was_held = self._join.remove(*self._span, self._are_chosen)
        buckets = outcomes.buckets()
        self._free_slices(buckets)
        self._free_classes(buckets)
        if was_held:
            self._mend_label_times()
        self._mend_feed(buckets)
        # All its parts are written anew, so that the old ones can go whole.
        self._model.saved.clear()

    def _free_slices(self, buckets: tuple[Bucket, ...]) -> None:
        entries, slices = by_slice(buckets, EVENTS), self._model.slices
        is_free = self._is_chosen & (np.bincount(entries.code, entries.amount, len(self._is_chosen)) == 0)
        # A held prediction may name a slice with no count if its bucket is gone, or if the slice is marginal.
        end = (
            self._after
            if slices.slices.is_marginal[is_free].any()
            else self._counters.outcomes.dropped_before
        )
        for rows in self._join.predictions(0, end) if is_free.any() else ():
            marginal = [rows[name][rows[name] != 0] - 1 for name in marginal_columns(rows)]
            is_free[np.concatenate([rows["slice"], *marginal])] = False
        slices.free(np.flatnonzero(is_free).tolist())

    def _free_classes(self, buckets: tuple[Bucket, ...]) -> None:
        """Those that nothing names any more. The others keep their codes."""
        task = self._counters.outcomes.task
        if not (tables := [table for table in task.schema.tables if table.class_axes]):
            return
        in_use = {code for code, name in enumerate(task.classes) if name == FREE_CLASS}
        for table in tables:
            for run in (run for bucket in buckets for run in bucket.runs.get(table.name, ())):
                in_use |= table.classes_at(run.keys)
        if not in_use.issuperset(range(len(task.classes))):
            for rows in self._join.predictions():
                in_use.update(np.unique(task.row_rules.classes_in(rows)).tolist())
            for rows in (own for own in self._join.labels() if "label" in own):
                codes = task.row_rules.classes_in_labels(rows["label"][rows["is_admitted"]])
                in_use.update(np.unique(codes).tolist())
        kept = [name if code in in_use else FREE_CLASS for code, name in enumerate(task.classes)]
        while kept and kept[-1] == FREE_CLASS:
            kept.pop()
        self._counters.outcomes.task = make_task(task.name, task.settings, kept)

    def _remainder(self, bucket: Bucket) -> Bucket | None:
        if bucket not in self._whole and bucket not in self._split:
            return bucket
        runs = {
            table.name: kept
            for table in stored_tables(self._counters.outcomes.task.schema)
            if (kept := _without(bucket.runs.get(table.name, ()), table, self._is_chosen))
        }
        rest = Bucket(bucket.start, bucket.end, runs)
        if bucket in self._split:
            recounted = self._recount(bucket)
            rest = rest.plus({name: run for name, (run,) in recounted.runs.items()})
        return rest if EVENTS.name in rest.runs else None

    def _recount(self, bucket: Bucket) -> Bucket:
        """The counts of a split bucket's chosen predictions that lie outside the range."""
        own = self._counters.outcomes
        # With a feed of its own, as these labels have not just arrived.
        scratch = Accumulator(own.task, self._model.slices, Feed(), own.timeline)

        def stays(rows: Rows) -> Array:
            return self._are_chosen(rows) & ~self._in_range(rows["time"])

        for changes in self._join.as_counted(bucket.start, bucket.end, stays):
            scratch.add(changes)
        (counted,) = scratch.buckets()
        return counted

    def _mend_label_times(self) -> None:
        """Only the newest are kept. As a rule they still lie within twice the span that they had."""
        feed, (seconds, _) = self._feed, unpacked(self._feed.label_times)
        guess = int(2 * seconds[-1] - seconds[0]) if len(seconds) == TIMES_KEPT else 0
        for since in (guess, 0) if guess > 0 else (0,):
            feed.label_times, newest = b"", 0
            for rows in self._join.labels(since):
                newest = max(newest, int(rows["seconds"].max(initial=0)))
                feed.label_times = merged([feed.label_times], rows["seconds"][rows["is_matched"]])
            if np.count_nonzero(unpacked(feed.label_times)[0] >= since) == TIMES_KEPT:
                break
        if 0 < newest < int(feed.labels.newest_time or 0):
            feed.labels.newest_time = newest

    def _times_in(self, bucket: Bucket, slices: Array) -> list[int]:
        """Some times of its held predictions in these slices, with the first and the last among them."""
        pieces = (
            rows["time"][slices[rows["slice"]]] for rows in self._join.predictions(bucket.start, bucket.end)
        )
        return [int(time) for own in pieces if len(own) for time in (own.min(), own.max())]

    def _mend_feed(self, buckets: tuple[Bucket, ...]) -> None:
        """Its totals by arrival stay, as Prometheus would take a fall for a restart. Its times change."""
        slices, feed, entries = self._model.slices.slices, self._feed, by_slice(buckets, EVENTS)
        for name in self._versions:
            own, mask = feed.versions[name], slices.matching(name)
            if name not in slices.version_names:
                del feed.versions[name]
                continue
            rows = np.flatnonzero(entries.where(mask[entries.code]).by_row(len(buckets), 0, 1))
            if not len(rows):
                continue
            first, last = buckets[rows[0]], buckets[rows[-1]]
            if self._start <= (own.first_time or 0) < self._end:
                is_held = first.start >= feed.forgotten_before
                own.first_time = min(self._times_in(first, mask) * is_held, default=first.start)
            if self._start <= (own.last_time or 0) < self._end:
                own.last_time = max(self._times_in(last, mask), default=last.end - 1)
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
