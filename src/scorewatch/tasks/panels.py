"""The data that a task gives the page to draw."""

import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.counts.scope import Scope
from scorewatch.results import CalibrationBin, Report
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import Sketch, flagged_from_top
from scorewatch.tasks.histograms import Histograms

MOST_CLASS_CURVES, _POINTS_A_CLASS = 10, 300
_MOST_WRAPPED_COLUMNS = 3
_HEAD_CHARACTERS = 140
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class MatrixCell:
    """`count` is None while it cannot be known. `is_right` is None where several classes are added up."""

    count: float | None
    is_right: bool | None
    name: str = ""


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix, by (actual, predicted). `note` says which classes it has, if not all."""

    classes: list[str]
    cells: list[list[MatrixCell]]
    note: str = ""

    @property
    def keys(self) -> list[str]:
        """Letters to head the columns with, where the names would not fit side by side. Else none."""
        widest = max(map(len, self.classes))
        fits = len(self.classes) <= _MOST_WRAPPED_COLUMNS or widest * len(self.classes) <= _HEAD_CHARACTERS
        return [] if fits else list(ascii_uppercase[: len(self.classes)])


class PlottedCurve(Struct):
    """The positives and negatives flagged as the threshold falls. The last are all of them."""

    name: str
    tp: list[int]
    fp: list[int]


class CorrectedCurve(Struct):
    """What a binary model's curve should become once the labels are in, at the same thresholds."""

    tp: list[float]
    fp: list[float]
    positives: float
    negatives: float
    costs: list[float] = []


class CurvePanel(Struct):
    """Only a binary model has `thresholds`. `logged` is the (tp, fp) of its own decisions."""

    curves: list[PlottedCurve]
    thresholds: list[float] = []
    logged: tuple[int, int] | None = None
    corrected: CorrectedCurve | None = None
    # Of a prediction, at each threshold and as logged.
    costs: list[float] = []
    logged_cost: float | None = None
    cheapest: float | None = None
    warnings: list[str] = []


class Tolerance(Struct):
    """The share of predictions whose error is within each size. `metrics` are the keys that sum it up."""

    sizes: list[float]
    shares: list[float]
    metrics: list[str]


@dataclass(frozen=True)
class ScorePanels:
    """What the scores of labelled predictions show."""

    # Not the one asked for, if that waits for a class that gets no labels.
    scope: Scope
    spread_title: str
    spread: Histograms
    curves: CurvePanel | None
    calibration: list[CalibrationBin]
    # What a score is the probability of, such as "positive".
    outcome: str
    tolerance: Tolerance | None = None


class TaskPanels(NamedTuple):
    matrix: Matrix | None = None
    scores: ScorePanels | None = None


def natural_order(name: str) -> tuple[list[str | float], str]:
    """A sort key that reads the numbers in a name as numbers.

    >>> sorted(["10", "-1", "2", "0.25", "0.5", "v1.10", "v1.9"], key=natural_order)
    ['-1', '0.25', '0.5', '2', '10', 'v1.9', 'v1.10']
    """
    parts = ["", name, ""] if _DECIMAL.fullmatch(name) else re.split("([0-9]+)", name)
    return [float(part) if place % 2 else part.casefold() for place, part in enumerate(parts)], name


def commonest_mistake(report: Report, actual: str) -> tuple[str, int] | None:
    """The class that `actual` is most often taken for, and how often."""
    mistakes = [(name, count) for name, count in report.confusion.get(actual, {}).items() if name != actual]
    return max(mistakes, key=lambda own: own[1], default=None)


def plotted_curve(name: str, sketch: Sketch) -> PlottedCurve:
    """Of one class against the rest."""
    fp, tp = (flagged.round().astype(np.int64) for flagged in flagged_from_top(sketch))
    kept = thinned(tp, fp, _POINTS_A_CLASS)
    return PlottedCurve(name, tp[kept].tolist(), fp[kept].tolist())


def thinned(tp: Array, fp: Array, most: int) -> Array:
    """The positions of points evenly spaced along the two curves, with both ends."""
    if len(tp) <= most:
        return np.arange(len(tp))
    precision = tp / np.maximum(tp + fp, 1)
    travelled = tp / max(tp[-1], 1) + fp / max(fp[-1], 1) + np.abs(np.diff(precision, prepend=0)).cumsum()
    spaced = travelled.searchsorted(np.linspace(travelled[0], travelled[-1], most - 1)[:-1])
    return np.union1d(spaced, [len(tp) - 1])
