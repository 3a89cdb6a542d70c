"""Whether large amounts are labelled sooner or later than small ones, as large frauds may be.

The labels that a young range has so far would then have another mean amount than all its labels will. Where
history surely shows it, a line through log amount against log delay says by how much.
"""

import numpy as np

from scorewatch.counts.amounts import AMOUNT_BINS, BIN_AMOUNTS
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import LABELLED
from scorewatch.stats.arrays import Array
from scorewatch.tasks.binary.tables import TREND

_SURE, _FEWEST_LABELS = 3.0, 30
_A_BIN = BIN_AMOUNTS[AMOUNT_BINS // 2 + 1]


def eventual_factors(snapshot: Snapshot | None, sums: Array) -> Array:
    """From sums by (..., outcome, term) of TREND: what to multiply each outcome's mean amount so far by."""
    if snapshot is None:
        return np.ones(sums.shape[:-1])
    slopes, usual = snapshot.derived(_lines, lambda: _lines(snapshot))
    count, delays = sums[..., 0], sums[..., 1]
    factors: Array = _A_BIN ** (slopes * (usual * count - delays) / np.maximum(count, 1))
    return factors


def _lines(snapshot: Snapshot) -> tuple[Array, Array]:
    """By outcome: the slope, or 0 if it is not sure, and the mean delay bin once all labels are in."""
    buckets = snapshot.buckets
    by_row = snapshot.by_version(buckets, TREND).dense(len(buckets), TREND)[:, LABELLED]
    every, settled = by_row.sum(axis=0), by_row[: snapshot.rows_before(snapshot.settled_before)].sum(axis=0)
    _, d, dd, a, aa, ad = every.T / np.maximum(count := every[:, 0], 1)
    of_delays, of_amounts, together = dd - d * d, aa - a * a, ad - a * d
    is_sure = (count >= _FEWEST_LABELS) & (count * together**2 > _SURE**2 * of_delays * of_amounts + 1e-3)
    usual = np.where(settled[:, 0] >= _FEWEST_LABELS, settled[:, 1] / np.maximum(settled[:, 0], 1), d)
    return is_sure * together / np.maximum(of_delays, 1e-3), usual
