"""A request body and the number of events in it. A body is a JSON array of rows, or columns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from scorewatch.events.buffers import Categories, decode_columns, encode_columns, has_buffers

# What a request is filled to. Just under the 1 MiB that nginx allows by default.
BATCH_BYTES = 1_000_000


class Batch(NamedTuple):
    events: int
    body: bytes


EMPTY = Batch(0, b"[]")


def of_rows(rows: Sequence[bytes]) -> Batch:
    return Batch(len(rows), b"[%b]" % b",".join(rows))


def leading(batches: Iterable[Batch], max_events: int) -> list[Batch]:
    """The first batch, and as many after it as can share its request."""
    taken: list[Batch] = []
    events = size = 0
    for batch in batches:
        events += batch.events
        size += len(batch.body)
        if taken and not (events <= max_events and size <= BATCH_BYTES and _is_rows(batch)):
            break
        taken.append(batch)
        if not _is_rows(batch):
            break
    return taken


def merged(batches: Sequence[Batch]) -> Batch:
    """What `leading` chose, as one batch."""
    if len(batches) == 1:
        return batches[0]
    inner = b",".join(memoryview(batch.body)[1:-1] for batch in batches)
    return Batch(sum(batch.events for batch in batches), b"[%b]" % inner)


def halves(batch: Batch) -> tuple[Batch, Batch]:
    middle = batch.events // 2
    if _is_rows(batch):
        rows = [bytes(row) for row in msgspec.json.decode(batch.body, type=list[msgspec.Raw])]
        return of_rows(rows[:middle]), of_rows(rows[middle:])
    columns = _columns(batch)
    return _cut(columns, slice(middle)), _cut(columns, slice(middle, None))


def as_json(batch: Batch) -> list[Batch]:
    """A batch with buffers, for a server that takes none. Text is longer, so it may fill several requests."""
    columns = _columns(batch)
    whole = _cut(columns, slice(None), keep_buffers=False)
    if len(whole.body) <= BATCH_BYTES:
        return [whole]
    size = max(1, batch.events * BATCH_BYTES // len(whole.body))
    return [_cut(columns, slice(at, at + size), keep_buffers=False) for at in range(0, batch.events, size)]


def id_at(batch: Batch, index: int) -> object:
    if _is_rows(batch):
        return msgspec.json.decode(batch.body, type=list[_Id])[index].id
    return _columns(batch)["id"][index]


class _Id(msgspec.Struct):
    id: Any = None


def _is_rows(batch: Batch) -> bool:
    return batch.body.startswith(b"[") and not has_buffers(batch.body)


def _columns(batch: Batch) -> Any:
    return (
        decode_columns(batch.body) if has_buffers(batch.body) else msgspec.json.decode(batch.body)["columns"]
    )


def _cut(columns: dict[str, Any], rows: slice, *, keep_buffers: bool = True) -> Batch:
    def part(column: Any) -> Any:
        if isinstance(column, Categories) or (isinstance(column, memoryview) and not keep_buffers):
            return column[rows].tolist()
        return column[rows] if isinstance(column, list | memoryview) else column

    cut = {name: column if name == "classes" else part(column) for name, column in columns.items()}
    for field in ("segments", "features"):
        if columns.get(field):
            cut[field] = {name: part(column) for name, column in columns[field].items()}
    return Batch(len(cut["id"]), encode_columns(cut))
