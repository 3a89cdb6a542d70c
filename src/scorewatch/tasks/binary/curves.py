"""What a binary model's scores show beyond single numbers: curves, calibration, and their distribution."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewatch.counts.scope import Scope, as_datetime
from scorewatch.counts.totals import Totals
from scorewatch.results import CorrectedCurves, Curves
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion
from scorewatch.stats.curves import Sketch, flagged_from_top
from scorewatch.stats.grid import ScoreGrid, thresholds_of
from scorewatch.tasks.amounts import View, weighted_reader
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.costs import add_costs, amounts_for_costs, prices_of
from scorewatch.tasks.binary.metrics import labelled_sketch
from scorewatch.tasks.binary.tables import CALIBRATION, scores_of
from scorewatch.tasks.classes import labelled_scope
from scorewatch.tasks.doubts import notes_of, spoils
from scorewatch.tasks.panels import calibration_bins


def curves_in(task: Task, asked: Scope, totals: Totals | None) -> Curves:
    """`totals` are corrected."""
    scope, (scores, grid, *_) = labelled_scope(asked), scores_of(task.settings)
    curves = Curves(scope.snapshot.model, as_datetime(scope.start), as_datetime(scope.end))
    if spoils(doubts := task.doubts(asked.totals), "roc_auc"):
        return replace(curves, notes=notes_of(doubts))
    curves.notes += scope.snapshot.notes
    expected = None if totals is None else labelled_sketch(totals, scores)
    sketch = labelled_sketch(scope.totals, scores)
    bins = sketch.bins if len(sketch.bins) or expected is None else expected.bins
    if expected is not None and len(expected.bins):
        curves.corrected = CorrectedCurves(**_columns(expected, bins, grid))
    if scope is not asked:
        curves.notes.append(
            "One class gets no labels (missing_label), so the curves are of settled predictions."
        )
    if len(sketch.bins):
        whole = Sketch(bins, sketch.negatives.astype(np.int64), sketch.positives.astype(np.int64))
        curves = replace(curves, **_columns(whole, bins, grid))
    else:
        curves.notes.append("No prediction in this range has both a score and a label.")
    curves.calibration = calibration_bins(scope.totals.dense(CALIBRATION))
    # The cheapest threshold is the corrected curve's where there is one, as late misses count there.
    for own, source in ((curves, scope.totals), (curves.corrected, totals)):
        if task.settings.costs and own and own.thresholds and source:
            prices, amounts = prices_of(task.settings.costs), np.zeros((4, len(bins)))
            if prices.per_amount.any():
                known, notes = amounts_for_costs(task, source)
                curves.notes += [note for note in notes if note not in curves.notes]
                if known is None:
                    curves.cheapest_threshold = curves.cheapest_cost = None
                    continue
                amounts = np.array(_cells(labelled_sketch(View(weighted_reader(task, source)), scores), bins))
            add_costs(curves, own, prices, amounts)
    if curves.cheapest_cost is not None and curves.cheapest_threshold is None:
        curves.notes.append("Flagging nothing is cheaper than any threshold.")
    return curves


def _cells(sketch: Sketch, bins: Array) -> list[Array]:
    """Those of `Confusion`, with a threshold at each of these bins, from the highest down."""
    above = len(sketch.bins) - sketch.bins.searchsorted(bins[::-1])
    fp, tp = (np.append(0, flagged)[above] for flagged in flagged_from_top(sketch))
    return [(sketch.negatives.sum() - fp).clip(0), (sketch.positives.sum() - tp).clip(0), fp, tp]


def _columns(sketch: Sketch, bins: Array, grid: ScoreGrid) -> dict[str, list[Any]]:
    _, _, fp, tp = cells = _cells(sketch, bins)
    negatives, positives = sketch.negatives.sum(), sketch.positives.sum()
    return {name: own.tolist() for name, own in zip(Confusion._fields, cells, strict=True)} | {
        "thresholds": thresholds_of(grid, bins)[::-1].tolist(),
        "precision": _shares(tp, tp + fp),
        "recall": _shares(tp, positives),
        "false_positive_rate": _shares(fp, negatives),
    }


def _shares(parts: Array, wholes: Array) -> list[float | None]:
    shares = (parts / np.maximum(wholes, 1e-300)).clip(0, 1).astype(object)
    shares[np.broadcast_to(wholes <= 0, shares.shape)] = None
    return list(shares)
