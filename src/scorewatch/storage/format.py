"""The layout of the store, its version, and the checks made before anything is written to it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
from xxhash import xxh3_64_intdigest

from scorewatch.errors import StorageError

# Raise it with any change to the tables, the records or the checkpoint parts that an older release could
# not read, and keep reading every older version.
FORMAT_VERSION = 2
STORE_FILE = "scorewatch.db"
_APPLICATION_ID = int.from_bytes(b"scwa")

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE journal (position INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, record BLOB NOT NULL);
CREATE TABLE parts (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE checkpoint (position INTEGER NOT NULL, checksum INTEGER NOT NULL, manifest BLOB NOT NULL);
PRAGMA journal_mode = WAL;
"""


def checksum(data: bytes, row: int) -> int:
    """It covers the row's number too, so that a row in the wrong place is found out."""
    return xxh3_64_intdigest(data, row % 2**64) >> 1


def damaged(path: Path, why: object) -> StorageError:
    return StorageError(
        f"the store {path} is damaged ({why}), and was left as it is. "
        "Restore a backup, or move the folder aside to start empty."
    )


def write_manifest(connection: sqlite3.Connection, position: int, manifest: dict[str, int]) -> None:
    """Make these parts, by name, the checkpoint that covers the journal up to `position`."""
    encoded = msgspec.msgpack.encode(manifest)
    connection.execute("DELETE FROM checkpoint")
    connection.execute(
        "INSERT INTO checkpoint VALUES (?, ?, ?)", (position, checksum(encoded, position), encoded)
    )


def create(path: Path) -> None:
    """Under another name first, so that an empty or partial store can only mean damage."""
    if Path(f"{path}-wal").exists():
        raise damaged(path, "it is gone, but its -wal file is there")
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript(_SCHEMA)
        # There is always a checkpoint, so that a lost one cannot pass for a new store.
        with connection:
            write_manifest(connection, 0, {})
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def open_read_only(path: Path, *, is_live: bool = False) -> sqlite3.Connection:
    # Even a reader makes a -wal file unless told that nothing can change.
    mode = "mode=ro" if is_live or Path(f"{path}-wal").exists() else "immutable=1"
    # With no other connection, the log's index can be in memory. As a file it would need room on a full disk.
    is_alone = not is_live and os.name == "posix"
    uri = f"{path.resolve().as_uri()}?{mode}{'&vfs=unix-none' * is_alone}"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    if is_alone:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def check(connection: sqlite3.Connection, path: Path) -> None:
    """Raises StorageError unless this is a sound store of a known format."""
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID or version < 1:
            raise damaged(path, "it is not a scorewatch store")
        if version > FORMAT_VERSION:
            raise StorageError(
                f"the store {path} has format {version}, and this scorewatch reads up to {FORMAT_VERSION}. "
                "It was left as it is. Upgrade scorewatch, or use another data folder."
            )
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise damaged(path, error) from None
    if verdict != "ok":
        raise damaged(path, " ".join(verdict.split()))
