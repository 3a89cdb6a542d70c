"""Finding where a metric fell, and where it came back, in a series of bucket sums.

Every bucket edge is tried as the start of a fall: all that came after it against what came before. No running
total is kept, so the answer is the same however often it is asked for, and late labels may change any bucket.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.estimates import TRIALS, Estimate, Reader, evidence, evidence_of_fall, fixed_estimate

# Log-likelihood ratios. One look at steady data passes the first about once in two million; it is this high
# because every edge is tried, again and again. The second is three standard errors.
STRONG_EVIDENCE = 12.0
SOME_EVIDENCE = 4.5
FEWEST_TRIALS = 10
# A reference reaches back past its usual span until it has this many trials.
_REFERENCE_TRIALS = 500

_FEWEST_BLOCKS = 13
_SCALE_STEP = 2.0
_PARTS = 9


@dataclass(frozen=True)
class TimeSeries:
    """A metric through time: `sums[row, group]`, with a row for each bucket."""

    starts: Array
    ends: Array
    sums: Array
    read: Reader
    # Its newest mistakes are more than usual, and may only have been confirmed sooner.
    may_be_early: bool = False

    def __len__(self) -> int:
        return len(self.starts)

    def rows(self, chosen: Array) -> "TimeSeries":
        return TimeSeries(self.starts[chosen], self.ends[chosen], self.sums[chosen], self.read)

    def between(self, start: float, end: float = np.inf) -> "TimeSeries":
        """The rows that lie wholly in a period."""
        return self.rows((self.starts >= start) & (self.ends <= end))

    def fixed(self, value: float, trials: float = 1e12, dispersion: float = 1.0) -> Estimate:
        """A given value, as an estimate of this metric."""
        return fixed_estimate(value, trials, dispersion, self.read(self.sums[:0]).scale)

    def clustered(self, design_effect: float) -> "TimeSeries":
        """The same, where this many cases are worth one independent case."""

        def read(sums: Array) -> Estimate:
            found = self.read(sums)
            return found._replace(dispersion=found.dispersion * design_effect)

        return self if design_effect == 1 else replace(self, read=read)

    def level(self) -> Estimate:
        return self.read(self.sums.sum(axis=0))

    @cached_property
    def onwards(self) -> Array:
        """The sums from each row to the end."""
        return self.sums[::-1].cumsum(axis=0)[::-1]

    def sums_before(self, rows: Array, usable: Array, span: float) -> tuple[Array, Array]:
        """The reference for a fall at each of `rows`, and the row where it starts, both by group.

        It is the `usable[row, group]` rows of the last `span` seconds that had any, or more if few.
        """
        so_far = np.zeros((len(self) + 1, *self.sums.shape[1:]))
        np.cumsum(self.sums if usable.all() else self.sums * usable[..., None], axis=0, out=so_far[1:])
        trials = np.maximum.accumulate(so_far[..., TRIALS], axis=0)
        # The place after the last row that added trials.
        places = np.arange(1, len(trials))[:, None] * (trials[1:] > trials[:-1])
        after_filled = np.maximum.accumulate(np.concatenate([0 * places[:1], places]), axis=0)
        by_time = self.ends.searchsorted(self.ends - span, side="right")[
            np.maximum(after_filled[rows] - 1, 0)
        ]
        by_count = [own.searchsorted(own[rows] - _REFERENCE_TRIALS, side="right") for own in trials.T]
        first = np.minimum(np.maximum(np.minimum(by_time, np.transpose(by_count) - 1), 0), rows[:, None])
        return so_far[rows] - so_far[first, np.arange(first.shape[1])], first

    def durations(self, first_rows: Array, end_rows: Array) -> Array:
        """How long one group's trials last between these rows, going by their middle 80%.

        So neither a stray event nor buckets whose labels are still to come make a period look long.
        """
        so_far = np.maximum.accumulate(np.append(0, self.sums[:, 0, TRIALS].cumsum()))
        first, last = (
            (so_far.searchsorted(so_far[first_rows] * (1 - share) + so_far[end_rows] * share) - 1).clip(
                0, len(self) - 1
            )
            for share in (0.1, 0.9)
        )
        durations: Array = (
            np.maximum(self.starts[last] - self.starts[first], 0) / 0.8 + (self.ends - self.starts)[last]
        )
        return durations

    def blocks(self) -> Iterator[tuple[float, Array]]:
        """The sums over equal stretches of time, for each length of stretch that gives enough of them."""
        filled = self.rows(self.sums[:, 0, TRIALS] > 0)
        if len(filled) < _FEWEST_BLOCKS:
            return
        widths = filled.ends - filled.starts
        scale = float(widths.min())
        while scale * (_FEWEST_BLOCKS - 1) <= filled.ends[-1] - filled.starts[0]:
            fits = widths <= scale
            firsts = np.flatnonzero(run_starts(filled.starts[fits] // scale))
            if len(firsts) >= _FEWEST_BLOCKS:
                yield scale, np.add.reduceat(filled.sums[fits, 0], firsts, axis=0)
            wider = widths[widths > scale]
            scale = float(wider.min(initial=scale * _SCALE_STEP))


def typical_level(period: TimeSeries) -> float:
    """The median of a period's ninths, by their trials. A short good spell lifts the mean, but not this."""
    so_far = period.sums[:, 0, TRIALS].cumsum()
    firsts = np.flatnonzero(run_starts(np.ceil(so_far * _PARTS / so_far[-1]).clip(1, _PARTS)))
    return float(np.sort(period.read(np.add.reduceat(period.sums[:, 0], firsts)).value)[len(firsts) // 2])


@lru_cache(maxsize=256)
def spaced_rows(count: int, most: int) -> Array:
    """About `most` rows, every one near the end and ever fewer towards the start."""
    return np.unique(count - np.geomspace(1, count, most).round().astype(np.intp)) if count else np.arange(0)


def alarming(reference: Estimate, run: Estimate, min_drop: float) -> Array:
    """The evidence of a fall, or 0 unless the fall is also surely more than `min_drop`."""
    is_large = evidence_of_fall(reference.lowered(min_drop), run) >= SOME_EVIDENCE
    is_large = is_large & (run.trials >= FEWEST_TRIALS) & (reference.trials >= FEWEST_TRIALS)
    return np.where(is_large, evidence(reference, run) if is_large.any() else 0.0, 0.0)


def without_incidents(values: Array) -> Array:
    """The values with the largest few cut down, so that an incident or two is not taken for a habit."""
    cut = max(4, round(0.15 * len(values)))
    capped: Array = np.minimum(values, np.sort(values)[-cut - 1])
    return capped


def at_durations(by_scale: dict[float, float], durations: Array) -> Array:
    """For runs of each duration, the most that any scale adds. Short swings average out over a long run."""
    added = [amount * np.minimum(scale / durations, 1.0) for scale, amount in by_scale.items()]
    most: Array = np.max([np.zeros(durations.shape), *added], axis=0)
    return most


def overdispersion(past: TimeSeries, durations: Array) -> Array:
    """The variance, beyond chance, that the metric has shown over runs of each duration.

    It comes from the steps between neighbouring stretches (Allan's variance), so a daily or weekly rhythm
    counts and one change of level does not.
    """
    by_scale = {}
    for scale, sums in past.blocks():
        level = past.read(sums)
        variances = level.variance
        chance = variances[1:] + variances[:-1]
        surprise = float(without_incidents(np.diff(level.value) ** 2 / chance).mean())
        if surprise > 1 + 2 * np.sqrt(2 / len(chance)):
            by_scale[scale] = (surprise - 1) / float((2 / chance).mean())
    return at_durations(by_scale, durations)


class Split(NamedTuple):
    """One group's levels before and after each edge inside a series. Place i is the start of row i + 1."""

    before: Estimate
    after: Estimate
    evidence: Array


def split(series: TimeSeries) -> Split:
    before, after = series.read(series.sums[:-1, 0].cumsum(axis=0)), series.read(series.onwards[1:, 0])
    enough = np.minimum(before.trials, after.trials) >= FEWEST_TRIALS
    return Split(before, after, np.where(enough, evidence(before, after), 0.0))


def level_starts(series: TimeSeries, min_step: float) -> list[float]:
    """The series's start, then each clear step on the way to the level that now holds."""
    starts = [float(series.starts[0])]
    while len(series) > 1:
        before, after, strength = split(series)
        strength = np.where(np.abs(before.value - after.value) >= min_step, strength, 0.0)
        if strength.max() < STRONG_EVIDENCE:
            break
        starts.append(float(series.starts[strength.argmax() + 1]))
        series = series.between(starts[-1])
    return starts


def is_back(fallen_to: Array | float, level: Estimate, reference: Estimate, min_drop: float) -> Array:
    """Whether a level is within `min_drop` of the reference, and has surely made up half of the fall."""
    leeway = np.maximum(min_drop, 2 * np.sqrt(reference.variance))
    halfway = reference.lowered(np.maximum(leeway, (reference.value - fallen_to) / 2))
    halfway = halfway._replace(trials=np.asarray(1e12), dispersion=level.dispersion)
    is_near = (level.value >= reference.value - leeway) & (level.value > fallen_to)
    return np.asarray(is_near & (evidence_of_fall(level, halfway) >= SOME_EVIDENCE))


def recovery_start(fallen: TimeSeries, reference: Estimate, min_drop: float) -> float | None:
    """When the metric rose back to within `min_drop` of its reference, if it surely has."""
    if len(fallen) < 2:
        return None
    before, after, strength = split(fallen)
    strength = np.where(is_back(before.value, after, reference, min_drop), strength, 0.0)
    return float(fallen.starts[strength.argmax() + 1]) if strength.max() >= STRONG_EVIDENCE else None
