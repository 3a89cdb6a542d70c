"""The join of predictions and labels by id, in either order, with its duplicate and correction rules.

One arena has a row an id, with its label. Another has a row a prediction; those of one id form a chain.
"""

from typing import NamedTuple

import numpy as np

from scorewatch.engine.arena import Arena, SavedArena
from scorewatch.engine.index import Index
from scorewatch.intake.batches import CheckedBatch, Labels
from scorewatch.stats.arrays import Array, run_starts
from scorewatch.tasks.base import Rows, Task

# In place of the time of a label that teaches no delay.
UNTIMED = 2**32 - 1


class Change(NamedTuple):
    """Predictions to count (+1) or to take back (-1). With labels, `rows` has `label` and `label_time`."""

    rows: Rows
    sign: int
    # The timestamps, in seconds, of the labels among them that are their prediction's first.
    first_labels: Array | None = None


class Join:
    def __init__(
        self, task: Task, ids: SavedArena | None = None, predictions: SavedArena | None = None
    ) -> None:
        held = dict(task.held_columns)
        self.ids = Arena(
            {
                "high": np.uint64,
                "low": np.uint32,
                "newest_prediction": np.int32,
                "label": held.pop("label"),
                # The second at which the standing label first came, for the delay.
                "label_time": np.uint32,
                # One more than its latest timestamp in milliseconds, for corrections; 0 with no label.
                "label_stamp": np.int64,
                # What its kept rows are stored under, or 0. A column of zeros takes no memory.
                "row_key": np.int64,
                # Set while a label waits for its prediction: see `matching`.
                "waiting_mark": np.uint16,
            },
            ids,
        )
        self.predictions = Arena(
            {"time": np.uint32, "slice": np.int32, "older": np.int32, **held}, predictions
        )
        self._row_columns = ["time", "slice", *held, *self.predictions.added_columns]
        self.index = Index(self.ids)
        # Labels that have met no prediction so far.
        with_prediction = np.count_nonzero(self.ids["newest_prediction"][: self.ids.top])
        self.waiting_labels = self.ids.count - int(with_prediction)

    def release(self, until: float) -> int:
        """Let go of the ids first received up to a time. Returns how many were labels that met nothing."""
        orphans = sum(
            int(np.count_nonzero(self.ids["newest_prediction"][slots] == 0))
            for slots in self.ids.release(until)
        )
        self.waiting_labels -= orphans
        # A prediction comes no earlier than its id, so none of these is still in a chain.
        for _ in self.predictions.release(until):
            pass
        return orphans

    def linked(self) -> tuple[Array, Array]:
        """Every prediction whose id is still held: that id's slot, and its own. The newest comes first."""
        id_slots = self.ids.slots()
        owners, slots = self._chains(id_slots)
        return id_slots[owners], slots

    def read(self, id_slots: Array, slots: Array) -> tuple[Rows, Rows, Array]:
        """For some of `linked`: the predictions, their labels, and a mask of those that have one."""
        rows = {name: self.predictions[name][slots] for name in self._row_columns}
        return rows, self._labels_of(id_slots), self.ids["label_stamp"][id_slots] != 0

    def remove(self, going: Array) -> None:
        """Let go of these predictions now, and of the ids and labels that are left with none."""
        id_slots, slots = self.linked()
        slots = self.predictions.remove(going)[slots]
        stays = slots != 0
        id_slots = self.ids.remove(np.setdiff1d(id_slots[~stays], id_slots[stays]))[id_slots[stays]]
        order = np.argsort(id_slots, kind="stable")
        id_slots, slots = id_slots[order], slots[stays][order]
        is_newest = run_starts(id_slots)
        self.ids.write(id_slots[is_newest], newest_prediction=slots[is_newest])
        self.predictions.write(slots, older=np.where(np.roll(is_newest, -1), 0, np.roll(slots, -1)))
        self.index = Index(self.ids)

    def has_prediction(self, batch: CheckedBatch) -> Array:
        found: Array = self.ids["newest_prediction"][self.index.find(batch.id_high, batch.id_low)] != 0
        return found

    def drop_waiting_labels(self, labels: list[int]) -> None:
        """Their ids stay, as labels that met nothing."""
        columns = {
            name: self.ids[name][: self.ids.top] for name in ("newest_prediction", "label", "label_stamp")
        }
        is_waiting = (columns["newest_prediction"] == 0) & (columns["label_stamp"] != 0)
        going = np.flatnonzero(is_waiting & np.isin(columns["label"], labels))
        self.ids.write(going, label=0, label_stamp=0, label_time=0)

    def claim(self, batch: CheckedBatch, time: float) -> Array:
        """The slot of each event's id, made if need be."""
        slots = self.index.find(batch.id_high, batch.id_low)
        new = np.flatnonzero(slots == 0)
        if len(new) == 0:
            return slots
        high, low, copies = batch.id_high[new], batch.id_low[new], None
        if _has_repeats(high):
            order = np.lexsort((low, high))
            is_first = run_starts(high[order]) | run_starts(low[order])
            new, copies = new[order], np.cumsum(is_first) - 1
            high, low = high[order[is_first]], low[order[is_first]]
        made = self.ids.allocate(len(high), time)
        self.ids.write(made, high=high, low=low)
        self.index.add(high, low, made)
        self.waiting_labels += len(made)
        slots[new] = made if copies is None else made[copies]
        return slots

    def _chains(self, id_slots: Array) -> tuple[Array, Array]:
        """Every prediction of these ids: the position of its id among them, and its own slot."""
        slots = self.ids["newest_prediction"][id_slots]
        owners = np.flatnonzero(slots)
        found = [(owners, slots[owners])]
        while (further := np.flatnonzero(older := self.predictions["older"][found[-1][1]])).size:
            found.append((found[-1][0][further], older[further]))
        owners, slots = map(np.concatenate, zip(*found, strict=True))
        return owners, slots

    def repeated_predictions(self, id_slots: Array, versions: Array, version_of_slice: Array) -> Array:
        """A mask of the events whose id and version are held already, or came earlier in the batch."""
        repeated = np.zeros(len(id_slots), bool)
        owners, slots = self._chains(id_slots)
        repeated[owners[version_of_slice[self.predictions["slice"][slots]] == versions[owners]]] = True
        if _has_repeats(id_slots):
            keys = (id_slots.astype(np.int64) << 31) | versions
            order = np.argsort(keys, kind="stable")
            repeated[order[~run_starts(keys[order])]] = True
        return repeated

    def add_predictions(self, id_slots: Array, rows: Rows, time: float) -> list[Change]:
        """Hold predictions that are no duplicates."""
        for name in rows:
            if name not in self._row_columns:
                self.predictions.add_column(name)
                self._row_columns.append(name)
        slots = self.predictions.allocate(len(id_slots), time)
        older = self.ids["newest_prediction"][id_slots]
        chained_ids, newest = id_slots, slots
        if _has_repeats(id_slots):
            order = np.argsort(id_slots, kind="stable")
            follows = np.flatnonzero(~run_starts(id_slots[order]))
            older[order[follows]] = slots[order[follows - 1]]
            last = np.delete(order, follows - 1)
            chained_ids, newest = id_slots[last], slots[last]
        self.predictions.write(slots, older=older, **rows)
        self.ids.write(chained_ids, newest_prediction=newest)
        self.waiting_labels -= int(np.count_nonzero(older == 0))
        has_label = self.ids["label_stamp"][id_slots] != 0
        if not has_label.any():
            return [Change(rows, 1)]
        labelled = select(rows, has_label) | self._labels_of(id_slots[has_label])
        return [
            Change(select(rows, ~has_label), 1),
            Change(labelled, 1, self.label_seconds(id_slots[has_label])),
        ]

    def label_seconds(self, id_slots: Array) -> Array:
        """The timestamps of these ids' labels."""
        seconds: Array = (self.ids["label_stamp"][id_slots] - 1) // 1000
        return seconds

    def _labels_of(self, id_slots: Array) -> Rows:
        return {name: self.ids[name][id_slots] for name in ("label", "label_time")}

    def add_labels(self, id_slots: Array, batch: Labels, labels: Array) -> tuple[Array, list[Change]]:
        """Returns a mask of the labels that changed nothing, and the changes."""
        stamps = batch.times + 1
        changes_label, last_winners, last_changes = self._resolve(id_slots, stamps, labels)
        changed = id_slots[last_changes]
        had_label = self.ids["label_stamp"][changed] != 0
        owners, slots = self._chains(changed)
        rows = {name: self.predictions[name][slots] for name in self._row_columns}
        corrected = had_label[owners]
        changes = [Change(select(rows, ~corrected), -1)]
        if corrected.any():
            changes.append(Change(select(rows, corrected) | self._labels_of(changed[owners[corrected]]), -1))
        times = np.where(batch.untimed[last_changes], UNTIMED, batch.times[last_changes] // 1000)
        self.ids.write(id_slots[last_winners], label_stamp=stamps[last_winners])
        self.ids.write(changed, label=labels[last_changes], label_time=times)
        first_labels = self.label_seconds(changed[owners[~corrected]])
        changes.append(Change(rows | self._labels_of(changed[owners]), 1, first_labels))
        return ~changes_label, changes

    def _resolve(self, id_slots: Array, stamps: Array, labels: Array) -> tuple[Array, Array, Array]:
        """Apply the labels in order: for each id, the one with the latest timestamp stands.

        Returns a mask of those that changed their id's label when they came, and for each id the position
        of the last that won and of the last that changed it.
        """
        standing_stamps, standing = self.ids["label_stamp"][id_slots], self.ids["label"][id_slots]
        wins = stamps >= standing_stamps
        if not _has_repeats(id_slots):
            changes = wins & ((standing_stamps == 0) | (labels != standing))
            return changes, np.flatnonzero(wins), np.flatnonzero(changes)
        order = np.flatnonzero(wins)[np.argsort(id_slots[wins], kind="stable")]
        # With the id's number above the stamp, one running maximum serves every id.
        keyed = (np.cumsum(run_starts(id_slots[order])) << 43) | stamps[order]
        winners = order[keyed == np.maximum.accumulate(keyed)]
        is_first = run_starts(id_slots[winners])
        before = np.where(is_first, standing[winners], np.roll(labels[winners], 1))
        changers = winners[(labels[winners] != before) | (is_first & (standing_stamps[winners] == 0))]
        changes = np.zeros(len(id_slots), bool)
        changes[changers] = True
        last_winners, last_changes = (
            positions[np.roll(run_starts(id_slots[positions]), -1)] for positions in (winners, changers)
        )
        # A resent batch that ends on the standing label must not move that label's time.
        differs = (standing_stamps[last_changes] == 0) | (labels[last_changes] != standing[last_changes])
        return changes, last_winners, last_changes[differs]


def select(rows: Rows, mask: Array) -> Rows:
    return rows if mask.all() else {name: column[mask] for name, column in rows.items()}


def _has_repeats(values: Array) -> bool:
    return not run_starts(np.sort(values)).all()
