"""Weights that make a young bucket's labels comparable with an old one's.

If a bucket should have 90% of its caught positives by now and 10% of its missed ones, its caught ones count a
ninth each. The ratio is then that of a finished bucket, and the total says how little is known so far.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from scorewatch.counts.tables import LABELLED, UNLABELLED
from scorewatch.reports.early.timing import Ages, Delays
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.delay import Due
from scorewatch.stats.scan import MARGIN_LIMIT

# A few predictions can all be labelled by luck, and then they are the quick kind.
_FEWEST_FOR_COMPLETE = 30
# A bucket whose weights are this unsure, in log-odds, counts half.
_HALF_WEIGHT_DOUBT = 0.3
_SMALLEST_SHARE = 1e-9
# A pause may last this many times as long as those seen before, as over a long weekend.
_TIMES_USUAL_PAUSE = 1.5
# In a pause, less than this share of the labels due is in. Doubt covers a smaller shortfall.
_SHARE_IN_A_PAUSE = 0.75
# A binary model's missed positives and false positives.
_ERRORS = (1, 2)


class Weights(NamedTuple):
    # By (row, plane, outcome counted, outcome that it stands for).
    by_outcome: Array
    # By row: the standard deviation, in log-odds, that an error in the weights may cause.
    doubt: Array


class Cohorts:
    """How far along the labels are in each bucket of some slices.

    `events` is by (row, plane). Past `rows_reached`, a missing label is not yet taken for the silent class.
    """

    def __init__(self, ages: Ages, delays: Delays, events: Array, rows_reached: int) -> None:
        self._ages = ages
        self._delays = delays
        self._events = events
        self._rows_reached = rows_reached

    @cached_property
    def is_complete(self) -> Array:
        """The rows that will get no more labels."""
        all_labelled = self._events[:, UNLABELLED] == 0
        stretch = run_starts(all_labelled).cumsum()
        is_large = np.bincount(stretch, self._events[:, LABELLED])[stretch] >= _FEWEST_FOR_COMPLETE
        complete: Array = self._ages.is_settled | (all_labelled & is_large)
        return complete

    def have_known_levels(self, outcomes: Sequence[int]) -> bool:
        """Whether the weighted counts give the metric itself, and not just something that falls with it."""
        if self.is_complete.all() or not self._delays.labels.any():
            # With no timed label, no wait would ever tell more.
            return True
        return self._delays.have_levelled_off(outcomes)

    def _due(self, has_silent_class: bool, needs_silent_class: bool) -> Due:
        due = Due(*np.zeros((3, len(self._events), self._delays.outcomes)))
        if not self.is_complete.all():
            due = Due(*(part * ~self.is_complete[:, None] for part in self._delays.due))
            if self._delays.curves is None and not needs_silent_class:
                due.share[: self._rows_of_usual_coverage()] = 1.0
        due.share[self.is_complete] = 1.0
        if has_silent_class:
            due.share[self._rows_reached :] = 0.0
        return due

    def _rows_of_usual_coverage(self) -> int:
        """With no delay to go by, labels are taken to be in up to where their share starts to tail off."""
        labelled, total = self._events[:, LABELLED].cumsum(), self._events.sum(axis=1).cumsum()
        half = total.searchsorted(total[-1] / 2)
        usual = labelled[half] / max(total[half], 1)
        return int((labelled - 0.95 * usual * total).argmax()) + 1

    def _first_row_in_pause(self, outcome: int, due: Due, counts: Array) -> int:
        """If a binary outcome's labels are held up, as over a weekend, the first row that may lack some.

        The other outcomes' labels go on, so the rows from there would read as a fall, or as a recovery.
        """
        curves, share = self._delays.curves, due.share[:, outcome]
        longest = _TIMES_USUAL_PAUSE * curves[outcome].longest_pause if curves else 0.0
        first = int((self._ages.youngest >= longest).sum()) if longest else len(share)
        seen = counts[:, LABELLED, outcome]
        # By decision, so that a model which stops flagging is not taken for a pause.
        volume = counts[:, :, [outcome, outcome ^ 1]].sum(axis=(1, 2)) * share
        if first == len(share) or not volume[:first].any():
            return len(share)
        expected = volume * seen[:first].sum() / volume[:first].sum()
        seen, expected = (part[first:][::-1].cumsum()[::-1] for part in (seen, expected))
        is_short = (seen < _SHARE_IN_A_PAUSE * expected) & (kl_div(seen, expected) >= MARGIN_LIMIT)
        if not is_short.any():
            return len(share)
        # Older rows may lack a few too. If those are errors, the rows cannot feign a fall, and may show one.
        return first + int(is_short.argmax()) if outcome in _ERRORS else first

    def weights(
        self, outcomes: Sequence[int], silent: int | None = None, counts: Array | None = None
    ) -> Weights:
        """For a metric of these outcomes.

        A binary model's `silent` class gets no labels, so its outcomes are what the other class leaves of
        each decision. That needs the model's `counts`, by (row, plane, outcome).
        """
        sources = [o if silent is None or o % 2 != silent else o ^ 1 for o in outcomes]
        needs_silent_class = sources != list(outcomes)
        due = self._due(silent is not None, needs_silent_class)
        shares = np.maximum(due.share, _SMALLEST_SHARE)
        # Where one process labels them all, a batch that is late is late for each, and the ratio holds.
        swing_cancels = not needs_silent_class and (
            not due.swing.any() or all(self._delays.are_alike(*pair) for pair in combinations(outcomes, 2))
        )
        unsure = (due.error if swing_cancels else np.hypot(due.error, due.swing)) / shares

        by_outcome = np.zeros((len(shares), 2, shares.shape[1], shares.shape[1]))
        known = np.ones(len(shares))
        doubts: dict[int, Array] = {}
        for outcome, source in zip(outcomes, sources, strict=True):
            share, doubt = shares[:, source], unsure[:, source]
            if source == outcome:
                by_outcome[:, LABELLED, source, outcome] = 1 / share
            else:
                assert counts is not None
                by_outcome[:, :, [source, outcome], outcome] = 1.0
                by_outcome[:, LABELLED, source, outcome] -= 1 / share
                predictions = counts[:, :, [source, outcome]].sum(axis=(1, 2))
                loud = min(counts[:, LABELLED, source].sum() / max(predictions @ share, 1.0), 0.995)
                # A remainder is less certain than a count, and the more so the smaller it is.
                share, doubt = share * (1 - loud) / (1 - loud * share), doubt * loud / (1 - loud)
            known = np.minimum(known, share)
            doubts[source] = doubts.get(source, 0.0) + doubt

        doubt = np.sqrt(sum((part**2 for part in doubts.values()), np.zeros(len(shares))))
        known *= due.share.any(axis=1) / (1 + (doubt / _HALF_WEIGHT_DOUBT) ** 4)
        if counts is not None and not swing_cancels:
            for source in doubts:
                known[self._first_row_in_pause(source, due, counts) :] = 0.0
        return Weights(by_outcome * known[:, None, None, None], doubt)
