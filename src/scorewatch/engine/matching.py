"""Keeps track of which recent labels have met no prediction, for the warning `unmatched_labels`."""

import zlib
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from scorewatch.counts.arrivals import Arrivals, Hours, add_arrivals, hour_of
from scorewatch.counts.snapshot import IdShapes
from scorewatch.counts.timeline import HOUR
from scorewatch.engine.join import Join
from scorewatch.intake.batches import CheckedBatch, Labels, Predictions
from scorewatch.intake.id_shapes import shape_of
from scorewatch.runs.columns import Rows
from scorewatch.stats.arrays import Array, sum_by_key

# Labels are counted by class, since losing those of a rare class matters however few they are.
_CLASS_GROUPS = 8
_IDS_KEPT = 32


def class_groups(batch: Labels, labels: Array) -> Array:
    """Each label's group, the same on every shard. `labels` is as its task holds them."""
    if labels.dtype == np.int8:
        return labels.clip(0, _CLASS_GROUPS - 1)
    if labels.dtype.kind != "i":
        return np.zeros(len(labels), np.int8)
    names = batch.as_names()
    return names.translate([zlib.crc32(name.encode()) % _CLASS_GROUPS for name in names.values], 0)


def note_labels(hours: Hours, groups: Array, unmatched: Array | tuple[()], received: float) -> None:
    """Count new labels under their hour, by their groups and those of the ones that have no prediction."""
    if len(groups):
        labels, alone = (tuple(np.bincount(own).tolist()) if len(own) else () for own in (groups, unmatched))
        add_arrivals(hours, hour_of(received), Arrivals(labels=labels, unmatched=alone))


def note_met(hours: Hours, met: Rows, received: float) -> None:
    """Take labels that waited, and now have their predictions, out of the hours in which they came."""
    if not len(met["id"]):
        return
    now = hour_of(received)
    came = met["received"] // HOUR
    keys, counts = sum_by_key(came * _CLASS_GROUPS + met["group"])
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        hour, group = divmod(key, _CLASS_GROUPS)
        if hour in hours:
            hours[hour] += Arrivals(unmatched=(*[0] * group, -count))
    add_arrivals(hours, now, Arrivals(met=len(came), longest_wait=max(now - int(came.min()), 0)))


class RecentIds:
    """The hashes of a few recent ids, with how each is spelled. They are in memory only."""

    A_BATCH = 8

    def __init__(self) -> None:
        self._predictions: deque[tuple[str, int, int]] = deque(maxlen=_IDS_KEPT)
        self._labels: deque[tuple[str, int, int]] = deque(maxlen=_IDS_KEPT)

    def note(self, batch: CheckedBatch, unmatched: Sequence[int], text_of: Callable[[int], str]) -> None:
        """`text_of` gives the id at a position in the batch."""
        kept, positions = self._labels, unmatched
        if isinstance(batch, Predictions):
            kept, positions = (
                self._predictions,
                sorted({0, len(batch) - 1}, reverse=True) if len(batch) else [],
            )
        for position in positions:
            kept.append(
                (shape_of(text_of(position)), int(batch.id_high[position]), int(batch.id_low[position]))
            )

    def shapes(self, join: Join) -> IdShapes:
        """Of a label that still waits, and of a prediction, if possible one that has no label."""
        if not (join.waiting_labels and self._labels):
            return IdShapes()
        unlabelled = _newest(self._predictions, lambda high, low: ~join.has_label(high, low))
        prediction = unlabelled or (self._predictions[-1][0] if self._predictions else None)
        return IdShapes(prediction, _newest(self._labels, join.is_waiting))


def _newest(ids: deque[tuple[str, int, int]], fits: Callable[[Array, Array], Array]) -> str | None:
    if not ids:
        return None
    shapes, high, low = zip(*ids, strict=True)
    found = np.flatnonzero(fits(np.array(high, np.uint64), np.array(low, np.uint32)))
    return shapes[found[-1]] if len(found) else None
