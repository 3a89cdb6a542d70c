"""The columns of the Parquet files. This is storage format.

A file of predictions has `key`, `id`, `time` (epoch milliseconds), `version`, `level` (the number that impact
is measured on), the task's `score`, `scores` and `decision`, and a column for each segment and feature. A
file of labels has `key`, `label`, `label_time` and `untimed`. Of one key's, the highest `position` stands.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scorewatch.engine.kept import KeptLabels, KeptPredictions
from scorewatch.events import MAX_AHEAD_SECONDS, OTHER
from scorewatch.intake.batches import Names
from scorewatch.stats.arrays import Array, object_array

SEGMENT, NUMBER, TEXT = "s_", "n_", "t_"
PREDICTION_TYPES = {
    "key": "BIGINT",
    "id": "VARCHAR",
    "time": "BIGINT",
    "version": "VARCHAR",
    "level": "DOUBLE",
    "score": "DOUBLE",
    "scores": "VARCHAR",
    "decision": "DOUBLE",
}
LABEL_TYPES = {
    "key": "BIGINT",
    "position": "BIGINT",
    "time": "BIGINT",
    "label": "DOUBLE",
    "label_time": "BIGINT",
    "untimed": "BOOLEAN",
}
Columns = dict[str, Array]


def column_name(prefix: str, name: str) -> str:
    """In hexadecimal, as DuckDB does not tell "Age" from "age", and so that no user's text is ever SQL."""
    return prefix + name.encode().hex()


def names_among(columns: Sequence[str], *prefixes: str) -> list[str]:
    """The segments or features that have one of these columns, sorted."""
    return sorted({bytes.fromhex(column[2:]).decode() for column in columns if column[:2] in prefixes})


def type_of(column: str, fixed: dict[str, str]) -> str:
    return fixed.get(column) or ("DOUBLE" if column.startswith(NUMBER) else "VARCHAR")


def prediction_columns(kept: KeptPredictions) -> Columns:
    keys, batch, held, task = kept
    assert task.row_rules is not None and batch.ids is not None
    columns = {"key": keys, "id": batch.ids, "time": batch.times, "version": _texts(batch.version)}
    columns |= {"level": task.output_levels(held), **task.row_rules.columns(batch, held)}
    columns |= {column_name(SEGMENT, name): _texts(values) for name, values in batch.segments.items()}
    for name, feature in (batch.features or {}).items():
        if feature.numbers is not None and name != OTHER:
            columns[column_name(NUMBER, name)] = feature.numbers
        if feature.texts is not None and name != OTHER:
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
    }


def stacked(parts: Sequence[Columns]) -> Columns:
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
        table[name] = np.full(length, None if pieces[0][1].dtype == object else np.nan)
        for start, values in pieces:
            table[name][start : start + len(values)] = values
    return table


def _texts(names: Names) -> Array:
    texts: Array = object_array([*names.values, None])[names.codes]
    return texts
