"""Labels that come in clusters, such as the lines of one order, carry less evidence than their count."""

import numpy as np

from scorewatch.stats.arrays import Array

_NEIGHBOURS = 3
_FEWEST_ROWS, _FEWEST_LABELS = 24, 30
# A smaller estimate may be chance.
_LEAST_EFFECT = 2.0


def design_effect(labels: Array) -> float:
    """How many labels are worth one independent label, from `labels[row, outcome]` of short buckets.

    A cluster makes its bucket's mix of outcomes differ from both the buckets before and those after. A change
    of level differs from only one side, so the product of the two differences does not count it.
    """
    labels = labels[labels.sum(axis=1) > 0]
    if len(labels) < _FEWEST_ROWS:
        return 1.0
    so_far, rows = np.vstack([0 * labels[0], labels]).cumsum(axis=0), np.arange(1, len(labels) - 1)
    before = so_far[rows] - so_far[np.maximum(rows - _NEIGHBOURS, 0)]
    after = so_far[np.minimum(rows + 1 + _NEIGHBOURS, len(labels))] - so_far[rows + 1]
    labels, sizes = labels[rows], labels[rows].sum(axis=1, keepdims=True)
    # A side with few labels leans on the mix of all.
    mix = so_far[-1] / so_far[-1].sum()
    sides = (own + mix * (sizes - own.sum(axis=1, keepdims=True)).clip(0) for own in (before, after))
    first, second = (labels - sizes * own / own.sum(axis=1, keepdims=True) for own in sides)
    chance = sizes.sum() * mix * (1 - mix)
    is_common = np.minimum(so_far[-1], so_far[-1].sum() - so_far[-1]) >= _FEWEST_LABELS
    effect = float(((first * second).sum(axis=0)[is_common] / chance[is_common]).max(initial=1))
    return effect if effect >= _LEAST_EFFECT else 1.0
