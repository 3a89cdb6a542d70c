"""Whether the newest predictions' labels of one outcome are coming as they usually do.

An outcome that has too many labels, or too few, has either really changed or is only early or late: its
source is uploaded later, or its reviewers have sped up. A real change moves cases from one cell of the
confusion matrix to another, so a second cell bears it out. Timing moves one cell alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorewatch.counts.timeline import DAY
from scorewatch.stats.arrays import Array
from scorewatch.stats.delay import Due
from scorewatch.stats.scan import SOME_EVIDENCE
from scorewatch.stats.special import kl_div

_TINY = 1e-12
# What is usual is read from at least the first of these numbers of labels, and if possible the second.
_FEWEST_LABELS, _LABELS_WANTED = 10, 200
# Shares of the labels due. The first is too small a change to feign a fall. The second is a shortfall that
# needs no other cell to show it, and the third is a source that has stopped.
_SMALLEST_CHANGE, _SHORT, _STOPPED = 0.1, 0.75, 0.25
# Another cell bears a change out by this many standard errors, and this share of its size.
_ERRORS_TO_CONFIRM, _SHARE_TO_CONFIRM = 2.5, 1 / 3
# It could have, if the whole change is this many of its standard errors.
_ERRORS_TO_TELL = 1.5
# Whatever is late, another result that has grown by this share of the usual labels is a real change.
_GROWTH = 0.05
# Traffic has surged if it is so many times the usual.
_SURGE = 1.5
_USUAL_STRAYS = 2
_MOST_CHANGES = 4


class Timing(NamedTuple):
    # The rows from this one on are off schedule.
    first_row: int
    # It has more labels than usual, and no other cell can tell whether they are only early.
    may_be_early: bool = False


@dataclass(frozen=True)
class Schedule:
    # By row: the age of its newest prediction. By (row, decision): the predictions.
    ages: Array
    made: Array
    # By (row, decision, result): the labels, and the share of the eventual ones that is due.
    seen: Array
    due: Due
    design_effect: float

    def timing(self, cell: tuple[int, int], patience: float, longest: float, tail: float) -> Timing:
        """A shortfall that is older than `patience` is the new normal; a full stop, after `longest`.

        Predictions up to `tail` older than a shortfall lack their slower labels too.
        """
        start, end, may_be_early = 0, len(self.ages), False
        for _ in range(_MOST_CHANGES):
            if (change := self._likeliest_change(cell, start, end, longest)) is None:
                break
            usual, recent = change
            before, after = (self._rate(cell, rows)[0] for rows in change)
            is_real, can_tell = self._witnesses(cell, usual, recent, after - before)
            # The weights allow for cohorts that stray from the delay curve no further than they often have.
            made = self.made[recent].sum(axis=1)
            stray = made @ self.due.overdispersion[recent, *cell] / self._due(cell, recent).sum()
            is_real |= after >= _STOPPED * before and abs(after - before) < _USUAL_STRAYS * stray * before
            first = recent.start
            if after > before:
                # Labels cannot be early by more than were still to come.
                is_real |= (
                    self.seen[recent, *cell].sum() > (1 + _SMALLEST_CHANGE) * before * self.made[recent].sum()
                )
                is_real |= bool(self.due.share[recent.stop - 1, *cell] > 1 - _SMALLEST_CHANGE)
                may_be_early |= not (is_real or can_tell)
                is_off = can_tell
                first += int((self.due.share[recent, *cell] * after > before).sum())
            else:
                # Nor can more be late than there are predictions with no label.
                waiting = self.made[recent].sum() - self.seen[recent].sum()
                is_real |= bool(
                    waiting < _SHARE_TO_CONFIRM * (before - after) * self._due(cell, recent).sum()
                )
                is_real |= self._other_has_grown(cell, *change) or self._is_rationed(*change)
                is_recent = self.ages[recent.start] < (
                    longest if self._has_stopped(cell, *change) else patience
                )
                is_off = is_recent and (can_tell or self._is_short_alone(cell, *change))
                is_off = is_off and self._newest_rate(cell, recent) < (before + after) / 2
                first = int((self.ages > self.ages[first] + min(tail, self.ages[first] / 4)).sum())
            start, end = (start, first) if is_off and not is_real else (recent.start, end)
        return Timing(end, may_be_early)

    def _is_short_alone(self, cell: tuple[int, int], usual: slice, recent: slice) -> bool:
        """Beside the same result of the other decisions. Where they all grow rare, the class itself has."""
        own, *twins = (
            self._rate((decision, cell[1]), recent)[0] / self._rate((decision, cell[1]), usual)[0]
            for decision in sorted(range(self.seen.shape[1]), key=lambda other: other != cell[0])
            if self.seen[usual, decision, cell[1]].sum() >= _FEWEST_LABELS
        )
        return own < _SHORT * min([1, *twins])

    def _other_has_grown(self, cell: tuple[int, int], usual: slice, recent: slice) -> bool:
        """With one decision, every metric is made of these two results, so no other can be misled."""
        if self.seen.shape[1:] != (1, 2):
            return False
        (before, after), variances = np.transpose([self._rate((0, 1 - cell[1]), x) for x in (usual, recent)])
        least = max(_ERRORS_TO_CONFIRM * np.sqrt(variances.sum()), _GROWTH * self._labelled_share(usual))
        return bool(after - before >= least)

    def _is_rationed(self, usual: slice, recent: slice) -> bool:
        """Whether traffic has surged while the labels a day stayed, as with a fixed budget for reviews.

        Where nearly all used to get a label there was no such budget, so the rest are more likely late.
        """
        spans = [self.ages[max(x.start - 1, 0)] - self.ages[x.stop - 1] for x in (usual, recent)]
        if min(spans) < DAY or self._labelled_share(usual) > _SHORT:
            return False
        surge = self.made[recent].sum() / max(self.made[usual].sum(), 1) * spans[0] / spans[1]
        labels = surge * self._labelled_share(recent) / self._labelled_share(usual)
        return bool(surge >= _SURGE and abs(labels - 1) < 2 * _SMALLEST_CHANGE)

    def _labelled_share(self, rows: slice) -> float:
        return sum(self._rate((x, y), rows)[0] for x, y in np.argwhere(self.seen[rows].sum(axis=0)).tolist())

    def _has_stopped(self, cell: tuple[int, int], usual: slice, recent: slice) -> bool:
        """Alone in its decision. Where all its results grow rare, fewer are being labelled."""
        results = np.flatnonzero(self.seen[usual, cell[0]].sum(axis=0) >= _FEWEST_LABELS).tolist()
        left = {x: self._rate((cell[0], x), recent)[0] / self._rate((cell[0], x), usual)[0] for x in results}
        return left.pop(cell[1]) < _STOPPED and all(own > _SHORT for own in left.values())

    def _due(self, cell: tuple[int, int], rows: slice) -> Array:
        due: Array = self.made[rows].sum(axis=1) * self.due.share[rows, *cell]
        return due

    def _likeliest_change(
        self, cell: tuple[int, int], start: int, end: int, longest: float
    ) -> tuple[slice, slice] | None:
        """The rows before and after the clearest step in a cell's labels for each prediction."""
        every = slice(None)
        seen, due = (np.append(0, own.cumsum()) for own in (self.seen[:, *cell], self._due(cell, every)))
        rows = start + 1 + np.flatnonzero(self.ages[start + 1 : end] < longest)
        by_time = (-self.ages).searchsorted(-self.ages[rows] - longest / 2)
        firsts = np.minimum(by_time, seen.searchsorted(seen[rows] - _LABELS_WANTED)).clip(start)
        counts, sizes = (np.stack([own[rows] - own[firsts], own[end] - own[rows]]) for own in (seen, due))
        sizes = np.maximum(sizes, _TINY)
        evidence = (
            kl_div(counts, sizes * counts.sum(axis=0) / sizes.sum(axis=0)).sum(axis=0) / self.design_effect
        )
        before, after = counts / sizes
        evidence[
            (counts[0] < _FEWEST_LABELS)
            | (sizes.min(axis=0) <= _TINY)
            | (np.abs(after - before) < _SMALLEST_CHANGE * before)
        ] = 0
        if evidence.max(initial=0) < SOME_EVIDENCE:
            return None
        best = evidence.argmax()
        return slice(int(firsts[best]), int(rows[best])), slice(int(rows[best]), end)

    def _newest_rate(self, cell: tuple[int, int], rows: slice) -> float:
        """Of the last quarter of the labels due. A gap that is over holds nothing up."""
        due = self._due(cell, rows).cumsum()
        return self._rate(cell, slice(rows.start + int(due.searchsorted(0.75 * due[-1])), rows.stop))[0]

    def _rate(self, cell: tuple[int, int], rows: slice, *, of_decision: bool = False) -> tuple[float, float]:
        """The eventual labels a prediction, or a prediction with the cell's decision; and the variance."""
        made = self.made[rows, cell[0]] if of_decision else self.made[rows].sum(axis=1)
        seen, due = self.seen[rows, *cell].sum(), max(made @ self.due.share[rows, *cell], _TINY)
        chance = ((seen + 1) * max(1 - seen / max(made.sum(), 1), 0) + 1) * self.design_effect
        return seen / due, (chance + (seen * (made @ self.due.error[rows, *cell]) / due) ** 2) / due**2

    def _witnesses(
        self, cell: tuple[int, int], usual: slice, recent: slice, change: float
    ) -> tuple[bool, bool]:
        """Whether another cell bears a change out, and whether the rest of its decision could have."""
        decision, result = cell
        _, decisions, results = self.seen.shape
        has_labels = self.seen[usual].sum(axis=0) >= _FEWEST_LABELS

        def step(cells: list[tuple[int, int]], *, of_decision: bool = False) -> Array:
            rates = np.array(
                [[self._rate(x, rows, of_decision=of_decision) for x in cells] for rows in (usual, recent)]
            )
            before, after = rates.reshape(2, -1, 2).sum(axis=1)
            return np.array([after[0] - before[0], after[1] + before[1]])

        # What the decision's volume and its other results leave for this one.
        others = [(decision, own) for own in range(results) if own != result and has_labels[decision, own]]
        shift, variance = step(others, of_decision=True)
        (was, was_of), (now, now_of) = (
            (self.made[x, decision].sum(), self.made[x].sum()) for x in (usual, recent)
        )
        volume = now / max(now_of, 1)
        moved = volume - was / max(was_of, 1)
        # With no other result labelled, a case that joins or leaves the decision may be of this one.
        own_share = self._rate(cell, usual, of_decision=True)[0] if others else 1.0
        witnesses = [
            (moved * own_share - volume * shift, volume**2 * variance),
            (moved * own_share, own_share**2 * volume * (1 - volume) / max(now_of, 1)),
        ][not others :]
        # The same result of the other decisions: a positive that is no longer caught is missed.
        if twins := [
            (own, result) for own in range(decisions) if own != decision and has_labels[own, result]
        ]:
            shift, variance = step(twins)
            witnesses.append((-shift, variance))
        is_real = any(
            size * np.sign(change)
            >= max(_ERRORS_TO_CONFIRM * np.sqrt(spread), _SHARE_TO_CONFIRM * abs(change))
            for size, spread in witnesses
        )
        return is_real, bool(others) and abs(change) >= _ERRORS_TO_TELL * np.sqrt(witnesses[0][1])
