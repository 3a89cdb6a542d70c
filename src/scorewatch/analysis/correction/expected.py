"""Totals as they should stand once every outcome is known."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.tables import LABELLED, Table
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array, compact, run_starts

# Sorted places in a flattened table, and the counts there.
Sparse = tuple[Array, Array]


class Addition(NamedTuple):
    """Counts that are linear in some weights: `values` times their columns' weights, at some places."""

    places: Array
    columns: Array
    values: Array
    # By (variant, column).
    weights: Array


def coarsened(counts: Sparse, width: int) -> Sparse:
    """With each run of so many places counted as the middle one."""
    if width == 1 or len(counts[0]) == 0:
        return counts
    starts = np.flatnonzero(run_starts(places := counts[0] // width))
    return places[starts] * width + width // 2, np.add.reduceat(counts[1], starts)


class _Table:
    """One table's labelled counts and its additions, laid out so that each variant takes one sum."""

    def __init__(self, labelled: Sparse, additions: list[Addition], width: int) -> None:
        self.labelled = coarsened(labelled, width)
        firsts = np.cumsum([0, *(own.weights.shape[1] for own in additions)])
        places = np.concatenate([own.places for own in additions])
        self._places, self._positions = compact(places // width * width + width // 2)
        self._columns = np.concatenate([own.columns + at for own, at in zip(additions, firsts, strict=False)])
        self._values = np.concatenate([own.values for own in additions])
        self._weights = np.hstack([own.weights for own in additions])

    def added(self, variant: int) -> Sparse:
        sums = np.bincount(self._positions, self._values * self._weights[variant][self._columns])
        # What rounding leaves of nothing would pass for a case.
        kept = np.abs(sums) > 1e-6
        return self._places[kept], sums[kept]


class Variants:
    """The labelled counts of some totals, with additions that differ from variant to variant."""

    def __init__(self, observed: Totals, additions: Callable[[Table], Iterable[Addition]]) -> None:
        self._observed, self._additions = observed, additions
        self._tables: dict[tuple[str, int], _Table | None] = {}
        self._labelled: dict[str, Sparse] = {}

    def totals(self, variant: int, *, is_rough: bool = False, more: "Variants | None" = None) -> "Expected":
        """Rough histograms are coarsened. `more` has further additions, in one variant."""

        def parts(table: Table) -> list[Sparse]:
            width = table.coarsening if is_rough else 1
            return self._parts(table, variant, width) + (more._parts(table, 0, width)[1:] if more else [])

        return Expected(self._observed, parts)

    def _parts(self, table: Table, variant: int, width: int) -> list[Sparse]:
        if table.name not in self._labelled:
            self._labelled[table.name] = self._observed.flat(table, (LABELLED,))
        labelled = self._labelled[table.name]
        if (key := (table.name, width)) not in self._tables:
            additions = [own for own in self._additions(table) if len(own.places)]
            self._tables[key] = _Table(labelled, additions, width) if additions else None
        return [found.labelled, found.added(variant)] if (found := self._tables[key]) else [labelled]


class Expected(Totals):
    """Nothing is unlabelled, and counts may be fractions."""

    is_expected = True

    def __init__(self, observed: Totals, parts: Callable[[Table], list[Sparse]]) -> None:
        self._observed, self._parts = observed, parts
        self._read: dict[str, list[Sparse]] = {}

    @property
    def observed(self) -> Totals:
        return self._observed

    def flat(self, table: Table, states: tuple[int, ...], places: range | None = None) -> Sparse:
        if states and LABELLED not in states:
            return np.zeros(0, np.int64), np.zeros(0)
        if table.name not in self._read:
            self._read[table.name] = self._parts(table)
        parts = self._read[table.name]
        if places:
            ranges = (slice(*index.searchsorted([places.start, places.stop])) for index, _ in parts)
            parts = [
                (index[own] - places.start, values[own])
                for (index, values), own in zip(parts, ranges, strict=True)
            ]
        index, values = zip(*parts, strict=True)
        return np.concatenate(index), np.concatenate(values, dtype=np.float64)
