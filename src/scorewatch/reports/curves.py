"""What a binary model's scores show beyond single numbers: curves, calibration, and their distribution."""

from datetime import datetime

import numpy as np
from msgspec import Struct

from scorewatch.engine.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.reports.scope import Query, as_datetime, scope_of
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import flagged_from_top
from scorewatch.tasks.binary import CALIBRATION, DECILES, Binary


class CalibrationBin(Struct):
    """The scores above `low`, up to `high`."""

    low: float
    high: float
    count: int
    mean_score: float
    positive_rate: float


class Curves(Struct):
    """Element i of each list is for the decision `score >= thresholds[i]`. The thresholds fall.

    The ROC curve is `recall` against `false_positive_rate`; the other, `precision` against `recall`.
    """

    model: str
    start: datetime
    end: datetime
    thresholds: list[float] = []
    tp: list[int] = []
    fp: list[int] = []
    fn: list[int] = []
    tn: list[int] = []
    precision: list[float | None] = []
    recall: list[float | None] = []
    false_positive_rate: list[float | None] = []
    calibration: list[CalibrationBin] = []
    notes: list[str] = []


def curves_of(snapshot: Snapshot, query: Query) -> Curves:
    scope, task = scope_of(snapshot, query), snapshot.task
    curves = Curves(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), notes=[*snapshot.notes])
    if task is not None and not isinstance(task, Binary):
        raise InvalidQuery(
            f"curves are for binary models, and {shown(snapshot.model)} is {task.name}: ask for its report"
        )
    if task is not None and task.awaits_silent_class(scope.totals):
        # Pending predictions would pass for a model that is never wrong about the silent class.
        scope = scope.settled
        curves.start, curves.end = as_datetime(scope.start), as_datetime(scope.end)
        curves.notes.append(
            "One class gets no labels (missing_label), so the curves are of settled predictions."
        )
    if task is None or not len((sketch := task.sketch(scope.totals)).bins):
        curves.notes.append("No prediction in this range has both a score and a label.")
        return curves
    fp, tp = (flagged.astype(np.int64) for flagged in flagged_from_top(sketch))
    curves.thresholds = task.grid.lower_edges(sketch.bins[::-1]).tolist()
    curves.tp, curves.fp, curves.fn, curves.tn = (
        counts.tolist() for counts in (tp, fp, tp[-1] - tp, fp[-1] - fp)
    )
    curves.precision = _shares(tp, tp + fp)
    curves.recall = _shares(tp, tp[-1])
    curves.false_positive_rate = _shares(fp, fp[-1])
    curves.calibration = [
        CalibrationBin(
            decile / DECILES, (decile + 1) / DECILES, round(count), scores / count, positives / count
        )
        for decile, (count, positives, scores) in enumerate(scope.totals.dense(CALIBRATION).tolist())
        if count
    ]
    return curves


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    shares: list[float | None] = (parts / wholes).tolist() if np.all(wholes) else [None] * len(parts)
    return shares
