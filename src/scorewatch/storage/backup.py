"""Saving a copy of a store as a data folder of its own."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from scorewatch.errors import StorageError
from scorewatch.storage.format import STORE_FILE, check, open_read_only, sync_folder


def save_backup(pieces: Iterable[bytes], folder: Path) -> int:
    """Returns its size. The store gets its name only once it is whole and checked."""
    draft = folder / f"{STORE_FILE}.partial"
    try:
        if folder.exists() and (not folder.is_dir() or any(path != draft for path in folder.iterdir())):
            raise StorageError(f"{folder} exists and is not an empty folder: name a new one")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            with closing(open_read_only(draft)) as connection:
                check(connection, draft)
            saved = draft.replace(folder / STORE_FILE)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(folder)
    except OSError as error:
        raise StorageError(f"cannot write the backup to {folder}: {error.strerror}") from None
    return saved.stat().st_size
