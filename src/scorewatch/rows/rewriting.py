"""Replacing one model's files: without some rows, or in better sizes. Ingest and queries go on meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from scorewatch.errors import StorageError
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.rows.columns import FILE_CELLS, FIXED_TYPES, FOLDED, SEGMENT, Columns
from scorewatch.rows.database import Job, arrays, explained
from scorewatch.rows.folder import Damaged, Layout, RowFolder, quoted
from scorewatch.rows.index import RowFile, RowKind
from scorewatch.stats.arrays import object_array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Small files are merged once a model has a few of them.
SMALL_FILES = 8
_FILES_A_MERGE = 64
# A feature may have a column of numbers and one of text.
_MOST_MERGED_COLUMNS = 2 * MAX_FEATURES + 100


def is_small(file: RowFile) -> bool:
    return file.rows < 50_000 and file.size < 2 * FILE_CELLS


def is_oversized(file: RowFile, layout: Layout) -> bool:
    """Too large to read in one go. Only format 2 made such files."""
    return layout.cells(file.rows) > 4 * FILE_CELLS and file.rows > 1


class Rewriter:
    """Only one works on a model at a time. A file that fails stays as it is, and is noted in `faults`."""

    def __init__(
        self,
        folder: RowFolder,
        connection: "DuckDBPyConnection",
        job: Job,
        using: Callable[[Job, Sequence[RowFile]], AbstractContextManager[bool]],
    ) -> None:
        """`using` keeps files on disk for a block, and tells whether they are all still listed."""
        self._folder, self._connection, self._job, self._using = folder, connection, job, using
        self.faults: list[StorageError] = []

    def _files(self, kind: RowKind | None = None) -> list[RowFile]:
        return [file for file in self._folder.index.of(self._job.model) if kind in (None, file.kind)]

    def _step(self, files: Sequence[RowFile], work: Callable[..., None], *arguments: object) -> None:
        self._job.check()
        try:
            with explained(self._folder.path, self._job), self._using(self._job, files) as are_listed:
                if are_listed:
                    for file in files:
                        self._layout(file)
                    work(files, *arguments)
        except StorageError as error:
            self.faults.append(StorageError(str(error)))

    def _layout(self, file: RowFile) -> Layout:
        return self._folder.layout(self._connection, file)

    def purge(self) -> None:
        """Take the deleted rows out of the files."""
        for file in self._files():
            if file.deleted:
                self._step([file], self._rewrite)

    def expire(self, before: int, slack: int) -> None:
        for file in self._files():
            if file.first < before - slack:
                self._step([file], self._rewrite, f"time < {before}")

    def upgrade(self) -> None:
        """Give the files of format 2 a checksum, and split those that are too large."""
        for file in self._files():
            if file.checksum is None:
                self._step([file], self._rewrite)

    def take_back(self, position: int, last_key: int, joined: Columns) -> None:
        """Take out what came after a position in the journal: higher keys, and what `joined` the lower."""
        self._connection.register("joined", joined)
        going = {
            "predictions": f"key > {last_key} OR (key, version) IN (FROM joined)",
            "labels": f"position > {position}",
        }
        for file in self._files():
            self._step([file], self._rewrite, going[file.kind])

    def merge(self) -> None:
        for kind in ("predictions", "labels"):
            small = []
            for file in self._files(kind):
                with suppress(Damaged):
                    if is_small(file) and not file.deleted:
                        small += [file] * (self._layout(file).cells(file.rows) <= FILE_CELLS // 4)
            for group in self._groups(small if len(small) >= SMALL_FILES else []):
                if len(group) > 1:
                    self._step(group, self._rewrite)

    def _groups(self, files: list[RowFile]) -> Iterator[list[RowFile]]:
        group: list[RowFile] = []
        names: set[str] = set()
        for file in files:
            columns = self._layout(file).columns
            width, more = len(names := names.union(columns)), [*group, file]
            cells = sum(own.rows * width + own.text_bytes // 8 for own in more)
            if cells > FILE_CELLS or width > _MOST_MERGED_COLUMNS or len(more) > _FILES_A_MERGE:
                yield group
                more, names = [file], set(columns)
            group = more
        yield group

    def erase(self, ids: Sequence[str]) -> int:
        """Returns how many rows had these ids."""
        self._connection.register("given", {"id": object_array(list(ids))})
        self._connection.execute(
            "CREATE TABLE wanted AS SELECT id::VARCHAR AS id FROM given;"
            "CREATE TABLE erased (key BIGINT, file VARCHAR, was_served BOOLEAN)"
        )
        for file in self._files("predictions"):
            self._step([file], self._find)
        [(count, names)] = self._connection.execute(
            "SELECT count(*) FILTER (was_served), coalesce(list(DISTINCT file), []) FROM erased"
        ).fetchall()
        # The labels go first, as only the predictions lead to them.
        for file in self._files("labels") if names else ():
            self._step([file], self._rewrite, "key IN (SELECT key FROM erased)")
        for file in self._files("predictions"):
            if file.name in names:
                self._step([file], self._rewrite, "id IN (FROM wanted)")
        return int(count)

    def _find(self, files: Sequence[RowFile]) -> None:
        self._connection.execute(
            f"INSERT INTO erased SELECT key, ?, {_staying(files[0])} FROM {self._folder.source(files)} "
            "WHERE id IN (FROM wanted)",
            [files[0].name],
        )

    def _rewrite(self, files: Sequence[RowFile], going: str = "false") -> None:
        """Without the rows that meet a condition. Of several files, none has deleted rows."""
        folder, connection, first = self._folder, self._connection, files[0]
        stays, layout = _staying(first, going), self._layout(first)
        [(rows,)] = connection.execute(
            f"SELECT count(*) FROM {folder.source(files)} WHERE {stays}"
        ).fetchall()
        if not rows:
            new = []
        elif is_oversized(first, layout):
            new = [folder.add(connection, self._job, first.kind, part) for part in self._parts(first, stays)]
        elif len(files) == 1 and rows == first.rows:
            new = [replace(first, checksum=layout.checksum, text_bytes=layout.text_bytes, deleted=())]
        else:
            columns = quoted(self._columns_left(first, stays)) if first.deleted else "*"
            select = f"SELECT {columns} FROM {folder.source(files, 'union_by_name')} WHERE {stays}"
            new = [folder.write(connection, self._job, first.kind, select)]
        if new != list(files):
            self._replace(files, new)

    def _columns_left(self, file: RowFile, stays: str) -> list[str]:
        """The features and segments that only deleted rows had go with them."""
        columns, source = self._layout(file).columns, self._folder.source([file])
        [counts] = self._connection.execute(
            f"SELECT count(COLUMNS(*)) FROM {source} WHERE {stays}"
        ).fetchall()
        filled = {name for name, count in zip(columns, counts, strict=True) if count}
        filled |= FIXED_TYPES[file.kind].keys()
        return [name for name in columns if name.replace(FOLDED, SEGMENT) in filled]

    def _parts(self, file: RowFile, stays: str) -> Iterator[Columns]:
        layout, source = self._layout(file), self._folder.source([file], "file_row_number")
        step = max(FILE_CELLS * file.rows // layout.cells(file.rows), 1)
        (rows,) = arrays(self._connection, f"SELECT file_row_number FROM {source} WHERE {stays}").values()
        for part in np.array_split(np.sort(rows), -(-len(rows) // step)):
            groups = self._folder.read(self._connection, file, part, set(layout.columns))
            yield {name: values for group in groups for name, values in group.items()}

    def _replace(self, old: Sequence[RowFile], new: list[RowFile]) -> None:
        """Deletions that came meanwhile hold for the new files too."""
        folder, known = self._folder, {file.name: file.deleted for file in old}
        with folder.changing:
            listed = [file for file in folder.index.files if file.name in known]
            if len(listed) < len(old):
                return
            since = {own for file in listed for own in file.deleted if own not in known[file.name]}
            others = (file for file in folder.index.files if file.name not in known)
            files = (*others, *(replace(file, deleted=tuple(since)) for file in new))
            folder.save(replace(folder.index, files=files))


def _staying(file: RowFile, going: str = "false") -> str:
    return f"NOT ({' OR '.join([going, *(own.condition for own in file.deleted)])})"
