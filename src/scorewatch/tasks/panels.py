"""The data that a task gives the page to draw."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from scorewatch.counts.scope import Scope
from scorewatch.results import CalibrationBin
from scorewatch.stats.arrays import Array
from scorewatch.tasks.histograms import Histograms


@dataclass(frozen=True)
class MatrixCell:
    """`count` is None while it cannot be known. `is_right` is None where several classes are added up."""

    count: float | None
    is_right: bool | None
    name: str = ""


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix, by (actual, predicted)."""

    classes: list[str]
    cells: list[list[MatrixCell]]


class PlottedCurve(Struct):
    """The positives and negatives flagged as the threshold falls. The last are all of them."""

    name: str
    tp: list[int]
    fp: list[int]


class CurvePanel(Struct):
    """Only a binary model has `thresholds`. `logged` is the (tp, fp) of its own decisions."""

    curves: list[PlottedCurve]
    thresholds: list[float] = []
    logged: tuple[int, int] | None = None
    threshold: float | None = None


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


def thinned(tp: Array, fp: Array, most: int) -> Array:
    """The positions of points evenly spaced along the two curves, with both ends."""
    if len(tp) <= most:
        return np.arange(len(tp))
    precision = tp / np.maximum(tp + fp, 1)
    travelled = tp / max(tp[-1], 1) + fp / max(fp[-1], 1) + np.abs(np.diff(precision, prepend=0)).cumsum()
    spaced = travelled.searchsorted(np.linspace(travelled[0], travelled[-1], most - 1)[:-1])
    return np.union1d(spaced, [len(tp) - 1])
