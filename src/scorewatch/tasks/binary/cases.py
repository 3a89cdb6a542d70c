"""A binary model's cases. Its own tables hold them, and all its counts follow from them."""

import numpy as np

from scorewatch.counts.cases import NO_LEVEL, Cases
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array
from scorewatch.stats.special import kl_div
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.amounts import MadeUpAmounts
from scorewatch.tasks.binary.doubts import without_minus_ones
from scorewatch.tasks.cases import CaseRules, Count
from scorewatch.tasks.checks import grid_of

# The cases just under the threshold are the highest that hold this many positives, or half of all.
_POSITIVES_COMPARED = 30
# Flagged cases are censored if they are surely positive under this many times as often as those.
_FAR_LESS, _SURE = 0.5, 8.0


class BinaryCases(CaseRules):
    def __init__(self, task: Task, classes: tuple[str, ...], presumed: int | None) -> None:
        self._task, self.classes, self.presumed = task, classes, presumed

    def families(self, cases: Cases) -> Array:
        families: Array = 2 * cases.decision + cases.result
        return families

    def implied(self, cases: Cases) -> list[Count]:
        middles = grid_of(self._task.settings).middles(cases.level.clip(0))
        rows = {"score": np.where(cases.level == NO_LEVEL, np.nan, middles), "decision": cases.decision}
        return self._task.count_rows(rows, cases.result).counts

    def extremes(self, cases: Cases) -> list[list[Count]]:
        flagged = (cases.decision == 1).astype(np.int64)
        results = 0 * flagged, 0 * flagged + 1, flagged, 1 - flagged
        return [self.implied(cases._replace(result=own)) for own in results]

    def known_without(self, silent: int) -> tuple[str, ...]:
        if silent:
            return "specificity", "false_positive_rate", "tn", "fp"
        return "recall", "false_negative_rate", "fn", "tp"

    def made_up_amounts(self, expected: Totals) -> MadeUpAmounts:
        return MadeUpAmounts(self._task, expected)

    def as_meant(self, snapshot: Snapshot) -> Snapshot:
        return without_minus_ones(snapshot)

    def looks_censored(self, cases: Cases, labels: Array, predictions: Array) -> bool:
        positives, is_flagged = labels * cases.result, cases.decision == 1
        under = np.flatnonzero((cases.decision == 0) & (cases.level != NO_LEVEL))
        under = under[np.argsort(-cases.level[under], kind="stable")]
        so_far = positives[under].cumsum()
        if not so_far.any():
            return False
        lowest = cases.level[under[so_far.searchsorted(min(_POSITIVES_COMPARED, so_far[-1] / 2))]]
        under = under[cases.level[under] >= lowest]
        seen = np.array([positives[is_flagged].sum(), positives[under].sum()])
        sizes = np.array([_FAR_LESS * predictions[is_flagged].sum(), predictions[under].sum()])
        expected = sizes * seen.sum() / max(sizes.sum(), 1e-12)
        return bool(seen[0] < expected[0] and kl_div(seen, expected).sum() >= _SURE)
