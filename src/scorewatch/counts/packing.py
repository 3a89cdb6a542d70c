"""A compact form for long arrays of integers that are nearly all small."""

import numpy as np
from msgspec import Struct

from scorewatch.stats.arrays import Array

# A position, and a value of middling size.
_BYTES_AN_EXCEPTION = 6


class Packed(Struct, array_like=True):
    """Each value less 1, in two bytes, one or none, with a list of those that do not fit. It is stored."""

    length: int
    small: Array
    positions: Array
    exceptions: Array

    @property
    def nbytes(self) -> int:
        return int(self.small.nbytes + self.positions.nbytes + self.exceptions.nbytes)

    def unpacked(self) -> Array:
        values = np.add(self.small, 1, dtype=np.int64) if len(self.small) else np.ones(self.length, np.int64)
        values[self.positions] = self.exceptions
        return values


def packed(values: Array) -> Packed:
    """In whichever width takes the least room."""
    # A value under 1 wraps around, and so fits no width.
    offsets = (values.astype(np.int64, copy=False) - 1).view(np.uint64)
    misfits = [offsets >= 256**width for width in range(3)]
    sizes = [
        width * len(values) + _BYTES_AN_EXCEPTION * np.count_nonzero(misfits[width]) for width in range(3)
    ]
    width = int(np.argmin(sizes))
    positions = np.flatnonzero(misfits[width])
    small = offsets.astype(f"u{width}") if width else np.zeros(0, np.uint8)
    exceptions = values[positions]
    narrowest = np.min_scalar_type(-int(np.abs(exceptions, dtype=np.int64).max(initial=0)) - 1)
    return Packed(len(values), small, positions.astype(np.uint32), exceptions.astype(narrowest))
