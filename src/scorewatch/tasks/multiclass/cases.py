"""A multiclass model's cases: the class chosen, the true class, and a band of the highest score."""

import numpy as np

from scorewatch.counts.cases import NO_LEVEL, Cases, CaseTables, case_tables
from scorewatch.counts.tables import CLASS_AXIS
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import ScoreGrid
from scorewatch.tasks.cases import CaseRules, Count
from scorewatch.tasks.multiclass.tables import AUC_SUPPORT, CONFUSION, LOG_LOSS, RANKS, class_score_table
from scorewatch.tasks.multiclass.ties import TIE_SPANS
from scorewatch.tasks.top_scores import BINS_A_LEVEL, implied_scores

_LEVELS_A_KIND = 4
_CLASSES_TRIED = 8


def tables_of(grid: ScoreGrid) -> CaseTables:
    levels = grid.size // BINS_A_LEVEL
    split = RANKS, LOG_LOSS, AUC_SUPPORT, TIE_SPANS, class_score_table(grid)
    return case_tables(CLASS_AXIS, CLASS_AXIS, levels, split, 2 * (levels // _LEVELS_A_KIND + 1), axes=(0, 1))


class MulticlassCases(CaseRules):
    unbounded = ("log_loss", "roc_auc")

    def __init__(self, classes: tuple[str, ...], presumed: int | None, grid: ScoreGrid) -> None:
        self.classes, self.presumed, self._grid = classes, presumed, grid

    def kinds(self, cases: Cases) -> Array:
        kinds: Array = 2 * (cases.level // _LEVELS_A_KIND + 1) + self.families(cases)
        return kinds

    def families(self, cases: Cases) -> Array:
        return np.asarray(cases.decision == cases.result, np.int64)

    def implied(self, cases: Cases) -> list[Count]:
        confusion = Count(CONFUSION, cases.result * CLASS_AXIS + cases.decision)
        return [confusion, implied_scores(self._grid, cases, self.families(cases))]

    def extremes(self, cases: Cases) -> list[list[Count]]:
        """All right, all wrong, and all of one of the commonest classes."""
        chosen, scored = cases.decision, np.flatnonzero(cases.level != NO_LEVEL)
        sizes = np.bincount(chosen, minlength=len(self.classes)) - np.equal(self.classes, "")
        commonest = np.argsort(-sizes, kind="stable")[:_CLASSES_TRIED]
        wrong = np.where(chosen == commonest[0], commonest[:2][-1], commonest[0])
        return [
            [
                Count(CONFUSION, own * CLASS_AXIS + chosen),
                Count(RANKS, 1 * (own == chosen)[scored], rows=scored),
            ]
            for own in (chosen, wrong, *(np.full_like(chosen, code) for code in commonest))
        ]
