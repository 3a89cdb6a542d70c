"""The counts of predictions that have an amount. A model that logs none has none of them.

Each of a task's tables has a twin, in which every prediction counts times its amount. One more table is a
histogram of the amounts themselves. It shows how uneven they are, and how many predictions have none.
All this is stored format.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.tables import Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.exact_sums import PLACES

# The column that the join holds.
AMOUNT = "amount"
_HISTOGRAM = "amounts"
# The sums of a task's `RowCounts.spread`, times the amount and times its square.
SPREAD = Table("amount_spread", (2, PLACES), is_exact=True)

# Bin 0 is an amount of 0. The others are a quarter of an octave wide, and reach past the limits on amounts.
_BINS_AN_OCTAVE, AMOUNT_BINS = 4, 1024
BIN_AMOUNTS = np.append(0, 2 ** ((np.arange(1, AMOUNT_BINS) - AMOUNT_BINS // 2) / _BINS_AN_OCTAVE))


def has_amounts(buckets: Iterable[Bucket]) -> bool:
    return any(bucket.runs.get(_HISTOGRAM) for bucket in buckets)


def held_amounts(amounts: Array) -> Array:
    """The join takes a column that is left out for zeros. So 0 stands for no amount, and -1 for 0."""
    return np.where(amounts == 0, -1.0, np.nan_to_num(amounts))


def amount_bins(amounts: Array) -> Array:
    with np.errstate(divide="ignore"):
        steps: Array = np.rint(np.log2(amounts) * _BINS_AN_OCTAVE) + AMOUNT_BINS // 2
    return steps.clip(0).astype(np.int64)


@cache
def histogram_table(outcomes: int) -> Table:
    """By (outcome, amount bin). An unlabelled prediction that has no outcome is under the first."""
    return Table(_HISTOGRAM, (outcomes, AMOUNT_BINS))


@cache
def trend_table(outcomes: int) -> Table:
    """By outcome, over the timed labels of amounts above 0: the sums of 1, d, d², a, a² and ad.

    d is the delay's bin, and a the amount's. They show whether large amounts are labelled sooner.
    """
    return Table("amount_trend", (outcomes, 6))


@cache
def weighted(table: Table) -> Table:
    shape = table.shape if table.is_exact else (*table.shape, PLACES)
    return replace(table, name=f"weighted_{table.name}", shape=shape, is_real=False, is_exact=True)
