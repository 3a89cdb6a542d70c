"""From a request's bytes to events: a JSON object, an array, NDJSON, columns or buffers; gzipped or not."""

import json
import math
import zlib
from codecs import BOM_UTF8
from typing import Any

import msgspec
import numpy as np

from scorewatch.errors import InvalidEvent, TooLarge
from scorewatch.events import MAX_BATCH_EVENTS, MAX_BODY_BYTES, BadValue, shown
from scorewatch.events.buffers import Categories, decode_columns, has_buffers, heading_of
from scorewatch.intake.table import Events

# Decoded, an empty list takes twenty times its bytes. These bound the memory that one body can claim.
MAX_CONTAINERS = 1_000_000
MAX_VALUES = 4_000_000

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 31
_MOST_GZIP_MEMBERS = 1_000
_SHAPES = 'send one event object, an array of them, one a line, or {"columns": {...}}'


def too_large(what: str) -> TooLarge:
    return TooLarge(f"{what}: send it in smaller batches")


def too_many_bytes() -> TooLarge:
    return too_large(f"the body is over {MAX_BODY_BYTES // 2**20} MiB")


def is_gzip(body: bytes) -> bool:
    return body.startswith(_GZIP_MAGIC)


def decode_events(body: bytes) -> Events:
    """Raises InvalidEvent or TooLarge. A line of NDJSON that is no JSON becomes a BadValue in the list."""
    if is_gzip(body):
        body = _gunzip(body)
    if has_buffers(body):
        events = _with_arrays(body)
    else:
        check_counts(body)
        try:
            events = _events_of(decode_json(body))
        except BadValue as error:
            events = _lines(body, error)
    ids = events if isinstance(events, list) else events.get("id")
    if isinstance(ids, list):
        _check_length(len(ids))
    return events


def check_counts(body: bytes | memoryview) -> None:
    """Raises TooLarge for JSON that would take too much memory to decode."""
    if len(body) > 2 * MAX_CONTAINERS and (
        _count(body, b"[{") > MAX_CONTAINERS or _count(body, b",") > MAX_VALUES
    ):
        raise too_large(
            f"the body has over {MAX_CONTAINERS:,} objects and arrays, or over {MAX_VALUES:,} values"
        )


def _with_arrays(body: bytes) -> Events:
    check_counts(heading := heading_of(body))
    try:
        columns = decode_columns(body)
    except BadValue as error:
        raise InvalidEvent(f"the body is binary columns, but {error}: mend it, or send JSON") from None
    values = _count(heading, b",")
    for owner in (columns, *(own for own in columns.values() if isinstance(own, dict))):
        for name, column in owner.items():
            if isinstance(column, memoryview | Categories):
                _check_length(len(column))
                values += math.prod(getattr(column, "shape", [len(column)]))
                if values > MAX_VALUES:
                    raise too_large(f"the body has over {MAX_VALUES:,} values")
            if isinstance(column, memoryview):
                # A copy, which is aligned. numpy expects no byte but 0 and 1 in a boolean.
                stored = np.asarray(column).view("u1" if column.format == "?" else f"<{column.format}")
                owner[name] = stored.astype(column.format)
    return columns


def _count(body: bytes | memoryview, signs: bytes) -> int:
    """Several times quicker than bytes.count."""
    codes = np.frombuffer(body, np.uint8)
    return sum(int(np.count_nonzero(codes == sign)) for sign in signs)


def _check_length(events: int) -> None:
    if events > MAX_BATCH_EVENTS:
        raise too_large(f"the batch has over {MAX_BATCH_EVENTS:,} events")


def _gunzip(body: bytes) -> bytes:
    members: list[bytes] = []
    room = MAX_BODY_BYTES
    while body:
        inflater = zlib.decompressobj(_GZIP_WINDOW)
        try:
            members.append(inflater.decompress(body, room + 1))
        except zlib.error as error:
            raise InvalidEvent(f"the body is not valid gzip ({error}): compress it again") from None
        room -= len(members[-1])
        if room < 0:
            raise too_many_bytes()
        if len(members) > _MOST_GZIP_MEMBERS:
            raise too_large(f"the body has over {_MOST_GZIP_MEMBERS:,} gzip members")
        if not inflater.eof:
            raise InvalidEvent("the gzip body is cut short: send all of it")
        body = inflater.unused_data
    return b"".join(members)


def decode_json(data: bytes) -> Any:
    """Raises BadValue."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Slower, but it reads a BOM, and the NaN that Python writes, which must cost only its own event.
            return json.loads(data)
    except RecursionError:
        raise BadValue("nested too deeply") from None
    except ValueError as error:
        raise BadValue(str(error)) from None


def _events_of(document: Any) -> Events:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InvalidEvent(f"the body is {shown(document)}: {_SHAPES}")
    if "columns" not in document:
        return [document]
    columns = document["columns"]
    if len(document) > 1 or not isinstance(columns, dict):
        raise InvalidEvent('"columns" must be an object of lists, with no other key beside it')
    return columns


def _lines(body: bytes, whole_error: BadValue) -> list[Any]:
    events: list[Any] = []
    # A broken array must not pass for lines, or part of it would be stored under the wrong indices.
    if not body.removeprefix(BOM_UTF8).lstrip().startswith(b"["):
        if body.count(b"\n") > MAX_VALUES:
            raise too_large(f"the body has over {MAX_VALUES:,} lines")
        lines = [line for line in body.split(b"\n") if line.strip()]
        _check_length(len(lines))
        for line in lines:
            try:
                events.append(decode_json(line))
            except BadValue as error:
                events.append(
                    BadValue(
                        f"the line {shown(line[:80].decode(errors='replace'))} is not JSON ({error}): mend it"
                    )
                )
    if not any(isinstance(event, dict) for event in events):
        raise InvalidEvent(f"the body is not valid JSON ({whole_error}): {_SHAPES}")
    return events
