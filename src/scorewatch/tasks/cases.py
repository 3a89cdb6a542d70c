"""What the correction for missing labels asks of a task. See `counts.cases`.

A task that says nothing gets these rules: one decision, and its outcomes as the results.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scorewatch.counts.cases import FAMILIES, NO_LEVEL, Cases, CaseTables, marked, pooled, size_of_kind
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array
from scorewatch.stats.exact_sums import DIGITS, PLACES, digits_of
from scorewatch.stats.grid import DELAY_BINS


class Count(NamedTuple):
    """Add `values`, or 1, at these flat indices of a table. `rows` says whose each is, if not one a row.

    For an exact table, a task gives floats and leaves the last axis out of the indices. See `in_digits`.
    """

    table: Table
    indices: Array | int
    values: Array | None = None
    rows: Array | None = None


def in_digits(count: Count, most: int = DIGITS, *, is_wide: bool = False) -> Count:
    """As it is stored."""
    table, indices, numbers, rows = count
    if not table.is_exact or numbers is None:
        return count
    places, digits = digits_of(numbers, most, is_wide=is_wide)
    owners = np.tile(np.arange(len(numbers)) if rows is None else rows, most)
    return Count(table, (indices * PLACES + places).ravel(), digits.ravel(), owners)


class CaseRules:
    # The names of the first codes, where they are classes as decisions and as results; and that of
    # `missing_label`.
    classes: tuple[str, ...] = ()
    presumed: int | None = None
    # The metrics that `extremes` does not bound.
    unbounded: tuple[str, ...] = ()

    def kinds(self, cases: Cases) -> Array:
        """The cases of one kind must be much alike in the tables that are split, however late they come."""
        return cases.result

    def kinds_in(self, tables: CaseTables, table: Table, cases: Cases) -> Array:
        if table in tables.by_pair:
            return np.asarray(cases.decision * FAMILIES + self.families(cases))
        return self.kinds(cases)

    def kept_by_kind(self, counts: list[Count]) -> list[Count]:
        """The split tables' counts, as they are stored by kind. Means come of them, so they may be rough."""
        return list(map(in_digits, counts))

    def decision_name(self, code: int) -> str:
        return self.classes[code]

    def families(self, cases: Cases) -> Array:
        """Results that tend to grow common or rare together, such as all wrong answers."""
        return cases.result

    def sizes(self, cases: Cases) -> Array | None:
        """Of the errors, in any unit, if they have sizes that tend to grow or shrink together."""
        return None

    def implied(self, cases: Cases) -> list[Count]:
        """What labelled cases add to the tables that are not split."""
        return []

    def extremes(self, cases: Cases) -> list[list[Count]]:
        """What unlabelled cases would add, at each extreme of how they could turn out. Empty if none is."""
        return []

    def known_without(self, silent: int) -> tuple[str, ...]:
        """The metrics and outcomes that need no label of one class."""
        return ()

    def looks_censored(self, cases: Cases, labels: Array, predictions: Array) -> bool:
        """Whether acting on a decision seems to keep its outcome from showing, where one class is silent.

        `predictions` are weighted by the share of their decision's labels that is due.
        """
        return False

    def made_up_amounts(self, expected: Totals) -> Callable[[Table], tuple[Array, Array]] | None:
        """What the predictions with no label add to each table by amount, as places and values.

        Without it, the correction moves each metric by amount as far as it moves the plain one.
        """
        return None

    def as_meant(self, snapshot: Snapshot) -> Snapshot:
        """Without the labels that have turned out to mean "no label". See `counts.unlabelling`."""
        return snapshot


def case_counts(
    tables: CaseTables, rules: CaseRules, cases: Cases, counts: list[Count], delay_bins: Array | None
) -> list[Count]:
    """What some rows add to the tables of cases, from what they add to the task's own."""
    pairs = cases.decision * tables.pairs.shape[1] + cases.result
    added, has_level = [Count(tables.pairs, pairs)], cases.level != NO_LEVEL
    if has_level.any():
        rows = None if has_level.all() else np.flatnonzero(has_level)
        places = pairs * tables.levels.shape[2] + cases.level
        added.append(Count(tables.levels, places if rows is None else places[rows], rows=rows))
    if delay_bins is not None:
        added.append(Count(tables.delays, pairs * DELAY_BINS + delay_bins))
    for table, index, values, owners in rules.kept_by_kind(
        [own for own in counts if own.table in tables.split]
    ):
        kinds, split = rules.kinds_in(tables, table, cases), tables.by_kind(table)
        if table.pooling:
            index = pooled(table, index)
        elif (width := table.coarsening) > 1:
            index = index // width * width + width // 2
        starts = (kinds if owners is None else kinds[owners]) * size_of_kind(table)
        added.append(Count(split, starts + index, values, owners))
    return added


def marked_counts(counts: list[Count], mark: str, is_marked: Array) -> list[Count]:
    """The same counts again, of the marked rows alone."""
    found = []
    for table, index, values, owners in counts:
        kept = np.flatnonzero(is_marked if owners is None else is_marked[owners])
        index = index if isinstance(index, int) else index[kept]
        rows = kept if owners is None else owners[kept]
        found.append(Count(marked(table, mark), index, None if values is None else values[kept], rows))
    return found
