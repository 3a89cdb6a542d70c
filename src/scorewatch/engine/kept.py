"""What the join hands on to the kept rows: each new prediction, and each change of its label.

The predictions of one id share a key for as long as the id is held. So the rows follow the join's verdicts
on duplicates, corrections and the horizon, and a label needs no id of its own.
"""

from typing import NamedTuple

import numpy as np

from scorewatch.engine.join import UNTIMED, Join, select
from scorewatch.intake.batches import Predictions
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Rows, Task


class KeptPredictions(NamedTuple):
    keys: Array
    batch: Predictions
    held: Rows
    task: Task


class KeptLabels(NamedTuple):
    keys: Array
    labels: Array
    # Epoch milliseconds.
    times: Array
    untimed: Array


Kept = KeptPredictions | KeptLabels


def kept_predictions(
    join: Join, task: Task, batch: Predictions, held: Rows, id_slots: Array, first_key: int, oldest: float
) -> list[Kept]:
    """For predictions that have just been held. No key from `first_key` on is in use."""
    is_recent = batch.times >= oldest * 1000
    if task.row_rules is None or not is_recent.any():
        return []
    slots = id_slots[is_recent]
    new = slots[join.ids["row_key"][slots] == 0]
    join.ids.write(new, row_key=np.arange(first_key, first_key + len(new)))
    predictions = KeptPredictions(join.ids["row_key"][slots], batch[is_recent], select(held, is_recent), task)
    return [predictions, *kept_labels(join, task, slots)]


def kept_labels(join: Join, task: Task, id_slots: Array) -> list[Kept]:
    """The standing labels of those of these ids that have a kept row."""
    ids = join.ids
    slots = id_slots[(ids["row_key"][id_slots] != 0) & (ids["label_stamp"][id_slots] != 0)]
    if len(slots) == 0 or (rules := task.row_rules) is None:
        return []
    latest, first = ids["label_stamp"][slots] - 1, ids["label_time"][slots].astype(np.int64)
    # A repeat of the standing label does not move its time.
    times = np.where((first == UNTIMED) | (latest // 1000 == first), latest, first * 1000)
    labels = rules.labels(ids["label"][slots]).astype(np.float64)
    return [KeptLabels(ids["row_key"][slots], labels, times, first == UNTIMED)]
