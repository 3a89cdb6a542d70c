"""The newest times at which labels met their predictions, and how many did at each.

They say how far the label feed has got. They are kept as bytes: pairs of 32-bit epoch seconds and counts, the
newest first. Merging any two gives the same result in any order, so shards add up.
"""

from collections.abc import Iterable

import numpy as np

from scorewatch.stats.arrays import Array, sum_by_key

TIMES_KEPT = 256


def unpacked(label_times: bytes) -> tuple[Array, Array]:
    """Seconds and counts, the newest first."""
    seconds, counts = np.frombuffer(label_times, "<u4").astype(np.int64).reshape(-1, 2).T
    return seconds, counts


def merged(parts: Iterable[bytes], more_seconds: Array | None = None) -> bytes:
    """`more_seconds` has an element for each further label."""
    seconds, counts = unpacked(b"".join(parts))
    if more_seconds is not None:
        more_seconds, more_counts = np.unique(more_seconds, return_counts=True)
        seconds, counts = np.append(seconds, more_seconds), np.append(counts, more_counts)
    seconds, counts = sum_by_key(seconds, counts)
    return np.column_stack([seconds, counts.clip(max=2**32 - 1)])[::-1][:TIMES_KEPT].astype("<u4").tobytes()
