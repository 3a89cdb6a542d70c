"""A range's nowcast, in two pieces where the labels of its newest cohorts differ from those of the rest."""

from copy import copy

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.development import Development
from scorewatch.stats.mix import NewMix
from scorewatch.stats.nowcast import Nowcast
from scorewatch.stats.readings import of_counts, of_sizes, size_ranks
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.triangle import TINY, Triangle

# The cuts that are tried leave these shares of the unlabelled that are not yet due on the newer side.
_NEWER = (0.25, 0.5, 0.75, 0.95)
# In variances. A needless cut costs little, as each piece weighs its own labels against history.
_EVIDENCE = 9.0
# About what history counts for, beside a piece's own labels.
_LABELS_OF_HISTORY = 100


class PiecewiseNowcast:
    def __init__(
        self, own: Triangle, rows: slice, past: Triangle, development: Development, mix: NewMix
    ) -> None:
        self.whole = Nowcast(own, rows, past, development, mix)
        self._pieces, self._own, self._due = [self.whole], own, development.due
        if cut := _change_point(own, rows, development.due, self.whole.coming):
            self._pieces = [
                Nowcast(own, part, past, development, mix)
                for part in (slice(rows.start, rows.start + cut), slice(rows.start + cut, rows.stop))
            ]

    def sources(self) -> tuple[Array, Array, float]:
        """The labels to come, by row of the range: whose they are, and whose labels they are estimated from.

        The last is how many are estimated from history instead.
        """
        theirs, sources, of_history = [], [], 0.0
        for piece in self._pieces:
            exposed, due = self._own.exposed[piece.rows], self._due[piece.rows]
            waiting, seen = (exposed * (1 - due)) @ piece.rates.rate, self._own.seen[piece.rows].sum(axis=1)
            each = piece.coming.sum() / (seen.sum() + _LABELS_OF_HISTORY)
            theirs.append(waiting * piece.coming.sum() / max(waiting.sum(), TINY))
            sources.append(seen * each)
            of_history += _LABELS_OF_HISTORY * each
        return np.concatenate(theirs), np.concatenate(sources), of_history

    def shared_out(self, factors: Array) -> Array:
        return np.asarray(sum(own.shared_out(factors) for own in self._pieces))

    def replicates(self, shocks: Shocks) -> Array:
        """The pieces have one history and one set of curves, so they err together."""
        older = [own.replicates(copy(shocks)) for own in self._pieces[:-1]]
        return sum(older, self._pieces[-1].replicates(shocks))


def _change_point(own: Triangle, rows: slice, due: Array, coming: Array) -> int:
    """How many of the range's cohorts come before the likeliest change in its outcomes, or 0 for none."""
    seen, expected = own.seen[rows], own.exposed[rows] * due[rows]
    rates = seen.sum(axis=0) / np.maximum(expected.sum(axis=0), TINY)
    waiting = own.exposed[rows] - expected
    waiting = (waiting @ (coming / np.maximum(waiting.sum(axis=0), TINY))).cumsum()
    cuts = waiting.searchsorted((1 - np.array(_NEWER)) * waiting[-1])
    newer, usual = (counts[::-1].cumsum(axis=0)[::-1][cuts] for counts in (seen, expected * rates))
    everything, families = np.ones((len(rates), 1)), compact(own.family)[1]
    # What is newer is a part of the whole that it is compared with.
    rest = np.maximum(1 - usual.sum(axis=1) / max(seen.sum(), 1), 0.1)
    # More or fewer of every outcome is most likely a matter of delay.
    usual = usual * of_counts(newer, usual, everything).factors
    readings = [of_counts(newer, usual, np.eye(families.max() + 1)[families])]
    if own.size is not None:
        ranks = size_ranks(own.size, rates + TINY, seen.sum(axis=0), everything)
        readings.append(of_sizes(newer, usual, everything, ranks))
    evidence = sum((each.deviation**2 * each.evidence).sum(axis=1) for each in readings) / rest * (cuts > 0)
    return int(cuts[evidence.argmax()]) if evidence.max() > _EVIDENCE else 0
