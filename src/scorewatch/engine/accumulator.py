"""Turns the join's changes into bucket counts. They wait until many have come or someone reads."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from scorewatch.counts.amounts import AMOUNT
from scorewatch.counts.buckets import Bucket, regrouped
from scorewatch.counts.cases import AUDIT, CENSORED, NO_LEVEL, Cases
from scorewatch.counts.feed import DELAY_BOUNDS, Feed, VersionFeed, add_count
from scorewatch.counts.label_times import merged
from scorewatch.counts.tables import EVENTS, LABELLED, PLANES, UNLABELLED, Run, Table
from scorewatch.counts.timeline import Timeline
from scorewatch.counts.unlabelling import unlabelling
from scorewatch.engine.join import UNTIMED, Change
from scorewatch.engine.slice_registry import SliceRegistry, marginal_columns
from scorewatch.runs.columns import joined, select
from scorewatch.stats.arrays import Array, compact, divided, run_starts, sum_by_key
from scorewatch.stats.grid import DELAY_BINS, UNTIMED_BIN, delay_bins
from scorewatch.tasks.amounts import amount_counts
from scorewatch.tasks.base import RowCounts, Rows, Task
from scorewatch.tasks.cases import Count, case_counts, in_digits, marked_counts

# In rows, with byte strings adding to a row's weight. Enough to spread the cost of touching each bucket,
# and little enough that the batch that pays for it is not held up long.
_WEIGHT_TO_COUNT = 125_000
_CHANGES_TO_COUNT = 2_000
_BYTES_A_ROW = 12

_Additions = dict[Table, list[tuple[Array, Array, Array]]]


class Accumulator:
    def __init__(
        self,
        task: Task,
        slices: SliceRegistry,
        feed: Feed,
        timeline: Timeline,
        dropped_before: int = 0,
        buckets: Iterable[Bucket] = (),
    ) -> None:
        self.task = task
        self._slices = slices
        self._feed = feed
        self.timeline = timeline
        # The end of the newest bucket dropped for its age. Nothing before it is counted or taken back.
        self.dropped_before = dropped_before
        self._waiting: dict[tuple[int, int, int], list[Rows]] = defaultdict(list)
        self._first_labels: list[Array] = []
        self._weight = self._changes = 0
        self._set_buckets({bucket.start: bucket for bucket in buckets})

    def _set_buckets(self, buckets: dict[int, Bucket]) -> None:
        self._buckets = buckets
        # In the buckets, as of the last flush.
        self.predictions = predictions_in(buckets.values())
        self._oldest_end = min((bucket.end for bucket in buckets.values()), default=2**40)

    def replace_buckets(self, buckets: Iterable[Bucket]) -> None:
        """With what a deletion has left of `buckets()`."""
        self._set_buckets({bucket.start: bucket for bucket in buckets})

    @property
    def nbytes(self) -> int:
        return sum(bucket.nbytes for bucket in self._buckets.values())

    def buckets(self) -> tuple[Bucket, ...]:
        """In time order, with all changes counted."""
        self.flush()
        return tuple(map(self._buckets.__getitem__, sorted(self._buckets)))

    def add(self, changes: list[Change]) -> None:
        for rows, sign, first_labels in changes:
            if len(rows["time"]) == 0:
                continue
            plane = LABELLED if "label" in rows else UNLABELLED
            if plane == UNLABELLED and sign < 0 and self._cancels_last(rows):
                continue
            for part in _by_marginal_columns(rows):
                self._waiting[plane, sign, len(marginal_columns(part))].append(part)
            string_bytes = sum(sum(map(len, column)) for column in rows.values() if column.dtype == object)
            self._weight += len(rows["time"]) + string_bytes // _BYTES_A_ROW
            self._changes += 1
            if first_labels is not None:
                self._first_labels.append(first_labels)
            self._oldest_end = min(self._oldest_end, int(rows["time"].min()))
        if self._weight >= _WEIGHT_TO_COUNT or self._changes >= _CHANGES_TO_COUNT:
            self.flush()

    def _cancels_last(self, rows: Rows) -> bool:
        """Predictions that get their labels at once, as in a file, need not be counted as unlabelled."""
        parts = self._waiting.get((UNLABELLED, 1, 0))
        if not parts or len(parts[-1]["time"]) != len(rows["time"]) or parts[-1].keys() != rows.keys():
            return False
        if not all(np.array_equal(own, rows[name]) for name, own in parts[-1].items()):
            return False
        self._weight -= len(parts.pop()["time"])
        if not parts:
            del self._waiting[UNLABELLED, 1, 0]
        return True

    def advance(self, timeline: Timeline, drop_until: float) -> None:
        """Widen the buckets that have aged, and drop those that end by `drop_until`."""
        if timeline != self.timeline:
            self.timeline = timeline
            self._buckets = regrouped(self._buckets.values(), timeline)
        if self._oldest_end <= drop_until:
            ends = [bucket.end for bucket in self.buckets() if bucket.end <= drop_until]
            self.dropped_before = max([self.dropped_before, *ends])
            self._set_buckets({start: kept for start, kept in self._buckets.items() if kept.end > drop_until})

    def trim(self, most_bytes: int) -> None:
        """Take the task's limited tables out of the oldest buckets, until what is left of them fits."""
        names = {table.name for table in self.task.schema.tables if table.is_limited}
        for start in sorted(self._buckets, reverse=True) if names else ():
            bucket = self._buckets[start]
            size = sum(run.nbytes for name in names for run in bucket.runs.get(name, ()))
            most_bytes -= size
            if size and most_bytes < 0:
                rest = {name: runs for name, runs in bucket.runs.items() if name not in names}
                self._buckets[start] = Bucket(bucket.start, bucket.end, rest)

    def flush(self) -> None:
        """Count the changes that wait."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._weight = self._changes = 0
        if first_labels := self._first_labels:
            self._first_labels = []
            self._feed.label_times = merged([self._feed.label_times], np.concatenate(first_labels))
        additions: _Additions = defaultdict(list)
        for (plane, sign, _), parts in waiting.items():
            rows = joined(parts)
            rows = select(rows, rows["time"] >= self.dropped_before)
            if len(rows["time"]):
                self.predictions += sign * len(rows["time"])
                doubtful = self._count(rows, plane, sign, additions).may_be_no_label
                if doubtful is not None and doubtful.any():
                    self._count_unlabelling(select(rows, doubtful), sign, additions)
        runs: dict[int, dict[str, Run]] = defaultdict(dict)
        for table, parts_of_table in additions.items():
            for start, run in _runs_by_bucket(parts_of_table).items():
                runs[start][table.name] = run
        for start, new_runs in runs.items():
            bucket = self._buckets.get(start) or Bucket(start, start + self.timeline.width_at(start))
            self._buckets[start] = bucket.plus(new_runs)

    def _count_unlabelling(self, rows: Rows, sign: int, additions: _Additions) -> None:
        """See `counts.unlabelling`."""
        changes: _Additions = defaultdict(list)
        self._count(rows, LABELLED, -sign, changes, is_arrival=False)
        self._count({name: own for name, own in rows.items() if name != "label"}, UNLABELLED, sign, changes)
        for table, parts in changes.items():
            additions[unlabelling(table)] += parts

    def _count(
        self, rows: Rows, plane: int, sign: int, additions: _Additions, *, is_arrival: bool = True
    ) -> RowCounts:
        """Add (bucket start, key, amount) arrays for each table."""
        times = rows["time"].astype(np.int64)
        starts, bucket_of_row = compact(self.timeline.bucket_starts(times))
        found, schema, bins = self.task.count_rows(rows, rows.get("label")), self.task.schema, None
        counts, outcomes, cases = (
            [*map(in_digits, found.counts), Count(EVENTS, 0)],
            found.outcomes,
            found.cases,
        )
        if plane == LABELLED and outcomes is not None:
            timed = rows["label_time"] != UNTIMED
            delays = np.maximum(rows["label_time"].astype(np.int64) - times, 0)
            bins = np.where(timed, delay_bins(delays), UNTIMED_BIN)
            counts.append(Count(schema.delay, outcomes * DELAY_BINS + bins))
            if is_arrival:
                self._count_arrivals(rows["slice"], outcomes, delays[timed], sign)
        if AMOUNT in rows:
            counts += amount_counts(schema, found, rows[AMOUNT], bins)
        if not schema.cases.are_own:
            nothing = np.zeros(len(times), np.int64)
            cases = cases or Cases(nothing, nothing if outcomes is None else outcomes, nothing + NO_LEVEL)
            counts += case_counts(schema.cases, self.task.case_rules, cases, found.counts, bins)
        counts += [each for mark, own in _marks(rows).items() for each in marked_counts(counts, mark, own)]

        for slices, weights in _placements(rows):
            slice_count = int(slices.max()) + 1
            cells, cell_of_row = compact(bucket_of_row * slice_count + slices)
            cell_starts, cell_planes = starts[cells // slice_count], cells % slice_count * PLANES + plane
            for table, index, values, owners in counts:
                own = slice(None) if owners is None else owners
                if weights is not None:
                    values = weights[own] if values is None else weights[own] * values
                keys, sums = sum_by_key(cell_of_row[own] * table.size + index, values)
                cell = keys // table.size
                additions[table].append(
                    (cell_starts[cell], keys + (cell_planes[cell] - cell) * table.size, sign * sums)
                )
        return found

    def _count_arrivals(self, slices: Array, outcomes: Array, delays: Array, sign: int) -> None:
        names, feed = [outcome.name for outcome in self.task.schema.outcomes], self._feed
        keys, counts = sum_by_key(self._slices.version_of_slice[slices] * len(names) + outcomes)
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            version, outcome = divmod(key, len(names))
            own = feed.versions.setdefault(self._slices.version_name(version), VersionFeed())
            add_count(own.outcomes if sign > 0 else own.revised, names[outcome], count)
        if sign > 0:
            within = [np.count_nonzero(delays <= bound) for bound in DELAY_BOUNDS]
            feed.delay_counts = (feed.delay_counts + np.diff([0, *within, len(delays)])).tolist()
            feed.delay_seconds += int(delays.sum())


def _marks(rows: Rows) -> dict[str, Array]:
    """A mask of the rows for each mark that occurs. An audit of a censored prediction is an audit."""
    marks = {mark: rows[mark] != 0 for mark in (CENSORED, AUDIT) if mark in rows}
    if len(marks) == 2:
        marks[CENSORED] &= ~marks[AUDIT]
    return {mark: own for mark, own in marks.items() if own.any()}


def predictions_in(buckets: Iterable[Bucket]) -> int:
    return sum(int(run.counts.sum()) for bucket in buckets for run in bucket.runs.get(EVENTS.name, ()))


def _by_marginal_columns(rows: Rows) -> list[Rows]:
    """The rows that are counted in marginal slices, and apart from them those that need no such columns."""
    if not (names := marginal_columns(rows)):
        return [rows]
    is_marginal = rows[names[0]] != 0
    plain = {name: column for name, column in rows.items() if name not in names}
    parts = select(plain, ~is_marginal), select(rows, is_marginal)
    return [part for part in parts if len(part["time"])]


def _placements(rows: Rows) -> list[tuple[Array, Array | None]]:
    """Where the rows are counted: a slice for each, and how many times, if not once. See `counts.slices`."""
    columns = [rows[name] for name in marginal_columns(rows)]
    if not columns:
        return [(rows["slice"], None)]
    in_use = [(column != 0).astype(np.int64) for column in columns]
    return [
        (rows["slice"], 1 - np.sum(in_use, axis=0)),
        *(
            (np.maximum(column - 1, 0), None if weights.all() else weights)
            for column, weights in zip(columns, in_use, strict=True)
        ),
    ]


_COUNT_TYPES = (np.int8, np.int16, np.int32, np.int64)


def _runs_by_bucket(parts: list[tuple[Array, Array, Array]]) -> dict[int, Run]:
    """Each part is sorted by bucket start and then by key."""
    starts, keys, sums = map(np.concatenate, zip(*parts, strict=True))
    if len(keys) == 0:
        return {}
    distinct = np.unique(starts[run_starts(starts)])
    span = int(keys.max()) + 1
    keys, sums = sum_by_key(distinct.searchsorted(starts) * span + keys, sums, presorted=True)
    if len(keys) == 0:
        return {}
    places, keys = divided(keys, span)
    firsts = np.flatnonzero(run_starts(places))
    # A backfill has thousands of short runs, so their types are chosen all at once, as `narrow_run` would.
    key_type = np.uint32 if span <= 2**32 else np.int64
    widths = np.searchsorted([2**7, 2**15, 2**31], np.maximum.reduceat(np.abs(sums), firsts), side="right")
    edges = pairwise([*firsts.tolist(), len(keys)])
    return {
        start: Run(keys[low:high].astype(key_type), sums[low:high].astype(_COUNT_TYPES[width]))
        for start, width, (low, high) in zip(
            distinct[places[firsts]].tolist(), widths.tolist(), edges, strict=True
        )
    }
