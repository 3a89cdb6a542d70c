"""An additive fit of the score to all features at once, which tells apart features that are correlated."""

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.impact import wasserstein

_PASSES = 8
# Each bin's effect is drawn towards 0 as if it had this many more predictions there.
_SHRINKAGE = 10


def additive_impacts(
    before: list[Array], scores_before: Array, after: list[Array], scores_after: Array
) -> list[float]:
    """How far each feature's change should move the score. A feature is the bin of each prediction.

    The model is the same function in both periods, so one effect a bin is fitted to both, by backfitting. A
    feature that only went along with the score in the reference then loses its effect as it drifts. Each
    period keeps a mean of its own, as the score may have moved for a reason that no feature shows.
    """
    features = [_Effects(*bins) for bins in zip(before, after, strict=True)]
    residuals = [scores - scores.mean() for scores in (scores_before, scores_after)]
    for _ in range(_PASSES):
        for feature in features:
            feature.refit(residuals)
    return [wasserstein(feature.effects, *feature.counts) for feature in features]


class _Effects:
    """Those of one feature's bins."""

    def __init__(self, *bins_by_period: Array) -> None:
        size = max(int(bins.max()) for bins in bins_by_period) + 1
        self._bins = bins_by_period
        self.counts = [np.bincount(bins, minlength=size) for bins in bins_by_period]
        self.effects = np.zeros(size)
        # The normal equations of a ridge regression on the bins, centred within each period.
        centred = sum(np.diag(counts) - np.outer(counts, counts / counts.sum()) for counts in self.counts)
        self._inverse = np.linalg.inv(centred + _SHRINKAGE * np.eye(size))

    def refit(self, residuals: list[Array]) -> None:
        """Explain what the other features leave, and take that out of each period's residuals."""
        periods = list(zip(self._bins, self.counts, residuals, strict=True))
        sums = sum(np.bincount(bins, left, len(counts)) for bins, counts, left in periods)
        step = self._inverse @ (sums - _SHRINKAGE * self.effects)
        self.effects += step
        for bins, counts, left in periods:
            left -= (step - step @ counts / len(bins))[bins]
