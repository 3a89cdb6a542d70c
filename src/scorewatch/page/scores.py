"""What a classifier's scores show: curves, the trade at each threshold, calibration, and their spread."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from scorewatch.page.histograms import Histograms, histograms_of
from scorewatch.page.matrix import side_names
from scorewatch.reports.curves import CalibrationBin, curves_of
from scorewatch.reports.scope import Scope
from scorewatch.stats.arrays import Array
from scorewatch.stats.curves import flagged_from_top, sketch_of
from scorewatch.stats.grid import PROBABILITIES, logistic
from scorewatch.tasks.binary import DECILES, UNDECIDED, Binary
from scorewatch.tasks.multiclass import AUC_SUPPORT, RANKS, Multiclass

# Every bin of the probability grid fits, so only raw scores are ever thinned.
_MOST_THRESHOLDS = PROBABILITIES.size
_POINTS_A_CLASS = 300
_MOST_CLASS_CURVES = 10


class Curve(Struct):
    """The positives and negatives flagged as the threshold falls. The last are all of them."""

    name: str
    tp: list[int]
    fp: list[int]


class Curves(Struct):
    """Only a binary model has `thresholds`. `logged` is the (tp, fp) of its own decisions."""

    curves: list[Curve]
    thresholds: list[float] = []
    logged: tuple[int, int] | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class ScorePanels:
    # Not the one asked for, if that waits for a silent class.
    scope: Scope
    curves: Curves | None
    calibration: list[CalibrationBin]
    spread: Histograms | None


def score_panels(scope: Scope) -> ScorePanels | None:
    """None for a ranker, and where no prediction has both a score and a label."""
    task = scope.snapshot.task
    if not isinstance(task, Binary | Multiclass):
        return None
    scored = scope.settled if task.awaits_silent_class(scope.totals) else scope
    panels = _of_binary(scope, scored, task) if isinstance(task, Binary) else _of_multiclass(scored, task)
    return panels if panels.spread else None


def _of_binary(asked: Scope, scope: Scope, task: Binary) -> ScorePanels:
    found = curves_of(asked.snapshot, asked.query)
    (decisions, actual, bins), counts = scope.totals.entries(task.scores)
    negative, positive = side_names(task)
    by_class = {
        (f"Actual {name}", tone): (bins[actual == side], counts[actual == side])
        for side, name, tone in ((0, negative, "plain"), (1, positive, "main"))
    }
    kept = _thinned(np.array(found.tp), np.array(found.fp), _MOST_THRESHOLDS).tolist()
    tp, fp = (int(counts[(decisions == 1) & (actual == side)].sum()) for side in (1, 0))
    curves = Curves(
        [Curve("", [found.tp[place] for place in kept], [found.fp[place] for place in kept])],
        [found.thresholds[place] for place in kept],
        None if (decisions == UNDECIDED).any() else (tp, fp),
        task.settings.threshold_for(scope.query.version or ""),
    )
    return ScorePanels(scope, curves, found.calibration, histograms_of(task, by_class, "Score"))


def _of_multiclass(scope: Scope, task: Multiclass) -> ScorePanels:
    (right, bins), counts = scope.totals.entries(task.top_scores)
    by_outcome = {
        (name, tone): (bins[right == side], counts[right == side])
        for side, name, tone in ((1, "Right", "main"), (0, "Wrong", "warm"))
    }
    calibration = [] if task.is_raw else _calibration(right, bins, counts)
    spread = histograms_of(task, by_outcome, "Highest score")
    return ScorePanels(scope, _one_against_rest(scope, task), calibration, spread)


def _calibration(right: Array, bins: Array, counts: Array) -> list[CalibrationBin]:
    scores = logistic(PROBABILITIES.logits(bins + 0.5))
    deciles = np.minimum(scores * DECILES, DECILES - 1).astype(np.int64)
    sums = (np.bincount(deciles, counts * part, DECILES).tolist() for part in (1, scores, right))
    return [
        CalibrationBin(decile / DECILES, (decile + 1) / DECILES, round(count), total / count, hits / count)
        for decile, (count, total, hits) in enumerate(zip(*sums, strict=True))
        if count
    ]


def _one_against_rest(scope: Scope, task: Multiclass) -> Curves | None:
    """For the commonest classes. As for AUC, a class that got no score ranks lowest."""
    support = scope.totals.dense(AUC_SUPPORT)
    total = int(support.sum())
    if total < scope.totals.entries(RANKS).values.sum():
        return None
    (classes, is_true, bins), counts = scope.totals.entries(task.class_scores)
    commonest = [
        code for code in np.argsort(-support, kind="stable")[:_MOST_CLASS_CURVES].tolist() if support[code]
    ]
    curves = []
    for code in sorted(commonest, key=lambda code: task.class_order(task.classes[code])):
        own = classes == code
        unscored = np.array([total - support[code], support[code]]) - np.bincount(
            is_true[own], counts[own], 2
        )
        sketch = sketch_of(
            np.append(bins[own], [0, 0]), np.append(is_true[own], [0, 1]), np.append(counts[own], unscored)
        )
        fp, tp = (flagged.astype(np.int64) for flagged in flagged_from_top(sketch))
        kept = _thinned(tp, fp, _POINTS_A_CLASS)
        curves.append(Curve(task.classes[code], tp[kept].tolist(), fp[kept].tolist()))
    return Curves(curves) if curves else None


def _thinned(tp: Array, fp: Array, most: int) -> Array:
    """The positions of points evenly spaced along the two curves, with both ends."""
    if len(tp) <= most:
        return np.arange(len(tp))
    precision = tp / np.maximum(tp + fp, 1)
    travelled = tp / max(tp[-1], 1) + fp / max(fp[-1], 1) + np.abs(np.diff(precision, prepend=0)).cumsum()
    spaced = travelled.searchsorted(np.linspace(travelled[0], travelled[-1], most - 1)[:-1])
    return np.union1d(spaced, [len(tp) - 1])
