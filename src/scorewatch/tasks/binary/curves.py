"""What a binary model's scores show beyond single numbers: curves, calibration, and their distribution."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewatch.counts.scope import Scope, as_datetime
from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.results import CalibrationBin, CorrectedCurves, Curves
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import Sketch, flagged_from_top
from scorewatch.stats.grid import ScoreGrid, thresholds_of
from scorewatch.tasks.binary.metrics import labelled_sketch
from scorewatch.tasks.binary.tables import CALIBRATION, DECILES


def curves_in(asked: Scope, scope: Scope, scores: Table, grid: ScoreGrid, totals: Totals | None) -> Curves:
    """`scope` is the part of what was `asked` for whose labels can be used. `totals` are corrected."""
    expected = None if totals is None else labelled_sketch(totals, scores)
    snapshot, sketch = scope.snapshot, labelled_sketch(scope.totals, scores)
    curves = Curves(snapshot.model, as_datetime(scope.start), as_datetime(scope.end), notes=[*snapshot.notes])
    if expected is not None and len(expected.bins):
        curves.corrected = CorrectedCurves(
            **_columns(expected, sketch.bins if len(sketch.bins) else expected.bins, grid)
        )
    if scope is not asked:
        curves.notes.append(
            "One class gets no labels (missing_label), so the curves are of settled predictions."
        )
    if not len(sketch.bins):
        curves.notes.append("No prediction in this range has both a score and a label.")
        return curves
    whole = sketch._replace(
        negatives=sketch.negatives.astype(np.int64), positives=sketch.positives.astype(np.int64)
    )
    curves = replace(curves, **_columns(whole, sketch.bins, grid))
    curves.calibration = [
        CalibrationBin(
            decile / DECILES, (decile + 1) / DECILES, round(count), total / count, positives / count
        )
        for decile, (count, positives, total) in enumerate(scope.totals.dense(CALIBRATION).tolist())
        if count
    ]
    return curves


def _columns(sketch: Sketch, bins: Array, grid: ScoreGrid) -> dict[str, list[Any]]:
    """With a threshold at each of these bins, from the highest down."""
    above = len(sketch.bins) - sketch.bins.searchsorted(bins[::-1])
    fp, tp = (np.append(0, flagged)[above] for flagged in flagged_from_top(sketch))
    negatives, positives = sketch.negatives.sum(), sketch.positives.sum()
    counts = {"tp": tp, "fp": fp, "fn": (positives - tp).clip(0), "tn": (negatives - fp).clip(0)}
    return {name: own.tolist() for name, own in counts.items()} | {
        "thresholds": thresholds_of(grid, bins)[::-1].tolist(),
        "precision": _shares(tp, tp + fp),
        "recall": _shares(tp, positives),
        "false_positive_rate": _shares(fp, negatives),
    }


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    shares = (parts / np.maximum(wholes, 1e-300)).clip(0, 1).astype(object)
    shares[np.broadcast_to(wholes <= 0, shares.shape)] = None
    return list(shares)
