"""The counts from which missing labels are made up for.

A *case* is a prediction in brief: its decision and the level of its score, which are known at once, and its
result, which the label brings. An unlabelled case has the result that `missing_label` gives it, or else 0.
Delays are kept by decision and result, and a task's other tables by *kind* of case, of which few occur.
Neither is kept by the other, which is what keeps these counts small.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from scorewatch.counts.tables import Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import DELAY_BINS

# The columns, and the fields of an event, that mark a prediction or its label. Marked rows are counted as
# any other, and again in tables of their own.
CENSORED, AUDIT = "censored", "audit"
NO_LEVEL = -1
# The most families of results that a task may have.
FAMILIES = 8


class Cases(NamedTuple):
    """As parallel columns."""

    decision: Array
    result: Array
    level: Array

    def where(self, chosen: Array) -> "Cases":
        return Cases(*(column[chosen] for column in self))


@dataclass(frozen=True)
class CaseTables:
    # By (decision, result); by those and delay bin; by those and level, for the cases that have one.
    pairs: Table
    delays: Table
    levels: Table
    # The task's tables that do not follow from the cases, and how many kinds they are split into.
    split: tuple[Table, ...] = ()
    kinds: int = 1
    # The three are among the task's own tables, and so need no counting.
    are_own: bool = False
    # Those of `split` whose kinds are the pairs of a decision and a family. Only a sparse one can be.
    by_pair: tuple[Table, ...] = ()

    def by_kind(self, table: Table) -> Table:
        if table in self.by_pair:
            return _by_kind(table, (self.pairs.shape[0], FAMILIES), self.pairs.class_axes[:1])
        return _by_kind(table, (self.kinds,), ())

    @property
    def added(self) -> tuple[Table, ...]:
        own = () if self.are_own else (self.pairs, self.delays, self.levels)
        return *own, *map(self.by_kind, self.split)


def case_tables(
    decisions: int,
    results: int,
    levels: int,
    split: tuple[Table, ...],
    kinds: int,
    *,
    axes: tuple[int, ...] = (),
    by_pair: tuple[Table, ...] = (),
) -> CaseTables:
    """`axes` says which of the decision and the result are classes."""
    return CaseTables(
        Table("cases", (decisions, results), class_axes=axes),
        Table("case_delays", (decisions, results, DELAY_BINS), class_axes=axes),
        Table("case_levels", (decisions, results, levels), class_axes=axes),
        split,
        kinds,
        by_pair=by_pair,
    )


def size_of_kind(table: Table) -> int:
    """How many places each kind has in a split table."""
    return table.size // table.shape[0] // table.pooling if table.pooling else table.size


def pooled(table: Table, places: Array | int) -> Array:
    """Where a table with `pooling` counts some of its places by kind."""
    return np.asarray(places // table.pooling % size_of_kind(table))


@cache
def _by_kind(table: Table, kinds: tuple[int, ...], class_axes: tuple[int, ...]) -> Table:
    if table.pooling:
        table = replace(table, shape=(size_of_kind(table),), class_axes=())
    axes = *class_axes, *(axis + len(kinds) for axis in table.class_axes)
    return replace(table, name=f"{table.name}_by_kind", shape=(*kinds, *table.shape), class_axes=axes)


@cache
def marked(table: Table, mark: str) -> Table:
    """The part of a table that is of marked rows."""
    return replace(table, name=f"{mark}_{table.name}")
