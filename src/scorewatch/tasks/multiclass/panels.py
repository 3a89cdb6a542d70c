"""What the page draws of a multiclass model."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.results import CalibrationBin, Report
from scorewatch.stats.arrays import Array
from scorewatch.stats.classes import one_against_rest
from scorewatch.stats.drift import DECILES
from scorewatch.stats.grid import PROBABILITIES, logistic
from scorewatch.tasks.base import Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.classes import class_order
from scorewatch.tasks.histograms import histograms_of
from scorewatch.tasks.multiclass.tables import AUC_SUPPORT, OUTCOMES, RANKS, RIGHT, WRONG, class_score_table
from scorewatch.tasks.panels import (
    MOST_CLASS_CURVES,
    CurvePanel,
    Matrix,
    MatrixCell,
    ScorePanels,
    commonest_mistake,
    natural_order,
    plotted_curve,
)

_MOST_CLASSES = 14


def _in_order(task: Task, names: Iterable[str]) -> list[str]:
    """The order of the `classes` setting, and else that of the names, with numbers as numbers."""
    order = class_order(task.settings)
    return sorted(names, key=lambda name: (order(name)[0], natural_order(name)))


def _worst_classes(report: Report) -> list[str]:
    """Those whose recall is most surely low, each followed by the class that it is most often taken for."""
    names: list[str] = []
    for name in sorted(report.confusion, key=lambda own: report.classes[own]["recall"].high or 1):
        mistake = commonest_mistake(report, name)
        names += [name, mistake[0]] if mistake else [name]
    return list(dict.fromkeys(names))[:_MOST_CLASSES]


def matrix(task: Task, report: Report) -> Matrix:
    involved = {name for actual, row in report.confusion.items() for name in (actual, *row)}
    is_whole = len(involved) <= _MOST_CLASSES + 1
    classes = _in_order(task, involved if is_whole else _worst_classes(report))
    place = {name: position for position, name in enumerate(classes)}
    rest = len(classes)
    if len(involved) > rest:
        classes.append(f"{len(involved) - rest:,} others")
    counts = Counter[tuple[int, int]]()
    for actual, row in report.confusion.items():
        for predicted, amount in row.items():
            counts[place.get(actual, rest), place.get(predicted, rest)] += amount
    places = range(len(classes))
    cells = [
        [
            MatrixCell(counts[row, column], None if row == column == rest else row == column)
            for column in places
        ]
        for row in places
    ]
    note = "" if is_whole else "The classes with the worst recall, and what they are taken for"
    return Matrix(classes, cells, note)


def score_panels(task: Task, scope: Scope) -> ScorePanels | None:
    top = task.schema.scores
    assert top is not None
    (right, bins), counts = scope.totals.cells(top.table)
    by_outcome = {
        (OUTCOMES[own].title, OUTCOMES[own].tone): (bins[right == own], counts[right == own])
        for own in (RIGHT, WRONG)
    }
    if (spread := histograms_of(top.grid, by_outcome, top.title)) is None:
        return None
    curves, calibration = (
        _class_curves(task, scope),
        _calibration(right, bins, counts) if top.grid is PROBABILITIES else [],
    )
    return ScorePanels(scope, "Confidence when right and wrong", spread, curves, calibration, "right")


def _calibration(right: Array, bins: Array, counts: Array) -> list[CalibrationBin]:
    scores = logistic(PROBABILITIES.logits(bins + 0.5))
    deciles = np.minimum(scores * DECILES, DECILES - 1).astype(np.int64)
    sums = (np.bincount(deciles, counts * part, DECILES).tolist() for part in (1, scores, right))
    return [
        CalibrationBin(decile / DECILES, (decile + 1) / DECILES, round(count), total / count, hits / count)
        for decile, (count, total, hits) in enumerate(zip(*sums, strict=True))
        if count
    ]


def _class_curves(task: Task, scope: Scope) -> CurvePanel | None:
    """Each of the commonest classes against the rest."""
    support = scope.totals.dense(AUC_SUPPORT)
    if support.sum() < scope.totals.cells(RANKS).values.sum():
        return None
    table = class_score_table(grid_of(task.settings))
    busiest = np.argsort(-support, kind="stable")[:MOST_CLASS_CURVES].tolist()
    codes = {task.classes[code]: code for code in busiest if support[code]}
    curves = []
    for name in _in_order(task, codes):
        code = codes[name]
        sketch = one_against_rest(*scope.totals.cells_at(table, code), support[code], support.sum())
        curves.append(plotted_curve(name, sketch))
    return CurvePanel(curves) if curves else None
