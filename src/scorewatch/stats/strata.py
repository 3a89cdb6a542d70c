"""Strata within which cases were sampled at one rate, found by a decision tree on time and score."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from scorewatch.stats.arrays import Array, compact

# Log-likelihood ratios. A needless split costs little. One that leaves a stratum with no label costs much.
_EVIDENCE_TO_SPLIT, _EVIDENCE_OF_NO_LABELS = 6.0, 12.0
_MOST_STRATA = 200
_UNBOUNDED = 2**40


class Strata(NamedTuple):
    """A partition of the plane of (row, bin) into rectangles."""

    row_cuts: Array
    bin_cuts: Array
    # The stratum of each cell between the cuts.
    numbers: Array

    def of(self, rows: Array, bins: Array) -> Array:
        places = (
            self.row_cuts.searchsorted(rows, side="right"),
            self.bin_cuts.searchsorted(bins, side="right"),
        )
        found: Array = self.numbers[places]
        return found


def stratify(rows: Array, bins: Array, cases: Array, labelled: Array) -> Strata:
    """From parallel arrays: at each (row, bin), how many cases there are and how many have a label."""
    axes = (rows, bins)
    # Each node has its members, and its bounds by (axis, start or end).
    nodes = [(np.arange(len(rows)), np.array([[-_UNBOUNDED, _UNBOUNDED]] * 2))]
    leaves: list[Array] = []
    while nodes:
        members, bounds = nodes.pop(0)
        splits = [_best_split(own[members], cases[members], labelled[members]) for own in axes]
        axis = int(splits[1] > splits[0])
        evidence, cut = splits[axis]
        if evidence < _EVIDENCE_TO_SPLIT or len(nodes) + len(leaves) >= _MOST_STRATA:
            leaves.append(bounds)
            continue
        is_after = axes[axis][members] >= cut
        before, after = bounds.copy(), bounds.copy()
        before[axis, 1] = after[axis, 0] = cut
        nodes += [(members[~is_after], before), (members[is_after], after)]
    row_edges, bin_edges = (np.unique([bounds[axis] for bounds in leaves]) for axis in (0, 1))
    numbers = np.zeros((len(row_edges) - 1, len(bin_edges) - 1), np.intp)
    for number, (row_bounds, bin_bounds) in enumerate(leaves):
        top, bottom = row_edges.searchsorted(row_bounds).tolist()
        left, right = bin_edges.searchsorted(bin_bounds).tolist()
        numbers[top:bottom, left:right] = number
    return Strata(row_edges[1:-1], bin_edges[1:-1], numbers)


def _best_split(positions: Array, cases: Array, labelled: Array) -> tuple[float, int]:
    """The evidence that the labelled share differs on the two sides of the best cut, and that cut."""
    distinct, places = compact(positions)
    if len(distinct) < 2 or labelled.sum() <= 0:
        return 0.0, 0
    share = labelled.sum() / max(cases.sum(), 1e-12)
    seen, expected = (np.bincount(places, own).clip(0) for own in (labelled, cases * share))
    before = seen.cumsum()[:-1], expected.cumsum()[:-1]
    after = seen[::-1].cumsum()[-2::-1], expected[::-1].cumsum()[-2::-1]
    evidence = sum(rel_entr(count, np.maximum(mean, 1e-12)) for count, mean in (before, after))
    leaves_none = np.minimum(before[0], after[0]) <= 0
    evidence = np.where(leaves_none & (evidence < _EVIDENCE_OF_NO_LABELS), 0.0, evidence)
    return float(evidence.max()), int(distinct[evidence.argmax() + 1])
