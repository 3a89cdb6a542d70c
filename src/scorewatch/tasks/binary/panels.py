"""What the page draws of a binary model."""

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, CorrectedCurves, Curves, Report
from scorewatch.stats.confusion import FN, FP, TN, TP, Confusion
from scorewatch.stats.grid import PROBABILITIES
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.curves import curves_in
from scorewatch.tasks.binary.tables import OUTCOMES, UNDECIDED, scores_of
from scorewatch.tasks.classes import labelled_scope
from scorewatch.tasks.histograms import by_side
from scorewatch.tasks.panels import (
    CurvePanel,
    Matrix,
    MatrixCell,
    PlottedCurve,
    ScorePanels,
    calibration_of,
    thinned,
)

# Every bin of the probability grid fits, so only raw scores are ever thinned.
_MOST_THRESHOLDS = PROBABILITIES.size


def matrix(report: Report, classes: tuple[str, str]) -> Matrix | None:
    counts = [report.corrected.get(name, UNDEFINED).value for name in Confusion._fields]
    seen = [report.confusion.get(name, 0) for name in Confusion._fields]
    is_exact = all(
        count == own or (count is None and not own) for count, own in zip(counts, seen, strict=True)
    )

    def cell(outcome: int) -> MatrixCell:
        name = OUTCOMES[outcome].title.lower()
        return MatrixCell(counts[outcome], outcome in (TP, TN), name, None if is_exact else seen[outcome])

    cells = [[cell(TP), cell(FN)], [cell(FP), cell(TN)]]
    return Matrix(list(classes[::-1]), cells) if any(counts) else None


def score_panels(task: Task, asked: Scope, expected: Totals | None) -> ScorePanels | None:
    scope, scores = asked if expected else labelled_scope(asked), scores_of(task.settings)
    totals, found = expected or scope.totals, curves_in(task, asked, expected)
    lead, classes = found.corrected or found, task.case_rules.classes
    sides = {side: (f"Actual {classes[side]}", tone) for side, tone in enumerate(("plain", "main"))}
    (decisions, actual, bins), counts = cells = totals.cells(scores.table)
    if not lead.thresholds or (spread := by_side(scores, cells, sides)) is None:
        return None
    kept = thinned(np.array(lead.tp), np.array(lead.fp), _MOST_THRESHOLDS).tolist()
    tp, fp = (counts[(decisions == 1) & (actual == side)].sum().item() for side in (1, 0))
    curves = CurvePanel(
        [_plotted(lead, kept)],
        [lead.thresholds[place] for place in kept],
        None if (decisions == UNDECIDED).any() else (tp, fp),
        _plotted(found, kept) if found.corrected and found.thresholds else None,
        [lead.cost[place] for place in kept if lead.cost],
        task.evaluate(totals, brief=True).metrics["cost"].value if task.settings.costs else None,
        found.cheapest_threshold,
        [warning["message"] for warning in found.warnings],
    )
    is_corrected = found.corrected and scores.grid is PROBABILITIES
    calibration = calibration_of(actual, bins, counts) if is_corrected else found.calibration
    return ScorePanels(scope, "Scores by class", spread, curves, calibration, "positive")


def _plotted(own: Curves | CorrectedCurves, kept: list[int]) -> PlottedCurve:
    tp, fp = (np.take(counts, kept).round(6).tolist() for counts in (own.tp, own.fp))
    return PlottedCurve("", tp, fp, round(own.tp[0] + own.fn[0], 6), round(own.fp[0] + own.tn[0], 6))
