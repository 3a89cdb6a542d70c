"""What the page draws of a binary model."""

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import Table
from scorewatch.results import Curves
from scorewatch.stats.confusion import FN, FP, TN, TP, Confusion
from scorewatch.stats.grid import PROBABILITIES, ScoreGrid
from scorewatch.tasks.binary.tables import OUTCOMES, UNDECIDED
from scorewatch.tasks.histograms import histograms_of
from scorewatch.tasks.panels import (
    CorrectedCurve,
    CurvePanel,
    Matrix,
    MatrixCell,
    PlottedCurve,
    ScorePanels,
    thinned,
)

# Every bin of the probability grid fits, so only raw scores are ever thinned.
_MOST_THRESHOLDS = PROBABILITIES.size


def matrix(known: dict[str, float], classes: tuple[str, str]) -> Matrix | None:
    def cell(outcome: int) -> MatrixCell:
        count = known.get(Confusion._fields[outcome])
        return MatrixCell(count, outcome in (TP, TN), OUTCOMES[outcome].title.lower())

    cells = [[cell(TP), cell(FN)], [cell(FP), cell(TN)]]
    return Matrix(list(classes[::-1]), cells) if any(known.values()) else None


def score_panels(
    scope: Scope, found: Curves, scores: Table, grid: ScoreGrid, classes: tuple[str, str], cost: float | None
) -> ScorePanels | None:
    """`cost` is that of the model's own decisions."""
    (decisions, actual, bins), counts = scope.totals.cells(scores)
    by_class = {
        (f"Actual {classes[side]}", tone): (bins[actual == side], counts[actual == side])
        for side, tone in enumerate(("plain", "main"))
    }
    if not found.thresholds or (spread := histograms_of(grid, by_class, "Score")) is None:
        return None
    kept = thinned(np.array(found.tp), np.array(found.fp), _MOST_THRESHOLDS).tolist()
    tp, fp = (int(counts[(decisions == 1) & (actual == side)].sum()) for side in (1, 0))
    curves = CurvePanel(
        [PlottedCurve("", [found.tp[place] for place in kept], [found.fp[place] for place in kept])],
        [found.thresholds[place] for place in kept],
        None if (decisions == UNDECIDED).any() else (tp, fp),
        _corrected(found, kept),
        [found.cost[place] for place in kept if found.cost],
        cost,
        found.cheapest_threshold,
        [warning["message"] for warning in found.warnings],
    )
    return ScorePanels(scope, "Scores by class", spread, curves, found.calibration, "positive")


def _corrected(found: Curves, kept: list[int]) -> CorrectedCurve | None:
    if (own := found.corrected) is None:
        return None
    tp, fp = (np.take(counts, kept).round(6).tolist() for counts in (own.tp, own.fp))
    return CorrectedCurve(
        tp,
        fp,
        round(own.tp[0] + own.fn[0], 6),
        round(own.fp[0] + own.tn[0], 6),
        [own.cost[place] for place in kept if own.cost],
    )
