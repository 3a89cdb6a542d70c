"""How far a change in one feature should move the model's score."""

import numpy as np

from scorewatch.stats.arrays import Array

# A bin's effect comes from the reference alone once the reference has this many predictions in it.
ENOUGH_IN_A_BIN = 30


def impact(before: Array, after: Array, variance: float) -> float:
    """Each of the two has the count of each bin, and then its sum of scores. `variance` is the score's.

    A bin's effect is how far its mean score lies from the mean of all. The impact is the distance between the
    effects of the reference's predictions and those of the present ones. So a feature that says nothing of
    the score has none, however far it drifts, and whatever other features do to the score meanwhile.
    """
    (counts, sums), (new_counts, new_sums) = before, after
    deviations = sums - counts * sums.sum() / counts.sum()
    new_deviations = new_sums - new_counts * new_sums.sum() / new_counts.sum()
    is_new = counts < ENOUGH_IN_A_BIN
    effects = shrunk_means(deviations + is_new * new_deviations, counts + is_new * new_counts, variance)
    return wasserstein(effects, counts, new_counts)


def shrunk_means(deviations: Array, counts: Array, variance: float) -> Array:
    """Each bin's mean deviation, drawn towards 0 as far as chance could explain it (empirical Bayes)."""
    filled = counts > 0
    explained = float((deviations[filled] ** 2 / counts[filled]).sum())
    true_variance = (explained - variance * max(int(filled.sum()) - 1, 1)) / counts.sum()
    if true_variance <= 0:
        return np.zeros(len(counts))
    means: Array = deviations / np.maximum(counts + variance / true_variance, 1e-300)
    return means


def wasserstein(values: Array, weights: Array, other_weights: Array) -> float:
    """The earth mover's distance between two weightings of the same values."""
    from scipy.stats import wasserstein_distance  # Takes most of a second to import.

    return float(wasserstein_distance(values, values, weights, other_weights))
