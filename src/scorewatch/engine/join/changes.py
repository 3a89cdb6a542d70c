"""What a batch changes in the counts: the difference between the labels that stood before it and after."""

from typing import NamedTuple

import numpy as np

from scorewatch.engine.join.cases import made_at
from scorewatch.engine.join.labels import OWN_COLUMNS, standing
from scorewatch.runs.columns import Rows, column, select
from scorewatch.stats.arrays import Array

# In place of the time of a label that teaches no delay.
UNTIMED = 2**32 - 1
# Beside these, a row has what the model gave for the prediction.
_OWN_COLUMNS = {"key", "low", "id", "time", "offset", "inherits", "row_key"}


class Change(NamedTuple):
    """Predictions to count (+1) or to take back (-1). With labels, `rows` has `label` and `label_time`.

    Times are epoch seconds.
    """

    rows: Rows
    sign: int
    # The timestamps of the labels among them that are their prediction's first.
    first_labels: Array | None = None


class KeptChange(NamedTuple):
    """The new labels of kept rows, with their times in milliseconds, and the rows that have lost theirs."""

    keys: Array
    labels: Array
    times: Array
    untimed: Array
    unlabelled: Array


class Effects(NamedTuple):
    changes: list[Change]
    kept: KeptChange | None = None


def labels_of(predictions: Rows, labels: Rows) -> Array:
    return standing(labels, predictions["id"], predictions["time"], predictions.get("inherits"))


def as_counted(predictions: Rows) -> Rows:
    rows = {name: own for name, own in predictions.items() if name not in _OWN_COLUMNS}
    return rows | {"time": (made_at(predictions) // 1000).astype(np.uint32)}


def _label_times(labels: Rows) -> Array:
    return np.where(column(labels, "untimed", bool), UNTIMED, labels["since"] // 1000).astype(np.uint32)


def counted(
    predictions: Rows, labels: Rows, places: Array, sign: int, were_unlabelled: Array | bool = False
) -> list[Change]:
    """With the labels at `places`. Those that `were_unlabelled` get their first."""
    rows, has_label = as_counted(predictions), places >= 0
    if not has_label.any():
        return [Change(rows, sign)]
    own = select(labels, places[has_label])
    values = {name: one for name, one in own.items() if name not in OWN_COLUMNS} | {
        "label_time": _label_times(own)
    }
    firsts = own["last"][(has_label & were_unlabelled)[has_label]] // 1000
    labelled = Change(select(rows, has_label) | values, sign, firsts if len(firsts) else None)
    return [labelled] if has_label.all() else [Change(select(rows, ~has_label), sign), labelled]


def effects(predictions: Rows, old: int, before: Rows, after: Rows) -> Effects:
    """The first `old` predictions are counted already, with the labels `before`."""
    was = labels_of(select(predictions, slice(old)), before)
    now = labels_of(predictions, after)
    differs = np.ones(len(now), bool)
    differs[:old] = (was >= 0) != (now[:old] >= 0)
    if len(both := np.flatnonzero((was >= 0) & (now[:old] >= 0))):
        first, second = select(before, was[both]), select(after, now[both])
        differs[both] = (first["label"] != second["label"]) | (_label_times(first) != _label_times(second))
        differs[both] |= column(first, "audit", bool) != column(second, "audit", bool)
    if not differs.any():
        return Effects([])
    taken_back = select(select(predictions, slice(old)), differs[:old])
    changes = counted(taken_back, before, was[differs[:old]], -1) if len(taken_back["id"]) else []
    were_unlabelled = np.append(was < 0, np.ones(len(now) - old, bool))[differs]
    rows, now = select(predictions, differs), now[differs]
    changes += counted(rows, after, now, 1, were_unlabelled)
    if "row_key" not in rows:
        return Effects(changes)
    keys = rows["row_key"]
    labelled, lost = (keys != 0) & (now >= 0), keys[(keys != 0) & (now < 0) & ~were_unlabelled]
    own = select(after, now[labelled])
    return Effects(
        changes,
        KeptChange(keys[labelled], column(own, "label"), own["since"], column(own, "untimed", bool), lost),
    )
