"""A request body and the number of events in it. A body is a JSON array of rows, or an object of columns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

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
    columns = msgspec.json.decode(batch.body)["columns"]
    return _cut(columns, slice(middle)), _cut(columns, slice(middle, None))


def id_at(batch: Batch, index: int) -> object:
    if _is_rows(batch):
        return msgspec.json.decode(batch.body, type=list[_Id])[index].id
    return msgspec.json.decode(batch.body, type=dict[str, _Id])["columns"].id[index]


class _Id(msgspec.Struct):
    id: Any = None


def _is_rows(batch: Batch) -> bool:
    return batch.body.startswith(b"[")


def _cut(columns: dict[str, Any], rows: slice) -> Batch:
    def part(column: Any) -> Any:
        return column[rows] if isinstance(column, list) else column

    cut = {name: column if name == "classes" else part(column) for name, column in columns.items()}
    for field in ("segments", "features"):
        if columns.get(field):
            cut[field] = {name: part(column) for name, column in columns[field].items()}
    return Batch(len(cut["id"]), msgspec.json.encode({"columns": cut}))
