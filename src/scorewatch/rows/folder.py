"""The Parquet files of kept rows, and the index that lists them.

A file never changes. The index is replaced in one step, so a kill leaves the old set of files or the new
one, and a file that is not listed is deleted later.
"""

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from scorewatch.errors import StorageError
from scorewatch.rows.columns import LABEL_TYPES, PREDICTION_TYPES, Columns, type_of
from scorewatch.rows.database import SCRATCH_PREFIX, literal, parquet
from scorewatch.storage.format import sync_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

INDEX_FILE = "index.json"
RowKind = Literal["predictions", "labels"]
# No dictionary for a column with many values, as trying one costs more than writing the column.
_PARQUET = "FORMAT parquet, COMPRESSION snappy, DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false"


class RowFile(Struct, frozen=True):
    name: str
    model: str
    kind: RowKind
    rows: int
    # The earliest and the latest `time` in it, in epoch milliseconds.
    first: int
    last: int
    size: int


class RowIndex(Struct, frozen=True):
    # The journal's records up to this one are in the files.
    position: int = 0
    files: tuple[RowFile, ...] = ()
    # By model, the last `keep_rows` that it had, in seconds. Rows still expire once the setting is gone.
    kept_for: dict[str, int] = {}


class RowFolder:
    """Not safe across threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.index = msgspec.json.decode((path / INDEX_FILE).read_bytes(), type=RowIndex)
        except FileNotFoundError:
            self.index = RowIndex()
        except (OSError, msgspec.DecodeError) as error:
            raise StorageError(
                f"cannot read {path / INDEX_FILE} ({error}): restore a backup, or move that folder aside to "
                "go on without the kept rows"
            ) from None

    def source(self, files: list[RowFile]) -> str:
        return parquet(self.path / file.name for file in files)

    def add(
        self, connection: "DuckDBPyConnection", model: str, kind: RowKind, table: Columns
    ) -> list[RowFile]:
        types = PREDICTION_TYPES if kind == "predictions" else LABEL_TYPES
        chosen = [
            f"""{f'"{name}"' if name in table else "NULL"}::{type_of(name, types)} AS "{name}" """
            for name in {**types, **table}
        ]
        connection.register("fresh", table)
        try:
            return self.write(connection, model, kind, f"SELECT {', '.join(chosen)} FROM fresh")
        finally:
            connection.unregister("fresh")

    def write(
        self, connection: "DuckDBPyConnection", model: str, kind: RowKind, select: str
    ) -> list[RowFile]:
        """A new file, unless there is no row for it. It is not listed yet."""
        path = self.path / f"{kind}-{secrets.token_hex(8)}.parquet"
        connection.execute(f"COPY ({select}) TO {literal(path)[1:-1]} ({_PARQUET})")
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        [(rows, first, last)] = connection.execute(
            f"SELECT count(*), min(time), max(time) FROM {parquet([path])}"
        ).fetchall()
        return [RowFile(path.name, model, kind, rows, first, last, path.stat().st_size)] if rows else []

    def without(
        self,
        connection: "DuckDBPyConnection",
        files: list[RowFile],
        applies: Callable[[RowFile], bool],
        condition: str,
    ) -> list[RowFile]:
        """The files, with the rows that meet a condition in SQL taken out of those that it `applies` to."""
        kept = []
        for file in files:
            source = self.source([file])
            if (
                applies(file)
                and connection.execute(f"SELECT 1 FROM {source} WHERE {condition} LIMIT 1").fetchall()
            ):
                kept += self.write(
                    connection, file.model, file.kind, f"FROM {source} WHERE NOT ({condition})"
                )
            else:
                kept.append(file)
        return kept

    def save(self, index: RowIndex) -> None:
        draft = self.path / f"{INDEX_FILE}.new"
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(index))
            file.flush()
            os.fsync(file.fileno())
        sync_folder(self.path)
        draft.replace(self.path / INDEX_FILE)
        self.index = index
        sync_folder(self.path)

    def sweep(self) -> None:
        """Delete what is not listed. No query or write may be under way."""
        listed = {file.name for file in self.index.files}
        for path in self.path.glob("*.parquet"):
            if path.name not in listed:
                path.unlink()
        for path in self.path.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(path)
