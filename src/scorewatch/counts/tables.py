"""What can be counted, and the sparse form that counts are kept in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scorewatch.counts.packing import Packed, packed
from scorewatch.events import MAX_CLASSES
from scorewatch.stats.arrays import Array, sum_by_key
from scorewatch.stats.exact_sums import DIGITS

# The planes of a table. A prediction is counted in UNLABELLED on arrival, and moves when its label comes.
LABELLED, UNLABELLED = 0, 1
PLANES = 2

# Sums of real numbers are kept as whole multiples of 2**-28, so that taking one back leaves no trace.
FIXED_POINT = 2**28
_LARGEST_FIXED_POINT = 64

_SHORT_RUN = 1024
# Up to here, Python finds the largest count sooner than numpy does.
_TINY_RUN = 48
_WIDE_KEY = 2**28
# Packing must save enough to pay for the unpacking.
_PACKED_SHARE = 0.7


@dataclass(frozen=True)
class Table:
    """An array of counts that each (bucket, slice, plane) has one of. Names and shapes are stored format."""

    name: str
    shape: tuple[int, ...]
    # It holds sums of real numbers, in units of 1 / FIXED_POINT.
    is_real: bool = False
    # The axes that are indexed by class code. In one longer than CLASS_AXIS, other places come first.
    class_axes: tuple[int, ...] = ()
    # The oldest buckets lose it past limits.class_score_megabytes. What reads it must notice the gap.
    is_limited: bool = False
    # In what the correction keeps or varies of it, this many places in a row are counted as the middle one.
    coarsening: int = 1
    # If set, it is split by kind without its first axis, and with this many places in a row as one. That is
    # enough to reweigh the table's own counts, in far less room.
    pooling: int = 0
    # It holds sums of floats of any size. Its last axis is the place of a digit: see `stats.exact_sums`.
    is_exact: bool = False
    # How many such digits its twin keeps: see `counts.amounts`. It is 0 for a table that no metric reads.
    amount_digits: int = DIGITS

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    def classes_at(self, keys: Array) -> set[int]:
        """The codes of the classes that some keys name."""
        axes = np.unravel_index(keys.astype(np.int64) % self.size, self.shape)
        codes = (np.unique(axes[axis]) + CLASS_AXIS - self.shape[axis] for axis in self.class_axes)
        return {code for own in codes for code in own.tolist() if code >= 0}


# For a histogram of scores: 19 bits or more, which is finer than its bins, in half the room.
FEW_DIGITS = 2
CLASS_AXIS = MAX_CLASSES
EVENTS = Table("events", (1,))


def fixed_point(values: Array) -> Array:
    """For values of about 1, such as losses. Larger ones could overflow a sum, and need more bits."""
    if np.abs(values).max(initial=0) > _LARGEST_FIXED_POINT:
        raise OverflowError(f"fixed-point values go up to {_LARGEST_FIXED_POINT}")
    rounded: Array = np.rint(values * FIXED_POINT)
    return rounded.astype(np.int64)


class Run:
    """Sorted keys, (slice * PLANES + plane) * table.size + index, with their counts.

    The two arrays never change. `by_version` is a cache that the reader fills in.
    """

    __slots__ = ("by_version", "counts", "keys", "length")

    def __init__(self, keys: Array, counts: Array) -> None:
        self.keys = keys
        self.counts = counts
        self.length = len(keys)
        self.by_version: Run | None = None

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return int(self.keys.nbytes + self.counts.nbytes)


class PackedRun(Run):
    """A run that keeps the gaps between its keys, in about two bytes a count. Each read unpacks it."""

    __slots__ = ("gaps", "packed_counts")

    def __init__(self, gaps: Packed, counts: Packed) -> None:
        self.gaps, self.packed_counts, self.length, self.by_version = gaps, counts, gaps.length, None

    @property
    def keys(self) -> Array:  # type: ignore[override]
        gaps = self.gaps.unpacked()
        return np.cumsum(gaps, out=gaps)

    @property
    def counts(self) -> Array:  # type: ignore[override]
        return self.packed_counts.unpacked()

    @property
    def nbytes(self) -> int:
        return self.gaps.nbytes + self.packed_counts.nbytes


def for_keeping(run: Run) -> Run:
    """Packed, if it is long and its keys are wide, as for the scores of many classes or of many slices."""
    if run.length <= _SHORT_RUN or isinstance(run, PackedRun) or run.keys[-1] < _WIDE_KEY:
        return run
    found = PackedRun(packed(np.diff(run.keys.astype(np.int64), prepend=0)), packed(run.counts))
    return found if found.nbytes < _PACKED_SHARE * run.nbytes else run


def narrow_run(keys: Array, counts: Array) -> Run:
    """A run in the smallest integer types that hold it. Most bins of a score histogram count a few."""
    if len(keys) <= _TINY_RUN:
        largest = int(max(map(abs, counts.tolist()), default=0))
    else:
        largest = max(int(counts.max()), -int(counts.min()))
    key_type = np.int64 if len(keys) and keys[-1] >= 2**32 else np.uint32
    return Run(keys.astype(key_type), counts.astype(np.min_scalar_type(-largest - 1)))


def merged_run(runs: Sequence[Run]) -> Run:
    if len(runs) == 1:
        return runs[0]
    keys = np.concatenate([run.keys for run in runs], dtype=np.int64)
    counts = np.concatenate([run.counts for run in runs], dtype=np.int64)
    return narrow_run(*sum_by_key(keys, counts, presorted=True))


def with_run(runs: tuple[Run, ...], run: Run) -> tuple[Run, ...]:
    """Add a run, merging only runs of like length, so that a few late labels never rewrite a large one."""
    kept, tail, length = list(runs), [run], len(run)
    while kept and len(kept[-1]) <= max(4 * length, _SHORT_RUN):
        length += len(kept[-1])
        tail.append(kept.pop())
    merged = for_keeping(merged_run(tail))
    return (*kept, merged) if len(merged) else tuple(kept)
