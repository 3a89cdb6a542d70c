"""Keeps track of which recent labels have met no prediction, for the warning `unmatched_labels`."""

import zlib
from collections import deque
from collections.abc import Callable

import numpy as np

from scorewatch.counts.arrivals import Arrivals, Hours, add_arrivals, hour_of
from scorewatch.counts.snapshot import IdShapes
from scorewatch.engine.join import Join
from scorewatch.intake.batches import CheckedBatch, Labels, Predictions
from scorewatch.intake.id_shapes import shape_of
from scorewatch.stats.arrays import Array, sum_by_key

# Labels are counted by class, since losing those of a rare class matters however few they are.
_CLASS_GROUPS = 8
# A waiting label's mark is 1 + hour * _CLASS_GROUPS + group, in 16 bits, so the hour wraps around.
_HOUR_CYCLE = 4096
_EXAMPLES_A_BATCH, _EXAMPLES_KEPT = 8, 32


def class_groups(batch: Labels, labels: Array) -> Array:
    """Each label's group, the same on every shard. `labels` is as its task holds them."""
    if labels.dtype == np.int8:
        return labels.clip(0, _CLASS_GROUPS - 1)
    if labels.dtype.kind != "i":
        return np.zeros(len(labels), np.int8)
    names = batch.as_names()
    return names.translate([zlib.crc32(name.encode()) % _CLASS_GROUPS for name in names.values], 0)


def note_labels(join: Join, hours: Hours, id_slots: Array, groups: Array, received: float) -> None:
    """Count new labels under their hour, and mark those that have no prediction."""
    if not len(groups):
        return
    hour, unmatched = hour_of(received), []
    if join.waiting_labels:
        is_alone = (join.ids["newest_prediction"][id_slots] == 0) & (join.ids["waiting_mark"][id_slots] == 0)
        slots, first = np.unique(id_slots[is_alone], return_index=True)
        own = groups[is_alone][first].astype(np.int64)
        join.ids.write(slots, waiting_mark=1 + hour % _HOUR_CYCLE * _CLASS_GROUPS + own)
        unmatched = np.bincount(own).tolist()
    add_arrivals(
        hours, hour, Arrivals(labels=tuple(np.bincount(groups).tolist()), unmatched=tuple(unmatched))
    )


def note_predictions(join: Join, hours: Hours, id_slots: Array, received: float) -> None:
    """Take the labels that waited for these predictions out of the hours in which they came."""
    marks = join.ids["waiting_mark"]
    slots = np.unique(id_slots[marks[id_slots] != 0])
    if not len(slots):
        return
    now, found = hour_of(received), marks[slots].astype(np.int64) - 1
    join.ids.write(slots, waiting_mark=0)
    waits = (now - found // _CLASS_GROUPS) % _HOUR_CYCLE
    keys, counts = sum_by_key(waits * _CLASS_GROUPS + found % _CLASS_GROUPS)
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        wait, group = divmod(key, _CLASS_GROUPS)
        if now - wait in hours:
            hours[now - wait] += Arrivals(unmatched=(*[0] * group, -count))
    add_arrivals(hours, now, Arrivals(met=len(slots), longest_wait=int(waits.max())))


class RecentIds:
    """The hashes of a few recent ids, with how each is spelled. They are in memory only."""

    def __init__(self) -> None:
        self._predictions: deque[tuple[str, int, int]] = deque(maxlen=_EXAMPLES_KEPT)
        self._labels: deque[tuple[str, int, int]] = deque(maxlen=_EXAMPLES_KEPT)

    def note(self, batch: CheckedBatch, text_of: Callable[[int], str], join: Join | None) -> None:
        """After the batch was joined. `text_of` gives the id at a position in it."""
        if isinstance(batch, Predictions):
            kept, positions = self._predictions, np.linspace(len(batch) - 1, 0, min(len(batch), 2), dtype=int)
        elif join is None:
            kept, positions = self._labels, np.arange(len(batch))
        elif join.waiting_labels:
            slots = join.index.find(batch.id_high, batch.id_low)
            is_waiting = join.ids["waiting_mark"][slots] != 0
            kept, positions = self._labels, np.flatnonzero(is_waiting)[::-1]
        else:
            return
        for position in positions[-_EXAMPLES_A_BATCH:].tolist():
            kept.append(
                (shape_of(text_of(position)), int(batch.id_high[position]), int(batch.id_low[position]))
            )

    def shapes(self, join: Join) -> IdShapes:
        """Of a label that still waits, and of a prediction, if possible one that has no label."""
        if not (join.waiting_labels and self._labels):
            return IdShapes()
        label = _newest(self._labels, join, lambda slots: join.ids["waiting_mark"][slots] != 0)
        unlabelled = _newest(self._predictions, join, lambda slots: join.ids["label_stamp"][slots] == 0)
        return IdShapes(unlabelled or _newest(self._predictions, join, lambda slots: slots != 0), label)


def _newest(ids: deque[tuple[str, int, int]], join: Join, fits: Callable[[Array], Array]) -> str | None:
    if not ids:
        return None
    shapes, high, low = zip(*ids, strict=True)
    slots = join.index.find(np.array(high, np.uint64), np.array(low, np.uint32))
    found = np.flatnonzero((slots != 0) & fits(slots))
    return shapes[found[-1]] if len(found) else None
