"""The columns of a plural call as request bodies. They are encoded a slice at a time, to save memory."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, islice
from typing import Any

from scorewatch.errors import Rejection
from scorewatch.events import FIELDS, Kind
from scorewatch.events.buffers import CODES, MOST_CATEGORIES, Categories, encode_columns
from scorewatch.events.columns import AlignedColumns, Column, Constant, as_list, part_of
from scorewatch.events.containers import listed, scores_row
from scorewatch.events.features import feature_name
from scorewatch.events.fields import EVENTS, FORMS
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.events.times import datetime_column_seconds
from scorewatch.sdk import rows
from scorewatch.sdk.batch import BATCH_BYTES, Batch, halves, of_rows

# A smaller call is sent as rows, which can share a request with the calls around it.
_COLUMNS_FROM = 500
# By a field's form, numpy's kinds of number that may travel as a buffer.
_KINDS = {"id": "iu", "flag": "b"} | dict.fromkeys(("number", "amount", "scores", "time"), "iuf")
_KINDS |= dict.fromkeys(("class", "truth", "features"), "biuf")
_TEXT_OR_GAP = {str, float, type(None)}


def batches(
    kind: Kind, table: AlignedColumns, now: float, max_events: int, strict: bool, buffers: bool
) -> Iterator[tuple[list[Batch], list[Rejection]]]:
    """For each slice of the events, its batches and the events that could not be encoded."""
    start, size = 0, max_events
    is_large = table.length >= _COLUMNS_FROM
    if is_large:
        features, segments = (
            {name: _bare(column) for name, column in own.items()} for own in (table.features, table.segments)
        )
        table = replace(table, features=features, segments=segments)
        size = _events_that_fit(_as_rows(kind, table.cut(0, 1), now, False)[0], max_events)
    while start < table.length:
        part = table.cut(start, start + size)
        batch = None if strict else _in_bulk(kind, part, now, is_large, buffers)
        batch, reasons = (batch, {}) if batch else _as_rows(kind, part, now, strict)
        refused = [Rejection(index=start + index, reason=reason) for index, reason in reasons.items()]
        yield list(_split_if_huge(batch)), refused
        start += part.length
        size = _events_that_fit(batch, max_events)


def _bare(column: Column) -> Column:
    """What is inside a pandas column of numbers or of few texts, which is far quicker to cut."""
    if not hasattr(column, "iloc") or column.ndim != 1:
        return column
    if type(dtype := column.dtype).__module__.startswith("numpy"):
        return column.to_numpy() if dtype.kind in "biuf" else column
    if dtype.name == "category" or (dtype.type is str and getattr(dtype, "storage", "") == "pyarrow"):
        codes, distinct = column.array.factorize()
        if len(distinct) < MOST_CATEGORIES and all(type(each) is str for each in distinct):
            # A gap has the code -1.
            return Categories([None, *distinct], (codes + 1).astype("uint8").tobytes())
    return column


def _values(column: Column, field: str, length: int) -> list[Any]:
    seconds = datetime_column_seconds(column) if field == "timestamp" else None
    return seconds or as_list(column, length)


def _as_rows(kind: Kind, part: AlignedColumns, now: float, strict: bool) -> tuple[Batch, dict[int, str]]:
    """The events that can be encoded, and by position why the others cannot."""
    columns = {field: _values(column, field, part.length) for field, column in part.columns.items()}
    for field, named in (("segments", part.segments), ("features", part.features)):
        if named:
            by_event = zip(*(as_list(column, part.length) for column in named.values()), strict=True)
            columns[field] = [dict(zip(named, values, strict=True)) for values in by_event]
    lines, reasons = [], {}
    for index, values in enumerate(zip(*columns.values(), strict=True)):
        try:
            fields = dict(zip(columns, values, strict=True))
            for field in part.headed:
                if part.classes and (row := listed(fields[field])) is not None:
                    fields[field] = dict(zip(part.classes, scores_row(row, part.classes, field), strict=True))
            lines.append(rows.encoded(rows.event(kind, fields, now), strict))
        except Exception as error:
            reasons[index] = rows.reason(error)
    return of_rows(lines), reasons


def _in_bulk(kind: Kind, part: AlignedColumns, now: float, is_large: bool, buffers: bool) -> Batch | None:
    """Read a column at a time. None if a value is bad: row by row, it then costs only its own event."""
    as_columns = is_large and not part.columns.keys() & {"segments", "features"}

    def numbers(column: Column, field: str) -> Any:
        view = _numbers(column, field) if as_columns else None
        return view if view is None or buffers else view.tolist()

    def categories(column: Column, read: Callable[[Any], Any]) -> Categories | None:
        return _categories(column, read) if as_columns and buffers else None

    try:
        given = {"timestamp": Constant(now), **part.columns}
        columns = {
            field: numbers(column, field) or _column(part, column, field, now)
            for field, column in given.items()
        }
        if part.segments:
            columns["segments"] = {
                name: rows.name(column.value, "segments")
                if isinstance(column, Constant)
                else categories(column, lambda value: rows.name(value, "segments"))
                or rows.column(as_list(column, part.length), rows.name, "segments")
                for name, column in part.segments.items()
            }
        if part.features:
            columns["features"] = {
                feature_name(name): numbers(column, "features")
                or categories(column, rows.feature)
                or _feature(column, part.length)
                for name, column in islice(part.features.items(), MAX_FEATURES + 1)
            }
        if not as_columns:
            return of_rows(list(map(rows.encode, _events(kind, columns, part))))
        if part.classes:
            columns["classes"] = part.classes
        return Batch(part.length, encode_columns(columns))
    except Exception:
        return None


def _numbers(column: Column, field: str) -> memoryview | None:
    """An array or a frame's column as a buffer, if each value means there what it would in JSON."""
    # Whoever has such a column has loaded numpy, or can do without.
    np = sys.modules.get("numpy")
    if np is None or not hasattr(column, "__array__") or sys.byteorder != "little":
        return None
    if type(column) is not np.ndarray:
        first = as_list(part_of(column, 0, 1), 1)[0]
        first = first[0] if type(first) is list and first else first
        # A masked array would lose its mask.
        if type(first) not in (float, int, bool) or hasattr(column, "filled"):
            return None
        column = np.asarray(column)
        # Whole numbers that came out as floats may have lost digits.
        if column.dtype.kind == "f" and type(first) is not float and field != "features":
            return None
    kind, form = column.dtype.kind, FORMS[field]
    if kind not in _KINDS.get(form, "") or column.ndim != 1 + (form == "scores"):
        return None
    if kind == "f" and form != "features" and not np.isfinite(column).all():
        return None
    dtype = column.dtype
    if kind in "iu" and (largest := max(int(column.max()), -int(column.min()))) < 2**31:
        dtype = np.min_scalar_type(-largest - 1)
    if dtype.name not in CODES:
        return None
    return (
        memoryview(np.ascontiguousarray(column, dtype.name)).cast("B").cast(CODES[dtype.name], column.shape)
    )


def _categories(column: Column, read: Callable[[Any], Any]) -> Categories | None:
    """None unless it has only text and gaps, and repeats them enough to gain."""
    if isinstance(column, Constant):
        return None
    values = column.values if isinstance(column, Categories) else as_list(column, len(column))
    if str not in map(type, values[:100]):
        return None
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return None
    # True and 1 are one key to a dict, but two values.
    if len(distinct) > min(MOST_CATEGORIES, len(column) / 4) or not set(map(type, distinct)) <= _TEXT_OR_GAP:
        return None
    if float in map(type, texts := list(map(read, distinct))):
        return None
    if isinstance(column, Categories):
        return Categories(texts, column.codes)
    return Categories(texts, bytes(map(dict(zip(distinct, count())).__getitem__, values)))


def _events(kind: Kind, columns: dict[str, Any], part: AlignedColumns) -> Iterator[Any]:
    """The rows of columns that are ready to encode."""

    def each(column: Any) -> Any:
        return column if isinstance(column, list) else [column] * part.length

    def by_name(names: Any, table: Any) -> list[dict[str, Any]]:
        return [dict(zip(names, row, strict=True)) for row in table]

    for field, named in (("segments", part.segments), ("features", part.features)):
        if named:
            columns[field] = by_name(columns[field], zip(*map(each, columns[field].values()), strict=True))
    for field in part.headed:
        if isinstance(columns[field], list):
            columns[field] = by_name(part.classes, columns[field])
    given = (columns.get(field, False if FORMS[field] == "flag" else None) for field in FIELDS[kind])
    return map(EVENTS[kind], *map(each, given))


def _column(part: AlignedColumns, column: Column, field: str, now: float) -> Any:
    read = (lambda value, _: rows.moment(value, now)) if field == "timestamp" else rows.READERS[field]
    # In a request, a list always has an entry for each event.
    if isinstance(column, Constant) and FORMS[field] not in ("ranking", "truth"):
        return read(column.value, field)
    values = _values(column, field, part.length)
    if part.classes and field in part.headed:
        checked = (scores_row(listed(row) or [], part.classes, field) for row in values)
        return [rows.column(row, rows.number, field) for row in checked]
    if field == "timestamp" and rows.all_finite(values):
        return values
    if field == "ranking" or (field == "timestamp" and None in values):
        return [read(value, field) for value in values]
    return rows.column(values, read, field)


def _feature(column: Column, length: int) -> Any:
    if isinstance(column, Constant):
        return rows.feature(column.value)
    values = as_list(column, length)
    if (kinds := set(map(type, values))) == {float}:
        return values
    if kinds <= {str, type(None)} and all(rows.feature(each) is each for each in set(values)):
        return values
    return list(map(rows.feature, values))


def _events_that_fit(sample: Batch, max_events: int) -> int:
    if not sample.events:
        return min(max_events, _COLUMNS_FROM)
    return max(1, min(max_events, BATCH_BYTES * sample.events // len(sample.body)))


def _split_if_huge(batch: Batch) -> Iterator[Batch]:
    """Slices are sized by the one before, so events that grow can make one far too large."""
    if len(batch.body) > 4 * BATCH_BYTES and batch.events > 1:
        for half in halves(batch):
            yield from _split_if_huge(half)
    elif batch.events:
        yield batch
