"""What one model counts, as plain data. Its task draws this up, and each snapshot carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from scorewatch.counts.amounts import SPREAD, histogram_table, trend_table, weighted
from scorewatch.counts.cases import AUDIT, CENSORED, CaseTables, case_tables, marked
from scorewatch.counts.tables import EVENTS, Table
from scorewatch.stats.grid import DELAY_BINS, ScoreGrid


class Outcome(NamedTuple):
    """One way in which a prediction can turn out. Its labels may come at a speed of their own."""

    # Of its counter, which several outcomes may share.
    name: str
    # Its name and colour in a plot.
    title: str
    tone: str
    # Its counter is exported from the start, and not only once it has occurred.
    is_usual: bool = True


class Scores(NamedTuple):
    """The histogram of each prediction's one score. The table's last axis is the bin of the grid."""

    table: Table
    grid: ScoreGrid
    # What an axis calls one, and what a message calls several.
    title: str = "Score"
    plural: str = "scores"


@dataclass(frozen=True)
class Schema:
    task: str
    outcomes: tuple[Outcome, ...]
    own_tables: tuple[Table, ...]
    scores: Scores | None = None
    # By code.
    classes: tuple[str, ...] = ()
    own_cases: CaseTables | None = None
    # `outcomes` is a grid with so many rows, one a decision. The last stands for all further decisions.
    decisions: int = 1
    # The settings that stored counts depend on, each in a form that is equal if they still hold.
    meaning: Mapping[str, object] = field(default_factory=dict, hash=False)

    @cached_property
    def cases(self) -> CaseTables:
        """Unless the task has its own, a case's result is its outcome, and every table is split by that."""
        return self.own_cases or case_tables(1, len(self.outcomes), 1, self.own_tables, len(self.outcomes))

    @property
    def delay(self) -> Table:
        """By (outcome, delay bin)."""
        return delay_table(len(self.outcomes))

    @property
    def amounts(self) -> Table:
        return histogram_table(len(self.outcomes))

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        twins = (weighted(table) for table in (EVENTS, *self.own_tables) if table.amount_digits)
        of_amounts = self.amounts, trend_table(len(self.outcomes)), SPREAD, *twins
        plain = EVENTS, self.delay, *self.own_tables, *self.cases.added, *of_amounts
        return *plain, *(marked(table, mark) for mark in (CENSORED, AUDIT) for table in plain)


@cache
def delay_table(outcomes: int) -> Table:
    return Table("delay", (outcomes, DELAY_BINS))
