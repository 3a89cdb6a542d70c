"""The run-off triangle of labels, and the delay curve of each outcome that the chain ladder finds in it.

A cohort is the predictions of one time bucket, and a row of every array. Each outcome belongs to a decision,
which is known before the label, and to a family, such as "wrong", whose outcomes tend to move together.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.delay import labels_to_trust_tail
from scorewatch.stats.grid import DELAY_EDGES, UNTIMED_BIN
from scorewatch.stats.special import chdtrc, kl_div

EDGES = np.append(DELAY_EDGES, 2 * DELAY_EDGES[-1])
TINY = 1e-12
_OCTAVE = 8
# The p-value of sure evidence.
_SURE = 1e-5
# Added to those at risk, so that the last few of an old cohort cannot declare that all get a label.
_UNSEEN_AT_RISK = 3


class Labels(NamedTuple):
    """Counts of labels, as parallel columns."""

    row: Array
    outcome: Array
    bin: Array
    amount: Array

    def where(self, chosen: Array) -> "Labels":
        return Labels(*(column[chosen] for column in self))


@dataclass(frozen=True, eq=False)
class Triangle:
    """The labels of each cohort by outcome and delay, as far as it has lived. The oldest comes first."""

    # The ages, in seconds, of each cohort's newest and oldest prediction.
    youngest: Array
    oldest: Array
    # By (row, decision).
    predictions: Array
    labels: Labels
    # By outcome.
    decision: Array
    family: Array
    # Where the outcomes are ordered, as a regression's errors are.
    size: Array | None = None

    def span(self, rows: slice) -> tuple[float, float]:
        """The age of some cohorts' newest prediction, and how many seconds they cover."""
        youngest = float(self.youngest[rows].min())
        return youngest, max(float(self.oldest[rows].max()) - youngest, 1.0)

    def by_row(self, weights: Array | float = 1.0) -> Array:
        """The labels by (row, outcome)."""
        rows, width = len(self.youngest), len(self.decision)
        places = self.labels.row * width + self.labels.outcome
        return np.bincount(places, self.labels.amount * weights, rows * width).reshape(rows, width)

    @cached_property
    def seen(self) -> Array:
        return self.by_row()

    @cached_property
    def exposed(self) -> Array:
        """By (row, outcome): the predictions that could have it."""
        return self.predictions[:, self.decision]

    @cached_property
    def members(self) -> Array:
        """By (outcome, decision): 1 where it belongs."""
        return np.eye(self.predictions.shape[1])[self.decision]

    @cached_property
    def unlabelled(self) -> Array:
        waiting: Array = (self.predictions - self.seen @ self.members).clip(0)
        return waiting

    @cached_property
    def is_timed(self) -> Array:
        """A mask of the cohorts whose labels teach delays.

        History that was loaded with its labels stamped at the time of loading does not: most of its labels
        came with the very first that the model got.
        """
        row, _, bins, amount = self.labels
        timed = bins != UNTIMED_BIN
        bins = bins * timed
        first = (EDGES[bins + 1] - self.youngest[row])[timed & (amount > 0)].min(initial=np.inf)
        is_later = timed & (EDGES[bins] - self.oldest[row] > first)
        teaches: Array = 2 * self.by_row(is_later).sum(axis=1) >= self.seen.sum(axis=1)
        return teaches

    @cached_property
    def bins_lived(self) -> Array:
        return EDGES[1:-1].searchsorted(self.youngest, side="right") * self.is_timed

    def lived(self, lags: Array | None) -> Array:
        """The same by (row, outcome), where the labels of each are so many seconds behind."""
        if lags is None or not lags.any():
            return np.broadcast_to(self.bins_lived[:, None], (len(self.youngest), len(self.decision)))
        return EDGES[1:-1].searchsorted(self.youngest[:, None] - lags, side="right") * self.is_timed[:, None]

    @cached_property
    def never_labelled(self) -> Array:
        """By decision: the share with no label at the greatest age, by Kaplan and Meier's estimate."""
        row, outcome, bins, amount = self.labels
        bins = bins * (self.is_timed[row] & (bins != UNTIMED_BIN))
        lived = np.maximum(EDGES[1:-1].searchsorted(self.youngest), ~self.is_timed)
        weights = 0.5 ** (3 * self.youngest.clip(0) / max(self.youngest.max(), 1))
        decisions, width = self.predictions.shape[1], len(EDGES)
        amount = amount * weights[row] * (bins < lived[row])
        new, gone = (
            np.bincount(self.decision[outcome] * width + own, amount, decisions * width).reshape(-1, width)
            for own in (bins, lived[row])
        )
        left = np.stack([np.bincount(lived, own * weights, width) for own in self.predictions.T]) - gone
        at_risk = _from_the_end(left + new) - left
        never: Array = np.prod(1 - (new / (at_risk + _UNSEEN_AT_RISK * weights.min())).clip(0, 1), axis=1)
        return never


class Curves:
    """By (outcome, edge of a delay bin): the share that is in, of the labels that come within all history.

    A cohort's weight halves with each `half_life` of its age, stretched until it holds `labels_wanted`.
    """

    def __init__(
        self, triangle: Triangle, half_life: float, labels_wanted: int, lags: Array | None = None
    ) -> None:
        """`lags` is by outcome: the seconds by which its labels are behind the watermark."""
        totals = (triangle.seen.sum(axis=1) * triangle.is_timed).cumsum()
        # An age that only a handful of labels have lived through would add noise to every share before it.
        backed = totals >= labels_to_trust_tail(totals[-1])
        self.reach = int(triangle.bins_lived[backed].max(initial=0))
        ends = np.minimum(triangle.lived(lags), self.reach)[triangle.labels.row, triangle.labels.outcome]
        labels = triangle.labels.where(is_lived := triangle.labels.bin < ends)
        self._labels, self._ends, self._outcomes = labels, ends[is_lived], len(triangle.decision)
        self._families = np.unique(triangle.family)[:, None] == triangle.family
        self.counts = np.bincount(labels.outcome, labels.amount, self._outcomes)
        # Labels of ages that too few cohorts have lived through. They show that the curves are cut short.
        late = triangle.labels.where(
            (triangle.labels.bin >= self.reach) & (triangle.labels.bin != UNTIMED_BIN)
        )
        self._beyond = np.bincount(late.outcome, late.amount, self._outcomes)

        weights = recency(triangle.youngest.clip(0), triangle.seen, half_life, labels_wanted)
        weights = weights[labels.row, labels.outcome]
        new, at_risk = self._at_risk(weights)
        # To the number of unweighted labels that would be as precise.
        squares = self._at_risk(weights**2)[1]
        scale = at_risk / np.maximum(squares, TINY) * (squares > TINY)
        new, at_risk = new * scale, at_risk * scale
        # An outcome with few labels leans on all of them.
        usual = new.sum(axis=0) / (at_risk.sum(axis=0) + 0.5)
        hazard = ((new + 0.5 * usual) / (at_risk + 0.5)).clip(0, 1 - 1e-6)
        self.share = np.ones((self._outcomes, len(EDGES)))
        self.share[:, :-1] = np.cumprod((1 - hazard)[:, ::-1], axis=1)[:, ::-1]
        # Labels that come with their prediction are due at once, not evenly over the first bin.
        self.share[:, 0] = self.share[:, 1]
        # Of the logarithm of the share.
        self.variance = np.zeros_like(self.share)
        self.variance[:, :-1] = _from_the_end(hazard / ((1 - hazard) * at_risk + 0.5))

    def _at_risk(self, weights: Array | float) -> tuple[Array, Array]:
        """By (outcome, bin): its labels, and those up to it in the cohorts that have lived through it."""
        labels, width = self._labels, len(EDGES) - 1
        new, gone = (
            np.bincount(labels.outcome * width + bins, labels.amount * weights, self._outcomes * width)
            for bins in (labels.bin, self._ends)
        )
        new, gone = new.reshape(-1, width), gone.reshape(-1, width)
        # Summed from the oldest, whose weights are far the smallest.
        return new, (new + _from_the_end(gone - new) - gone).clip(0)

    def tail(self, octaves: int, slowest_decay: float) -> Array:
        """By outcome: the labels past all history for each one within it, if they go on thinning out as they
        did over the last stretches of so many octaves."""
        before, middle = (self.share[:, max(self.reach - back * octaves * _OCTAVE, 0)] for back in (2, 1))
        decay = np.minimum((1 - middle) / np.maximum(middle - before, TINY), slowest_decay)
        tail: Array = (1 - middle) * decay / (1 - decay)
        return tail

    def trend(self, rates: Array, tails: Array) -> Array:
        """By outcome: what to add to some tails, for each family's mix to go on changing as it did from the
        last octave but one to the last."""
        before, middle = (self.share[:, max(self.reach - back * _OCTAVE, 0)] for back in (2, 1))
        same = self._families.T @ self._families
        last, earlier = (
            own / np.maximum(same @ own, TINY) for own in (rates * (1 - middle), rates * (middle - before))
        )
        change: Array = (same @ tails) * (last - earlier) * (same @ earlier > 0.5)
        return change

    def due(self, youngest: Array, oldest: Array) -> Array:
        """By (row, outcome), for cohorts whose predictions are spread evenly between these ages."""
        ages = youngest[:, None] + (oldest - youngest)[:, None] * np.linspace(0.1, 0.9, 5)
        places = np.interp(ages, EDGES, np.arange(len(EDGES)))
        below = np.minimum(places.astype(np.intp), len(EDGES) - 2)
        part, weights = places - below, (ages >= 0) / ages.shape[1]
        below += np.arange(len(ages))[:, None] * len(EDGES)
        mixture = np.bincount(
            np.append(below, below + 1),
            np.append(weights * (1 - part), weights * part),
            len(ages) * len(EDGES),
        )
        return np.asarray(mixture.reshape(-1, len(EDGES)) @ self.share.T).clip(0, 1)

    def ranks(self, triangle: Triangle, half_life: float) -> tuple[Array, Array]:
        """By family: the mean quantile of a triangle's delays on these curves, and its standard error."""
        lived = np.minimum(triangle.bins_lived, self.reach)
        row, outcome, bins, amount = triangle.labels.where(triangle.labels.bin < lived[triangle.labels.row])
        ranks = (self.share[outcome, bins] * (bins > 0) + self.share[outcome, bins + 1]) / 2
        ranks /= np.maximum(self.share[outcome, lived[row]], TINY)
        weights = np.exp2(-(triangle.youngest / half_life).clip(0, 16))[row]
        totals, sums, squares = (
            np.bincount(triangle.family[outcome], own * amount, triangle.family.max() + 1)
            for own in (weights, weights * ranks, weights**2)
        )
        totals = np.maximum(totals, TINY)
        return sums / totals, np.where(squares > 0, np.sqrt(squares.clip(0) / 12) / totals, np.inf)

    def quantiles(self, share: float) -> Array:
        """By outcome: the age by which this share of its labels is in."""
        ages: Array = EDGES[(self.share < share).sum(axis=1)]
        return ages

    @cached_property
    def lateness(self) -> Array:
        """By outcome: the share of its labels among the latest of all, as a part of the slowest family's."""
        late: Array = (1 - self.share[:, EDGES.searchsorted(self.longest(0.9))]) / 0.1
        return late.clip(0, 1)

    def longest(self, share: float) -> float:
        """The age by which this share of every family's labels is in. A few labels are strays."""
        counts, shares = self._families @ self.counts, self._families @ (self.counts[:, None] * self.share)
        fewest, beyond = max(min(20, counts.max(initial=0) / 5), 1), self._families @ self._beyond
        if ((beyond >= fewest) & (counts < share * (counts + beyond))).any():
            return float(EDGES[min(self.reach + 1, len(EDGES) - 1)])
        return float(EDGES[(shares < share * counts[:, None]).sum(axis=1)][counts >= fewest].max(initial=0))

    def differ(self, groups: Array) -> bool:
        """Whether some groups of outcomes surely have other delays than the rest (a log-rank test)."""
        members = np.eye(groups.max() + 1)[groups].T
        new, at_risk = (members @ own for own in self._at_risk(1.0))
        expected = at_risk * new.sum(axis=0) / np.maximum(at_risk.sum(axis=0), TINY)
        starts = np.arange(0, new.shape[1], _OCTAVE)
        new, expected = (np.add.reduceat(own, starts, axis=1) for own in (new, expected))
        return is_surely_off(new, expected) or is_surely_off(new.sum(axis=1), expected.sum(axis=1))


def is_surely_off(seen: Array, expected: Array) -> bool:
    """A G-test of counts whose sums along the first axis are as expected."""
    counts = np.maximum(seen, expected) >= 2
    freedom = (np.count_nonzero(counts, axis=0) - 1).clip(0).sum()
    statistic = 2 * kl_div(seen[counts].clip(0), np.maximum(expected[counts], 0.5)).sum()
    return bool(freedom and chdtrc(freedom, statistic) < _SURE)


def recency(distances: Array, seen: Array, half_life: float, labels_wanted: int) -> Array:
    """By (row, outcome): weights that halve with distance, and more slowly where labels are few."""
    order = distances.argsort(kind="stable")
    so_far = seen[order].cumsum(axis=0)
    enough = distances[order][(so_far >= np.minimum(labels_wanted, so_far[-1])).argmax(axis=0)]
    weights: Array = np.exp2(np.maximum(distances[:, None] / -np.maximum(enough, half_life), -16))
    return weights


def _from_the_end(values: Array) -> Array:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]
