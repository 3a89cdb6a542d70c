"""The histogram of each prediction's highest score, for the tasks that have several.

It has two sides, such as wrong and right. A case knows only the band of its score, which is its level.
"""

import numpy as np

from scorewatch.counts.cases import NO_LEVEL, Cases
from scorewatch.counts.schema import Scores
from scorewatch.counts.tables import LABELLED, Table
from scorewatch.counts.totals import OVERDUE, PENDING, Cells, Totals
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import ScoreGrid
from scorewatch.tasks.cases import Count

BINS_A_LEVEL = 128


def top_scores(grid: ScoreGrid) -> Scores:
    return Scores(Table("top_scores", (2, grid.size), amount_digits=0), grid, "Highest score")


def implied_scores(grid: ScoreGrid, cases: Cases, sides: Array) -> Count:
    """What some cases add to it, each at the start of its band."""
    rows = np.flatnonzero(cases.level != NO_LEVEL)
    return Count(top_scores(grid).table, (sides * grid.size + cases.level * BINS_A_LEVEL)[rows], rows=rows)


def top_cells(table: Table, totals: Totals) -> Cells:
    """The cases that are made up in a band are spread over the scores of its unlabelled predictions."""
    if not totals.is_expected:
        return totals.cells(table)
    labelled = totals.observed.dense(table, LABELLED)
    added = (totals.dense(table) - labelled).reshape(2, -1, BINS_A_LEVEL).sum(axis=2, keepdims=True).clip(0)
    waiting = totals.observed.last_axis(table, OVERDUE, PENDING).reshape(-1, BINS_A_LEVEL)
    counts = labelled + (added * waiting / waiting.sum(axis=1, keepdims=True).clip(1)).reshape(table.shape)
    return Cells(counts.nonzero(), counts[counts.nonzero()])
