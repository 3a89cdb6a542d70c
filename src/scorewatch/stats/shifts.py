"""Where a distribution shifted, and where it came back, in a histogram for each time bucket.

A shift from a reference to a run has a direction: the log of their ratio in each bin. The *extent* of any
other histogram is how far it lies in that direction, from 0 at the reference to 1 at the run. That one number
tells when the shift began, whether it has been seen before, and whether it is over.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array, run_starts
from scorewatch.stats.drift import log_likelihood_ratio, log_ratios, shares_of
from scorewatch.stats.scan import STRONG_EVIDENCE

FEWEST_VALUES = 200
# A stretch shows a shift from the first extent on, and is free of it under the second.
SHOWS, IS_FREE = 0.5, 0.25
_LEAST_SQUARED_COSINE = 0.6
_STARTS_SCREENED = 64
_FEWEST_STEPS = 6
# The largest steps between neighbouring buckets are cut down to this quantile. Two in seven are a weekend's.
_USUAL_STEPS = 0.7


class Distance(NamedTuple):
    """How far apart two arrays of counts are along their last axis, and how far is too far."""

    value: Callable[[Array, Array], Array]
    # By so many standard errors.
    lowest: Callable[[Array, Array, float], Array]
    limit: float


@dataclass(frozen=True)
class Histograms:
    """`counts[row, bin]`, with a row for each bucket."""

    starts: Array
    ends: Array
    counts: Array

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def so_far(self) -> Array:
        """The counts before each row, and then all of them."""
        return np.vstack([np.zeros(self.counts.shape[1]), self.counts.cumsum(axis=0)])

    @cached_property
    def sizes_so_far(self) -> Array:
        return np.append(0, self.counts.sum(axis=1).cumsum())

    def onwards(self, rows: Array | int) -> Array:
        counts: Array = self.so_far[-1] - self.so_far[rows]
        return counts

    def sizes_onwards(self, rows: Array | int) -> Array:
        sizes: Array = self.sizes_so_far[-1] - self.sizes_so_far[rows]
        return sizes

    def weighted(self, weights: Array) -> "Histograms":
        return replace(self, counts=self.counts * weights[:, None])

    def first_before(self, rows: Array, span: float) -> Array:
        """For each row, the first of the `span` seconds of values before it, or of more if they are few."""
        sizes = self.sizes_so_far
        last = np.maximum(sizes.searchsorted(sizes[rows]) - 1, 0)
        by_time = self.ends.searchsorted(self.ends[last] - span, side="right")
        by_count = sizes.searchsorted(sizes[rows] - FEWEST_VALUES, side="right") - 1
        return np.minimum(by_time, by_count).clip(0, rows)

    def stretches(self, duration: float, fewest: float = FEWEST_VALUES) -> tuple[Array, Array]:
        """Of each stretch that is just long enough, the first row and the one after its last."""
        by_count = self.sizes_so_far.searchsorted(self.sizes_so_far[:-1] + fewest)
        stops = np.maximum(self.ends.searchsorted(self.starts + duration) + 1, by_count)
        firsts = np.flatnonzero(stops <= len(self))
        return firsts, stops[firsts]

    @cached_property
    def independence(self) -> Array:
        """For each row, how many independent values one of its values is worth (1 / Kish's design effect).

        Values come in clusters, such as the lines of one order. Neighbouring buckets then differ by more than
        chance, and a large bucket says little more than a small one.
        """
        sizes, widths, weights = self.counts.sum(axis=1), self.ends - self.starts, np.ones(len(self))
        for width in np.unique(widths):
            rows = np.flatnonzero((widths <= width) & (sizes > 0))
            if len(firsts := np.flatnonzero(run_starts(self.starts[rows] // width))) > _FEWEST_STEPS:
                blocks = np.add.reduceat(self.counts[rows] * weights[rows, None], firsts)
                effects = 1 + blocks.sum(axis=1) * _intraclass_correlation(blocks)
                weights[rows] /= effects.repeat(np.diff(firsts, append=len(rows)))
        return weights


def _intraclass_correlation(blocks: Array) -> float:
    """From the chi-squared between neighbours, so that a change of level does not count."""
    usual, sizes = shares_of(blocks.sum(axis=0)), blocks.sum(axis=1)
    chance = 1 / sizes[1:] + 1 / sizes[:-1]
    steps = (np.diff(shares_of(blocks)[:, usual > 0], axis=0) ** 2 / usual[usual > 0]).sum(axis=1)
    surprise = steps / chance / max(np.count_nonzero(usual) - 1, 1)
    surprise = np.minimum(surprise, np.quantile(surprise, _USUAL_STEPS))
    return max(float((surprise.mean() - 1) / (2 / chance).mean()), 0.0)


def usual_wander(series: Histograms, stop: int, period: float, span: float, distance: Distance) -> float:
    """How far a whole `period` has often been from the `span` before it, beyond chance, up to row `stop`."""
    firsts, stops = series.stretches(period)
    firsts, stops = firsts[stops <= stop], stops[stops <= stop]
    is_kept = run_starts(series.starts[firsts] // (period / 2))
    firsts, stops = firsts[is_kept], stops[is_kept]
    before = series.so_far[firsts] - series.so_far[series.first_before(firsts, span)]
    found = np.abs(distance.lowest(before, series.so_far[stops] - series.so_far[firsts], 0).clip(0))
    found = found[before.sum(axis=1) >= FEWEST_VALUES / 2]
    return float(np.quantile(found, _USUAL_STEPS)) if len(found) else 0.0


def extent(reference: Array, run: Array, counts: Array) -> Array:
    """How much of the shift from `reference` to `run` is in `counts`."""
    return _along(reference, run, reference, counts)


def _along(reference: Array, run: Array, before: Array, after: Array) -> Array:
    direction = log_ratios(reference, run)
    moved, whole = (
        ((shares_of(end) - shares_of(start)) * direction).sum(axis=-1)
        for start, end in ((before, after), (reference, run))
    )
    extents: Array = moved / np.maximum(whole, 1e-12)
    return extents


def likeness(reference: Array, run: Array, after: Array, before: Array) -> Array:
    """The extent of the steps from `before` to `after`. One of another shape shows nothing, however large."""
    extents = _along(reference, run, before, after)
    is_alike = extents * _along(before, after, reference, run) >= _LEAST_SQUARED_COSINE
    return np.where(is_alike, extents, np.minimum(extents, IS_FREE))


def differ(before: Array, after: Array, looks: int = 1) -> Array:
    """Beyond chance. Each bin, and each of the `looks`, is one more way to differ by chance."""
    needed = STRONG_EVIDENCE + np.count_nonzero(before + after, axis=-1) / 2 + np.log(looks)
    is_sure: Array = log_likelihood_ratio(*np.broadcast_arrays(before, after)) >= needed
    return is_sure


def suspects(
    series: Histograms, rows: Array, references: Callable[[Array], Array], distance: Distance
) -> Array:
    """A quick look at some of `rows`, for those from which on the values may have shifted."""
    rows = rows[(series.sizes_onwards(rows) >= FEWEST_VALUES) & (series.sizes_so_far[rows] >= FEWEST_VALUES)]
    if not len(rows):
        return rows
    # Closely where either side is short, as a few rows then change it much.
    times, end = series.starts[rows], series.ends[-1]
    late = times.searchsorted(end - np.geomspace(end - times[-1], end - times[0], _STARTS_SCREENED))
    early = np.geomspace(1, len(rows), _STARTS_SCREENED // 4).astype(np.intp) - 1
    rows = rows[np.union1d(late, early).clip(max=len(rows) - 1)]
    found: Array = rows[distance.lowest(references(rows), series.onwards(rows), 3) >= distance.limit / 2]
    return found


def likeliest_starts(
    series: Histograms, suspected: Array, rows: Array, references: Callable[[Array], Array]
) -> Iterator[int]:
    """Among `rows`, the start of each distinct shift, the clearest first. One may lie on top of another."""
    evidence, seen = log_likelihood_ratio(references(suspected), series.onwards(suspected)), set()
    sizes = series.sizes_onwards(suspected)
    while evidence.any():
        row = suspected[best := evidence.argmax()]
        evidence[(sizes < 2 * sizes[best]) & (2 * sizes > sizes[best])] = 0
        for _ in range(2):
            # Page's cumulative sum: the start that leaves the most evidence after it.
            direction = log_ratios(references(np.array([row]))[0], series.onwards(row))
            row = rows[(series.onwards(rows) @ direction).argmax()]
        if row not in seen:
            seen.add(row)
            yield int(row)


def occasions(extents: Array) -> Array:
    """In a series of extents, the last place of each spell that showed the shift and was then free of it."""
    places = np.flatnonzero((extents >= SHOWS) | (extents < IS_FREE))
    shows = extents[places] >= SHOWS
    return places[:-1][shows[:-1] & ~shows[1:]]


def return_to(reference: Array, series: Histograms, first: int, distance: Distance) -> int | None:
    """The row from which a shift that began at row `first` is surely gone, with no other in its place."""
    rows = np.arange(first + 1, len(series))
    during, after = series.so_far[rows] - series.so_far[first], series.onwards(rows)
    is_back = (extent(reference, during, after) < IS_FREE) & differ(during, after)
    is_back &= distance.lowest(reference, after, 3) < distance.limit / 2
    return int(rows[(log_likelihood_ratio(during, after) * is_back).argmax()]) if is_back.any() else None


def latest_level(series: Histograms, first: int) -> int:
    """The row of the clearest further shift after row `first`, or else that row."""
    after = series.onwards(np.arange(first, len(series)))
    row = int(log_likelihood_ratio(after[0] - after, after).argmax())
    return first + row * bool(differ(after[0] - after[row], after[row]))
