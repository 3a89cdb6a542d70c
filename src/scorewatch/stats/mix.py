"""Changes in the mix of decisions. They show at once, long before the labels."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.backtest import PERIODS_TESTED, step_between
from scorewatch.stats.triangle import Triangle

# The largest relative standard error that a change in the mix gives to a rate.
MOST_MOVE = 0.35
# The parts of a range that are tried, from its newest end.
_NEWEST = np.array([1 / 7, 2 / 7, 4 / 7, 1])
# In variances: what chance and the usual moves can explain, and what is sure evidence.
_USUAL, _SURE = 6.0, 20.0
# The median square of a normal variable is this share of its variance.
_MEDIAN_SQUARE = 0.455


class NewMix(NamedTuple):
    # By (row, decision): how many predictions have come or gone.
    moved: Array
    is_sure: bool


def newest_change(own: Triangle, rows: slice, past: Triangle, batch: float) -> NewMix:
    """The newest part of a range against what came before it, beside the same in earlier periods."""
    youngest, length = own.span(rows)
    ages = (past.youngest + past.oldest) / 2 - youngest
    periods, within = np.divmod(ages, step_between(length, batch))
    # By (period, part, decision). The range is the first period.
    is_in = periods == np.arange(PERIODS_TESTED + 1)[:, None, None]
    counts = (is_in & (within <= length * _NEWEST[:, None])) @ past.predictions
    parts = ages[rows] <= length * _NEWEST[:, None]
    counts[0] = parts @ own.predictions[rows]
    counts = counts[counts[:, -1].any(axis=1)]
    if len(counts) < 5:
        return NewMix(np.zeros(own.predictions.shape), is_sure=False)
    newer, older = counts[:-1], counts[:-1, -1:] + counts[1:, -1:] - counts[:-1]
    size, rest = (np.maximum(each.sum(axis=2, keepdims=True), 1) for each in (newer, older))
    gaps, share = newer / size - older / rest * (newer.any(axis=2, keepdims=True)), older[0] / rest[0]
    gaps -= np.median(gaps[1:], axis=0)
    chance = (share * (1 - share) + 1 / size[0]) * (1 / size[0] + 1 / rest[0])
    variance = np.maximum(np.median(gaps[1:] ** 2, axis=0) / _MEDIAN_SQUARE, chance)
    evidence = (gaps[0] ** 2 / variance).max(axis=1)
    best = evidence.argmax()
    shares = np.zeros(own.predictions.shape)
    shares[rows] = parts[best, :, None] * np.sqrt((gaps[0, best] ** 2 - _USUAL * variance[best]).clip(0))
    return NewMix(shares * own.predictions.sum(axis=1, keepdims=True), bool(evidence[best] > _SURE))
