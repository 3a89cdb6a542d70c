"""An additive fit of the score to all features at once, which tells apart features that are correlated."""

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.impact import ENOUGH_IN_A_BIN, wasserstein

_PASSES = 12
# Each bin's effect is drawn towards 0 as if it had this many more predictions there.
_SHRINKAGE = 10


def additive_impacts(
    before: list[Array], scores_before: Array, after: list[Array], scores_after: Array
) -> list[float]:
    """How far each feature's change should move the score. A feature is the bin of each prediction.

    The effects of the bins are fitted on the reference, by backfitting. Those of bins that the reference
    hardly has are then fitted to what the others leave unexplained of the present scores.
    """
    sizes = [int(max(old.max(), new.max())) + 1 for old, new in zip(before, after, strict=True)]
    old_counts, new_counts = (
        [np.bincount(bins, minlength=size) for bins, size in zip(side, sizes, strict=True)]
        for side in (before, after)
    )
    effects = [np.zeros(size) for size in sizes]
    _backfit(effects, before, old_counts, [counts > 0 for counts in old_counts], scores_before)
    is_new = [(old < ENOUGH_IN_A_BIN) & (new > old) for old, new in zip(old_counts, new_counts, strict=True)]
    _backfit(effects, after, new_counts, is_new, scores_after)
    return list(map(wasserstein, effects, old_counts, new_counts))


def _backfit(
    effects: list[Array], bins: list[Array], counts: list[Array], free: list[Array], scores: Array
) -> None:
    """Adjust the `free` effects in place, one feature after another, to explain the scores."""
    residuals = scores - sum(own[places] for own, places in zip(effects, bins, strict=True) if own.any())
    residuals -= residuals.mean()
    features = [own for own in zip(effects, bins, counts, free, strict=True) if own[3].any()]
    for _ in range(_PASSES):
        for effect, places, count, is_free in features:
            sums = np.bincount(places, residuals, len(effect))
            step = np.where(is_free, (sums - _SHRINKAGE * effect) / (count + _SHRINKAGE), 0.0)
            effect += step
            # The mean is left free: the score may have moved for a reason that no feature shows.
            residuals -= (step - step @ count / len(places))[places]
