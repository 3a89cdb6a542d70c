"""Copying a store that is in use, and saving the copy as a data folder of its own."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from scorewatch.errors import StorageError
from scorewatch.storage.attachments import attach
from scorewatch.storage.database import unwritable
from scorewatch.storage.format import STORE_FILE, check, open_read_only, sync_folder

_PREFIX, _SUFFIX = "backup-", ".tmp"


@contextmanager
def copy_of(path: Path, attachments: AbstractContextManager[list[Path]]) -> Iterator[BinaryIO]:
    """A consistent copy, made while the attachments are held. Writing goes on. Once made, it has no name."""
    with ExitStack() as stack:
        try:
            with attachments as files:
                # Windows cannot unlink an open file, but deletes it when it is closed.
                copy = stack.enter_context(
                    tempfile.NamedTemporaryFile(
                        prefix=_PREFIX, suffix=_SUFFIX, dir=path.parent, delete=os.name != "posix"
                    )
                )
                try:
                    _copy(path, Path(copy.name), files)
                finally:
                    if os.name == "posix":
                        Path(copy.name).unlink()
        except (OSError, sqlite3.Error) as error:
            raise unwritable(path, error) from None
        yield cast(BinaryIO, copy.file)


def _copy(path: Path, copy: Path, files: list[Path]) -> None:
    with closing(open_read_only(path, is_live=True)) as source, closing(sqlite3.connect(copy)) as target:
        target.execute("PRAGMA journal_mode = OFF")
        source.backup(target)
        attach(target, path.parent, files)


def remove_leftovers(folder: Path) -> None:
    """The copies that a kill cut short."""
    for pattern in (f"{_PREFIX}*{_SUFFIX}*", Path(STORE_FILE).with_suffix(".new*").name):
        for leftover in folder.glob(pattern):
            leftover.unlink()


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
