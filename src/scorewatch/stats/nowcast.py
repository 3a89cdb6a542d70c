"""How many labels of each outcome a range of predictions will yet get.

An unlabelled prediction is shared out among the outcomes that could still come at its age, and "never"
(Kaplan and Meier's redistribution to the right). That takes each outcome's delay curve and its rate.
"""

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.credibility import Rates
from scorewatch.stats.development import Development
from scorewatch.stats.mix import MOST_MOVE, NewMix
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.triangle import EDGES, TINY, Triangle

_FEW_UNLABELLED = 0.1
# Where few get no label, those may be up to this share of the slowest outcome's.
_MOST_LOST = 0.2
# Labels later than all history may weigh this many times as much as the latest yet seen, as errors do.
_TAIL_WEIGHT = 4
# On average they are taken to be this many octaves later than those.
_TAIL_OCTAVES = 2
# Of the outcomes that a range cannot show yet, one that is twice as slow may be this much more common.
_TILT = 0.4


class Nowcast:
    """What the cohorts `rows` of `own` will yet get."""

    def __init__(
        self, own: Triangle, rows: slice, past: Triangle, development: Development, mix: NewMix, period: float
    ) -> None:
        self._own, self.rows, self._development, self._mix = own, rows, development, mix
        self.rates = Rates(own, rows, past, development, period)
        rate, due, curves = self.rates.rate, development.due[rows], development.curves

        # Where many get no label, they are what the rates leave. A small share would be lost in noise.
        never, left = past.never_labelled, (1 - rate @ own.members).clip(0)
        is_many = never**2 / (never**2 + _FEW_UNLABELLED**2)
        never = never + (left - never) * is_many
        lost = _MOST_LOST * curves.lateness * (1 - is_many)[own.decision]
        # Some of those that seem to get no label are only later than all history.
        likely, self._longest_tail = (
            tail * np.minimum(room / np.maximum(tail @ own.members, TINY), 1)[own.decision]
            for tail, room in (
                (rate * curves.tail(1, 0.7), never),
                (rate * np.maximum(curves.tail(2, 0.9), lost), _TAIL_WEIGHT * never),
            )
        )
        self._waiting = rate * self.rates.late_rhythm**due * (1 - due) + likely
        self._waiting = np.maximum(
            self._waiting + _TAIL_OCTAVES * curves.trend(rate, likely), self._waiting / 2
        )
        self._never = (never - likely @ own.members).clip(0) + 1e-9
        self.coming = self.shared_out(np.ones((1, len(rate))))[0]

    def shared_out(self, factors: Array, tails: Array | None = None) -> Array:
        """By (variant, outcome): the labels to come, had the outcomes these times their rates."""
        coming = np.zeros(factors.shape)
        tails = np.zeros(factors.shape) if tails is None else tails
        unlabelled = self._own.unlabelled[self.rows]
        for decision in np.flatnonzero(unlabelled.any(axis=0)).tolist():
            own = np.flatnonzero(self._own.decision == decision)
            waiting, tail = self._waiting[:, own], tails[:, own]
            each = unlabelled[:, decision] / (
                factors[:, own] @ waiting.T + tail.sum(axis=1)[:, None] + self._never[decision]
            )
            coming[:, own] = each @ waiting * factors[:, own] + each.sum(axis=1)[:, None] * tail
        return coming

    def replicates(self, shocks: Shocks) -> Array:
        """By (replicate, outcome): the labels to come."""
        rates = self.rates
        logs = shocks.take(self._own_errors()) + shocks.take(np.array([_TILT])) * self._slowness()
        # Outcomes that the range cannot show yet may have moved as far as those that it does show.
        unrest = np.sqrt(rates.seen @ rates.move**2 / max(rates.seen.sum(), 1))
        logs += shocks.take(np.array([unrest])) * (1 - rates.trust)
        # It may have gone further, or back.
        logs += shocks.take(np.ones(1)) * rates.shift
        for errors, effects in (self._doubt_from_mix(), *reversed(rates.errors)):
            logs += shocks.take(errors) @ effects
        tails = np.abs(shocks.take(np.array([0.5]))) * self._longest_tail
        return self.shared_out(np.exp(logs), tails)

    def _own_errors(self) -> Array:
        """By outcome: the relative error from its delay curve, and from chance."""
        development, rows, rates = self._development, self.rows, self.rates
        volume = self._own.exposed[rows] / np.maximum(self._own.exposed[rows].sum(axis=0), TINY)
        variance = development.curves.variance.T[EDGES[:-1].searchsorted(self._own.oldest[rows])]
        of_curve = (volume * development.due[rows] * np.sqrt(variance)).sum(axis=0)
        of_curve /= np.maximum(rates.due, TINY)
        of_change = (volume * development.due_lately[rows]).sum(axis=0) - rates.due
        of_change /= np.maximum(rates.due * (1 - rates.due), 0.05)
        variance = np.minimum(rates.trust * of_curve, 2) ** 2 + of_change**2 + 1 / (self.coming + 0.02)
        # Labels that come sooner also look like a higher rate, so those two doubts add up.
        return np.asarray(np.sqrt(variance + 2 * (of_change * (rates.move + rates.shift)).clip(0)))

    def _doubt_from_mix(self) -> tuple[Array, Array]:
        """The cases that moved may all be of one family, and older cohorts' labels say nothing of them."""
        own, rows = self._own, self.rows
        moved = (self._mix.moved[rows][:, own.decision] * (1 - self._development.due[rows])).sum(axis=0)
        families = compact(own.family)[1]
        is_alike = (own.decision[:, None] == own.decision) & (families[:, None] == families)
        errors = np.log1p(moved / (self.coming @ is_alike + 1)) / 1.5
        members = np.eye(families.max() + 1)[families]
        return np.ones(members.shape[1]), members.T * np.minimum(errors, MOST_MOVE)

    def _slowness(self) -> Array:
        """By outcome: the octaves by which it is slower than both the range and the rest of its family."""
        families, curves = compact(self._own.family)[1], self._development.curves
        oldest = max(float(self._own.oldest[self.rows].max()), 1.0)
        octaves = np.log2(np.maximum(curves.quantiles(0.5) / oldest, 1))
        quickest = np.full(len(families), np.inf)
        np.minimum.at(quickest, families, octaves)
        slowness: Array = np.minimum(octaves - quickest[families], 4)
        return slowness
