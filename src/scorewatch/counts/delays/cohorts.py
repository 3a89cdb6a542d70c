"""Weights that make a young bucket's labels comparable with an old one's.

If a bucket should have 90% of its caught positives by now and 10% of its missed ones, its caught ones count a
ninth each. The ratio is then that of a finished bucket, and the total says how little is known so far.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scorewatch.counts.delays.learned import LabelDelays
from scorewatch.counts.reader import Entries
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED, Table
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.delay import Due

# A few predictions can all be labelled by luck, and then they are the quick kind.
# So can many, unless the other rows' share of slow labels would have given them this many.
_FEWEST_FOR_COMPLETE, _SLOW_LABELS_EXPECTED = 30, 8
# A bucket whose weights have this standard error, in log-odds, counts half.
_HALF_WEIGHT_ERROR = 0.3
_SMALLEST_SHARE = 1e-9
# A bucket counts as far as all but this much of a metric's weight is labelled. A slower case's label counts
# for at most so many.
_SLOWEST_SHARE, _HEAVIEST = 0.05, 3.0
_RAREST_CASE = 0.01

_Derived = TypeVar("_Derived")


def _trust(error: Array) -> Array:
    """How much a row counts for, with this standard error in its weights."""
    return np.asarray(1 / (1 + (error / _HALF_WEIGHT_ERROR) ** 4))


class Weights(NamedTuple):
    # By (row, plane, outcome counted, outcome that it stands for).
    by_outcome: Array
    # By row: the standard error, in log-odds, that the weights give a rate.
    error: Array
    # By row: how much it counts for, beside a finished one.
    known: Array
    # By (row, outcome): the share of its labels that is due.
    share: Array


class Decisions(NamedTuple):
    """For a task whose outcomes come in pairs: the two ways in which one decision can turn out."""

    # By (row, plane, outcome).
    counts: Array
    # By outcome, the other one of its pair.
    alternative: Sequence[int]
    # These get no labels, so each is what its alternative leaves of the decision.
    never_labelled: Collection[int]


class Cohorts:
    """The counts of a version, or of one segment of it, with how far along the labels are in each bucket.

    Past `rows_reached`, a missing label is not yet taken for the class that gets none.
    """

    def __init__(
        self,
        read: Callable[[Table], Entries],
        delays: LabelDelays,
        rows_reached: int,
        of_model: Callable[[], "Cohorts"],
    ) -> None:
        # All versions and segments together.
        self.of_model = of_model
        # Set by a task that weights these counts by their scores.
        self.is_sample = False
        self.ages, self.cases = delays.ages, delays.cases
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
        labelled, unlabelled = self.events[:, LABELLED], self.events[:, UNLABELLED]
        stretch = run_starts(unlabelled == 0).cumsum()
        sizes, is_open = (labelled + unlabelled), ~self.ages.is_settled
        size, open_size = (np.bincount(stretch, own)[stretch] for own in (labelled, sizes * is_open))
        # The newest rows lack most labels, which says nothing of how common a slow one is.
        slow = np.minimum(unlabelled, 1 + _SLOWEST_SHARE * sizes) @ is_open
        is_luck = size * slow < _SLOW_LABELS_EXPECTED * (sizes @ is_open - open_size)
        complete: Array = ~is_open | ((unlabelled == 0) & (size >= _FEWEST_FOR_COMPLETE) & ~is_luck)
        return complete

    @property
    def occurring(self) -> Array:
        """A mask of the outcomes that get labels in any version, though these counts may have none yet."""
        return self._delays.occurring

    def _due(self, has_silent_class: bool, needs_silent_class: bool) -> Due:
        due = Due(*np.zeros((3, self.rows, self._delays.outcomes)))
        if not self.is_complete.all():
            due = Due(*(part * ~self.is_complete[:, None] for part in self._delays.due))
            if self._delays.curves is None and not needs_silent_class:
                due.share[: self._rows_of_usual_coverage()] = 1.0
        if self.ages.watermark.is_open:
            # Dates do not show which of a day's labels come first.
            due.share[self.ages.starts >= self.ages.as_of] = 0.0
        due.share[self.is_complete] = 1.0
        if has_silent_class:
            due.share[self._rows_reached :] = 0.0
        return due

    def _rows_of_usual_coverage(self) -> int:
        """With no delay to go by, labels are taken to be in up to where their share starts to tail off."""
        labelled, total = self.events[:, LABELLED].cumsum(), self.events.sum(axis=1).cumsum()
        rows, before = self.rows, self.rows + 1
        # In a first batch it may tail off from the very start, so what is left is looked at again.
        while rows < before:
            half = (labelled >= labelled[rows - 1] / 2).argmax()
            usual = labelled[half] / max(total[half], 1)
            rows, before = int((labelled - 0.95 * usual * total)[:rows].argmax()) + 1, rows
        return rows

    def may_be_early(self, outcomes: Sequence[int]) -> bool:
        """Whether one of these has more labels than usual, which may only have come sooner."""
        return any(self._delays.timings[outcome].may_be_early for outcome in outcomes)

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
        known *= due.share.any(axis=1) * _trust(error)
        first_row = min((self._delays.timings[source].first_row for source in errors), default=self.rows)
        known[first_row:] = 0.0
        return Weights(by_outcome * known[:, None, None, None], error, known, shares)

    @cached_property
    def both(self) -> Weights:
        """For a task whose metrics are made of outcomes 0 and 1."""
        return self.weights([0, 1])

    def case_shares(self, rows: Array, cases: Array, outcome_of: Callable[[Array], Array]) -> Array:
        """For such a task: the share of the labels that is due, for some cases in some rows."""
        delays, shares = self._delays.by_case(outcome_of), self.both.share[rows, outcome_of(cases)]
        if (delays.relative == 1).all():
            return np.asarray(shares)
        places = delays.cases.searchsorted(cases).clip(max=len(delays.cases) - 1)
        is_own = (delays.cases[places] == cases) & ~self.is_complete[rows]
        return np.asarray(shares * np.where(is_own, delays.relative[rows, places], 1)).clip(
            _SMALLEST_SHARE, 1
        )

    def case_known(self, outcome_of: Callable[[Array], Array]) -> Array:
        """For such a task: how much each row counts for, if it must wait for the slowest common case."""
        delays, weights = self._delays.by_case(outcome_of), self.both
        is_common = delays.counts >= _RAREST_CASE * delays.counts.sum()
        shares = weights.share[:, delays.outcomes] * np.where(self.is_complete[:, None], 1.0, delays.relative)
        slowest = shares[:, is_common].min(axis=1, initial=1) / weights.share[:, :2].min(axis=1)
        return np.asarray(weights.known * np.minimum(slowest, 1))

    def case_spread(self, outcome_of: Callable[[Array], Array]) -> tuple[Array, Array]:
        """For a metric whose counts do not tell an outcome's cases apart, though their delays may differ.

        By row: the standard error that this leaves in log-odds, and so how much the row counts for.
        """
        delays = self._delays.by_case(outcome_of)
        gaps = np.abs(np.log(delays.relative[:, delays.counts >= _FEWEST_FOR_COMPLETE]))
        error = gaps.max(axis=1, initial=0) * ~self.is_complete
        return error, _trust(error)

    def case_weights(
        self,
        entries: Entries,
        outcome_of: Callable[[Array], Array],
        importance: Callable[[Array], Array] | None = None,
        group_of: Callable[[Array], Array] | None = None,
    ) -> tuple[Array, Array]:
        """For such a task: the weight of each labelled entry, and its standard error.

        The entries' places are cases, and so is what the functions take. `importance` is what one label
        adds to the metric. Groups, such as classes, do not wait for each other's labels.
        """
        weights, delays = self.both, self._delays.by_case(outcome_of)
        share, error = self.case_shares(entries.row, entries.place, outcome_of), weights.error[entries.row]
        weight = weights.known[entries.row] / share
        if ((relative := np.where(self.is_complete[:, None], 1.0, delays.relative)) == 1).all():
            return weight, error
        shares = (weights.share[:, delays.outcomes] * relative).clip(_SMALLEST_SHARE, 1)
        masses = delays.counts * (1 if importance is None else importance(delays.cases))
        groups, of_entries = (
            0 * own if group_of is None else group_of(own) for own in (delays.cases, entries.place)
        )
        damping = weights.known / weights.share.min(axis=1)
        for group in np.unique(groups):
            own, mass, chosen = shares[:, groups == group], masses[groups == group], of_entries == group
            mass = mass / max(mass.sum(), _SMALLEST_SHARE)
            order = own.argsort(axis=1)
            slowest = (mass[order].cumsum(axis=1) >= _SLOWEST_SHARE).argmax(axis=1)
            known = np.take_along_axis(own, order, axis=1)[np.arange(self.rows), slowest]
            missing = (1 - _HEAVIEST * own / known[:, None]).clip(0) @ mass
            unsure = delays.errors[:, groups == group] @ mass * ~self.is_complete
            rows = entries.row[chosen]
            weight[chosen] = (damping * _trust(unsure))[rows] * np.minimum(
                known[rows] / share[chosen], _HEAVIEST
            )
            error[chosen] = np.hypot(error[chosen], (missing + unsure)[rows])
        return weight, error
