"""Delays that differ within an outcome: by the class, or by the size of a regression's error."""

from collections.abc import Callable

import numpy as np

from scorewatch.counts.reader import Entries
from scorewatch.counts.timeline import HOUR
from scorewatch.stats.arrays import Array, compact, divided
from scorewatch.stats.delay import half_wait, of_cohorts, without_wait
from scorewatch.stats.grid import DELAY_BINS
from scorewatch.stats.triangle import EDGES, Curves, Labels, Triangle

_LABELS_A_HALF_LIFE = 1500
_MOST_CASES = 64
# A curve cannot say where in a bin a fixed delay lies.
_HALF_A_BIN = np.log(2) / 16
# Once the wait for a batch is taken out: the error of a share near 0, and that of an age, in periods.
_ERROR_OF_A_WAIT, _BLUR_OF_A_WAIT = 0.05, 0.04
# Delays that halve lower their mean rank by about a sixth, or more.
_PACE_A_RANK, _ERRORS_OF_CHANCE = 4.0, 2.0


class CaseDelays:
    """How far along the labels of each common case are, beside those of its whole outcome.

    A case is a place in `CaseTables.pairs`. `late` has the labels by case and delay, and `ages` is each row's
    youngest and oldest. `batches` is as in `LabelDelays`.
    """

    def __init__(
        self,
        late: Entries,
        outcome_of: Callable[[Array], Array],
        ages: tuple[Array, Array],
        half_life: float,
        batches: tuple[float, float],
    ) -> None:
        places, bins = divided(late.place, DELAY_BINS)
        cases, numbers = compact(places)
        counts, rows = np.bincount(numbers, late.amount), len(ages[0])
        is_common = np.argsort(-counts, kind="stable").argsort() < _MOST_CASES
        self.cases, self.counts = cases[is_common], counts[is_common]
        self.outcomes = outcome_of(self.cases)
        labels = Labels(late.row, self.cases.searchsorted(places), bins, late.amount).where(
            is_common[numbers]
        )
        # By (row, case). It stays 1 for an outcome whose cases are not surely unlike.
        self.relative = np.ones((rows, len(self.cases)))
        # The standard errors of its logarithm.
        self.errors = np.zeros_like(self.relative)
        lived, period = np.add(ages, half_wait(*batches)), batches[0]
        for outcome in np.unique(self.outcomes):
            members = np.flatnonzero(self.outcomes == outcome)
            own = labels.where(self.outcomes[labels.outcome] == outcome)
            own, each = own._replace(outcome=members.searchsorted(own.outcome)), np.arange(len(members))
            triangle = Triangle(lived[0], lived[1], np.zeros((rows, 1)), own, 0 * each, 0 * each)
            curves = Curves(triangle, half_life, _LABELS_A_HALF_LIFE)
            if len(members) == 1 or not curves.differ(each):
                continue
            edges, shares = (
                without_wait(EDGES, curves.share, *batches)[:2] if period else (EDGES, curves.share)
            )
            blur = np.abs(ages) * _doubt_of_pace(curves, triangle, period) + period * _BLUR_OF_A_WAIT
            due = np.array([of_cohorts(edges, shares, *(ages + by * blur)).T for by in (0, -1, 1)]).clip(1e-6)
            eventual = triangle.seen.sum(axis=0) / (triangle.seen.sum(axis=1) @ due[0]).clip(1e-6)
            mix = eventual / max(eventual.sum(), 1e-12)
            self.counts[members] = mix * self.counts[members].sum()
            relative = due / (due @ mix)[..., None].clip(1e-6)
            self.relative[:, members] = relative[0]
            of_wait = _ERROR_OF_A_WAIT * bool(period) * (1 / due[0] - 1)
            self.errors[:, members] = np.hypot(np.log(relative[1] / relative[2]) / 2, of_wait).clip(max=2)


def _doubt_of_pace(curves: Curves, triangle: Triangle, period: float) -> float:
    """The share by which young cohorts' delays may differ from those of the curves."""
    (rank,), (error,) = curves.ranks(triangle, max(curves.longest(0.5), period, HOUR))
    return float(np.tanh(_HALF_A_BIN + _PACE_A_RANK * max(abs(rank - 0.5) - _ERRORS_OF_CHANCE * error, 0)))
