"""What the page draws of a regression model."""

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array, divided, sum_by_key
from scorewatch.tasks.histograms import split_histogram
from scorewatch.tasks.panels import ScorePanels, Tolerance
from scorewatch.tasks.regression.tables import ERRORS, NOT_TOO_LOW, OUTCOMES, TOO_LOW, error_sizes

# The curve stops short of the largest errors, which would squeeze the rest against its axis.
_SHARES = np.linspace(0, 0.99, 199)


def score_panels(scope: Scope, totals: Totals) -> ScorePanels | None:
    # The correction lists what it takes from a cell apart from the cell, and may take a little too much.
    places, counts = sum_by_key(*totals.flat(ERRORS, ()))
    (outcomes, bins), counts = divided(places[counts > 0], ERRORS.shape[1]), counts[counts > 0]
    if not len(counts):
        return None
    sides = {
        (OUTCOMES[side].title, OUTCOMES[side].tone): (
            sign * error_sizes(bins[outcomes == side]),
            counts[outcomes == side],
        )
        for side, sign in ((TOO_LOW, -1), (NOT_TOO_LOW, 1))
    }
    spread = split_histogram(sides, "Value less label")
    return ScorePanels(scope, "Errors", spread, None, [], "", _tolerance(*sum_by_key(bins, counts)))


def _tolerance(bins: Array, counts: Array) -> Tolerance:
    shares = counts.cumsum() / counts.sum()
    kept = np.unique(shares.searchsorted(_SHARES))
    percentiles = [f"absolute_error_p{percent}" for percent in (50, 90, 99)]
    return Tolerance(error_sizes(bins[kept]).tolist(), shares[kept].tolist(), percentiles)
