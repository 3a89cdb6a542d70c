"""Delays that differ within an outcome: by the class, or by the size of a regression's error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scorewatch.counts.reader import Entries
from scorewatch.counts.timeline import HOUR
from scorewatch.stats.arrays import Array, compact, divided
from scorewatch.stats.batches import Wait, by_outcome, own_batches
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
    youngest and oldest. `waits` is by outcome.
    """

    def __init__(
        self,
        late: Entries,
        outcome_of: Callable[[Array], Array],
        ages: tuple[Array, Array],
        half_life: float,
        waits: list[Wait],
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
        for outcome in np.unique(self.outcomes):
            members = np.flatnonzero(self.outcomes == outcome)
            if len(members) > 1:
                own = labels.where(self.outcomes[labels.outcome] == outcome)
                own, each = own._replace(outcome=members.searchsorted(own.outcome)), np.arange(len(members))
                period, share_in, lag = waits[outcome]
                triangle = Triangle(
                    ages[0] - lag, ages[1] - lag, np.zeros((rows, 1)), own, 0 * each, 0 * each
                )
                self._compare(members, triangle, half_life, (period, share_in))

    def _compare(
        self, members: Array, triangle: Triangle, half_life: float, shared: tuple[float, float]
    ) -> None:
        """The cases of one outcome."""
        batches = [own for own in own_batches(triangle, shared[0]) if not own.members.all()]
        periods, lags = by_outcome(batches, shared[0], len(members))
        ages = np.stack([triangle.youngest, triangle.oldest])
        youngest, oldest = ages + half_wait(*shared)
        triangle = replace(triangle, youngest=youngest, oldest=oldest)
        behind = np.where((periods > shared[0]) | (lags > 0), lags + half_wait(*shared) - periods / 2, 0.0)
        curves = Curves(triangle, half_life, _LABELS_A_HALF_LIFE, behind)
        if not batches and not curves.differ(np.arange(len(members))):
            return
        pace = _doubt_of_pace(curves, triangle, periods.max())
        # The outcome's own curve knows of no batch but one in which all its labels come.
        due = _due(curves.share, ages, pace, *shared)
        steady = due.copy()
        for period, lag, chosen in batches:
            due[..., chosen] = _due(curves.share[chosen], ages - lag, pace, period, 1.0)
        eventual = triangle.seen.sum(axis=0) / (triangle.seen.sum(axis=1) @ due[0]).clip(1e-6)
        mix = eventual / max(eventual.sum(), 1e-12)
        self.counts[members] = mix * self.counts[members].sum()
        relative = due / (steady @ mix)[..., None].clip(1e-6)
        self.relative[:, members] = relative[0]
        of_wait = _ERROR_OF_A_WAIT * (periods > 0) * (1 / due[0] - 1)
        self.errors[:, members] = np.hypot(np.log(relative[1] / relative[2]) / 2, of_wait).clip(max=2)


def _due(shares: Array, ages: Array, pace: float, period: float, share_in: float) -> Array:
    """By (variant, row, case): the share that is due; then as for younger cohorts, and for older ones."""
    edges, shares = without_wait(EDGES, shares, period, share_in)[:2] if period else (EDGES, shares)
    blur = np.abs(ages) * pace + period * _BLUR_OF_A_WAIT
    return np.array([of_cohorts(edges, shares, *(ages + by * blur)).T for by in (0, -1, 1)]).clip(1e-6)


def _doubt_of_pace(curves: Curves, triangle: Triangle, period: float) -> float:
    """The share by which young cohorts' delays may differ from those of the curves."""
    (rank,), (error,) = curves.ranks(triangle, max(curves.longest(0.5), period, HOUR))
    return float(np.tanh(_HALF_A_BIN + _PACE_A_RANK * max(abs(rank - 0.5) - _ERRORS_OF_CHANCE * error, 0)))
