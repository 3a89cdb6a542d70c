"""A binary model's cases. Its own tables hold them, and all its counts follow from them."""

from collections.abc import Callable

import numpy as np

from scorewatch.counts.cases import NO_LEVEL, Cases
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import ScoreGrid
from scorewatch.stats.special import kl_div
from scorewatch.tasks.binary.metrics import FROM_ONE_CLASS
from scorewatch.tasks.cases import CaseRules, Count

# The cases just under the threshold are the highest that hold this many positives, or half of all.
_POSITIVES_COMPARED = 30
# Flagged cases are censored if they are surely positive under this many times as often as those.
_FAR_LESS, _SURE = 0.5, 8.0


class BinaryCases(CaseRules):
    def __init__(
        self,
        classes: tuple[str, ...],
        presumed: int | None,
        grid: ScoreGrid,
        count: Callable[[dict[str, Array], Array], list[Count]],
    ) -> None:
        self.classes, self.presumed, self._grid, self._count = classes, presumed, grid, count

    def families(self, cases: Cases) -> Array:
        families: Array = 2 * cases.decision + cases.result
        return families

    def implied(self, cases: Cases) -> list[Count]:
        scores = np.where(cases.level == NO_LEVEL, np.nan, self._grid.middles(cases.level.clip(0)))
        return self._count({"score": scores, "decision": cases.decision}, cases.result)

    def extremes(self, cases: Cases) -> list[list[Count]]:
        flagged = (cases.decision == 1).astype(np.int64)
        results = 0 * flagged, 0 * flagged + 1, flagged, 1 - flagged
        return [self.implied(cases._replace(result=own)) for own in results]

    def known_without(self, silent: int) -> tuple[str, ...]:
        return FROM_ONE_CLASS[1 - silent]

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
