"""One model's kept rows, joined with their labels, as SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.snapshot import Snapshot
from scorewatch.rows.columns import (
    LABEL_TYPES,
    NUMBER,
    PREDICTION_TYPES,
    SEGMENT,
    TEXT,
    column_name,
    names_among,
)
from scorewatch.rows.database import database, literal
from scorewatch.rows.store import RowStore
from scorewatch.stats.arrays import Array
from scorewatch.tasks.row_rules import RowRules

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

QUERY_SECONDS = 60


@dataclass
class RowTable:
    connection: "DuckDBPyConnection"
    folder: Path
    snapshot: Snapshot
    rules: RowRules
    predictions: str
    labels: str
    columns: list[str]
    # Rows before this time, in epoch milliseconds, have expired.
    oldest: int

    @property
    def features(self) -> list[str]:
        return names_among(self.columns, NUMBER, TEXT)

    @property
    def segments(self) -> list[str]:
        return names_among(self.columns, SEGMENT)

    def column(self, prefix: str, name: str) -> str | None:
        """The stored column of a segment or a feature, if any row has it."""
        column = column_name(prefix, name)
        return column if column in self.columns else None

    def within(self, scope: Scope, versions: list[str] | None = None) -> str:
        """The scope as a condition. Without a version it has those that a report pools."""
        query, slices = scope.query, scope.snapshot.slices
        if versions is None:
            codes = np.unique(slices.version_codes[scope.mask]).tolist()
            versions = [slices.version_names[code] or "" for code in codes]
        conditions = [
            f"time >= {max(scope.start * 1000, self.oldest)} AND time < {scope.end * 1000}",
            f"version IN ({', '.join(map(literal, versions)) or 'NULL'})",
            *(
                f"{self.column(SEGMENT, name) or 'NULL'} = {literal(own)}"
                for name, own in query.segments.items()
            ),
        ]
        return " AND ".join(conditions)

    def standing_labels(self, condition: str) -> str:
        """The latest label of each prediction that meets a condition."""
        return f"""(
            SELECT key, arg_max(label, position) AS label, arg_max(label_time, position) AS label_time,
                arg_max(untimed, position) AS untimed
            FROM {self.labels} WHERE key IN (SELECT key FROM {self.predictions} WHERE {condition})
            GROUP BY key
        )"""

    def labelled(self, condition: str, standing_labels: str | None = None) -> str:
        """The predictions that meet a condition, with `label`, `label_time` and `untimed`, which may be null.

        As in a report, one that is past the horizon with no label has `missing_label`, and is `defaulted`.
        """
        default, snapshot = self.rules.default_label, self.snapshot
        overdue = "false" if default is None else f"time < {snapshot.settled_before * 1000}"
        return f"""(
            SELECT chosen.*, known.label_time, coalesce(known.untimed, false) AS untimed,
                known.label IS NULL AND {overdue} AS defaulted,
                coalesce(known.label, CASE WHEN {overdue} THEN {default or 0} END) AS label
            FROM (FROM {self.predictions} WHERE {condition}) AS chosen
            LEFT JOIN {standing_labels or self.standing_labels(condition)} AS known USING (key)
        )"""

    def one_row(self, select: str) -> tuple[Any, ...]:
        [row] = self.connection.execute(select).fetchall()
        return row

    def arrays(self, select: str) -> dict[str, Array]:
        """By column. A null is NaN among numbers, and empty among text."""
        return {
            name: np.ma.filled(values, "" if values.dtype == object else np.nan)
            if np.ma.is_masked(values)
            else np.asarray(values)
            for name, values in self.connection.execute(select).fetchnumpy().items()
        }


def sample_of(rows: int, most: int) -> str:
    """A condition that about `most` of so many rows meet. It chooses the same ones each time, by id."""
    return "true" if rows <= most else f"hash(key) < {int(2**64 * most / rows)}::UBIGINT"


@contextmanager
def open_table(
    store: RowStore, snapshot: Snapshot, rules: RowRules, seconds: float = QUERY_SECONDS
) -> Iterator[RowTable]:
    with store.reading(snapshot.model) as (folder, files), database(folder.path, seconds) as connection:
        sources = []
        for kind, types in (("predictions", PREDICTION_TYPES), ("labels", LABEL_TYPES)):
            own = [file for file in files if file.kind == kind]
            nothing = ", ".join(f'NULL::{sql_type} AS "{name}"' for name, sql_type in types.items())
            sources.append(folder.source(own) if own else f"(SELECT {nothing} LIMIT 0)")
        columns = connection.sql(f"FROM {sources[0]}").columns
        yield RowTable(
            connection,
            folder.path,
            snapshot,
            rules,
            sources[0],
            sources[1],
            columns,
            store.oldest(snapshot.model),
        )
