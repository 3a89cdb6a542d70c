"""What one model counts, as plain data. Its task draws this up, and each snapshot carries it."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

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

    @property
    def delay(self) -> Table:
        """By (outcome, delay bin)."""
        return _delay_table(len(self.outcomes))

    @property
    def tables(self) -> tuple[Table, ...]:
        return EVENTS, self.delay, *self.own_tables


@cache
def _delay_table(outcomes: int) -> Table:
    return Table("delay", (outcomes, DELAY_BINS))
