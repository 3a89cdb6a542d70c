"""A request body of columns in which numbers and categories are binary. docs/http.md describes it.

In memory such a column is a memoryview or `Categories`, which need no numpy.
"""

import math
import struct
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from scorewatch.events.values import BadValue, shown

MEDIA_TYPE = "application/vnd.scorewatch.columns"
# It opens like an array, so that a server that knows only JSON refuses it whole and reads no line of it.
_FIRST_LINE = b"[scorewatch columns 1]\n"
# The struct module's code for each type.
CODES: dict[str, Any] = {"bool": "?", "float32": "f", "float64": "d"}
CODES |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
CODES |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
_TYPES = {code: name for name, code in CODES.items()}


MOST_CATEGORIES = 256


class Categories(msgspec.Struct):
    """A feature or a segment with few distinct texts. Each event has a byte: its position in `values`."""

    values: list[Any]
    codes: bytes

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Any]:
        return map(self.values.__getitem__, self.codes)

    def __getitem__(self, rows: slice) -> "Categories":
        return Categories(self.values, self.codes[rows])

    def tolist(self) -> list[Any]:
        return list(self)


class _Buffer(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    path: Annotated[list[str], msgspec.Meta(min_length=1, max_length=2)]
    type: str
    shape: Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(min_length=1, max_length=2)]
    values: Annotated[list[str | None], msgspec.Meta(max_length=MOST_CATEGORIES)] | None = None


class _Heading(msgspec.Struct, forbid_unknown_fields=True):
    columns: dict[str, Any]
    buffers: Annotated[list[_Buffer], msgspec.Meta(max_length=1000)]


def has_buffers(body: bytes) -> bool:
    return body.startswith(_FIRST_LINE)


def encode_columns(columns: dict[str, Any]) -> bytes:
    """Plain JSON if no column is binary."""
    buffers: list[_Buffer] = []
    views: list[memoryview | bytes] = []

    def without_views(column: Any, *path: str) -> Any:
        if isinstance(column, memoryview):
            buffers.append(_Buffer(list(path), _TYPES[column.format], list(column.shape or ())))
            views.append(column)
            return None
        if isinstance(column, Categories):
            buffers.append(_Buffer(list(path), "uint8", [len(column)], column.values))
            views.append(column.codes)
            return None
        if isinstance(column, dict) and len(path) < 2:
            return {name: without_views(own, *path, name) for name, own in column.items()}
        return column

    rest = without_views(columns)
    if not views:
        return msgspec.json.encode({"columns": rest})
    return b"".join([_FIRST_LINE, msgspec.json.encode(_Heading(rest, buffers)), b"\n", *views])


def heading_of(body: bytes) -> memoryview:
    """The JSON of a body that `has_buffers`."""
    return memoryview(body)[len(_FIRST_LINE) : body.find(b"\n", len(_FIRST_LINE))]


def decode_columns(body: bytes) -> dict[str, Any]:
    """Of a body that `has_buffers`. The views share its memory. Raises BadValue."""
    text = heading_of(body)
    try:
        heading = msgspec.json.decode(text, type=_Heading)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadValue(f"its second line cannot be read ({error})") from None
    left = memoryview(body)[len(_FIRST_LINE) + len(text) + 1 :]
    for buffer in heading.buffers:
        if (code := CODES.get(buffer.type)) is None:
            raise BadValue(f"the type {shown(buffer.type)} is none of {', '.join(CODES)}")
        owner: Any = heading.columns
        if len(buffer.path) == 2:
            owner = owner.get(buffer.path[0]) if buffer.path[0] in ("features", "segments") else None
        if not isinstance(owner, dict) or owner.get(buffer.path[-1], 0) is not None:
            raise BadValue(f"the path {shown(buffer.path)} is that of no column that is null")
        if (size := math.prod(buffer.shape) * struct.calcsize(code)) > len(left):
            raise BadValue(f"the buffer of {shown(buffer.path)} is cut short")
        view, left = left[:size].cast(code, buffer.shape), left[size:]
        owner[buffer.path[-1]] = view if buffer.values is None else _categories(buffer, buffer.values, view)
    if left:
        raise BadValue(f"{len(left):,} bytes follow its last buffer")
    return heading.columns


def _categories(buffer: _Buffer, values: list[str | None], view: memoryview) -> Categories:
    if (len(buffer.path), buffer.type, view.ndim) != (2, "uint8", 1):
        raise BadValue(f"{shown(buffer.path)} has values, which go with a feature's or a segment's uint8s")
    # What is left once the known codes are deleted.
    if (codes := bytes(view)).translate(None, bytes(range(len(values)))):
        raise BadValue(f"the buffer of {shown(buffer.path)} has a position past its values")
    return Categories(values, codes)
