"""Files that travel inside a backup of the store, and go back beside it when the backup is first opened."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from scorewatch.storage.format import checksum, damaged, sync_folder

_PIECE_BYTES = 2**24


def attach(copy: sqlite3.Connection, folder: Path, files: Iterable[Path]) -> None:
    """Each file lies one folder below `folder`."""
    with copy:
        for path in files:
            copy.execute("CREATE TABLE IF NOT EXISTS files (folder, name, start, checksum, data)")
            with path.open("rb") as file:
                while data := file.read(_PIECE_BYTES):
                    start = file.tell() - len(data)
                    row = (*path.relative_to(folder).parts, start, checksum(data, start), data)
                    copy.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", row)


def unpack(store: sqlite3.Connection, path: Path) -> None:
    """If it is cut short, the next start does it all again."""
    folders = {path.parent}
    for folder, name, start, expected, data in store.execute("SELECT * FROM files ORDER BY rowid"):
        is_plain = all(Path(part).name == part != ".." for part in (folder, name))
        if not is_plain or checksum(data, start) != expected:
            raise damaged(path, "a file in the backup is not as it was saved")
        folders.add(target := path.parent / folder)
        target.mkdir(exist_ok=True)
        with (target / name).open("ab" if start else "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    for synced in folders:
        sync_folder(synced)
    store.execute("DROP TABLE files")
