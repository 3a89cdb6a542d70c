"""Kept rows as Python values, or as a CSV or Parquet file."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from scorewatch.counts.scope import Scope
from scorewatch.errors import InvalidQuery
from scorewatch.events import printable, shown
from scorewatch.results import KeptRow
from scorewatch.rows.columns import NUMBER, SEGMENT, TEXT
from scorewatch.rows.database import literal
from scorewatch.rows.table import RowTable

MOST_ROWS = 100_000
_MOST_CELLS = 10_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
# A spreadsheet would run text that starts so as a formula, unless it is just a number.
_FORMULA, _PLAIN_NUMBER = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]", r"[+\-]?[0-9]+(\.[0-9]+)?"


def _chosen(table: RowTable, scope: Scope, outcome: str | None) -> str:
    outcomes = table.rules.outcomes | {"unlabelled": "label IS NULL"}
    if outcome is not None and outcome not in outcomes:
        raise InvalidQuery(f"outcome is {shown(outcome)}: use one of {', '.join(outcomes)}")
    return f"{table.labelled(table.within(scope))} WHERE {outcomes.get(outcome or '', 'true')}"


def listed_rows(table: RowTable, scope: Scope, outcome: str | None, limit: int) -> list[KeptRow]:
    """The newest first."""
    most = min(MOST_ROWS, _MOST_CELLS // len(table.columns))
    if type(limit) is not int or not 1 <= limit <= most:
        raise InvalidQuery(f"limit is {shown(limit)}: give 1 to {most:,}, or export the rows to a file")
    result = table.connection.execute(
        f"FROM {_chosen(table, scope, outcome)} ORDER BY time DESC, id, version LIMIT {limit}"
    )
    columns, names = [column[0] for column in result.description], table.rules.names
    segments = {name: table.column(SEGMENT, name) for name in table.segments}
    features = {name: (table.column(NUMBER, name), table.column(TEXT, name)) for name in table.features}

    def shown_value(column: str, value: Any) -> Any:
        if value is None or column == "score":
            return value
        if column == "scores":
            return msgspec.json.decode(value)
        return value if names is None else names[int(value)]

    def row_of(values: dict[str | None, Any]) -> Any:
        return {
            "id": values["id"],
            "timestamp": _moment(values["time"]),
            "version": values["version"],
            **{name: shown_value(column, values[column]) for name, column in table.rules.outputs.items()},
            "label": shown_value("label", values["label"]),
            "label_timestamp": _moment(values["label_time"]),
            "segments": {name: values[own] for name, own in segments.items() if values[own] is not None},
            "features": {
                name: values.get(text) or values.get(number) for name, (number, text) in features.items()
            },
        }

    return [row_of(dict(zip(columns, values, strict=True))) for values in result.fetchall()]


def _moment(milliseconds: int | None) -> datetime | None:
    return None if milliseconds is None else _EPOCH + timedelta(milliseconds=milliseconds)


def export_rows(table: RowTable, scope: Scope, outcome: str | None, format: str, path: Path) -> None:
    """One column for each output, segment and feature, in no set order of rows."""
    is_csv, names = format == "csv", table.rules.names

    def text(column: str) -> str:
        is_formula = (
            f"regexp_matches({column}, '{_FORMULA}') AND NOT regexp_full_match({column}, '{_PLAIN_NUMBER}')"
        )
        return f"CASE WHEN {is_formula} THEN '''' || {column} ELSE {column} END" if is_csv else column

    def moment(column: str) -> str:
        return (
            f"strftime(epoch_ms({column}), '%Y-%m-%dT%H:%M:%S.%gZ')"
            if is_csv
            else f"make_timestamptz({column} * 1000)"
        )

    def output(column: str) -> str:
        if names is None or column in ("score", "scores"):
            return column
        if all(isinstance(name, int) for name in names):
            return f"{names}[{column}::INTEGER + 1]"
        return text(f"[{', '.join(map(literal, names))}][{column}::INTEGER + 1]")

    columns = {"id": text("id"), "timestamp": moment("time"), "version": text("version")}
    columns |= {name: output(column) for name, column in table.rules.outputs.items()}
    columns |= {"label": output("label"), "label_timestamp": moment("label_time")}
    columns |= {f"segments.{name}": text(table.column(SEGMENT, name) or "") for name in table.segments}
    for name in table.features:
        number, category = table.column(NUMBER, name), table.column(TEXT, name)
        as_text = category and f"coalesce({text(category)}, {number or 'NULL'}::VARCHAR)"
        columns[f"features.{name}"] = as_text or number or ""
    chosen = ", ".join(f"{sql} AS {_quoted(name)}" for name, sql in columns.items())
    source = _chosen(table, scope, outcome)
    table.connection.execute(
        f"COPY (SELECT {chosen} FROM {source}) TO {literal(path)[1:-1]} (FORMAT {format})"
    )


def _quoted(name: str) -> str:
    return '"' + printable(name).replace('"', '""') + '"'
