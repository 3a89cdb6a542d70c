"""The confusion matrix as a grid of cells."""

from collections import Counter
from dataclasses import dataclass

from scorewatch.events import binary_spelling
from scorewatch.reports.scope import Scope
from scorewatch.results import Report
from scorewatch.tasks.binary import Binary

_MOST_CLASSES = 14
_OUTCOME_NAMES = {
    "tp": "true positives",
    "fn": "false negatives",
    "fp": "false positives",
    "tn": "true negatives",
}


@dataclass(frozen=True)
class Cell:
    """`count` is None while it cannot be known. `is_right` is None where several classes are added up."""

    count: int | None
    is_right: bool | None
    name: str = ""


@dataclass(frozen=True)
class Matrix:
    """By (actual, predicted)."""

    classes: list[str]
    cells: list[list[Cell]]


def side_names(task: Binary) -> tuple[str, str]:
    """Of the negative class and the positive one."""
    if binary_spelling(task.sides.positive) is True:
        return "negative", "positive"
    return task.sides.negative or "negative", task.sides.positive


def matrix_of(scope: Scope, report: Report) -> Matrix | None:
    task = scope.snapshot.task
    if not isinstance(task, Binary):
        return _of_classes(report) if report.confusion else None
    known = task.evaluate(scope.totals, brief=True).outcomes
    if not any(known.values()):
        return None
    cells = [
        [Cell(known.get(outcome), outcome[0] == "t", _OUTCOME_NAMES[outcome]) for outcome in row]
        for row in (("tp", "fn"), ("fp", "tn"))
    ]
    return Matrix(list(side_names(task)[::-1]), cells)


def _of_classes(report: Report) -> Matrix:
    involved = Counter[str]()
    for actual, row in report.confusion.items():
        involved[actual] += sum(row.values())
        involved.update(row)
    commonest = dict(involved.most_common(_MOST_CLASSES if len(involved) > _MOST_CLASSES + 1 else None))
    classes = [name for name in report.classes if name in commonest]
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
        [Cell(counts[row, column], None if row == column == rest else row == column) for column in places]
        for row in places
    ]
    return Matrix(classes, cells)
