"""What the join hands on to the kept rows: each new prediction, and each change of its label.

The predictions of one case share a key. So the rows follow the join's verdicts on duplicates and corrections,
and a label needs no id of its own.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewatch.engine.join import KeptChange
from scorewatch.events import OTHER
from scorewatch.intake.batches import Predictions
from scorewatch.intake.names import ABSENT, Names
from scorewatch.runs.columns import select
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
    # NaN where a row has lost its label to a later prediction of its id.
    labels: Array
    # Epoch milliseconds.
    times: Array
    untimed: Array
    names: Array | None = None


Kept = KeptPredictions | KeptLabels


def kept_predictions(
    task: Task, batch: Predictions, held: Rows, keys: Array, counted: Counted
) -> KeptPredictions:
    """For predictions that have just been held and counted. Those whose key is 0 are left out."""
    is_kept = keys != 0
    batch = _within_limits(batch[is_kept], counted)
    folded = {
        name: [value not in counted.segments.get(name, ()) for value in column.values]
        for name, column in batch.segments.items()
    }
    return KeptPredictions(keys[is_kept], batch, select(held, is_kept), task, folded)


def _within_limits(batch: Predictions, counted: Counted) -> Predictions:
    """The segments past the limit become one, as in the counts."""
    features = batch.features and batch.features.only(counted.features)
    segments = {name: own for name, own in batch.segments.items() if name in counted.segments}
    past = [own.codes != ABSENT for name, own in batch.segments.items() if name not in segments]
    if past and (is_past := np.any(past, axis=0)).any():
        own = segments.get(OTHER, Names([], np.full(len(batch), ABSENT)))
        segments[OTHER] = Names([*own.values, OTHER], np.where(is_past, len(own.values), own.codes))
    return replace(batch, features=features, segments=segments)


def kept_labels(task: Task, change: KeptChange | None) -> list[Kept]:
    """For the rows that were kept, whether or not new ones are."""
    if change is None or not (rules := task.row_rules).outputs:
        return []
    lost = len(change.unlabelled)
    labels = rules.labels(change.labels).astype(np.float64) if len(change.keys) else np.zeros(0)
    names = rules.label_names(change.labels) if len(change.keys) else None
    both = [
        KeptLabels(change.keys, labels, change.times, change.untimed, names),
        KeptLabels(change.unlabelled, np.full(lost, np.nan), np.zeros(lost, np.int64), np.zeros(lost, bool)),
    ]
    return [own for own in both if len(own.keys)]
