"""Strata within which cases were sampled at one rate, found by a decision tree on time and score."""

from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.special import chdtrc, rel_entr

# Log-likelihood ratios. A needless split costs little. One that leaves a stratum with no label costs much.
_EVIDENCE_TO_SPLIT, _EVIDENCE_OF_NO_LABELS = 6.0, 12.0
_EVIDENCE_TO_BE_SURE, _SURE = 15.0, 1e-5
_MOST_STRATA, _MOST_CUTS = 200, 12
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
        return self.numbers[places]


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


def _misfit(cases: Array, chosen: Array, share: float) -> Array:
    """The binomial log-likelihood ratio of each count's own share against a common one."""
    cases = cases.clip(0)
    chosen = chosen.clip(0, cases)
    ratio: Array = rel_entr(chosen, cases * share) + rel_entr(cases - chosen, cases * (1 - share))
    return ratio


def differ_in_share(cases: Array, chosen: Array) -> bool:
    """Whether some groups of cases were surely chosen at different rates (a G-test)."""
    cases, chosen = cases[cases > 0], chosen[cases > 0]
    if len(cases) < 2 or not 0 < chosen.sum() < cases.sum():
        return False
    # Williams's correction, for groups with few cases on one side.
    share = chosen.sum() / cases.sum()
    excess = np.minimum((1 / (share * (1 - share)) - 1) / (6 * cases), 0.4).mean()
    return bool(chdtrc(len(cases) - 1, 2 * _misfit(cases, chosen, share).sum() / (1 + excess)) < _SURE)


def even_cuts(cases: Array, chosen: Array, *, is_sure: bool = False) -> list[int]:
    """Where to cut ordered counts so that the chosen share is even between cuts, the coarsest first.

    With `is_sure` there is at most one, on stronger evidence.
    """
    cuts: list[int] = []
    stretches = [(0, len(cases))]
    while stretches and len(cuts) < (1 if is_sure else _MOST_CUTS):
        start, stop = stretches.pop(0)
        made, picked = cases[start:stop].cumsum(), chosen[start:stop].cumsum()
        if len(made) < 2 or not 0 < picked[-1] < made[-1]:
            continue
        sides = (made[:-1], picked[:-1]), (made[-1] - made[:-1], picked[-1] - picked[:-1])
        evidence = np.sum([_misfit(own, hits, picked[-1] / made[-1]) for own, hits in sides], axis=0)
        leaves_none = np.minimum(sides[0][1], sides[1][1]) <= 0
        needed = np.where(leaves_none, _EVIDENCE_OF_NO_LABELS, 1.5 * _EVIDENCE_TO_SPLIT)
        evidence[evidence < (_EVIDENCE_TO_BE_SURE if is_sure else needed)] = 0.0
        if evidence.any():
            cuts.append(start + int(evidence.argmax()) + 1)
            stretches += [(start, cuts[-1]), (cuts[-1], stop)]
    return cuts


def even_runs(cases: Array, chosen: Array, most: int) -> list[Array]:
    """The places that have cases, in at most so many runs with a like chosen share."""
    order = np.flatnonzero(cases > 0)
    order = order[((chosen + chosen.sum() / max(cases.sum(), 1)) / (cases + 1))[order].argsort(kind="stable")]
    return np.split(order, sorted(even_cuts(cases[order], chosen[order])[: most - 1]))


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
