"""What the join hands on to the kept rows: each new prediction, and each change of its label.

The predictions of one id share a key for as long as the id is held. So the rows follow the join's verdicts
on duplicates, corrections and the horizon, and a label needs no id of its own.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.engine.join import UNTIMED, Join, select
from scorewatch.events import OTHER
from scorewatch.intake.batches import Predictions
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Rows, Task


class KeptPredictions(NamedTuple):
    keys: Array
    batch: Predictions
    held: Rows
    task: Task
    # By segment, whether each of the batch's values of it was counted as OTHER.
    folded: dict[str, list[bool]]

    def selected(self, mask: Array) -> "KeptPredictions":
        if mask.all():
            return self
        return self._replace(keys=self.keys[mask], batch=self.batch[mask], held=select(self.held, mask))


class Counted(NamedTuple):
    """What a model counts within its limits. Its rows hold no other feature or segment."""

    features: Container[str]
    # By segment, its values.
    segments: Mapping[str, Container[str]]


class KeptLabels(NamedTuple):
    keys: Array
    labels: Array
    # Epoch milliseconds.
    times: Array
    untimed: Array


Kept = KeptPredictions | KeptLabels


def kept_predictions(
    join: Join,
    task: Task,
    batch: Predictions,
    held: Rows,
    id_slots: Array,
    first_key: int,
    oldest: float,
    counted: Counted,
) -> list[Kept]:
    """For predictions that have just been held and counted. No key from `first_key` on is in use."""
    is_recent = batch.times >= oldest * 1000
    if task.row_rules is None or not is_recent.any():
        return []
    slots = id_slots[is_recent]
    new = slots[join.ids["row_key"][slots] == 0]
    join.ids.write(new, row_key=np.arange(first_key, first_key + len(new)))
    batch = _within_limits(batch[is_recent], counted)
    folded = {
        name: [value not in counted.segments.get(name, ()) for value in column.values]
        for name, column in batch.segments.items()
    }
    predictions = KeptPredictions(join.ids["row_key"][slots], batch, select(held, is_recent), task, folded)
    return [predictions, *kept_labels(join, task, slots)]


def _within_limits(batch: Predictions, counted: Counted) -> Predictions:
    """The segments past the limit become one, as in the counts."""
    features = batch.features and batch.features.only(counted.features)
    segments = {name: own for name, own in batch.segments.items() if name in counted.segments}
    past = [own.codes != ABSENT for name, own in batch.segments.items() if name not in segments]
    if past and (is_past := np.any(past, axis=0)).any():
        own = segments.get(OTHER, Names([], np.full(len(batch), ABSENT)))
        segments[OTHER] = Names([*own.values, OTHER], np.where(is_past, len(own.values), own.codes))
    return replace(batch, features=features, segments=segments)


def kept_labels(join: Join, task: Task, id_slots: Array) -> list[Kept]:
    """The standing labels of those of these ids that have a kept row, whether or not new rows are kept."""
    ids = join.ids
    slots = id_slots[ids["row_key"][id_slots] != 0]
    slots = slots[ids["label_stamp"][slots] != 0]
    if len(slots) == 0 or (rules := task.row_rules) is None:
        return []
    latest, first = ids["label_stamp"][slots] - 1, ids["label_time"][slots].astype(np.int64)
    # A repeat of the standing label does not move its time.
    times = np.where((first == UNTIMED) | (latest // 1000 == first), latest, first * 1000)
    labels = rules.labels(ids["label"][slots]).astype(np.float64)
    return [KeptLabels(ids["row_key"][slots], labels, times, first == UNTIMED)]
