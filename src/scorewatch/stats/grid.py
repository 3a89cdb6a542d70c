"""The fixed bins of scores and of label delays. They never depend on the data, so any two sketches merge.

They are part of the storage format.
"""

from functools import cached_property
from typing import Protocol

import numpy as np

from scorewatch.stats.arrays import Array

# As in scikit-learn, a probability counts as no nearer to 0 than the float64 epsilon.
_MAX_LOG_LOSS = -float(np.log(np.finfo(np.float64).eps))


class ScoreGrid(Protocol):
    size: int

    def encode(self, scores: Array) -> Array:
        """Scores as the float32 that is held until the label comes. The order is kept."""

    def bins(self, encoded: Array) -> Array: ...

    def middles(self, bins: Array) -> Array:
        """An encoded score that stands for each bin."""

    def lower_edges(self, bins: Array) -> Array:
        """The lowest score of each bin, to the last bit: `score >= edge` means this bin or a higher one."""


def logistic(logits: Array) -> Array:
    odds_of_less_likely = np.exp(-np.abs(logits))
    probabilities: Array = np.where(logits >= 0, 1.0, odds_of_less_likely) / (1 + odds_of_less_likely)
    return probabilities


def log_loss(logits: Array) -> Array:
    """The log loss of an event that was given these logits and happened."""
    losses: Array = np.log1p(np.exp(-np.abs(logits))) + np.maximum(-logits, 0)
    return losses.clip(max=_MAX_LOG_LOSS)


class ProbabilityGrid:
    """Even steps of asinh(logit / 2): dense near 0 and 1, where rare positives and sure models live.

    A bin is 0.002 logits wide at a probability of 0.5, and 0.006 at one of 0.002.
    """

    size = 8192
    _LOGIT_LIMIT = 40.0
    _BINS_PER_UNIT = size / 2 / float(np.arcsinh(_LOGIT_LIMIT / 2))

    def encode(self, scores: Array) -> Array:
        # A float32 logit tells 1 - 1e-12 from 1, which a float32 probability cannot.
        with np.errstate(divide="ignore"):
            logits: Array = np.log(scores / (1 - scores))
        return logits.clip(-800, 800).astype(np.float32)

    def bins(self, encoded: Array) -> Array:
        steps: Array = np.floor(np.arcsinh(encoded.astype(np.float64) / 2) * self._BINS_PER_UNIT)
        return (steps + self.size // 2).clip(0, self.size - 1).astype(np.int64)

    def logits(self, positions: Array) -> Array:
        """The logit at a position on the grid: bin + 0.5 is the middle of a bin."""
        logits: Array = np.sinh((positions - self.size // 2) / self._BINS_PER_UNIT) * 2
        return logits

    def middles(self, bins: Array) -> Array:
        return self.logits(bins + 0.5).astype(np.float32)

    def lower_edges(self, bins: Array) -> Array:
        return self._edges[bins]

    @cached_property
    def _edges(self) -> Array:
        """By bisection, since `encode` rounds. Floats that are not negative have the order of their bits."""
        wanted = np.arange(self.size)
        below, above = np.full(self.size, -1), np.ones(self.size).view(np.int64)
        while (above - below > 1).any():
            middle = (below + above + 1) // 2
            is_in = self.bins(self.encode(middle.view(np.float64))) >= wanted
            below, above = np.where(is_in, below, middle), np.where(is_in, middle, above)
        return above.view(np.float64)


class RawGrid:
    """A float's sign, exponent and top 9 mantissa bits: steps of 0.1 to 0.2%, and exact up to 1,024."""

    size = 2**18
    _DROPPED_BITS = 14
    _LARGEST = 3e38

    def encode(self, scores: Array) -> Array:
        scores = scores.clip(-self._LARGEST, self._LARGEST)
        nearest = scores.astype(np.float32)
        # Rounded down, so that no score crosses the edge of its bin. Adding zero turns -0.0 into 0.0.
        return np.where(nearest > scores, np.nextafter(nearest, np.float32("-inf")), nearest) + np.float32(0)

    def bins(self, encoded: Array) -> Array:
        bits = np.ascontiguousarray(encoded).view(np.int32).astype(np.int64)
        ordered = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        return (ordered >> self._DROPPED_BITS) + self.size // 2

    def middles(self, bins: Array) -> Array:
        return self.lower_edges(bins).astype(np.float32)

    def lower_edges(self, bins: Array) -> Array:
        ordered = (bins - self.size // 2) << self._DROPPED_BITS
        magnitudes = np.abs(ordered).astype(np.int32).view(np.float32).astype(np.float64)
        edges: Array = np.where(ordered < 0, -magnitudes, magnitudes)
        return edges


PROBABILITIES = ProbabilityGrid()
RAW_SCORES = RawGrid()


def thresholds_of(grid: ScoreGrid, occupied: Array) -> Array:
    """For each occupied bin, in rising order, a score that parts it exactly from the bins below.

    That is its lower edge, or a number with fewer digits if the bin just below is empty and has one.
    """
    edges = grid.lower_edges(occupied)
    has_room = np.diff(occupied, prepend=-1) > 1
    lowest, thresholds = grid.lower_edges(occupied - has_room), edges
    for decimals in range(15, -1, -1):
        shorter = np.floor(edges * 10.0**decimals) / 10.0**decimals
        thresholds = np.where((lowest <= shorter) & (shorter <= edges), shorter, thresholds)
    return thresholds


_DELAY_BINS_PER_OCTAVE = 8
# Bin 0 is under a second; bin b starts at DELAY_EDGES[b] seconds; the last has no end.
DELAY_EDGES = np.concatenate([[0.0], 2 ** (np.arange(26 * _DELAY_BINS_PER_OCTAVE) / _DELAY_BINS_PER_OCTAVE)])
# One more bin, for labels whose time says nothing of the delay.
UNTIMED_BIN = len(DELAY_EDGES)
DELAY_BINS = UNTIMED_BIN + 1


def delay_bins(seconds: Array) -> Array:
    """The bin of each delay in whole seconds. A label stamped before its prediction has no delay."""
    steps: Array = np.floor(np.log2(np.maximum(seconds, 0.5)) * _DELAY_BINS_PER_OCTAVE + 1e-9)
    return (steps + 1).clip(0, UNTIMED_BIN - 1).astype(np.int64)
