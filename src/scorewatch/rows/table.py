"""One model's kept rows, joined with their labels, as SQL.

A query chooses rows by their few fixed columns. The many columns of features are then read for those rows
alone, a file at a time, so that memory does not grow with the table.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from scorewatch.counts.amounts import AMOUNT
from scorewatch.counts.scope import Scope
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import MAX_SEGMENT_NAMES, OTHER, shown
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.rows.columns import (
    FIXED_TYPES,
    FOLDED,
    NUMBER,
    SEGMENT,
    TEXT,
    Columns,
    column_name,
    name_of,
    type_of,
)
from scorewatch.rows.database import MOST_THREADS, Job, arrays, database, literal
from scorewatch.rows.folder import Damaged, Layout, RowFolder
from scorewatch.rows.index import Deletion, RowFile, RowKind
from scorewatch.rows.store import RowStore
from scorewatch.stats.arrays import Array
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.row_rules import LABEL_NAMES, RowRules

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

QUERY_SECONDS = 60
_PREFIXES = {"segments": (SEGMENT,), "features": (NUMBER, TEXT)}
# Above a model's limits, as names come and go while rows stay. Format 2 set no limit at all.
_MOST_NAMES = {"segments": 4 * MAX_SEGMENT_NAMES, "features": 2 * MAX_FEATURES}
# A row's "segments" and "features", by name.
Given = dict[str, dict[str, Any]]


class RowTable:
    def __init__(
        self,
        connection: "DuckDBPyConnection",
        job: Job,
        folder: RowFolder,
        files: list[RowFile],
        snapshot: Snapshot,
        oldest: int,
    ) -> None:
        """Rows before `oldest`, in epoch milliseconds, have expired."""
        self.connection, self.job, self.folder, self.snapshot = connection, job, folder, snapshot
        self.rules, self.oldest = rules_of(snapshot), oldest
        self._files = {file.name: file for file in files if file.last >= oldest}
        self.layouts: dict[str, Layout] = {}
        # Such a file fails only the queries that need it.
        self._damaged: dict[str, Damaged] = {}
        rows_with: Counter[tuple[str, ...]] = Counter()
        for name, file in self._files.items():
            job.check()
            try:
                self.layouts[name] = folder.layout(connection, file)
                rows_with[self.layouts[name].columns] += file.rows
            except Damaged as error:
                self._damaged[name] = error
        rows: Counter[str] = Counter()
        for columns, count in rows_with.items():
            rows.update(dict.fromkeys(columns, count))
        self.segments, self.features = (_commonest(rows, part) for part in ("segments", "features"))
        self._named = {
            column_name(prefix, name)
            for part, names in (("segments", self.segments), ("features", self.features))
            for name in names
            for prefix in _PREFIXES[part]
        } & rows.keys()
        # The stored columns of those segments and features, and of any rarer ones.
        self.columns = sorted(self._named)
        # To be asked for beside the fixed columns, which every file has.
        self.optional = [AMOUNT] * (AMOUNT in rows)
        self.extras = {own for own in rows if own.startswith((SEGMENT, NUMBER, TEXT))} - self._named

    def extras_of(self, part: str) -> bool:
        return any(column.startswith(_PREFIXES[part]) for column in self.extras)

    @property
    def cells_a_row(self) -> int:
        texts = (own.text_bytes // 8 // self._files[name].rows for name, own in self.layouts.items())
        return len(FIXED_TYPES["predictions"]) + len(self.columns) + max(texts, default=0)

    def rows_within(self, values: int, columns: int) -> int:
        """How many rows of so many columns have that many values, or fewer where their text is long."""
        return values // max(columns, self.cells_a_row // 4, 1)

    def column(self, prefix: str, name: str) -> str | None:
        """The stored column of a segment or a feature, if any row has it."""
        column = column_name(prefix, name)
        return column if column in self._named else None

    def files(self, scope: Scope, kind: RowKind = "predictions") -> list[RowFile]:
        """Those that may have rows in the range. A label may come at any later time."""
        end = scope.end * 1000 if kind == "predictions" else np.inf
        files = [
            own for own in self._files.values() if own.kind == kind and own.overlaps(scope.start * 1000, end)
        ]
        for file in files:
            if file.name in self._damaged:
                raise self._damaged[file.name]
        return files

    def _source(self, files: list[RowFile], kind: RowKind, columns: Sequence[str] = ()) -> str:
        """The fixed columns and these, with each row's `file` and its `place` there."""
        layouts = [set(own) for own in {self.layouts[file.name].columns for file in files}]
        chosen = ", ".join(
            f'"{name}"' if any(name in own for own in layouts) else f'NULL::{type_of(name, kind)} AS "{name}"'
            for name in dict.fromkeys([*FIXED_TYPES[kind], *columns])
        )
        if not files:
            return f"(SELECT {chosen}, '' AS file, 0 AS place LIMIT 0)"
        # Matching columns by name holds every file's metadata in memory at once.
        by_name = ["union_by_name"] * (len({frozenset(own.intersection(columns)) for own in layouts}) > 1)
        marked: dict[Deletion, list[str]] = defaultdict(list)
        for file in files:
            for deletion in file.deleted:
                marked[deletion].append(literal(file.name))
        deleted = (f"{own.condition} AND file IN ({', '.join(names)})" for own, names in marked.items())
        return f"""(
            SELECT {chosen}, parse_filename(filename) AS file, file_row_number AS place
            FROM {self.folder.source(files, "filename", "file_row_number", *by_name)}
            WHERE NOT ({" OR ".join(deleted) or "false"})
        )"""

    def predictions(
        self, scope: Scope, versions: list[str] | None = None, columns: Sequence[str] = ()
    ) -> str:
        """Those of a scope. Without a version it has those that a report pools."""
        slices, segments = scope.snapshot.slices, scope.query.segments
        if versions is None:
            codes = np.unique(slices.version_codes[scope.mask]).tolist()
            versions = [slices.version_names[code] or "" for code in codes]
        conditions = [
            f"time >= {max(scope.start * 1000, self.oldest)} AND time < {scope.end * 1000}",
            f"version IN ({', '.join(map(literal, versions)) or 'NULL'})",
            *(self._has_segment(name, value) for name, value in segments.items()),
        ]
        filters = [column_name(prefix, name) for name in segments for prefix in (SEGMENT, FOLDED)]
        source = self._source(self.files(scope), "predictions", [*columns, *filters])
        return f"(FROM {source} WHERE {' AND '.join(conditions)})"

    def _has_segment(self, name: str, value: str) -> str:
        column = column_name(SEGMENT, name)
        if value != OTHER:
            return f"{column} = {literal(value)}"
        # Format 2 did not store how a value was counted, so there it goes by the values that are counted now.
        known = ", ".join(map(literal, {OTHER, *self.snapshot.slices.by_segment(name)[0]}))
        is_folded = f"coalesce({column_name(FOLDED, name)} = 1, {column} NOT IN ({known}))"
        return f"({column} = {literal(OTHER)} OR {is_folded})"

    def standing_labels(self, scope: Scope, versions: list[str] | None = None) -> str:
        """The latest label of each of those predictions."""
        return f"""(
            SELECT key, arg_max_null(label, position) AS label,
                arg_max_null(CASE WHEN label IS NOT NULL THEN label_time END, position) AS label_time,
                arg_max(untimed, position) AS untimed, arg_max_null({LABEL_NAMES}, position) AS {LABEL_NAMES}
            FROM {self._source(self.files(scope, "labels"), "labels", [LABEL_NAMES])}
            WHERE key IN (SELECT key FROM {self.predictions(scope, versions)})
            GROUP BY key
        )"""

    def labelled(
        self, scope: Scope, versions: list[str] | None = None, columns: Sequence[str] = (), labels: str = ""
    ) -> str:
        """The predictions, with `label`, `label_time` and `untimed`, which may be null.

        As in a report, one that is past the horizon with no label has `missing_label`, and is `defaulted`.
        """
        default, snapshot = self.rules.default_label, self.snapshot
        overdue = "false" if default is None else f"time < {snapshot.settled_before * 1000}"
        return f"""(
            SELECT chosen.*, known.label_time, coalesce(known.untimed, false) AS untimed,
                known.label IS NULL AND {overdue} AS defaulted,
                coalesce(known.label, CASE WHEN {overdue} THEN {default or 0} END) AS label,
                coalesce(known.{LABEL_NAMES}, CASE WHEN {overdue} THEN '[]' END) AS {LABEL_NAMES}
            FROM {self.predictions(scope, versions, columns)} AS chosen
            LEFT JOIN {labels or self.standing_labels(scope, versions)} AS known USING (key)
        )"""

    def one_row(self, select: str) -> tuple[Any, ...]:
        [row] = self.connection.execute(select).fetchall()
        return row

    def arrays(self, select: str) -> Columns:
        return arrays(self.connection, select)

    def _read(
        self, files: Array, places: Array, columns: Collection[str]
    ) -> Iterator[tuple[Array, str, Array]]:
        """For each file and column: the positions among these rows of the file's own, and their values."""
        own: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(files.tolist()):
            own[name].append(position)
        for name, listed in own.items():
            positions = np.array(listed)
            for group in self.folder.read(self.connection, self._files[name], places[positions], columns):
                self.job.check()
                yield from ((positions, column, values) for column, values in group.items())

    def gathered(self, files: Array, places: Array, columns: Sequence[str]) -> Columns:
        """These columns of the rows at these places. A gap is NaN among numbers, and empty among text."""
        found = {
            name: np.full(len(files), np.nan) if name.startswith(NUMBER) else np.full(len(files), "", object)
            for name in columns
        }
        for positions, column, values in self._read(files, places, found):
            is_there = _is_there(values)
            found[column][positions[is_there]] = values[is_there]
        return found

    def given(self, files: Array, places: Array, columns: Collection[str]) -> list[Given]:
        """For each of the rows at these places, the values that it has in these columns."""
        found: list[Given] = [{"segments": {}, "features": {}} for _ in files]
        for positions, column, values in self._read(files, places, columns):
            part, name = "segments" if column.startswith(SEGMENT) else "features", name_of(column)
            is_there = _is_there(values)
            for position, value in zip(positions[is_there].tolist(), values[is_there].tolist(), strict=True):
                found[position][part][name] = value
        return found


def _is_there(values: Array) -> Array:
    return np.asarray(np.not_equal(values, np.array(None)) if values.dtype == object else ~np.isnan(values))


def _commonest(rows: Counter[str], part: str) -> list[str]:
    """The names of segments or of features, sorted."""
    ranked = sorted(
        (own for own in rows if own.startswith(_PREFIXES[part])), key=lambda own: (-rows[own], own)
    )
    return sorted(list(dict.fromkeys(map(name_of, ranked)))[: _MOST_NAMES[part]])


def sample_of(rows: int, most: int) -> str:
    """A condition that about `most` of so many rows meet. It chooses the same ones each time, by id."""
    return "true" if rows <= most else f"hash(key) < {int(2**64 * most / rows)}::UBIGINT"


def rules_of(snapshot: Snapshot) -> RowRules:
    if (task := task_of(snapshot)) is None:
        raise InvalidQuery(f"model {shown(snapshot.model)} has no predictions yet: log some first")
    if not task.row_rules.outputs:
        raise InvalidQuery(f"a {task.name} model keeps no rows: use its report, by segment or version")
    return task.row_rules


@contextmanager
def open_table(
    store: RowStore, job: Job, snapshot: Callable[[], Snapshot], seconds: float
) -> Iterator[RowTable]:
    """The snapshot is taken once the files are fixed, so that it knows every class and version in them."""
    with store.reading(job) as (folder, files), database(folder.path, job, MOST_THREADS) as connection:
        table = RowTable(connection, job, folder, files, snapshot(), store.oldest(job.model))
        job.set_limit(seconds)
        yield table
