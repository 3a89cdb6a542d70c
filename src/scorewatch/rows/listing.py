"""Kept rows as Python values, or as a CSV or Parquet file."""

import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.errors import InvalidQuery
from scorewatch.events import printable, shown
from scorewatch.results import KeptRow
from scorewatch.rows.columns import FILE_CELLS, NUMBER, SEGMENT, TEXT
from scorewatch.rows.database import MOST_THREADS, literal
from scorewatch.rows.table import Given, RowTable
from scorewatch.stats.arrays import object_array
from scorewatch.tasks.row_rules import DECISION_NAMES, LABEL_NAMES

MOST_ROWS = 100_000
_MOST_CELLS, _USUAL_ROWS = 10_000_000, 1_000
# DuckDB's usual number of rows in a Parquet file's row group, which it holds whole in memory.
_USUAL_GROUP = 122_880
_AS_JSON = "scores", DECISION_NAMES, LABEL_NAMES
_EPOCH = datetime.fromtimestamp(0, UTC)
# A spreadsheet would run text that starts so as a formula, unless it is just a number.
_FORMULA, _PLAIN_NUMBER = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]", r"[+\-]?[0-9]+(\.[0-9]+)?"


def _chosen(table: RowTable, scope: Scope, outcome: str | None, columns: Sequence[str] = ()) -> str:
    outcomes = table.rules.outcomes | {"unlabelled": "label IS NULL"}
    if outcome is not None and outcome not in outcomes:
        raise InvalidQuery(f"outcome is {shown(outcome)}: use one of {', '.join(outcomes)}")
    source = table.labelled(scope, columns=[*table.optional, *table.rules.outputs.values(), *columns])
    return f"{source} WHERE {outcomes.get(outcome or '', 'true')}"


def listed_rows(table: RowTable, scope: Scope, outcome: str | None, limit: int) -> list[KeptRow]:
    """The newest first."""
    most = max(min(MOST_ROWS, table.rows_within(_MOST_CELLS, len(table.columns) + 8)), _USUAL_ROWS)
    if type(limit) is not int or not 1 <= limit <= most:
        raise InvalidQuery(f"limit is {shown(limit)}: give 1 to {most:,}, or export the rows to a file")
    result = table.connection.execute(
        f"FROM {_chosen(table, scope, outcome)} ORDER BY time DESC, id, version LIMIT {limit}"
    )
    columns, names = [column[0] for column in result.description], table.rules.names
    found = [dict(zip(columns, values, strict=True)) for values in result.fetchall()]
    files, places = object_array([own["file"] for own in found]), np.array([own["place"] for own in found])

    def shown_value(column: str, value: Any) -> Any:
        if value is None or column == "score":
            return value
        if column in _AS_JSON:
            return msgspec.json.decode(value)
        return value if names is None else names[int(value)]

    def row_of(values: dict[str, Any], given: Given) -> Any:
        return {
            "id": values["id"],
            "timestamp": _moment(values["time"]),
            "version": values["version"],
            **{name: shown_value(column, values[column]) for name, column in table.rules.outputs.items()},
            **{name: values[name] for name in table.optional},
            "label": shown_value(table.rules.label, values[table.rules.label]),
            "label_timestamp": _moment(values["label_time"]),
            "segments": dict(sorted(given["segments"].items())),
            "features": dict.fromkeys(table.features) | given["features"],
        }

    return list(map(row_of, found, table.given(files, places, {*table.columns, *table.extras})))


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
    columns |= {name: name for name in table.optional}
    columns |= {"label": output(table.rules.label), "label_timestamp": moment("label_time")}
    columns |= {f"segments.{name}": text(table.column(SEGMENT, name) or "") for name in table.segments}
    for name in table.features:
        number, category = table.column(NUMBER, name), table.column(TEXT, name)
        as_text = category and f"coalesce({text(category)}, {number or 'NULL'}::VARCHAR)"
        columns[f"features.{name}"] = as_text or number or ""
    source = _chosen(table, scope, outcome, table.columns)
    if table.extras:
        _tabulate_extras(table, scope)
        source = f"(FROM {source}) LEFT JOIN extras USING (file, place)"
        columns |= {part: part for part in ("segments", "features") if table.extras_of(part)}
    headings = [printable(name) for name in columns]
    stand_ins = _stand_ins(headings)
    chosen = ", ".join(
        f"{sql} AS {_quoted(stand_ins.get(name, name))}"
        for name, sql in zip(headings, columns.values(), strict=True)
    )
    group = FILE_CELLS // 2 // table.cells_a_row
    # The wide rows must stream past the labels, and never be the side of the join that is held.
    table.connection.execute(
        f"SET threads = {min(max(group // _USUAL_GROUP, 1), MOST_THREADS)};"
        "SET disabled_optimizers = 'join_order,build_side_probe_side'"
    )
    options = "" if is_csv else f", ROW_GROUP_SIZE {min(max(group, 1), _USUAL_GROUP)}"
    table.connection.execute(
        f"COPY (SELECT {chosen} FROM {source}) TO {literal(path)[1:-1]} (FORMAT {format}{options})"
    )
    if stand_ins:
        _rename(path, stand_ins, is_csv)


def _tabulate_extras(table: RowTable, scope: Scope) -> None:
    """The values that have no column of their own in an export, as JSON."""
    table.connection.execute(
        "CREATE TABLE extras (file VARCHAR, place BIGINT, segments VARCHAR, features VARCHAR)"
    )
    for file in table.files(scope):
        if table.extras.isdisjoint(table.layouts[file.name].columns):
            continue
        for places in np.array_split(np.arange(file.rows), -(-file.rows // _USUAL_ROWS)):
            files = object_array([file.name] * len(places))
            given = table.given(files, places, table.extras)
            texts = {
                part: object_array(
                    [msgspec.json.encode(own[part]).decode() if own[part] else None for own in given]
                )
                for part in ("segments", "features")
            }
            table.connection.register("more", {"file": files, "place": places, **texts})
            table.connection.execute("INSERT INTO extras FROM more")


def _stand_ins(headings: list[str]) -> dict[str, str]:
    """DuckDB would rename `features.age` beside `features.Age`. Such a heading gets another start, of as many
    bytes as "features" and "segments" have, so that it can be put right in place."""
    seen, stand_ins = set(), {}
    for name in headings:
        if name.lower() in seen:
            stand_ins[name] = secrets.token_hex(4) + name[8:]
        seen.add(name.lower())
    return stand_ins


def _rename(path: Path, stand_ins: dict[str, str], is_csv: bool) -> None:
    """The headings are a CSV file's first line, or in a Parquet file's footer, whose length follows it."""
    with path.open("rb+") as file:
        if not is_csv:
            file.seek(-8, os.SEEK_END)
            file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        start, text = file.tell(), file.readline() if is_csv else file.read()
        for name, stand_in in stand_ins.items():
            text = text.replace(stand_in[:9].encode(), name[:9].encode())
        file.seek(start)
        file.write(text)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
