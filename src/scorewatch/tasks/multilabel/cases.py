"""A multilabel model's cases: its highest flagged tag, the first that it missed, and its highest score."""

from collections.abc import Callable

import numpy as np

from scorewatch.config import NO_TAGS
from scorewatch.counts.cases import Cases, CaseTables, case_tables
from scorewatch.counts.tables import CLASS_AXIS
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import FN, FP, TP
from scorewatch.stats.grid import ScoreGrid
from scorewatch.tasks.cases import CaseRules, Count
from scorewatch.tasks.multilabel.tables import (
    AUC_SUPPORT,
    CELLS,
    EMPTY,
    FIRST_MISSES,
    MISSED,
    NO_TAG,
    OUTCOMES,
    PRODUCTS,
    SAME,
    tag_score_table,
)
from scorewatch.tasks.top_scores import BINS_A_LEVEL, implied_scores

_BANDS = 16
# Of the counts that one extreme may have.
_MOST_MISSES = 1_000_000


def tables_of(grid: ScoreGrid) -> CaseTables:
    """Each tag's cells go by the very decision, as one tag's cases may be reviewed sooner or more often."""
    split, kinds = (CELLS, PRODUCTS, AUC_SUPPORT, tag_score_table(grid)), len(OUTCOMES) * (_BANDS + 1)
    levels = grid.size // BINS_A_LEVEL
    return case_tables(
        1 + CLASS_AXIS, MISSED + CLASS_AXIS, levels, split, kinds, axes=(0, 1), by_pair=(CELLS,)
    )


def outcomes_of(cases: Cases) -> Array:
    return np.asarray((MISSED + 1) * (cases.decision != NO_TAG) + np.minimum(cases.result, MISSED))


def cell_places(tags: Array, outcomes: Array, cells: Array | int) -> Array:
    return np.asarray((tags * len(OUTCOMES) + outcomes) * 4 + cells)


def first_misses(cases: Cases) -> Count:
    rows = np.flatnonzero(cases.result >= MISSED)
    places = cell_places(cases.result[rows] - MISSED, outcomes_of(cases)[rows], FN)
    return Count(FIRST_MISSES, places, rows=rows)


class MultilabelCases(CaseRules):
    classes = (NO_TAGS,)
    unbounded = ("roc_auc",)

    def __init__(
        self, tags: list[str], grid: ScoreGrid, presumed: int | None, support: Callable[[], Array]
    ) -> None:
        """`support` gives how often each tag has been true."""
        self._tags, self._levels, self._support = tags, grid.size // BINS_A_LEVEL, support
        self.presumed, self._grid = presumed, grid

    def decision_name(self, code: int) -> str:
        return NO_TAGS if code == NO_TAG else self._tags[code - 1]

    def kinds(self, cases: Cases) -> Array:
        return np.asarray((cases.level * _BANDS // self._levels + 1) * len(OUTCOMES) + outcomes_of(cases))

    def families(self, cases: Cases) -> Array:
        return outcomes_of(cases)

    def implied(self, cases: Cases) -> list[Count]:
        return [first_misses(cases), implied_scores(self._grid, cases, cases.result != EMPTY)]

    def known_without(self, silent: int) -> tuple[str, ...]:
        return "recall", "recall_micro"

    def extremes(self, cases: Cases) -> list[list[Count]]:
        """All right, and all wrong. A wrong one misses two tags: one by how common they are, and any one."""
        flagged, support = np.flatnonzero(cases.decision != NO_TAG), self._support()
        chosen = cases.decision[flagged] - 1
        right, wrong = (
            outcomes_of(cases._replace(result=results))
            for results in (np.where(cases.decision == NO_TAG, EMPTY, SAME), 0 * cases.result + MISSED)
        )
        tags = np.flatnonzero(np.not_equal(self._tags, ""))
        tags = tags[np.argsort(-support[tags], kind="stable")[: _MOST_MISSES // max(len(wrong), 1) + 1]]
        shares = support[tags] / max(support.sum(), 1) + 1 / max(len(tags), 1)
        rows, missed = np.divmod(np.arange(len(wrong) * len(tags)), max(len(tags), 1))
        first = PRODUCTS.size // len(OUTCOMES)
        return [
            [
                Count(PRODUCTS, right * first),
                Count(CELLS, cell_places(chosen, right[flagged], TP), rows=flagged),
            ],
            [
                Count(PRODUCTS, wrong * first),
                Count(CELLS, cell_places(chosen, wrong[flagged], FP), rows=flagged),
                Count(CELLS, cell_places(tags[missed], wrong[rows], FN), shares[missed], rows),
            ],
        ]
