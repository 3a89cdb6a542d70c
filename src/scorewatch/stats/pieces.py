"""A range's nowcast, in two pieces where the errors of its newest cohorts differ from those of the rest.

Only errors with sizes are tested. Among classes, a change in the delays would too often pass for one.
"""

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
# On each side of a cut.
_FEWEST_LABELS = 20
# About what history counts for, beside a piece's own labels.
_LABELS_OF_HISTORY = 100


class PiecewiseNowcast:
    def __init__(
        self, own: Triangle, rows: slice, past: Triangle, development: Development, mix: NewMix
    ) -> None:
        period = own.span(rows)[1]
        self.whole = Nowcast(own, rows, past, development, mix, period)
        self._pieces, self._own, self._due = [self.whole], own, development.due
        if own.size is not None and (cut := _change_point(own, rows, development, self.whole.coming)):
            self._pieces = [
                Nowcast(own, part, past, development, mix, period)
                for part in (slice(rows.start, rows.start + cut), slice(rows.start + cut, rows.stop))
            ]

    def sources(self) -> tuple[Array, Array, float]:
        """The labels to come, by row of the range: whose they are, and whose labels they are estimated from.

        The last is how many are estimated from history instead.
        """
        theirs, sources, of_history = [], [], 0.0
        for piece in self._pieces:
            exposed, due = self._own.exposed[piece.rows], self._due[piece.rows]
            # Expected counts, as which labels are in depends on the predictions' levels.
            waiting, seen = ((exposed * share) @ piece.rates.rate for share in (1 - due, due))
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


def _change_point(own: Triangle, rows: slice, development: Development, coming: Array) -> int:
    """How many of the range's cohorts come before the likeliest change in its outcomes, or 0 for none."""
    assert own.size is not None
    seen = own.seen[rows] * development.is_reached[rows, None]
    expected = own.exposed[rows] * development.due[rows]
    rates = seen.sum(axis=0) / np.maximum(expected.sum(axis=0), TINY)
    waiting = own.exposed[rows] - expected
    # One cohort may be one cluster, and so the oddest is left out.
    is_kept = (
        np.arange(len(seen)) != ((seen - expected * rates) ** 2 / (expected * rates + 1)).sum(axis=1).argmax()
    )
    seen, expected = seen * is_kept[:, None], expected * is_kept[:, None]
    rates = seen.sum(axis=0) / np.maximum(expected.sum(axis=0), TINY)
    waiting = (waiting @ (coming / np.maximum(waiting.sum(axis=0), TINY))).cumsum()
    cuts = waiting.searchsorted((1 - np.array(_NEWER)) * waiting[-1])
    bounds = (own.exposed[rows] * due[rows] * is_kept[:, None] * rates for due in development.due_bounds)
    newer, *ends = (counts[::-1].cumsum(axis=0)[::-1][cuts] for counts in (seen, *bounds))
    usual = newer.clip(*ends)
    everything, families = np.ones((len(rates), 1)), compact(own.family)[1]
    # What is newer is a part of the whole that it is compared with.
    rest = np.maximum(1 - usual.sum(axis=1) / max(seen.sum(), 1), 0.1)
    # More or fewer of every outcome is most likely a matter of delay.
    usual = usual * of_counts(newer, usual, everything).factors
    members = np.eye(families.max() + 1)[families]
    ranks = size_ranks(own.size, rates + TINY, seen.sum(axis=0), everything)
    readings = of_counts(newer, usual, members), of_sizes(newer, usual, everything, ranks)
    evidence = sum((each.deviation**2 * each.evidence).sum(axis=1) for each in readings) / rest
    evidence *= np.minimum(newer.sum(axis=1), seen.sum() - newer.sum(axis=1)) >= _FEWEST_LABELS
    evidence /= _dispersion(seen @ members, (expected * rates) @ members)
    return int(cuts[evidence.argmax()]) if evidence.max() > _EVIDENCE else 0


def _dispersion(seen: Array, expected: Array) -> float:
    """How many times as far as by chance the families' shares scatter between cohorts, as with clusters."""
    expected = expected * (seen.sum(axis=1) / np.maximum(expected.sum(axis=1), TINY))[:, None]
    return max(float((((seen - expected) ** 2).sum(axis=0) / (expected.sum(axis=0) + 1)).max()), 1.0)
