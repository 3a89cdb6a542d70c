"""A file that holds some disk space back, so that a full disk still has room to record a deletion."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_LEAST_BYTES, _MOST_BYTES = 2**19, 16 * 2**20
_SHARE_OF_DISK = 0.02


def reserve_bytes(folder: Path) -> int:
    return int(min(max(shutil.disk_usage(folder).total * _SHARE_OF_DISK, _LEAST_BYTES), _MOST_BYTES))


class SpaceReserve:
    """Nothing depends on it, so no failure is an error."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def refill(self) -> bool:
        """Only from ample room, so that what was given back goes to the work that needed it.

        Returns False if it should be tried again later.
        """
        with suppress(OSError):
            size = reserve_bytes(self._path.parent)
            if hasattr(os, "posix_fallocate") and self._size() < size:
                if shutil.disk_usage(self._path.parent).free < 2 * size:
                    return False
                with self._path.open("ab") as file:
                    os.posix_fallocate(file.fileno(), 0, size)
        return True

    def release(self, share: float) -> None:
        with suppress(OSError):
            os.truncate(self._path, int(self._size() * (1 - share)))

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0
