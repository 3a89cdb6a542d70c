"""How far along the labels of each cohort are, whether they come steadily or in batches."""

from functools import cached_property

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.batches import DAY, by_outcome, own_batches
from scorewatch.stats.triangle import EDGES, Curves, Triangle

# A half-life is stretched until it holds this many labels of the outcome.
_LABELS_FOR_A_CURVE = 1500
# The standard errors by which a segment's delays must differ to get curves of their own.
_UNLIKE = 2.5
# Past so many batches, a delay bin is too wide to show on which weekday a prediction was made.
_BATCHES_RESOLVED = 4
_STRAY_SHARE = 0.01
# Half a delay bin, as a share of the age.
_BLUR = 0.045


class Development:
    def __init__(
        self, triangle: Triangle, half_life: float, batch: float = 0.0, batch_in: float = 1.0
    ) -> None:
        """Labels may come in a batch every `batch` seconds, of which the last has `batch_in` in."""
        self.triangle, self._shared = triangle, batch
        self._own_batches = own_batches(triangle, batch)
        # By outcome; and the longest period.
        self.periods, self.lags = by_outcome(self._own_batches, batch, len(triangle.decision))
        self.batch = float(self.periods.max(initial=batch))
        self.curves = Curves(triangle, half_life, _LABELS_FOR_A_CURVE, self.lags)
        self._half_life, self._batch_in = half_life, batch_in

    def shares(self, curves: Curves, ages: Array, batch_in: float = 1.0, blur: float = 0.0) -> Array:
        """By (row, outcome): what is due from cohorts. `ages` has their youngest and their oldest."""

        def of(period: float, ages: Array) -> Array:
            ages = ages + blur * (min(period, DAY) / 2 + _BLUR * ages) * (ages > 0)
            return after_batch(curves, period, *ages) if period else curves.due(*ages)

        due = of(self._shared, ages)
        if batch_in < 1:
            due = batch_in * due + (1 - batch_in) * of(self._shared, ages - self._shared)
        for period, lag, members in self._own_batches:
            due[:, members] = of(period, ages - lag)[:, members]
        return due

    def _due(self, curves: Curves, batch_in: float, blur: float = 0.0) -> Array:
        due = self.shares(curves, np.stack([self.triangle.youngest, self.triangle.oldest]), batch_in, blur)
        due[~self.triangle.is_timed] = 1.0
        return due

    @cached_property
    def due(self) -> Array:
        """By (row, outcome): the share of the labels that should be in."""
        return self._due(self.curves, self._batch_in)

    @cached_property
    def due_bounds(self) -> tuple[Array, Array]:
        """Bins and batches blur a curve, so a steep one may rise a little earlier or later than it says."""
        one, other = (self._due(self.curves, self._batch_in, blur) for blur in (-1, 1))
        return np.minimum(one, self.due), np.maximum(other, self.due)

    @cached_property
    def is_reached(self) -> Array:
        """A mask of the cohorts that the label feed has got to. What the others have is strays."""
        return np.asarray((self.triangle.oldest > 0) | (self.due.max(axis=1) > _STRAY_SHARE))

    @cached_property
    def due_lately(self) -> Array:
        """The same by the newest cohorts alone, with the last batch all in. The gap is a doubt."""
        return self._due(Curves(self.triangle, self._half_life / 5, _LABELS_FOR_A_CURVE // 5, self.lags), 1.0)

    @cached_property
    def _ranks(self) -> Array:
        return self.curves.ranks(self.triangle, self._half_life)[0]

    def suits(self, part: Triangle) -> bool:
        """Whether the delays of a part of the triangle look like those of the whole."""
        ranks, errors = self.curves.ranks(part, self._half_life)
        is_alike = (np.abs(ranks - self._ranks) <= _UNLIKE * errors).all()
        return bool(
            is_alike
            and (part.is_timed == self.triangle.is_timed) @ part.seen.sum(axis=1) >= 0.9 * part.seen.sum()
        )

    @cached_property
    def differs_by_outcome(self) -> bool:
        families = compact(self.triangle.family)[1]
        is_apart = any(not own.members.all() for own in self._own_batches)
        return is_apart or self.curves.differ(families) or self.curves.differ(np.arange(len(families)))


def after_batch(curves: Curves, period: float, youngest: Array, oldest: Array) -> Array:
    """As `Curves.due`, but at the moment of a batch, when no label is waiting for one.

    The learned delays include that wait, which is half a period on average.
    """
    due, middle = curves.due(youngest + period / 2, oldest + period / 2), (youngest + oldest) / 2
    at_once = curves.share[:, 0]
    if (days := round(period / DAY)) > 1:
        # A delay tells on which day before a batch its prediction was made. Among the labels of one such day
        # the wait is the same, so they give the share that the first batch brings, the second, and so on.
        edges = np.arange(_BATCHES_RESOLVED * days + 1) * DAY
        middles = edges[1:] - DAY / 2
        smooth = curves.due(*[middles + period / 2] * 2)
        for outcome, share in enumerate(curves.share):
            shares = np.diff(np.interp(edges, EDGES, share)).reshape(-1, days).cumsum(axis=0)
            rough = smooth[:, outcome].reshape(-1, days) - at_once[outcome]
            prior = 1 / (curves.counts[outcome] + 1)
            sharp = at_once[outcome] + ((shares * rough[-1] + prior * rough) / (shares[-1] + prior)).ravel()
            first = max(1.5 * sharp[0] - 0.5 * sharp[1], 0)
            found = np.interp(middle, np.append(0, middles), np.append(first, sharp))
            due[:, outcome] = np.where(middle < middles[-1], found, due[:, outcome])
    # Labels stamped with a date also belong to the predictions made later on that date.
    due[middle < 0] = at_once * (middle[middle < 0, None] > -period)
    return due.clip(0, 1)
