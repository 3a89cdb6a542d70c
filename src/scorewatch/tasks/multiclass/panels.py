"""What the page draws of a multiclass model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import Totals
from scorewatch.results import Report
from scorewatch.stats.classes import one_against_rest
from scorewatch.stats.grid import PROBABILITIES
from scorewatch.tasks.base import Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.classes import class_order, labelled_scope
from scorewatch.tasks.histograms import by_side
from scorewatch.tasks.multiclass.metrics import named_confusion
from scorewatch.tasks.multiclass.tables import AUC_SUPPORT, OUTCOMES, RANKS, RIGHT, WRONG, class_score_table
from scorewatch.tasks.panels import (
    CurvePanel,
    Matrix,
    MatrixCell,
    ScorePanels,
    calibration_of,
    class_curves,
    commonest_mistakes,
    natural_order,
)
from scorewatch.tasks.top_scores import top_cells, top_scores

_MOST_CLASSES = 14


def _order(task: Task) -> Callable[[str], Any]:
    """The order of the `classes` setting, and else that of the names, with numbers as numbers."""
    order = class_order(task.settings)
    return lambda name: (order(name)[0], natural_order(name))


def _worst_classes(report: Report, mistakes: dict[str, tuple[str, float]]) -> list[str]:
    """Those whose recall is most surely low, each followed by the class that it is most often taken for."""
    names: list[str] = []
    for name in sorted(report.confusion, key=lambda own: report.classes[own]["recall"].high or 1):
        names += [name, mistakes[name][0]] if name in mistakes else [name]
    return list(dict.fromkeys(names))[:_MOST_CLASSES]


def matrix(task: Task, report: Report, expected: Totals | None) -> Matrix:
    confusion = named_confusion(task, expected) if expected else report.confusion
    mistakes = commonest_mistakes(confusion)
    involved = {name for actual, row in confusion.items() for name in (actual, *row)}
    is_whole = len(involved) <= _MOST_CLASSES + 1
    classes = sorted(involved if is_whole else _worst_classes(report, mistakes), key=_order(task))
    place = {name: position for position, name in enumerate(classes)}
    rest = len(classes)
    if len(involved) > rest:
        classes.append(f"{len(involved) - rest:,} others")
    counts, seen = np.zeros((2, rest + 1, rest + 1))
    for sums, source in ((counts, confusion), (seen, report.confusion)):
        for actual, row in source.items():
            for predicted, amount in row.items():
                sums[place.get(actual, rest), place.get(predicted, rest)] += amount

    def cell(row: int, column: int) -> MatrixCell:
        is_right = None if row == column == rest else row == column
        return MatrixCell(
            counts[row, column].item(), is_right, "", int(seen[row, column]) if expected else None
        )

    cells = [[cell(row, column) for column in range(len(classes))] for row in range(len(classes))]
    note = "" if is_whole else "The classes with the worst recall, and what they are taken for"
    return Matrix(classes, cells, note, mistakes)


def score_panels(task: Task, asked: Scope, expected: Totals | None) -> ScorePanels | None:
    scope = asked if expected else labelled_scope(asked)
    totals, top = expected or scope.totals, top_scores(grid_of(task.settings))
    (right, bins), counts = cells = top_cells(top.table, totals)
    sides = {own: (OUTCOMES[own].title, OUTCOMES[own].tone) for own in (RIGHT, WRONG)}
    if (spread := by_side(top, cells, sides)) is None:
        return None
    curves = _class_curves(task, totals)
    calibration = calibration_of(right, bins, counts) if top.grid is PROBABILITIES else []
    return ScorePanels(scope, "Confidence when right and wrong", spread, curves, calibration, "right")


def _class_curves(task: Task, totals: Totals) -> CurvePanel | None:
    support = totals.dense(AUC_SUPPORT)
    if support.sum() < totals.cells(RANKS).values.sum() * (1 - 1e-9):
        return None
    table = class_score_table(grid_of(task.settings))
    return class_curves(
        task.classes,
        support,
        lambda code: one_against_rest(*totals.cells_at(table, code), support[code], support.sum()),
        _order(task),
    )
