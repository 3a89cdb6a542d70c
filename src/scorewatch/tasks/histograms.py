"""Score histograms, moved from the engine's fine grid to the few bars of a plot."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from scorewatch.counts.schema import Scores
from scorewatch.counts.totals import Cells
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import PROBABILITIES, ScoreGrid, logistic

_BARS = 25
# With this share of the scores in the two outermost of the even bars, the rest would look empty.
_CROWDED = 0.85
_TAIL = 0.002
# Errors have longer tails than scores.
_SPLIT_TAIL = 0.02

# The grid bins that have a count, and the counts. A bin may appear more than once.
Counts = tuple[Array, Array]


class Bars(Struct):
    name: str
    tone: str
    counts: list[int]


class Histograms(Struct):
    """`edges` are in the units of the scale, and `scores` are the same as scores. End bars hold the tails."""

    scale: Literal["linear", "logit"]
    edges: list[float]
    scores: list[float]
    axis: str
    groups: list[Bars]
    # The groups lie on the two sides of 0, so a bar's height is its share of them all.
    is_split: bool = False


def histograms_of(grid: ScoreGrid, groups: dict[tuple[str, str], Counts], axis: str) -> Histograms | None:
    """`groups` is by (name, tone). One with no counts is left out."""
    groups = {key: own for key, own in groups.items() if own[1].sum() > 0}
    if not groups:
        return None
    bins = np.concatenate([bins for bins, _ in groups.values()])
    # Each group weighs the same, so that the range does not leave out a rare class.
    weights = np.concatenate([counts / counts.sum() for _, counts in groups.values()])
    even = np.linspace(0, 1, _BARS + 1)
    shares = np.bincount(_bars_of(_positions(grid, bins, False), even), weights, _BARS) / weights.sum()
    is_raw = grid is not PROBABILITIES
    is_logit = not is_raw and bool(shares[0] + shares[-1] > _CROWDED)
    edges = _spanning(_positions(grid, bins, is_logit), weights) if is_raw or is_logit else even
    bars = []
    for (name, tone), (own_bins, counts) in groups.items():
        heights = np.bincount(_bars_of(_positions(grid, own_bins, is_logit), edges), counts, _BARS)
        bars.append(Bars(name, tone, heights.round().astype(np.int64).tolist()))
    scores = logistic(edges) if is_logit else edges
    return Histograms("logit" if is_logit else "linear", edges.tolist(), scores.tolist(), axis, bars)


def by_side(scores: Scores, cells: Cells, sides: dict[int, tuple[str, str]]) -> Histograms | None:
    """`sides` has a name and a tone for each place of the axis before the score's."""
    (*_, side, bins), counts = cells
    groups = {name: (bins[side == own], counts[side == own]) for own, name in sides.items()}
    return histograms_of(scores.grid, groups, scores.title)


def split_histogram(groups: dict[tuple[str, str], tuple[Array, Array]], axis: str) -> Histograms:
    """Of a group under 0 and a group from 0 up, each as (numbers, counts). 0 is the middle edge."""
    numbers, counts = (np.concatenate(part) for part in zip(*groups.values(), strict=True))
    reach = np.quantile(np.abs(numbers), 1 - _SPLIT_TAIL, weights=counts, method="inverted_cdf")
    half = _BARS // 2
    edges = np.arange(-half, half + 1) * _rounded_up((reach or np.abs(numbers).max() or 1) / half)
    bars = [
        Bars(*key, np.bincount(_bars_of(own, edges), weights, 2 * half).round().astype(np.int64).tolist())
        for key, (own, weights) in groups.items()
    ]
    return Histograms("linear", edges.tolist(), edges.tolist(), axis, bars, is_split=True)


def _rounded_up(width: float) -> float:
    unit = 10.0 ** math.floor(math.log10(width))
    return next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= width or factor == 10)


def _positions(grid: ScoreGrid, bins: Array, is_logit: bool) -> Array:
    if grid is not PROBABILITIES:
        return grid.lower_edges(bins)
    # By the top of its bin, so that a round score such as 0.2 is in the bar that starts there.
    logits = PROBABILITIES.logits(bins + 0.999)
    return logits if is_logit else logistic(logits)


def _bars_of(positions: Array, edges: Array) -> Array:
    return (edges.searchsorted(positions, side="right") - 1).clip(0, len(edges) - 2)


def _spanning(positions: Array, weights: Array) -> Array:
    low, high = np.quantile(positions, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf").tolist()
    margin = (high - low) / 1000 or max(abs(low) / 10, 0.5)
    return np.linspace(low - margin, high + margin, _BARS + 1)
