"""The data that a task gives the page to draw. It is of the corrected counts, where there are any."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.counts.scope import Scope
from scorewatch.results import CalibrationBin
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import Sketch, flagged_from_top
from scorewatch.stats.drift import DECILES
from scorewatch.stats.grid import PROBABILITIES, logistic
from scorewatch.tasks.histograms import Histograms

_MOST_CLASS_CURVES, _POINTS_A_CLASS = 10, 300
_MOST_WRAPPED_COLUMNS = 3
_HEAD_CHARACTERS = 140
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class MatrixCell:
    """`count` is None while it cannot be known. `is_right` is None where several classes are added up."""

    count: float | None
    is_right: bool | None
    name: str = ""
    # On the labels so far, where `count` is corrected.
    seen: int | None = None


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix, by (actual, predicted). `note` says which classes it has, if not all."""

    classes: list[str]
    cells: list[list[MatrixCell]]
    note: str = ""
    # By class, the one that it is most often taken for, and in what share of its cases.
    mistakes: dict[str, tuple[str, float]] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        """Letters to head the columns with, where the names would not fit side by side. Else none."""
        widest = max(map(len, self.classes))
        fits = len(self.classes) <= _MOST_WRAPPED_COLUMNS or widest * len(self.classes) <= _HEAD_CHARACTERS
        return [] if fits else list(ascii_uppercase[: len(self.classes)])


class PlottedCurve(Struct):
    """The positives and negatives flagged as the threshold falls, and how many there are of each."""

    name: str
    tp: list[float]
    fp: list[float]
    positives: float
    negatives: float


class CurvePanel(Struct):
    """Only a binary model has `thresholds`. `logged` is the (tp, fp) of its own decisions."""

    curves: list[PlottedCurve]
    thresholds: list[float] = []
    logged: tuple[float, float] | None = None
    # On the labels so far, where the one curve is corrected.
    observed: PlottedCurve | None = None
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
    """What the scores show beside the outcomes."""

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


def commonest_mistakes(confusion: Mapping[str, Mapping[str, float]]) -> dict[str, tuple[str, float]]:
    found = {}
    for actual, row in confusion.items():
        if wrong := [name for name in row if name != actual and row[name] >= 0.5]:
            name = max(wrong, key=row.__getitem__)
            found[actual] = name, row[name] / sum(row.values())
    return found


def calibration_of(outcomes: Array, bins: Array, counts: Array) -> list[CalibrationBin]:
    """From counts on the grid of probabilities. An outcome is 1 or 0."""
    scores = logistic(PROBABILITIES.logits(bins + 0.5))
    deciles = np.minimum(scores * DECILES, DECILES - 1).astype(np.int64)
    sums = [np.bincount(deciles, counts * part, DECILES) for part in (1, outcomes, scores)]
    return calibration_bins(np.transpose(sums))


def calibration_bins(sums: Array) -> list[CalibrationBin]:
    """From a row for each tenth of the scale: predictions, positives, and the sum of their scores."""
    return [
        CalibrationBin(decile / DECILES, (decile + 1) / DECILES, round(count), total / count, hits / count)
        for decile, (count, hits, total) in enumerate(sums.tolist())
        if count >= 0.5
    ]


def class_curves(
    names: list[str], support: Array, sketch_at: Callable[[int], Sketch], order: Callable[[str], Any]
) -> CurvePanel | None:
    """Each of the commonest classes against the rest. All but `order` go by the place in `names`."""
    commonest = np.argsort(-support, kind="stable")[:_MOST_CLASS_CURVES].tolist()
    places = {names[place]: place for place in commonest if support[place]}
    curves = [_plotted_curve(name, sketch_at(places[name])) for name in sorted(places, key=order)]
    return CurvePanel(curves) if curves else None


def _rising(flagged: Array) -> Array:
    """The correction may take more from a bin than it has, and a curve must not run backwards there."""
    middle = (np.maximum.accumulate(flagged) + np.minimum.accumulate(flagged[::-1])[::-1]) / 2
    return np.append(middle[:-1], flagged[-1]).clip(0, max(flagged[-1], 0))


def _plotted_curve(name: str, sketch: Sketch) -> PlottedCurve:
    fp, tp = (_rising(flagged).round().astype(np.int64) for flagged in flagged_from_top(sketch))
    kept = thinned(tp, fp, _POINTS_A_CLASS)
    return PlottedCurve(name, tp[kept].tolist(), fp[kept].tolist(), tp[-1].item(), fp[-1].item())


def thinned(tp: Array, fp: Array, most: int) -> Array:
    """The positions of points evenly spaced along the two curves, with both ends."""
    if len(tp) <= most:
        return np.arange(len(tp))
    precision = tp / np.maximum(tp + fp, 1)
    travelled = tp / max(tp[-1], 1) + fp / max(fp[-1], 1) + np.abs(np.diff(precision, prepend=0)).cumsum()
    spaced = travelled.searchsorted(np.linspace(travelled[0], travelled[-1], most - 1)[:-1])
    return np.union1d(spaced, [len(tp) - 1])
