"""The columns of the Parquet files. This is storage format.

A file of predictions has `key`, `id`, `time` (epoch milliseconds), `version`, `level` (the number that impact
is measured on), the task's `score`, `scores` and `decision`, `amount` if some row has one, and a column
for each segment and feature. A segment has a second, with 1 where the value was counted as `__other__`.
A file of labels has `key`, `label`, `label_time` and `untimed`. Of one key's, the highest `position` stands.
Where decisions and labels are sets, they also have `decision_names` and `label_names`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from scorewatch.counts.amounts import AMOUNT
from scorewatch.engine.kept import KeptLabels, KeptPredictions
from scorewatch.events import MAX_AHEAD_SECONDS
from scorewatch.intake.names import Names
from scorewatch.rows.database import gap
from scorewatch.rows.index import RowKind
from scorewatch.stats.arrays import Array, object_array
from scorewatch.tasks.row_rules import LABEL_NAMES

# The most that a file holds, in numbers of 8 bytes, so that it is written and rewritten in bounded memory.
FILE_CELLS = 8_000_000
SEGMENT, FOLDED, NUMBER, TEXT = "s_", "o_", "n_", "t_"
_PREDICTION_TYPES = {
    "key": "BIGINT",
    "id": "VARCHAR",
    "time": "BIGINT",
    "version": "VARCHAR",
    "level": "DOUBLE",
    "score": "DOUBLE",
    "scores": "VARCHAR",
    "decision": "DOUBLE",
}
_LABEL_TYPES = {
    "key": "BIGINT",
    "position": "BIGINT",
    "time": "BIGINT",
    "label": "DOUBLE",
    "label_time": "BIGINT",
    "untimed": "BOOLEAN",
}
FIXED_TYPES = {"predictions": _PREDICTION_TYPES, "labels": _LABEL_TYPES}
Columns = dict[str, Array]


def column_name(prefix: str, name: str) -> str:
    """In hexadecimal, as DuckDB does not tell "Age" from "age", and so that no user's text is ever SQL."""
    return prefix + name.encode().hex()


def name_of(column: str) -> str:
    return bytes.fromhex(column[2:]).decode()


def type_of(column: str, kind: RowKind) -> str:
    return FIXED_TYPES[kind].get(column) or (
        "DOUBLE" if column.startswith((NUMBER, FOLDED, AMOUNT)) else "VARCHAR"
    )


def cells_a_row(kept: KeptPredictions) -> int:
    """About the most that one of its rows takes in a file, with text at 8 characters a cell."""
    batch = kept.batch
    assert batch.ids is not None
    features = batch.features
    texts = [batch.version.values, *(own.values for own in batch.segments.values())]
    if features and features.cells.texts:
        texts += [own.texts.values for _, own in features.items() if own.texts]
    characters = max(map(len, batch.ids)) + sum(max(map(len, own), default=0) for own in texts)
    for scores in batch.score_lists:
        characters += int(scores.lengths.max()) * (max(map(len, scores.classes.values), default=0) + 24)
    return len(_PREDICTION_TYPES) + len(features or ()) + len(texts) + len(batch.segments) + characters // 8


def prediction_parts(kept: KeptPredictions) -> Iterator[tuple[Columns, int]]:
    """A batch in parts that fit a file, each with its cells."""
    width, places = cells_a_row(kept), np.arange(len(kept.keys))
    step = max(FILE_CELLS // width, 1)
    for start in range(0, len(places), step):
        part = kept.selected((places >= start) & (places < start + step))
        yield _prediction_columns(part), len(part.keys) * width


def _prediction_columns(kept: KeptPredictions) -> Columns:
    keys, batch, held, task, folded = kept
    assert batch.ids is not None
    columns = {"key": keys, "id": batch.ids, "time": batch.times, "version": _texts(batch.version)}
    columns |= {"level": task.row_rules.levels(held), **task.row_rules.columns(batch, held)}
    if batch.amount is not None:
        columns[AMOUNT] = batch.amount
    for name, values in batch.segments.items():
        columns[column_name(SEGMENT, name)] = _texts(values)
        columns[column_name(FOLDED, name)] = values.translate(folded[name], False).astype(np.float64)
    for name, feature in batch.features.items() if batch.features else ():
        if feature.numbers is not None:
            columns[column_name(NUMBER, name)] = feature.numbers
        if feature.texts is not None:
            columns[column_name(TEXT, name)] = _texts(feature.texts)
    return columns


def label_columns(kept: KeptLabels, position: int, received: float) -> Columns:
    """`time` is the latest that the prediction's own can be, so that a label is kept at least as long."""
    count = len(kept.keys)
    return {
        "key": kept.keys,
        "position": np.full(count, position),
        "time": np.full(count, int((received + MAX_AHEAD_SECONDS + 1) * 1000)),
        "label": kept.labels,
        "label_time": kept.times,
        "untimed": kept.untimed,
    } | ({} if kept.names is None else {LABEL_NAMES: kept.names})


def file_tables(parts: Iterable[tuple[Columns, int]]) -> Iterator[Columns]:
    """The parts, stacked into tables that each fit a file. The gaps between unlike parts count too."""
    group: list[Columns] = []
    names: set[str] = set()
    rows = text_cells = 0
    for part, cells in parts:
        length = len(part["key"])
        own_text = max(cells - length * len(part), 0)
        if group and (rows + length) * len(names | part.keys()) + text_cells + own_text > FILE_CELLS:
            yield _stacked(group)
            group, names, rows, text_cells = [], set(), 0, 0
        group.append(part)
        names |= part.keys()
        rows, text_cells = rows + length, text_cells + own_text
    if group:
        yield _stacked(group)


def _stacked(parts: Sequence[Columns]) -> Columns:
    """One table, with NaN or None where a part lacks a column."""
    placed, length = defaultdict(list), 0
    for part in parts:
        for name, values in part.items():
            placed[name].append((length, values))
        length += len(part["key"])
    table = {}
    for name, pieces in placed.items():
        if len(pieces) == len(parts):
            table[name] = np.concatenate([values for _, values in pieces])
            continue
        table[name] = np.full(length, gap(pieces[0][1]))
        for start, values in pieces:
            table[name][start : start + len(values)] = values
    return table


def _texts(names: Names) -> Array:
    texts: Array = object_array([*names.values, None])[names.codes]
    return texts
