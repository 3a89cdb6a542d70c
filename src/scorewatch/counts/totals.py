"""Sums of counts over buckets and slices. Every metric is a pure function of one Totals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.slices import LEFT_OUT, Slices
from scorewatch.counts.tables import EVENTS, FIXED_POINT, PLANES, Run, Table, narrow_run
from scorewatch.stats.arrays import Array, sum_by_key

# The states of a prediction: it has its label, it is past the horizon without one, or it may still get one.
LABELLED, OVERDUE, PENDING = 0, 1, 2
STATES = 3


class Entries(NamedTuple):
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
        self._placed = list(zip(buckets, [0] * len(buckets) if periods is None else periods, strict=True))
        self._overdue_before = overdue_before
        self._slices = slices
        version_groups = _groups_of_versions(slices, groups)
        self._by_version = version_groups is not None
        self._groups = groups if version_groups is None else version_groups
        self._summed: dict[str, tuple[Array, Array]] = {}

    def totals(self, group: int = 0, period: int = 0) -> "Totals":
        return Totals(self, period * self.group_count + group)

    def dense(self, table: Table) -> Array:
        """A small table as an array of shape (periods, groups, STATES, *table.shape)."""
        keys, values = self.sparse(table)
        array = np.zeros((self.period_count, self.group_count, STATES, *table.shape), values.dtype)
        array.reshape(-1)[keys] = values
        return array

    def sparse(self, table: Table) -> tuple[Array, Array]:
        """Sorted positions in the flattened `dense` array, with their values."""
        if table.name not in self._summed:
            keys, sums = self._sum(table)
            self._summed[table.name] = keys, (sums / FIXED_POINT if table.is_real else sums)
        return self._summed[table.name]

    def _sum(self, table: Table) -> tuple[Array, Array]:
        # Real sums over a cluster's year could pass int64.
        value_type = np.float64 if table.is_real else np.int64
        placed = [
            (rolled_up(run, table, self._slices) if self._by_version else run, bucket, period)
            for bucket, period in self._placed
            for run in bucket.runs.get(table.name, ())
        ]
        if not placed:
            return np.zeros(0, np.int64), np.zeros(0, value_type)
        lengths = [len(run) for run, _, _ in placed]
        keys = np.concatenate([run.keys for run, _, _ in placed], dtype=np.int64)
        values = np.concatenate([run.counts for run, _, _ in placed], dtype=value_type)
        cells = keys // table.size
        groups, unlabelled = self._groups[cells // PLANES], cells & 1
        is_open = np.repeat([bucket.end > self._overdue_before for _, bucket, _ in placed], lengths)
        targets = groups * STATES + unlabelled + (unlabelled & is_open)
        if self.period_count > 1:
            targets += np.repeat([period * self.group_count * STATES for _, _, period in placed], lengths)
        keys += (targets - cells) * table.size
        kept = groups != LEFT_OUT
        return sum_by_key(keys, values) if kept.all() else sum_by_key(keys[kept], values[kept])


def rolled_up(run: Run, table: Table, slices: Slices) -> Run:
    """The same counts with a version's code in place of each slice's. It is worked out once a run."""
    if run.by_version is None:
        codes, rest = np.divmod(run.keys.astype(np.int64), PLANES * table.size)
        keys = slices.version_codes[codes] * (PLANES * table.size) + rest
        run.by_version = narrow_run(*sum_by_key(keys, run.counts.astype(np.int64)))
    return run.by_version


def _groups_of_versions(slices: Slices, groups: Array) -> Array | None:
    """Each version's group, if no version is split and summing by version first saves work."""
    if len(slices) < 2 * len(slices.version_names):
        return None
    in_use = slices.version_codes != LEFT_OUT
    versions, groups = slices.version_codes[in_use], groups[in_use]
    version_groups = np.full(len(slices.version_names), LEFT_OUT)
    version_groups[versions] = groups
    return version_groups if (version_groups[versions] == groups).all() else None


class Totals:
    """The sums of one period and one group. With no states named, a method gives the scored predictions."""

    def __init__(self, sums: Sums, position: int) -> None:
        self._sums = sums
        self._position = position
        # The labelled predictions, and with `missing_label` also the defaulted ones.
        self.scored_states = (LABELLED, OVERDUE) if sums.defaults_overdue else (LABELLED,)

    def _flat(self, table: Table, states: tuple[int, ...]) -> tuple[Array, Array]:
        keys, values = self._sums.sparse(table)
        first = self._position * STATES
        bounds = keys.searchsorted(np.arange(first, first + STATES + 1) * table.size).tolist()
        parts = [slice(bounds[state], bounds[state + 1]) for state in states or self.scored_states]
        index = np.concatenate([keys[part] for part in parts]) % table.size
        return index, np.concatenate([values[part] for part in parts])

    def entries(self, table: Table, *states: int) -> Entries:
        """A cell appears once for each state that has it."""
        index, values = self._flat(table, states)
        return Entries(np.unravel_index(index, table.shape), values)

    def dense(self, table: Table, *states: int) -> Array:
        index, values = self._flat(table, states)
        array = np.zeros(table.size, values.dtype)
        np.add.at(array, index, values)
        return array.reshape(table.shape)

    def count(self, *states: int) -> int:
        return int(self._flat(EVENTS, states)[1].sum())

    def event_counts(self) -> dict[str, int]:
        labelled, overdue, pending = (self.count(state) for state in range(STATES))
        defaulted = overdue if self._sums.defaults_overdue else 0
        return {
            "predictions": labelled + overdue + pending,
            "labelled": labelled,
            "defaulted": defaulted,
            "pending": pending,
            "expired": overdue - defaulted,
        }
