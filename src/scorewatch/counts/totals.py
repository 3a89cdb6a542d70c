"""Sums of counts over buckets and slices. Every metric is a pure function of one Totals."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorewatch.counts.amounts import has_amounts
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.cases import AUDIT, CENSORED, marked
from scorewatch.counts.chunked import SortedSums, summed_chunks
from scorewatch.counts.reader import Entries, by_slice, of_slices, sizes_of
from scorewatch.counts.slices import LEFT_OUT, Slices
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED, Table
from scorewatch.stats.arrays import Array, sum_by_key

# A prediction is LABELLED, or past the horizon without a label, or it may still get one.
OVERDUE, PENDING = UNLABELLED, UNLABELLED + 1
EVERY_STATE = (LABELLED, OVERDUE, PENDING)
STATES = len(EVERY_STATE)

# Stored counts are read this many at a time.
_CHUNK_COUNTS = 200_000
# Groups are summed in parts of about this many stored counts. Each part reads the buckets again.
_PART_COUNTS, _MOST_PARTS = 1_000_000, 20
_SMALL_TABLE = 1_000


class Cells(NamedTuple):
    """The cells of a table that are not zero: an index array for each axis, and the values."""

    indices: tuple[Array, ...]
    values: Array


class Sums:
    """Totals for each pair of a period and a group of slices. A table is summed when first asked for.

    `groups` gives each slice's group or LEFT_OUT; a mask makes one group. `periods` gives each bucket's.
    """

    def __init__(
        self,
        buckets: Sequence[Bucket],
        slices: Slices,
        groups: Array,
        by_version: Callable[[Sequence[Bucket], Table], Entries],
        *,
        group_count: int | None = None,
        periods: Sequence[int] | None = None,
        overdue_before: float,
        defaults_overdue: bool,
    ) -> None:
        if groups.dtype == bool:
            groups, group_count = np.where(groups, 0, LEFT_OUT), 1
        self.group_count = int(groups.max(initial=LEFT_OUT)) + 1 if group_count is None else group_count
        self.period_count = 1 if periods is None else max(periods, default=-1) + 1
        self.defaults_overdue = defaults_overdue
        self._buckets = buckets
        self._periods = np.array([0] * len(buckets) if periods is None else periods, np.int64)
        self._is_open = np.array([bucket.end > overdue_before for bucket in buckets], bool)
        self._slices, self._read_by_version = slices, by_version
        version_groups = _groups_of_versions(slices, groups)
        self._by_version = version_groups is not None
        self._groups = np.asarray(groups if version_groups is None else version_groups, np.int64)
        self._summed: dict[str, SortedSums] = {}
        self._last_part: dict[str, tuple[tuple[int, int], SortedSums]] = {}
        self._measured: dict[str, Array] = {}

    @cached_property
    def marks(self) -> list[str]:
        """Those that some row of these buckets has."""
        names = {mark: marked(EVENTS, mark).name for mark in (CENSORED, AUDIT)}
        return [mark for mark, name in names.items() if any(name in own.runs for own in self._buckets)]

    @cached_property
    def has_amounts(self) -> bool:
        """Whether some row of these buckets has one."""
        return has_amounts(self._buckets)

    def totals(self, group: int = 0, period: int = 0) -> "Totals":
        return Totals(self, period * self.group_count + group)

    def dense(self, table: Table) -> Array:
        """A small table as an array of shape (periods, groups, STATES, *table.shape)."""
        keys, values = self.sparse(table)
        array = np.zeros((self.period_count, self.group_count, STATES, *table.shape), values.dtype)
        array.reshape(-1)[keys] = values
        return array

    def sparse(self, table: Table) -> SortedSums:
        """Sorted positions in the flattened `dense` array, with their values."""
        if table.name not in self._summed:
            self._summed[table.name] = self._sum(table, np.arange(len(self._buckets)), self._groups)
        return self._summed[table.name]

    def sparse_around(self, table: Table, position: int) -> SortedSums:
        """As `sparse`, but of a large table only one period and a few groups, so that a history or a
        breakdown holds one part at a time."""
        size = 0 if table.name in self._summed else int(self._sizes(table).sum())
        if size <= _CHUNK_COUNTS or self.period_count * self.group_count == 1:
            return self.sparse(table)
        period, group = divmod(position, self.group_count)
        width = math.ceil(self.group_count / min(math.ceil(size / _PART_COUNTS), _MOST_PARTS))
        part = period, group // width
        if self._last_part.get(table.name, (None,))[0] != part:
            self._last_part.pop(table.name, None)
            groups = np.where(self._groups // width == part[1], self._groups, LEFT_OUT)
            self._last_part[table.name] = (
                part,
                self._sum(table, np.flatnonzero(self._periods == period), groups),
            )
        return self._last_part[table.name][1]

    def _sizes(self, table: Table) -> Array:
        """How many counts each bucket has to read. A table with few cells is not worth measuring."""
        if table.size <= _SMALL_TABLE and len(self._slices) <= _SMALL_TABLE:
            return np.zeros(len(self._buckets), np.int64)
        if table.name not in self._measured:
            self._measured[table.name] = sizes_of(self._buckets, table, self._by_version)
        return self._measured[table.name]

    def _sum(self, table: Table, rows: Array, groups: Array) -> SortedSums:
        """In chunks of buckets, so that the memory it takes does not grow with the length of the range."""
        sizes = self._sizes(table)[rows]
        if sizes.sum() <= _CHUNK_COUNTS:
            return sum_by_key(*self._keyed(table, rows, groups))
        chunks = np.split(rows, np.flatnonzero(np.diff(sizes.cumsum() // _CHUNK_COUNTS)) + 1)
        return summed_chunks(self._keyed(table, own, groups) for own in chunks)

    def _keyed(self, table: Table, rows: Array, groups: Array) -> tuple[Array, Array]:
        """The counts of some buckets, each with its position in `dense`."""
        is_whole = len(rows) == len(self._buckets)
        buckets = self._buckets if is_whole else [self._buckets[row] for row in rows.tolist()]
        if self._by_version:
            entries = self._read_by_version(buckets, table)
        elif np.count_nonzero(groups != LEFT_OUT) < len(groups) / 2:
            entries = of_slices(buckets, groups != LEFT_OUT, table)
        else:
            entries = by_slice(buckets, table)
        keys = groups[entries.code]
        if not (is_kept := keys != LEFT_OUT).all():
            entries, keys = entries.where(is_kept), keys[is_kept]
        if self.period_count > 1:
            keys += self._periods[rows][entries.row] * self.group_count
        keys *= STATES
        # An unlabelled count moves one state further if its bucket is still open.
        keys += (entries.place >= table.size) & self._is_open[rows][entries.row]
        keys *= table.size
        keys += entries.place
        return keys, entries.amount


def _groups_of_versions(slices: Slices, groups: Array) -> Array | None:
    """Each version's group, if no version is split."""
    in_use = slices.version_codes != LEFT_OUT
    versions, groups = slices.version_codes[in_use], groups[in_use]
    version_groups = np.full(len(slices.version_names), LEFT_OUT)
    version_groups[versions] = groups
    return version_groups if (version_groups[versions] == groups).all() else None


class Totals:
    """The sums of one period and one group. With no states named, a method gives the scored predictions.

    A censored prediction with no label is neither OVERDUE nor PENDING, but it is among the two together.
    """

    # Some counts are made up for missing labels, so they are no evidence of anything.
    is_expected = False

    def __init__(self, sums: Sums, position: int) -> None:
        self._sums = sums
        self._position = position
        # The labelled predictions, and with `missing_label` also the defaulted ones.
        self.scored_states = (LABELLED, OVERDUE) if sums.defaults_overdue else (LABELLED,)

    @property
    def observed(self) -> "Totals":
        """Without the counts that are made up."""
        return self

    @property
    def may_have_amounts(self) -> bool:
        """A quick test, of all the buckets and slices that were summed."""
        return self._sums.has_amounts

    def flat(self, table: Table, states: tuple[int, ...], places: range | None = None) -> tuple[Array, Array]:
        """Of these places in the flattened table, counted from the first; or of all."""
        states = states or self.scored_states
        index, values = self._stored(table, states, places)
        unlabelled = tuple(state for state in states if state != LABELLED)
        if len(unlabelled) != 1 or CENSORED not in self._sums.marks:
            return index, values
        less, amounts = self._stored(marked(table, CENSORED), unlabelled, places)
        index, values = sum_by_key(np.append(index, less), np.append(values, -amounts))
        return index, values

    def _stored(self, table: Table, states: tuple[int, ...], places: range | None) -> tuple[Array, Array]:
        keys, values = self._sums.sparse_around(table, self._position)
        places = places or range(table.size)
        starts = [(self._position * STATES + state) * table.size + places.start for state in states]
        parts = {start: slice(*keys.searchsorted([start, start + len(places)]).tolist()) for start in starts}
        index = np.concatenate([keys[part] - start for start, part in parts.items()])
        return index, np.concatenate([values[part] for part in parts.values()])

    def cells(self, table: Table, *states: int) -> Cells:
        """A cell appears once for each state that has it."""
        index, values = self.flat(table, states)
        return Cells(np.unravel_index(index, table.shape), values)

    def cells_at(self, table: Table, first_index: int) -> Cells:
        """Those at one index of the first axis, such as one class's, without copying all of a large table."""
        size = table.size // table.shape[0]
        index, values = self.flat(table, (), range(first_index * size, (first_index + 1) * size))
        return Cells(np.unravel_index(index, table.shape[1:]), values)

    def dense(self, table: Table, *states: int) -> Array:
        index, values = self.flat(table, states)
        array = np.zeros(table.size, values.dtype)
        np.add.at(array, index, values)
        return array.reshape(table.shape)

    def last_axis(self, table: Table, *states: int) -> Array:
        """A table summed over all its axes but the last, such as a histogram of scores."""
        index, values = self.flat(table, states)
        return np.bincount(index % table.shape[-1], values, table.shape[-1]).astype(np.float64)

    def count(self, *states: int) -> int:
        return round(float(self.flat(EVENTS, states)[1].sum()))

    @property
    def has_marks(self) -> bool:
        """Whether any prediction is censored or audited."""
        marks = self._sums.marks
        return any(self._stored(marked(EVENTS, mark), EVERY_STATE, None)[1].sum() for mark in marks)

    def event_counts(self) -> dict[str, int]:
        labelled, overdue, pending = (self.count(state) for state in EVERY_STATE)
        defaulted = overdue if self._sums.defaults_overdue else 0
        censored = self.count(OVERDUE, PENDING) - overdue - pending if self._sums.marks else 0
        return {
            "predictions": labelled + overdue + pending + censored,
            "labelled": labelled,
            "defaulted": defaulted,
            "pending": pending,
            "expired": overdue - defaulted,
        } | ({CENSORED: censored} if censored else {})
