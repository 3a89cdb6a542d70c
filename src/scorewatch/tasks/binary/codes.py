"""Whether decisions and labels were spelled -1 or 0. Both are one class here, but often not to the sender.

The spelling is kept in the spare bits of a held decision and a held label, to be counted and taken back
with them. This is stored format. Read held columns through `decisions_of` and `actuals_of`.
"""

import numpy as np

from scorewatch.counts.tables import Table
from scorewatch.intake.batches import Predictions
from scorewatch.intake.names import Names
from scorewatch.stats.arrays import Array
from scorewatch.tasks.cases import Count

# How a decision or a label spelled the class that -1 stands for. NEITHER is any other class, or none.
NEITHER, MINUS_ONE, OTHERWISE = range(3)
# By (decision's spelling, label's spelling).
CODES = Table("codes", (3, 3), amount_digits=0)
# The decisions that no threshold made. Formats 1 and 2 have none of it.
LOGGED = Table("logged_decisions", (1,), amount_digits=0)
_IS_LOGGED = 16


def _is_spelled(names: Names, number: int) -> Array:
    return names.translate([name.strip().removesuffix(".0") == str(number) for name in names.values], False)


def held_decisions(decisions: Array, batch: Predictions, is_logged: Array) -> Array:
    """Above two low bits, a decision holds its spelling plus 1. An older one holds 0, and is not counted."""
    if batch.revision < 2:
        return decisions
    spelling: Array | int = NEITHER
    if batch.predicted is not None:
        # True and False leave no doubt, so only a 0 can clash with a -1.
        spelling = MINUS_ONE * _is_spelled(batch.predicted, -1) + OTHERWISE * _is_spelled(batch.predicted, 0)
    held: Array = decisions + 4 * (spelling + 1) + _IS_LOGGED * (is_logged & (batch.revision > 2))
    return held.astype(np.int8)


def held_labels(actuals: Array, names: Names, revision: int, *, is_class: bool) -> Array:
    """A label that was spelled -1 is held 2 lower, or 4 lower if it may turn out to be no label.

    `is_class` says that the settings name -1.
    """
    lower = 0 if revision < 2 else 2 if revision == 2 or is_class else 4
    return actuals - lower * _is_spelled(names, -1).astype(np.int8)


def may_be_no_label(held: Array) -> Array:
    return held < -2


def logged_count(held: Array) -> Count:
    rows = np.flatnonzero(held & _IS_LOGGED)
    return Count(LOGGED, np.zeros(len(rows), np.int64), rows=rows)


def decisions_of(held: Array) -> Array:
    return held & 3


def actuals_of(held: Array) -> Array:
    return held & 1


def code_count(decisions: Array, labels: Array | None, class_of_minus_one: int) -> Count:
    """Of held decisions and labels."""
    cells = 3 * ((decisions >> 2 & 3).astype(np.int64) - 1)
    if labels is not None:
        cells += MINUS_ONE * (labels < 0) + OTHERWISE * (labels == class_of_minus_one)
    rows = np.flatnonzero(cells >= 0) if (cells < 0).any() else None
    return Count(CODES, cells if rows is None else cells[rows], rows=rows)
