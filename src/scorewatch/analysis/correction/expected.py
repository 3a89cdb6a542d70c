"""Totals as they should stand once every outcome is known."""

from collections.abc import Callable, Iterable

import numpy as np

from scorewatch.counts.tables import LABELLED, Table
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array


class Expected(Totals):
    """The labelled counts of some totals, and more. Nothing is unlabelled, and counts may be fractions."""

    is_expected = True

    def __init__(self, observed: Totals, more: Callable[[Table], Iterable[tuple[Array, Array]]]) -> None:
        """`more` gives sorted places in a flattened table, with what to add there."""
        self._observed, self._more = observed, more
        self._added: dict[str, list[tuple[Array, Array]]] = {}

    @property
    def observed(self) -> Totals:
        return self._observed

    def flat(self, table: Table, states: tuple[int, ...], places: range | None = None) -> tuple[Array, Array]:
        if states and LABELLED not in states:
            return np.zeros(0, np.int64), np.zeros(0)
        if table.name not in self._added:
            self._added[table.name] = list(self._more(table))
        parts = [self._observed.flat(table, (LABELLED,), places)]
        for index, values in self._added[table.name]:
            own = slice(*index.searchsorted([places.start, places.stop])) if places else slice(None)
            parts.append((index[own] - (places.start if places else 0), values[own]))
        index, values = map(np.concatenate, zip(*parts, strict=True))
        # What rounding leaves of nothing would pass for a case.
        kept = np.abs(values) > 1e-6
        return index[kept], values[kept]
