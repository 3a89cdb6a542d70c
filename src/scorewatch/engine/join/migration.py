"""Reads the join of formats 1 and 2, once, when their checkpoint is opened.

It had two arenas of columns, in pages: a row for each id, with its label, and a row for each prediction. The
predictions of one id formed a chain, and become one case.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from scorewatch.engine.join.changes import UNTIMED
from scorewatch.runs.columns import Rows, blank, select, unless_blank
from scorewatch.stats.arrays import Array

_PAGE_BITS, _OBJECT_PAGE_BITS = 15, 10
_ID_COLUMNS = {
    "high": np.uint64,
    "low": np.uint32,
    "newest_prediction": np.int32,
    "label_time": np.uint32,
    "label_stamp": np.int64,
    "row_key": np.int64,
    "waiting_mark": np.uint16,
}
# By task, the columns that were held of a prediction, and its label.
_HELD_COLUMNS: dict[str, dict[str, Any]] = {
    "binary": {"score": np.float32, "decision": np.int8, "label": np.int8},
    "multiclass": {"predicted": np.int16, "scores": object, "label": np.int16},
    "ranking": {"ranking": object, "label": object},
    "regression": {"value": np.float64, "label": np.float64},
}
_GROUPS = 8
_IDS_AT_ONCE = 500_000


class ArenaLayout(Struct):
    top: int
    # (held from, first slot, end slot) of the rows in use.
    held: list[tuple[float, int, int]]
    added_columns: list[str] = []


def _arena(
    page: Callable[[str], Array | None], name: str, layout: ArenaLayout, types: Mapping[str, Any]
) -> Rows:
    """A page that was never written is all zeros."""
    rows = {}
    for column, dtype in {**types, **dict.fromkeys(layout.added_columns, np.int32)}.items():
        values = rows[column] = blank(layout.top, dtype)
        bits = _OBJECT_PAGE_BITS if values.dtype == object else _PAGE_BITS
        for number in range(((layout.top - 1) >> bits) + 1):
            if (found := page(f"{name}/{column}/{number}")) is not None:
                values[number << bits :][: len(found)] = found
        if values.dtype == object:
            values[values == 0] = b""
    return rows


def migrated(
    page: Callable[[str], Array | None], id_layout: ArenaLayout, layout: ArenaLayout, task: str
) -> Iterator[tuple[Rows, Rows, Rows]]:
    """In pieces, the arguments of `Join.load`."""
    types = dict(_HELD_COLUMNS[task])
    every_id = _arena(page, "ids", id_layout, {**_ID_COLUMNS, "label": types.pop("label")})
    chained = _arena(
        page, "predictions", layout, {"time": np.uint32, "slice": np.int32, "older": np.int32, **types}
    )
    every_id["held_from"] = blank(id_layout.top)
    for time, start, end in id_layout.held:
        every_id["held_from"][start:end] = time
    older, slots = chained.pop("older"), np.flatnonzero(every_id["held_from"])
    for start in range(0, len(slots), _IDS_AT_ONCE):
        ids = select(every_id, slots[start : start + _IDS_AT_ONCE])
        links = [(own := np.flatnonzero(ids["newest_prediction"]), ids["newest_prediction"][own])]
        while len(further := np.flatnonzero(older[links[-1][1]])):
            links.append((links[-1][0][further], older[links[-1][1]][further]))
        owners, places = map(np.concatenate, zip(*links, strict=True))
        rows, cases = select(chained, places), blank(len(ids["low"]))
        times = rows["time"].astype(np.int64) * 1000
        # The first to arrive is the last of its chain, and the last write wins.
        cases[owners] = times
        hashes = {"key": ids["high"], "low": ids["low"]}
        rare = unless_blank(offset=times - cases[owners], row_key=ids["row_key"][owners])

        last, first = ids["label_stamp"] - 1, ids["label_time"].astype(np.int64)
        since = np.where((first == UNTIMED) | (last // 1000 == first), last, first * 1000)
        labels = hashes | dict.fromkeys(("time", "born", "last"), last)
        labels |= {"since": since, "case": cases, "label": ids["label"], "untimed": first == UNTIMED}
        groups = ((ids["waiting_mark"].astype(np.int64) - 1) % _GROUPS).astype(np.int8)
        waiting = hashes | {
            "time": last,
            "group": groups,
            "received": ids["held_from"] - 1,
            "held_from": ids["held_from"],
        }
        yield (
            rows | select(hashes, owners) | {"time": cases[owners]} | rare,
            select(labels, last >= 0),
            select(waiting, (last >= 0) & (cases == 0)),
        )
