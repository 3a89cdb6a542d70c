"""From the weights of a fill's cells to what it adds to each of the task's tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.correction.expected import Addition, coarsened
from scorewatch.analysis.correction.past import Past
from scorewatch.analysis.correction.stock import Stock
from scorewatch.counts.cases import Cases, pooled, size_of_kind
from scorewatch.counts.tables import EVENTS, FIXED_POINT, LABELLED, Table
from scorewatch.counts.totals import OVERDUE, PENDING, Totals
from scorewatch.stats.arrays import Array, compact, divided, shares_by, sums_by
from scorewatch.stats.replicates import REPLICATES
from scorewatch.stats.triangle import TINY
from scorewatch.tasks.cases import Count

# Beside a range's own labels, history counts for this many: of an outcome, of a kind, or in a band.
PRIOR_LABELS = 30
# The last variants: only the labels to come, and only those of them that history has shown the like of.
TO_COME, RESOLVED = -2, -1
# Before them, those in which the labels so far differ by chance. A brief answer reads none.
RESAMPLED = range(TO_COME - REPLICATES, TO_COME)
# The labels to come differ from those so far by at most this many times what finished history does.
_MOST_TILT = 3


def additions(
    table: Table, counts: list[Count], cells: Array, shares: Array, weights: Array
) -> list[Addition]:
    """From what some cases count for, each of which has a share of its cell's weight."""
    found = []
    for own, places, amounts, rows in (*counts, Count(EVENTS, 0)):
        if own.name == table.name:
            chosen = slice(None) if rows is None else rows
            values = shares[chosen] * (1 if amounts is None else amounts) / FIXED_POINT**table.is_real
            found.append(Addition(places + 0 * cells[chosen], cells[chosen], values, weights))
    return found


class _Donors(NamedTuple):
    """Cases whose counts stand for those of unlabelled ones."""

    totals: Totals
    states: tuple[int, ...]
    # Those that occur, sorted; and by (variant, place in these), how many cases each donor stands for.
    kinds: Array
    weights: Array


class Additions:
    """What a fill adds to each table. A table is worked out when first asked for."""

    def __init__(
        self,
        past: Past,
        stock: Stock,
        totals: tuple[Totals, Totals | None],
        parts: list[tuple[Cases, Array, Array]],
        weights: Array,
        tilts: Array,
    ) -> None:
        """`parts` has the labelled cases and then the silent ones, each with its cell and its share of it.

        `tilts` says for each variant how far late labels are taken to differ from early ones of their kind.
        """
        self._tilts = tilts
        self._past, self._stock, self._totals, self._weights = past, stock, totals, weights
        self._labelled = len(parts[0][1])
        self._cases = Cases(*map(np.concatenate, zip(*(part[0] for part in parts), strict=True)))
        self._cells, self._shares = (np.concatenate([part[at] for part in parts]) for at in (1, 2))
        self._counts = past.rules.implied(self._cases)
        self._found: dict[str, list[Addition]] = {}
        self._donors: dict[bool, list[_Donors]] = {}

    def of(self, table: Table) -> list[Addition]:
        if table.name not in self._found:
            self._found[table.name] = (
                list(self._by_kind(table))
                if table in self._past.tables.split
                else additions(table, self._counts, self._cells, self._shares, self._weights)
            )
        return self._found[table.name]

    def _by_kind(self, table: Table) -> Iterator[Addition]:
        """A case adds the mean of its kind."""
        tables = self._past.tables
        if (by_pair := table in tables.by_pair) not in self._donors:
            self._donors[by_pair] = self._donors_for(table)
        for totals, states, kinds, weights in self._donors[by_pair]:
            places, values = totals.flat(tables.by_kind(table), states)
            if len(places) == 0:
                continue
            columns, places = divided(places, size_of_kind(table))
            columns = kinds.searchsorted(columns)
            if not table.pooling:
                yield Addition(places, columns, values, weights)
                continue
            pools, positions = compact(places)
            factors = sums_by(weights[:, columns] * shares_by(values, positions), positions, len(pools))
            places, values = coarsened(totals.flat(table, states), table.coarsening)
            yield Addition(
                places, pools.searchsorted(pooled(table, places)).clip(max=len(pools) - 1), values, factors
            )

    def _donors_for(self, table: Table) -> list[_Donors]:
        stock, rules, (own, history) = self._stock, self._past.rules, self._totals
        both = [rules.kinds_in(self._past.tables, table, cases) for cases in (stock.cases, self._cases)]
        # Few of the possible kinds occur.
        occurring, positions = compact(np.concatenate(both))
        kinds, wanted = np.split(positions, [len(both[0])])
        size = len(occurring)
        labelled, earlier, unlabelled = (
            sums_by(counts, kinds, size)
            for counts in (stock.labelled, stock.past_labelled, stock.waiting + stock.censored)
        )
        wanted, silent = (
            sums_by(self._weights[:, self._cells[part]] * self._shares[part], wanted[part], size)
            for part in (slice(self._labelled), slice(self._labelled, None))
        )
        prior = np.minimum(earlier, PRIOR_LABELS)
        borrowed = wanted * prior / np.maximum(labelled + prior, TINY)
        # Even within a kind, late labels may differ from early ones. Finished history has both, so what is to
        # come makes up the difference between it and the range's early ones.
        late = (
            np.minimum(labelled + wanted[TO_COME], _MOST_TILT * wanted[TO_COME])
            * earlier
            / (earlier + PRIOR_LABELS)
        )
        borrowed += (late - borrowed[0]).clip(0) * self._tilts[:, None] * (labelled > 0)
        borrowed = np.minimum(borrowed, wanted + labelled)
        return [
            _Donors(totals, states, occurring, weights / np.maximum(cases, 1))
            for totals, states, weights, cases in (
                (own, (LABELLED,), wanted - borrowed, labelled),
                (history, (LABELLED,), borrowed, earlier),
                (own, (OVERDUE, PENDING), silent, unlabelled),
            )
            if totals is not None and weights.any()
        ]
