"""Classes that only labels without a prediction have named. They must not keep real ones out.

Nothing is counted under such a class. It is forgotten when its labels have expired, or sooner if a
prediction, or a label that has one, needs its place. So a batch with id and label swapped does no
lasting harm.
"""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np
from msgspec.structs import replace

from scorewatch.config import folded
from scorewatch.engine.checkpoint import ProvisionalClass
from scorewatch.engine.join import Change
from scorewatch.engine.stores import EarlyLabels, JoinedStore
from scorewatch.intake.batches import Labels, Predictions, Refusals
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import FREE_CLASS, Rows, Task
from scorewatch.tasks.registry import make_task

Store = EarlyLabels | JoinedStore


class ProvisionalClasses:
    """Each is known by the value that its labels are held as. Forgetting any replaces the store's task."""

    def __init__(self, saved: dict[int, ProvisionalClass]) -> None:
        self._by_value = saved
        self._by_name: dict[str, set[int]] = defaultdict(set)
        for value, own in saved.items():
            self._by_name[folded(own.name)].add(value)

    def state(self) -> dict[int, ProvisionalClass]:
        return dict(self._by_value)

    def admit_predictions(
        self, store: Store, task: Task, batch: Predictions, refusals: Refusals
    ) -> tuple[Task, Rows]:
        earlier = Refusals(refusals)
        rows = task.admit_predictions(batch, refusals)
        for names in (batch.predicted, batch.scores and batch.scores.classes) if self._by_value else ():
            for name in names.values if names else ():
                self._remove(list(self._by_name.get(folded(name), ())))
        if roomier := self._make_room(store, batch, refusals, earlier):
            return roomier, roomier.admit_predictions(batch, refusals)
        return task, rows

    def admit_labels(self, store: Store, task: Task, batch: Labels, refusals: Refusals) -> tuple[Task, Array]:
        earlier = Refusals(refusals)
        labels = self._learn_from(task, batch, refusals)
        if roomier := self._make_room(store, batch, refusals, earlier):
            return roomier, self._learn_from(roomier, batch, refusals)
        return task, labels

    def _learn_from(self, task: Task, batch: Labels, refusals: Refusals) -> Array:
        known = list(task.classes)
        labels = task.admit_labels(batch, refusals)
        if task.classes != known and batch.revision >= 2:
            learned, kept = set(task.classes).difference(known), refusals.kept(len(batch))
            names = batch.as_names()
            values = dict(zip(names.codes[kept].tolist(), labels[kept].tolist(), strict=True))
            for code, value in values.items():
                if (name := names.values[code]) in learned:
                    self._by_value[value] = ProvisionalClass(name)
                    self._by_name[folded(name)].add(value)
        return labels

    def count(self, labels: Array, received: float) -> None:
        if not self._by_value:
            return
        values, counts = np.unique(labels, return_counts=True)
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            if own := self._by_value.get(value):
                self._by_value[value] = replace(own, labels=own.labels + count, last_received=received)

    def confirm_joined(self, changes: list[Change]) -> None:
        for change in changes:
            if self._by_value and "label" in change.rows:
                self._remove(np.unique(change.rows["label"]).tolist())

    def expire(self, store: JoinedStore, received_before: float) -> None:
        if expired := [value for value, own in self._by_value.items() if own.last_received < received_before]:
            self._forget(store, expired, self._task_without(store, expired))

    def _make_room(
        self, store: Store, batch: Predictions | Labels, refusals: Refusals, earlier: Refusals
    ) -> Task | None:
        """If these classes kept out events that would be counted, forget the rarest and return the new task.

        `refusals` then goes back to `earlier`, and the batch must be admitted again.
        """
        if not (refusals and self._by_value and isinstance(store, JoinedStore)):
            return None
        is_blocked = np.zeros(len(batch), bool)
        is_blocked[[at for at, own in refusals.items() if own.cause == "class"]] = True
        if isinstance(batch, Labels):
            is_blocked &= store.join.has_prediction(batch)
        if not len(blocked := batch[is_blocked]):
            return None
        # Many early labels of one class outweigh a few typos.
        most = min(median(own.labels for own in self._by_value.values()), len(blocked))
        rarest = [value for value, own in self._by_value.items() if own.labels <= most]
        # The blocked events go first, so that nothing else in the batch takes the room.
        task, still_refused = self._task_without(store, rarest), Refusals()
        if isinstance(blocked, Labels):
            task.admit_labels(blocked, still_refused)
        else:
            task.admit_predictions(blocked, still_refused)
        if len(still_refused) == len(blocked):
            return None
        self._forget(store, rarest, task)
        refusals.clear()
        refusals.update(earlier)
        return task

    def _task_without(self, store: JoinedStore, values: list[int]) -> Task:
        """The other classes keep their codes."""
        task, names = store.accumulator.task, {self._by_value[value].name for value in values}
        kept = [FREE_CLASS if name in names else name for name in task.classes]
        while kept and kept[-1] == FREE_CLASS:
            kept.pop()
        return make_task(task.name, task.settings, kept)

    def _forget(self, store: JoinedStore, values: list[int], task: Task) -> None:
        store.accumulator.flush()
        store.accumulator.task = task
        store.join.drop_waiting_labels(values)
        self._remove(values)

    def _remove(self, values: Iterable[int]) -> None:
        for value in values:
            if own := self._by_value.pop(value, None):
                key = folded(own.name)
                self._by_name[key].discard(value)
                if not self._by_name[key]:
                    del self._by_name[key]
