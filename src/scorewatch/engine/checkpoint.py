"""A model as named parts, of which a checkpoint writes only those that changed."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from msgspec import Struct

from scorewatch.config import TaskName
from scorewatch.counts.buckets import Bucket, StoredBucket
from scorewatch.counts.feed import Feed
from scorewatch.counts.timeline import Timeline
from scorewatch.engine.arena import ArenaLayout
from scorewatch.engine.codec import decode
from scorewatch.engine.model import EarlyLabels, Model, Stores
from scorewatch.engine.slicer import Slicer, SlicerState
from scorewatch.errors import StorageError
from scorewatch.intake.batches import Labels
from scorewatch.tasks.registry import make_task

# By name: a value for `codec.encode` that nothing will change, or None for a part that is as last saved.
Parts = dict[str, Any]
ReadPart = Callable[[str], bytes | None]


class _StoresState(Struct):
    task: TaskName
    classes: list[str]
    timeline: Timeline
    dropped_before: int
    bucket_starts: list[int]
    ids: ArenaLayout
    predictions: ArenaLayout


class _ModelState(Struct):
    feed: Feed
    slicer: SlicerState
    early_labels: list[tuple[float, Labels]]
    memos: dict[str, bytes]
    client_drops: dict[str, int]
    stores: _StoresState | None = None


def required(read: ReadPart, name: str) -> bytes:
    data = read(name)
    if data is None:
        raise StorageError(f"the checkpoint lacks its part {name}")
    return data


class ModelSaver:
    """Remembers what of a model the last checkpoint had."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._saved_buckets: dict[int, Bucket] = {}

    def take_changes(self) -> Parts:
        model = self.model
        buckets = {bucket.start: bucket for bucket in model.stores.ledger.buckets()} if model.stores else {}
        state = _ModelState(
            deepcopy(model.feed),
            model.slicer.state(),
            list(model.early_labels.batches),
            dict(model.memos),
            dict(model.client_drops),
        )
        parts: Parts = {"state": state}
        if model.stores is None:
            return parts
        join, ledger = model.stores.join, model.stores.ledger
        state.stores = _StoresState(
            ledger.task.name,
            list(ledger.task.classes),
            ledger.timeline,
            ledger.dropped_before,
            list(buckets),
            join.ids.layout(),
            join.predictions.layout(),
        )
        for start, bucket in buckets.items():
            parts[f"buckets/{start}"] = None if self._saved_buckets.get(start) is bucket else bucket.stored()
        self._saved_buckets = buckets
        for prefix, arena in (("ids", join.ids), ("predictions", join.predictions)):
            parts |= {f"{prefix}/{name}": page for name, page in arena.take_changes().items()}
        return parts

    def restore(self, read: ReadPart) -> None:
        """Into a model that is still empty."""
        model = self.model
        state: _ModelState = decode(required(read, "state"), _ModelState)
        model.feed, model.slicer = state.feed, Slicer(state.slicer)
        model.early_labels = EarlyLabels(state.early_labels)
        model.memos, model.client_drops = state.memos, state.client_drops
        if (saved := state.stores) is None:
            return
        model.stores = Stores(make_task(saved.task, model.settings, saved.classes), model.slicer, model.feed)
        self._saved_buckets = {
            start: Bucket.restored(decode(required(read, f"buckets/{start}"), StoredBucket))
            for start in saved.bucket_starts
        }
        model.stores.ledger.restore(saved.timeline, saved.dropped_before, list(self._saved_buckets.values()))

        def page_reader(prefix: str) -> Callable[[str], Any]:
            return lambda name: None if (data := read(f"{prefix}/{name}")) is None else decode(data)

        join = model.stores.join
        join.ids.restore(saved.ids, page_reader("ids"))
        join.predictions.restore(saved.predictions, page_reader("predictions"))
        join.reindex()
