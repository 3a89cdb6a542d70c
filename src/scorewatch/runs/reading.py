"""Reads many small spans of a file without giving up the GIL.

`os.pread` would give it up for each, and then wait its turn behind any busy thread.
"""

import ctypes
import mmap
import os
import sys
from itertools import accumulate, islice, repeat
from time import perf_counter
from typing import IO

import numpy as np

from scorewatch.stats.arrays import Array

# So many reads that take longer have been to the disk.
_READS_TIMED, _CACHED_SECONDS = 8, 200e-6

if sys.platform == "linux":
    _LIBC = ctypes.PyDLL(None, use_errno=True)
    _LIBC.pread.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_long
    _LIBC.posix_fadvise.argtypes = ctypes.c_int, ctypes.c_long, ctypes.c_long, ctypes.c_int

    def _read(file: IO[bytes], starts: list[int], sizes: list[int]) -> bytes:
        """A mapping is three times as slow here."""
        descriptor, data, is_advised = file.fileno(), ctypes.create_string_buffer(sum(sizes)), False
        addresses = list(accumulate(sizes, initial=ctypes.addressof(data)))
        reads = map(_LIBC.pread, repeat(descriptor), addresses, sizes, starts)
        for done in range(0, len(starts), _READS_TIMED):
            began = perf_counter()
            if min(islice(reads, _READS_TIMED)) < 0:
                raise OSError(code := ctypes.get_errno(), os.strerror(code))
            if not is_advised and perf_counter() - began > _CACHED_SECONDS:
                # The disk then reads those that are not cached all at once, and nothing around them.
                for span in zip(starts[done:], sizes[done:], strict=True):
                    _LIBC.posix_fadvise(descriptor, *span, os.POSIX_FADV_WILLNEED)
                is_advised = True
        return data.raw

else:

    def _read(file: IO[bytes], starts: list[int], sizes: list[int]) -> bytes:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return b"".join([data[start : start + size] for start, size in zip(starts, sizes, strict=True)])


def read_spans(source: IO[bytes] | bytes, starts: Array, ends: Array) -> bytes:
    """End to end. Any thread may call it. Past the file's end it gives zeros or nothing. Raises OSError."""
    is_first = np.append(True, starts[1:] != ends[:-1])
    starts, sizes = starts[is_first], ends[np.append(is_first[1:], True)] - starts[is_first]
    if isinstance(source, bytes):
        return b"".join([source[start : start + size] for start, size in zip(starts, sizes, strict=True)])
    return _read(source, starts.tolist(), sizes.tolist())
