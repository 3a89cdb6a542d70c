"""Sums of floats of any size, with no rounding at all, kept as integer counts.

A float is written in base 2**18, where its 53 bits take at most four digits. A sum keeps one integer for each
place, and never carries. So sums add in any order, and taking a number back leaves no trace.
This is Kulisch's long accumulator. A place overflows int64 after 3e13 numbers.

The places are part of the storage format.
"""

import numpy as np

from scorewatch.stats.arrays import Array

_BITS = 18
DIGITS = 4
# Place 0 is worth 2**-_POINT, which leaves room for four digits of the smallest float.
_POINT = 63 * _BITS
PLACES = 120
# What the number 1 is, as a result of `total`.
ONE = 1 << _POINT


def digits_of(numbers: Array, count: int = DIGITS, *, is_wide: bool = False) -> tuple[Array, Array]:
    """The places and the signed digits of finite numbers, each of shape (count, len(numbers)).

    With fewer than DIGITS, the last is rounded. A wide first digit has 10 to 27 bits, and so can do alone.

    >>> places, digits = digits_of(np.array([1e30, 0.1, -1e30]))
    >>> total(places.ravel(), digits.ravel()) / ONE
    0.1
    """
    top = (np.frexp(numbers)[1] + (_POINT - 1 - is_wide * _BITS // 2)) // _BITS
    rest = np.ldexp(numbers, _POINT - top * _BITS)
    digits = np.empty((count, len(numbers)), np.int64)
    for row in digits[:-1]:
        row[:] = rest
        rest = (rest - row) * 2.0**_BITS
    digits[-1] = np.rint(rest)
    return top - np.arange(count)[:, None], digits


def worth(places: Array, sums: Array) -> Array:
    """What the sum of the digits at each place adds to a total, as a float."""
    found: Array = np.ldexp(sums.astype(np.float64), (places * _BITS - _POINT).astype(np.int32))
    return found


def total(places: Array, sums: Array) -> int:
    """The exact sum, in units of 1 / ONE, from the sum of the digits at each place, which may be weighted."""
    parts = (digit.as_integer_ratio() for digit in sums.tolist())
    return sum(
        (above << place * _BITS) // below
        for place, (above, below) in zip(places.tolist(), parts, strict=True)
    )


def exact_squares(numbers: Array) -> tuple[Array, Array]:
    """Each square as a float, and what rounding took from it (Dekker's product)."""
    spread = numbers * (2.0**27 + 1)
    high = spread - (spread - numbers)
    low = numbers - high
    squares = numbers * numbers
    return squares, ((high * high - squares) + 2 * high * low) + low * low
