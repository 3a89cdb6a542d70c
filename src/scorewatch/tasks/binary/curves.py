"""What a binary model's scores show beyond single numbers: curves, calibration, and their distribution."""

import numpy as np

from scorewatch.counts.scope import Scope, as_datetime
from scorewatch.counts.tables import Table
from scorewatch.results import CalibrationBin, Curves
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import flagged_from_top
from scorewatch.stats.grid import ScoreGrid, thresholds_of
from scorewatch.tasks.binary.metrics import labelled_sketch
from scorewatch.tasks.binary.tables import CALIBRATION, DECILES


def curves_in(asked: Scope, scope: Scope, scores: Table, grid: ScoreGrid) -> Curves:
    """`scope` is the part of what was `asked` for whose labels can be used."""
    snapshot = scope.snapshot
    curves = Curves(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), notes=[*snapshot.notes])
    if scope is not asked:
        curves.notes.append(
            "One class gets no labels (missing_label), so the curves are of settled predictions."
        )
    if not len((sketch := labelled_sketch(scope.totals, scores)).bins):
        curves.notes.append("No prediction in this range has both a score and a label.")
        return curves
    fp, tp = (flagged.astype(np.int64) for flagged in flagged_from_top(sketch))
    curves.thresholds = thresholds_of(grid, sketch.bins)[::-1].tolist()
    curves.tp, curves.fp, curves.fn, curves.tn = (
        counts.tolist() for counts in (tp, fp, tp[-1] - tp, fp[-1] - fp)
    )
    curves.precision = _shares(tp, tp + fp)
    curves.recall = _shares(tp, tp[-1])
    curves.false_positive_rate = _shares(fp, fp[-1])
    curves.calibration = [
        CalibrationBin(
            decile / DECILES, (decile + 1) / DECILES, round(count), total / count, positives / count
        )
        for decile, (count, positives, total) in enumerate(scope.totals.dense(CALIBRATION).tolist())
        if count
    ]
    return curves


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    shares: list[float | None] = (parts / wholes).tolist() if np.all(wholes) else [None] * len(parts)
    return shares
