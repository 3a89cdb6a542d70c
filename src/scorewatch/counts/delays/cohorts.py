"""Weights that make a young bucket's labels comparable with an old one's.

If a bucket should have 90% of its caught positives by now and 10% of its missed ones, its caught ones count a
ninth each. The ratio is then that of a finished bucket, and the total says how little is known so far.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import kl_div

from scorewatch.counts.delays.learned import LabelDelays
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED, Table
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.delay import Due
from scorewatch.stats.scan import SOME_EVIDENCE

# A few predictions can all be labelled by luck, and then they are the quick kind.
_FEWEST_FOR_COMPLETE = 30
# A bucket whose weights have this standard error, in log-odds, counts half.
_HALF_WEIGHT_ERROR = 0.3
_SMALLEST_SHARE = 1e-9
# A pause may last this many times as long as those seen before, as over a long weekend.
_TIMES_USUAL_PAUSE = 1.5
# In a pause, less than this share of the labels due is in. The standard error covers a smaller shortfall.
_SHARE_IN_A_PAUSE = 0.75

_Derived = TypeVar("_Derived")


class Weights(NamedTuple):
    # By (row, plane, outcome counted, outcome that it stands for).
    by_outcome: Array
    # By row: the standard error, in log-odds, that the weights give a rate.
    error: Array
    # By row: how much it counts for, beside a finished one.
    known: Array


class Decisions(NamedTuple):
    """For a task whose outcomes come in pairs: the two ways in which one decision can turn out."""

    # By (row, plane, outcome).
    counts: Array
    # By outcome, the other one of its pair.
    alternative: Sequence[int]
    mistakes: Collection[int]
    # These get no labels, so each is what its alternative leaves of the decision.
    never_labelled: Collection[int]


class Cohorts:
    """The counts of a version, or of one segment of it, with how far along the labels are in each bucket.

    Past `rows_reached`, a missing label is not yet taken for the class that gets none.
    """

    def __init__(self, read: Callable[[Table], Entries], delays: LabelDelays, rows_reached: int) -> None:
        self.ages = delays.ages
        self.rows = len(self.ages.starts)
        self._read = read
        self._delays = delays
        self._rows_reached = rows_reached
        self._derived: dict[Hashable, Any] = {}

    def derived(self, key: Hashable, compute: Callable[[], _Derived]) -> _Derived:
        """A value that several measures of one alarm step need, computed once."""
        if key not in self._derived:
            self._derived[key] = compute()
        found: _Derived = self._derived[key]
        return found

    def entries(self, table: Table) -> Entries:
        return self.derived(table, lambda: self._read(table))

    @cached_property
    def events(self) -> Array:
        """By (row, plane)."""
        return self.entries(EVENTS).dense(self.rows, EVENTS)[..., 0]

    @cached_property
    def is_complete(self) -> Array:
        """The rows that will get no more labels."""
        all_labelled = self.events[:, UNLABELLED] == 0
        stretch = run_starts(all_labelled).cumsum()
        is_large = np.bincount(stretch, self.events[:, LABELLED])[stretch] >= _FEWEST_FOR_COMPLETE
        complete: Array = self.ages.is_settled | (all_labelled & is_large)
        return complete

    @property
    def occurring(self) -> Array:
        """A mask of the outcomes that get labels in any version, though these counts may have none yet."""
        return self._delays.occurring

    def have_known_levels(self, outcomes: Sequence[int]) -> bool:
        """Whether the weighted counts give the metric itself, and not just something that falls with it."""
        if self.is_complete.all() or not self._delays.totals.any():
            # With no timed label, no wait would ever tell more.
            return True
        return self._delays.have_levelled_off(outcomes)

    def _due(self, has_silent_class: bool, needs_silent_class: bool) -> Due:
        due = Due(*np.zeros((3, self.rows, self._delays.outcomes)))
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
        labelled, total = self.events[:, LABELLED].cumsum(), self.events.sum(axis=1).cumsum()
        half = total.searchsorted(total[-1] / 2)
        usual = labelled[half] / max(total[half], 1)
        return int((labelled - 0.95 * usual * total).argmax()) + 1

    def _first_row_in_pause(self, outcome: int, due: Due, decisions: Decisions) -> int:
        """If one outcome's labels are held up, as over a weekend, the first row that may lack some.

        The other outcomes' labels go on, so the rows from there would read as a fall, or as a recovery.
        """
        curves, share, counts = self._delays.curves, due.share[:, outcome], decisions.counts
        longest = _TIMES_USUAL_PAUSE * curves[outcome].longest_pause if curves else 0.0
        first = int((self.ages.youngest >= longest).sum()) if longest else len(share)
        seen = counts[:, LABELLED, outcome]
        # By decision, so that a model which stops flagging is not taken for a pause.
        volume = counts[:, :, [outcome, decisions.alternative[outcome]]].sum(axis=(1, 2)) * share
        if first == len(share) or not volume[:first].any():
            return len(share)
        expected = volume * seen[:first].sum() / volume[:first].sum()
        seen, expected = (part[first:][::-1].cumsum()[::-1] for part in (seen, expected))
        is_short = (seen < _SHARE_IN_A_PAUSE * expected) & (kl_div(seen, expected) >= SOME_EVIDENCE)
        if not is_short.any():
            return len(share)
        # Older rows may lack a few too. Missing mistakes cannot feign a fall, so those rows stay in.
        return first + int(is_short.argmax()) if outcome in decisions.mistakes else first

    def weights(self, outcomes: Sequence[int], decisions: Decisions | None = None) -> Weights:
        """For a metric that is made of these outcomes."""
        silent = decisions.never_labelled if decisions else ()
        sources = [decisions.alternative[own] if decisions and own in silent else own for own in outcomes]
        needs_silent_class = sources != list(outcomes)
        due = self._due(bool(silent), needs_silent_class)
        shares = np.maximum(due.share, _SMALLEST_SHARE)
        # Where one process labels them all, a batch that is late is late for each, and the ratio holds.
        move_together = not needs_silent_class and (
            not due.overdispersion.any()
            or all(self._delays.are_alike(*pair) for pair in combinations(outcomes, 2))
        )
        share_errors = (due.error if move_together else np.hypot(due.error, due.overdispersion)) / shares

        by_outcome = np.zeros((len(shares), 2, shares.shape[1], shares.shape[1]))
        known = np.ones(len(shares))
        errors: dict[int, Array] = {}
        for outcome, source in zip(outcomes, sources, strict=True):
            share, error = shares[:, source], share_errors[:, source]
            if decisions is None or source == outcome:
                by_outcome[:, LABELLED, source, outcome] = 1 / share
            else:
                by_outcome[:, :, [source, outcome], outcome] = 1.0
                by_outcome[:, LABELLED, source, outcome] -= 1 / share
                predictions = decisions.counts[:, :, [source, outcome]].sum(axis=(1, 2))
                rate = min(decisions.counts[:, LABELLED, source].sum() / max(predictions @ share, 1.0), 0.995)
                # A remainder is less certain than a count, and the more so the smaller it is.
                share, error = share * (1 - rate) / (1 - rate * share), error * rate / (1 - rate)
            known = np.minimum(known, share)
            errors[source] = errors.get(source, 0.0) + error

        error = np.sqrt(sum((part**2 for part in errors.values()), np.zeros(len(shares))))
        known *= due.share.any(axis=1) / (1 + (error / _HALF_WEIGHT_ERROR) ** 4)
        if decisions and not move_together:
            for source in errors:
                known[self._first_row_in_pause(source, due, decisions) :] = 0.0
        return Weights(by_outcome * known[:, None, None, None], error, known)
