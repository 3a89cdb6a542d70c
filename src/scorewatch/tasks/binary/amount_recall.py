"""The time series of recall by amount: that of recall, with each side's cases at their mean amount.

So it allows for late and sampled labels just as recall does. The largest amounts are cut down to a cap
(winsorised), or one of them would hide any fall for as long as it is in the reference.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scorewatch.counts.amounts import AMOUNT_BINS, BIN_AMOUNTS
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import PLANES, Table
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.confusion import FN, TP
from scorewatch.stats.estimates import TOTAL, TRIALS, WEIGHT_ERROR, Estimate
from scorewatch.stats.scan import TimeSeries
from scorewatch.tasks.binary.amount_trend import eventual_factors
from scorewatch.tasks.binary.tables import AMOUNTS, CONFUSION, OUTCOMES, TREND
from scorewatch.tasks.measures import Grouping

# The cap is the amount that this share of the model's positives reach, and at least this many.
_SHARE_CAPPED, _FEWEST_CAPPED = 0.01, 3
# A period is left out if more than this share of its predictions, or of one side's, have no amount.
_MOST_WITHOUT = 0.05
_TINY = 1e-300


def amount_recall_series(
    snapshot: Snapshot | None, recall: Callable[[Grouping], TimeSeries], grouping: Grouping
) -> TimeSeries:
    assert snapshot
    plain, entries = recall(grouping), grouping.entries(AMOUNTS)
    periods = grouping.cohorts.ages.starts[grouping.first_rows].searchsorted(plain.starts)

    def by_outcome(table: Table) -> Array:
        own = grouping.entries(table)
        return grouping.summed(own, np.ones(1), own.place % table.size, table.size)[periods]

    cells, bins = divided(entries.place, AMOUNT_BINS)
    # In units of the cap, so that no square is too large or too small.
    sizes = np.minimum(BIN_AMOUNTS / snapshot.derived(_cap, lambda: _cap(snapshot)), 1)[bins]
    given, sums, squares = (
        own[periods]
        for own in grouping.each_summed(
            entries, (np.ones(1), sizes, sizes**2), cells % len(OUTCOMES), len(OUTCOMES)
        )
    )
    counts, sides = by_outcome(CONFUSION), [TP, FN]
    is_known = (given >= (1 - _MOST_WITHOUT) * counts)[..., sides].all(axis=2)
    is_known &= given.sum(axis=2) >= (1 - _MOST_WITHOUT) * counts.sum(axis=2)
    factors = eventual_factors(snapshot, by_outcome(TREND).reshape(*counts.shape, TREND.shape[1]))[..., sides]
    cases = np.stack([plain.sums[..., TOTAL], plain.sums[..., TRIALS] - plain.sums[..., TOTAL]], axis=2)
    given, sums, squares = (own[..., sides] for own in (given, sums, squares))
    # A side that is made up for may have no label of its own in a period, or few that stand for many.
    mean, square = (
        np.where(given > 0, own / given.clip(1), own.sum(axis=0) / given.sum(axis=0).clip(1))
        for own in (sums, squares)
    )
    square += (square - mean**2) * (cases / given.clip(1) - 1).clip(0)
    moments = cases * mean * factors, cases * square * factors**2
    columns = np.concatenate([plain.sums[..., :TOTAL], *moments], axis=2) * is_known[..., None]
    return replace(plain, sums=columns, read=_read).rows(np.asarray(columns.any(axis=(1, 2))))


def _cap(snapshot: Snapshot) -> float:
    entries = snapshot.by_version(snapshot.buckets, AMOUNTS)
    counts = np.bincount(entries.place, entries.amount, PLANES * AMOUNTS.size).reshape(PLANES, *AMOUNTS.shape)
    from_top = counts[:, [TP, FN], :0:-1].sum(axis=(0, 1)).cumsum()
    capped = min(max(_SHARE_CAPPED * from_top[-1], _FEWEST_CAPPED), from_top[-1])
    return float(BIN_AMOUNTS[-1 - from_top.searchsorted(capped)])


def _read(sums: Array) -> Estimate:
    """The trials are Kish's effective number. The dispersion rises if large amounts are on one side."""
    caught, missed, caught_squares, missed_squares = np.moveaxis(sums[..., TOTAL:].clip(0), -1, 0)
    total, squares = np.maximum(caught + missed, _TINY), np.maximum(caught_squares + missed_squares, _TINY)
    rate = caught / total
    sandwich = (1 - rate) ** 2 * caught_squares + rate**2 * missed_squares
    dispersion = np.maximum(sandwich / np.maximum(rate * (1 - rate) * squares, _TINY), 1)
    # What rounding leaves of a difference of sums is no sample.
    cases = np.maximum(sums[..., TRIALS], 1e-12)
    trials = np.clip(total * np.minimum(total / squares, 1e100), 1e-12, cases)
    return Estimate(rate, trials, dispersion, sums[..., WEIGHT_ERROR] / cases)
