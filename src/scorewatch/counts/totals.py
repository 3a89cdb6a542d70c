"""Sums of counts over buckets and slices. Every metric is a pure function of one Totals."""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial, wraps
from hashlib import sha256
from itertools import chain
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np

from scorewatch.counts.amounts import has_amounts
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.cases import AUDIT, CENSORED, marked
from scorewatch.counts.chunked import SortedSums, added, summed_chunks
from scorewatch.counts.memo import Kept, Memo
from scorewatch.counts.reader import Entries, can_roll_up, flattened, placed, rolled_up, sizes_of
from scorewatch.counts.slices import LEFT_OUT, Slices
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED, Run, Table
from scorewatch.stats.arrays import Array, divided, sum_by_key, unravelled

# A prediction is LABELLED, or past the horizon without a label, or it may still get one.
OVERDUE, PENDING = UNLABELLED, UNLABELLED + 1
EVERY_STATE = (LABELLED, OVERDUE, PENDING)
STATES = len(EVERY_STATE)

# Stored counts are read this many at a time.
_CHUNK_COUNTS = 200_000
# Groups are summed in parts of about this many stored counts. Each part reads the buckets again.
_PART_COUNTS, _MOST_PARTS = 1_000_000, 20
_SMALL_TABLE = 1_000
# Up to this many stored counts that differ, a sum is quicker to bring up to date than to measure.
_FEW_CHANGES = 3_000
_Value = TypeVar("_Value")
_Arguments = ParamSpec("_Arguments")


class Cells(NamedTuple):
    """The cells of a table that are not zero: an index array for each axis, and the values."""

    indices: tuple[Array, ...]
    values: Array


class Source(Protocol):
    """A snapshot."""

    @property
    def model(self) -> str: ...

    @property
    def buckets(self) -> tuple[Bucket, ...]: ...

    @property
    def slices(self) -> Slices: ...

    @property
    def memo(self) -> Memo: ...

    def by_version(self, buckets: Sequence[Bucket], table: Table) -> Entries: ...

    def by_slice(self, buckets: Sequence[Bucket], table: Table) -> Entries: ...

    def of_slices(self, buckets: Sequence[Bucket], mask: Array, table: Table) -> Entries: ...


class Sums:
    """Totals for each pair of a period and a group of slices. A table is summed when first asked for.

    `groups` gives each slice's group or LEFT_OUT; a mask makes one group. `periods` gives each bucket's.
    """

    def __init__(
        self,
        source: Source,
        buckets: Sequence[Bucket],
        groups: Array,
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
        self._buckets = tuple(buckets)
        self._periods = np.zeros(len(buckets), np.int64) if periods is None else np.array(periods, np.int64)
        # How many of the buckets are past the horizon.
        self._closed = bisect_right(buckets, overdue_before, key=lambda bucket: bucket.end)
        self._source, self._slices = source, source.slices
        self._groups = np.asarray(groups, np.int64)
        self._summed: dict[str, SortedSums] = {}
        self._last_part: dict[str, tuple[tuple[int, int], SortedSums]] = {}
        self._measured: dict[str, Array] = {}

    @cached_property
    def _version_groups(self) -> Array | None:
        """Each version's group, if no version is split."""
        in_use = self._slices.version_codes != LEFT_OUT
        versions, groups = self._slices.version_codes[in_use], self._groups[in_use]
        version_groups = np.full(len(self._slices.version_names), LEFT_OUT)
        version_groups[versions] = groups
        return version_groups if (version_groups[versions] == groups).all() else None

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
            self._summed[table.name] = self.kept(table, partial(self._whole_sum, table))
        return self._summed[table.name]

    def kept(self, name: Hashable, compute: Callable[[Kept | None], _Value]) -> _Value:
        """What depends on these sums alone. `compute` gets what was last found for much the same range."""
        if self.period_count != 1 or not self._buckets:
            return compute(None)
        key = self._whose, name, self._place
        return self._source.memo.get(key, (self._buckets, self._closed), compute)

    @cached_property
    def _whose(self) -> Hashable:
        """With many slices, the groups themselves would be far larger than what is kept under them."""
        return self._source.model, sha256(self._groups.tobytes()).digest(), self.defaults_overdue

    @cached_property
    def _place(self) -> Hashable:
        """A range is known by its rough length and age, so that a window keeps its place as it moves."""
        start, end, newest = self._buckets[0].start, self._buckets[-1].end, self._source.buckets[-1].end
        return tuple(round(3 * math.log2(max(seconds, 1))) for seconds in (end - start, newest - end))

    def _whole_sum(self, table: Table, earlier: Kept | None) -> SortedSums:
        """An earlier sum, plus the runs that only this one has, less those that only that one had."""
        rows = np.arange(len(self._buckets))
        if earlier is None and self.period_count == 1 and self._sizes(table).sum() > _CHUNK_COUNTS:
            # Another range may be much the same, as all history is to its settled part.
            others, own = self._source.memo.starting_with((self._whose, table)), set(self._buckets)
            earlier = min(others, key=lambda other: len(own ^ set(other.inputs[0])), default=None)
        # Sums of floats would drift that way.
        if earlier is None or table.is_real:
            return self._sum(table, rows)
        (old, closed), changes = earlier.inputs, [set[Run]()] * 4
        for state, (before, after) in enumerate(
            [(old[:closed], self._buckets[: self._closed]), (old[closed:], self._buckets[self._closed :])]
        ):
            if before != after:
                gone, come = (
                    {run for bucket in buckets for run in bucket.runs.get(table.name, ())}
                    for buckets in (set(before).difference(after), set(after).difference(before))
                )
                changes[state], changes[2 + state] = come - gone, gone - come
        size = sum(run.length for runs in changes for run in runs)
        if size > _FEW_CHANGES and 2 * size > self._sizes(table).sum():
            return self._sum(table, rows)
        are_open, signs = np.array([False, True] * 2), np.array([1, 1, -1, -1])
        if size <= _CHUNK_COUNTS:
            # Each of the four counts as a row.
            entries = flattened(np.arange(4).repeat(list(map(len, changes))), [*chain(*changes)], table)
            entries = entries._replace(amount=entries.amount * signs[entries.row])
            change = sum_by_key(*_keyed(entries, table, self._groups, 0, are_open))
        else:
            chunks = (
                (keys, amounts * sign)
                for runs, is_open, sign in zip(changes, are_open, signs, strict=True)
                for keys, amounts in self._chunks(
                    table, [(runs, 0, is_open)], self._groups, self._version_groups
                )
            )
            change = summed_chunks(chunks, np.int64)
        return added(earlier.value, change)

    def sparse_around(self, table: Table, position: int) -> SortedSums:
        """As `sparse`, but of a large table only one period and a few groups, so that a history or a
        breakdown holds one part at a time."""
        is_whole = table.name in self._summed or self.period_count * self.group_count == 1
        if is_whole or (size := int(self._sizes(table).sum())) <= _CHUNK_COUNTS:
            return self.sparse(table)
        period, group = divmod(position, self.group_count)
        width = math.ceil(self.group_count / min(math.ceil(size / _PART_COUNTS), _MOST_PARTS))
        part = period, group // width
        if self._last_part.get(table.name, (None,))[0] != part:
            self._last_part.pop(table.name, None)
            rows, groups = (
                np.flatnonzero(self._periods == period),
                range(part[1] * width, (part[1] + 1) * width),
            )
            self._last_part[table.name] = part, self._sum(table, rows, groups)
        return self._last_part[table.name][1]

    def _sizes(self, table: Table) -> Array:
        """How many counts each bucket has to read. A table with few cells is not worth measuring."""
        if table.size <= _SMALL_TABLE and len(self._slices) <= _SMALL_TABLE:
            return np.zeros(len(self._buckets), np.int64)
        if table.name not in self._measured:
            self._measured[table.name] = sizes_of(self._buckets, table, self._version_groups is not None)
        return self._measured[table.name]

    def _sum(self, table: Table, rows: Array, wanted: range | None = None) -> SortedSums:
        """Of some buckets, and of all groups or the `wanted` ones."""

        def chosen(groups: Array) -> Array:
            return (
                np.where((groups >= wanted.start) & (groups < wanted.stop), groups, LEFT_OUT)
                if wanted
                else groups
            )

        groups = chosen(self._groups)
        of_versions = None if self._version_groups is None else chosen(self._version_groups)
        is_whole = len(rows) == len(self._buckets)
        buckets = self._buckets if is_whole else [self._buckets[row] for row in rows.tolist()]
        is_few = of_versions is None and np.count_nonzero(groups != LEFT_OUT) < len(groups) / 2
        if self._sizes(table)[rows].sum() > _CHUNK_COUNTS * (3 if is_few else 1):
            runs = [own.runs.get(table.name, ()) for own in buckets]
            parts = zip(runs, self._periods[rows].tolist(), (rows >= self._closed).tolist(), strict=True)
            chunks = self._chunks(table, parts, groups, of_versions)
            return summed_chunks(chunks, np.float64 if table.is_real else np.int64)
        if of_versions is not None:
            entries, groups = self._source.by_version(buckets, table), of_versions
        elif is_few:
            entries = self._source.of_slices(buckets, groups != LEFT_OUT, table)
        else:
            entries = self._source.by_slice(buckets, table)
        firsts = self._periods[rows] * self.group_count if self.period_count > 1 else 0
        return sum_by_key(*_keyed(entries, table, groups, firsts, rows >= self._closed))

    def _chunks(
        self,
        table: Table,
        parts: Iterable[tuple[Iterable[Run], int, bool]],
        groups: Array,
        of_versions: Array | None,
    ) -> Iterator[tuple[Array, Array]]:
        """As `_keyed`, a few runs at a time, so that the memory it takes does not grow with the range.

        Each part has some runs, their period, and whether their bucket is open.
        """
        waiting: list[tuple[Array, Array]] = []

        def chunk() -> tuple[Array, Array]:
            keys, amounts = zip(*waiting, strict=True)
            waiting.clear()
            return np.concatenate(keys), np.concatenate(
                amounts, dtype=np.float64 if table.is_real else np.int64
            )

        for runs, period, is_open in parts:
            states = np.array([LABELLED, PENDING if is_open else OVERDUE])
            for run in runs:
                own = groups
                if of_versions is not None and can_roll_up(run, table):
                    run, own = rolled_up(run, table, self._slices), of_versions
                starts = ((own[:, None] + period * self.group_count) * STATES + states) * table.size
                waiting += placed(run, table, np.where(own[:, None] == LEFT_OUT, LEFT_OUT, starts).ravel())
                if sum(len(keys) for keys, _ in waiting) >= _CHUNK_COUNTS / 2:
                    yield chunk()
        if waiting:
            yield chunk()


def _keyed(
    entries: Entries, table: Table, groups: Array, firsts: Array | int, is_open: Array
) -> tuple[Array, Array]:
    """Counts, each with its position in `Sums.dense`. `firsts` has each row's first group in that."""
    keys = groups[entries.code]
    if not (is_kept := keys != LEFT_OUT).all():
        entries, keys = entries.where(is_kept), keys[is_kept]
    if not isinstance(firsts, int):
        keys += firsts[entries.row]
    keys *= STATES
    # An unlabelled count moves one state further if its bucket is still open.
    keys += (entries.place >= table.size) & is_open[entries.row]
    keys *= table.size
    keys += entries.place
    return keys, entries.amount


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
        parts = []
        for state in states:
            start = (self._position * STATES + state) * table.size + places.start
            first, last = keys.searchsorted(start), keys.searchsorted(start + len(places))
            parts.append((keys[first:last] - start, values[first:last].copy()))
        if len(parts) == 1:
            return parts[0]
        index, amounts = zip(*parts, strict=True)
        return np.concatenate(index), np.concatenate(amounts)

    def cells(self, table: Table, *states: int) -> Cells:
        """A cell appears once for each state that has it."""
        index, values = self.flat(table, states)
        return Cells(unravelled(index, table.shape), values)

    def cells_at(self, table: Table, first_index: int) -> Cells:
        """Those at one index of the first axis, such as one class's, without copying all of a large table."""
        size = table.size // table.shape[0]
        index, values = self.flat(table, (), range(first_index * size, (first_index + 1) * size))
        return Cells(unravelled(index, table.shape[1:]), values)

    def dense(self, table: Table, *states: int) -> Array:
        index, values = self.flat(table, states)
        array = np.zeros(table.size, values.dtype)
        np.add.at(array, index, values)
        return array.reshape(table.shape)

    def last_axis(self, table: Table, *states: int) -> Array:
        """A table summed over all its axes but the last, such as a histogram of scores."""
        index, values = self.flat(table, states)
        return np.bincount(divided(index, table.shape[-1])[1], values, table.shape[-1]).astype(np.float64)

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


def remembered(
    function: Callable[Concatenate[Totals, _Arguments], _Value],
) -> Callable[Concatenate[Totals, _Arguments], _Value]:
    """For a function of nothing but some totals and hashable arguments. Its result must not be changed."""

    @wraps(function)
    def call(totals: Totals, /, *arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Value:
        if totals.is_expected:
            return function(totals, *arguments, **named)
        name = function, totals._position, arguments, *named.items()
        return totals._sums.kept(name, lambda _: function(totals, *arguments, **named))

    return call
