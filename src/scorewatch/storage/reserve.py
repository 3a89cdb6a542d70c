"""A file that holds some disk space back, so that a full disk still has room to open the store and delete."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 16 * 2**20
_SHARE_OF_DISK = 0.02
# Enough for SQLite's index of the write-ahead log and a few pages.
_STEP_BYTES = 128 * 2**10


class SpaceReserve:
    """Nothing depends on it, so no failure is an error."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def refill(self) -> bool:
        """Only from ample room, so that what was given back goes to the work that needed it.

        Returns False if it should be tried again later.
        """
        with suppress(OSError):
            disk = shutil.disk_usage(self._path.parent)
            size = int(min(max(disk.total * _SHARE_OF_DISK, 4 * _STEP_BYTES), _MOST_BYTES))
            if hasattr(os, "posix_fallocate") and self._size() < size:
                if disk.free < 2 * size:
                    return False
                with self._path.open("ab") as file:
                    os.posix_fallocate(file.fileno(), 0, size)
        return True

    def release(self, *, everything: bool = False) -> bool:
        """Give back a little. Returns whether there was any left."""
        if size := self._size():
            with suppress(OSError):
                os.truncate(self._path, 0 if everything else max(size - _STEP_BYTES, 0))
                return True
        return False

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0
