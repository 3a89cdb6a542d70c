"""Distances between two histograms over the same ordered bins."""

import numpy as np

from scorewatch.stats.arrays import Array
from scorewatch.stats.special import rel_entr

# The convention that PSI's usual limits, 0.1 and 0.25, were set for.
DECILES = 10


def quantile_cuts(histogram: Array, parts: int) -> Array:
    """The first bin of each part but the first, for at most `parts` parts of about equal counts.

    A bin that holds more than a part's worth stands alone, so that a move away from a common score shows.
    """
    total = histogram.cumsum()
    crossing = np.searchsorted(total, total[-1] * np.arange(1, parts) / parts)
    heavy = np.flatnonzero(histogram * parts > total[-1])
    cuts = np.unique(np.concatenate([crossing + 1, heavy, heavy + 1]))
    return cuts[(cuts > 0) & (cuts < len(histogram))]


def coarsen(histogram: Array, cuts: Array) -> Array:
    return np.add.reduceat(histogram, np.append(0, cuts).astype(np.intp), axis=-1)


def psi(reference: Array, current: Array) -> Array:
    """The population stability index along the last axis. An empty bin gets half a count."""
    before, after = _smoothed(reference, current), _smoothed(current, reference)
    index: Array = ((after - before) * np.log(after / before)).sum(axis=-1)
    return index


def log_ratios(reference: Array, current: Array) -> Array:
    """Of each bin's two shares."""
    return np.log(_smoothed(current, reference) / _smoothed(reference, current))


def lowest_psi(reference: Array, current: Array, errors: float = 3) -> Array:
    """A lower bound on the index of the distributions behind two samples, by so many standard errors.

    Sampling alone adds about (bins - 1) / n to the index, and its square root has a variance near 1 / n.
    """
    noise = 1 / np.maximum(reference.sum(axis=-1), 1) + 1 / np.maximum(current.sum(axis=-1), 1)
    root = np.sqrt(np.maximum(psi(reference, current) - (current.shape[-1] - 1) * noise, 0.0))
    lowest: Array = np.maximum(root - errors * np.sqrt(noise), 0.0) ** 2
    return lowest


def jensen_shannon(reference: Array, current: Array) -> float:
    """In bits: 0 for equal shapes, 1 for disjoint ones. Neither histogram may be empty."""
    from scipy.spatial.distance import jensenshannon  # Slow to import, and a start does not need it.

    # For equal shapes, rounding can leave scipy the root of a number just under 0.
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(jensenshannon(reference, current, base=2)).clip(max=1))


def kolmogorov_smirnov(reference: Array, current: Array) -> float:
    return float(np.abs((shares_of(reference) - shares_of(current)).cumsum()).max())


def total_variation(reference: Array, current: Array) -> float:
    """The share of cases that would have to change class to turn one mix into the other."""
    return float(np.abs(shares_of(reference) - shares_of(current)).sum() / 2)


def log_likelihood_ratio(reference: Array, current: Array) -> Array:
    """The evidence that two histograms come from different distributions (half the G statistic)."""
    pooled = shares_of(reference + current)
    before, after = (
        rel_entr(counts, pooled * counts.sum(axis=-1, keepdims=True)) for counts in (reference, current)
    )
    evidence: Array = (before + after).sum(axis=-1)
    return evidence


def shares_of(counts: Array) -> Array:
    shares: Array = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return shares


def _smoothed(counts: Array, other: Array) -> Array:
    """Shares with half a count in the bins that only the other side fills. Bins empty in both add nothing."""
    return np.maximum(shares_of(np.where((counts <= 0) & (other > 0), 0.5, counts)), 1e-300)
