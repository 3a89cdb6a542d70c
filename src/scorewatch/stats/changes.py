"""Change points in a mean, by river's ADWIN.

ADWIN takes single values and buckets keep only sums, so each bucket is replayed as values that lie in turn
above and below its mean, with the variance that the real ones had.
"""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array

# A bucket is replayed as at most this many values. That bounds the work, and keeps a busy model from marking
# changes too small to matter.
_VALUES_A_BUCKET = 200
# While nothing changes, this many values are kept as the past to compare with.
_VALUES_KEPT = 40_000


class LevelShift(NamedTuple):
    row: int
    before: float
    after: float


def find_changes(
    counts: Array, means: Array, variances: Array, scale: float = 1.0
) -> tuple[list[LevelShift], int]:
    """The changes in a series of buckets, and the row that the next search should start from.

    `scale` is the range of the values.
    """
    replayed = np.diff(np.minimum(counts, _VALUES_A_BUCKET).cumsum().round().astype(np.intp), prepend=0)
    rows: list[int] = []
    start = 0
    while (late := _first_alert(replayed[start:], means[start:] / scale, variances[start:] / scale**2)) >= 0:
        # ADWIN speaks some time after a change, so the mark goes where the two sides differ most.
        stop = start + max(late, 1) + 1
        rows.append(start + _sharpest_edge(replayed[start:stop], means[start:stop]))
        # The bucket of the change may hold some of each level.
        start = rows[-1] + 1
    stretches = [slice(*edges) for edges in pairwise([0, *rows, len(counts)])] if rows else []
    levels = [float(np.average(means[stretch], weights=counts[stretch])) for stretch in stretches]
    changes = [LevelShift(row, *step) for row, step in zip(rows, pairwise(levels), strict=True)]
    old = int((replayed[::-1].cumsum() > _VALUES_KEPT).sum())
    return changes, max(start, old)


def _first_alert(counts: Array, means: Array, variances: Array) -> int:
    if np.count_nonzero(counts) < 2:
        return -1
    values = np.repeat(means, counts)
    spread = np.sqrt(max(np.average(variances, weights=counts), 0.0))
    values[::2] += spread
    values[1::2] -= spread
    detector = _adwin()()
    for place, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            return int(counts.cumsum().searchsorted(place, side="right"))
    return -1


@cache
def _adwin() -> Any:
    """From its own module. Importing `river.drift` would load scipy.stats and river's data sets too."""
    package: Any = find_spec("river.drift")
    spec: Any = PathFinder.find_spec("river.drift.adwin", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module.ADWIN


def _sharpest_edge(counts: Array, means: Array) -> int:
    left, left_sum = counts.cumsum()[:-1], (counts * means).cumsum()[:-1]
    right, right_sum = counts.sum() - left, counts @ means - left_sum
    before, after = left_sum / np.maximum(left, 1), right_sum / np.maximum(right, 1)
    return int((left * (right * (after - before) ** 2)).argmax()) + 1
