"""A model's events: `EarlyLabels` until something shows its task, and a `JoinedStore` from then on."""

from collections import deque
from collections.abc import Iterable

from scorewatch.counts.buckets import Bucket, StoredBucket
from scorewatch.counts.features import FeatureBucket, StoredFeatures
from scorewatch.counts.feed import Feed
from scorewatch.engine.accumulator import Accumulator
from scorewatch.engine.arena import ArenaLayout, SavedArena
from scorewatch.engine.checkpoint import Parts, ReadPart, SavedStore, required
from scorewatch.engine.codec import decode
from scorewatch.engine.features import FeatureCounter
from scorewatch.engine.join import Join
from scorewatch.engine.slice_registry import SliceRegistry
from scorewatch.intake.batches import Labels
from scorewatch.tasks.base import Task

# Against limits.held_events, this much of a long score list or ranking counts as one more event.
_BYTES_AN_EVENT = 64


class EarlyLabels:
    """Labels that came before anything showed the task. They are checked when something does."""

    nbytes = held_predictions = 0

    def __init__(self, batches: Iterable[tuple[float, Labels]] = ()) -> None:
        self.batches = deque(batches)
        self.held = sum(len(batch) for _, batch in self.batches)

    @property
    def waiting_labels(self) -> int:
        return self.held

    def add(self, hold_from: float, batch: Labels) -> None:
        self.batches.append((hold_from, batch))
        self.held += len(batch)

    def release(self, until: float) -> int:
        before = self.held
        while self.batches and self.batches[0][0] <= until:
            self.held -= len(self.batches.popleft()[1])
        return before - self.held


class JoinedStore:
    """The predictions and labels that are held for each other, and the counts of all that are retained."""

    def __init__(
        self,
        join: Join,
        accumulator: Accumulator,
        saved_buckets: Iterable[Bucket] = (),
        features: Iterable[FeatureBucket] = (),
    ) -> None:
        self.join, self.accumulator = join, accumulator
        self.features = FeatureCounter(accumulator.timeline, features)
        self._saved_buckets = set(saved_buckets)

    @classmethod
    def restored(
        cls, task: Task, slices: SliceRegistry, feed: Feed, saved: SavedStore, read: ReadPart
    ) -> "JoinedStore":
        def arena(name: str, layout: ArenaLayout) -> SavedArena:
            return SavedArena(
                layout, lambda page: None if (data := read(f"{name}/{page}")) is None else decode(data)
            )

        buckets = [
            Bucket.restored(required(read, f"buckets/{start}", StoredBucket)) for start in saved.bucket_starts
        ]
        join = Join(task, arena("ids", saved.ids), arena("predictions", saved.predictions))
        features = [
            FeatureBucket.restored(required(read, name, StoredFeatures)) for name in saved.feature_parts
        ]
        return cls(
            join,
            Accumulator(task, slices, feed, saved.timeline, saved.dropped_before, buckets),
            buckets,
            features,
        )

    @property
    def held(self) -> int:
        ids, predictions = self.join.ids, self.join.predictions
        return (
            max(ids.count, predictions.count)
            + (ids.object_bytes + predictions.object_bytes) // _BYTES_AN_EVENT
        )

    @property
    def held_predictions(self) -> int:
        return self.join.predictions.count

    @property
    def waiting_labels(self) -> int:
        return self.join.waiting_labels

    @property
    def nbytes(self) -> int:
        return (
            self.join.ids.nbytes
            + self.join.predictions.nbytes
            + self.accumulator.nbytes
            + self.features.nbytes
        )

    def release(self, until: float) -> int:
        return self.join.release(until)

    def mark_unsaved(self) -> None:
        """The next `take_changes` gives every part."""
        self._saved_buckets = set()
        for own in (self.join.ids, self.join.predictions, self.features):
            own.mark_unsaved()

    def take_changes(self) -> tuple[SavedStore, Parts]:
        join, counts, buckets = self.join, self.accumulator, self.accumulator.buckets()
        parts: Parts = {
            f"buckets/{bucket.start}": None if bucket in self._saved_buckets else bucket.stored()
            for bucket in buckets
        }
        self._saved_buckets = set(buckets)
        for prefix, arena in (("ids", join.ids), ("predictions", join.predictions)):
            parts |= {f"{prefix}/{name}": page for name, page in arena.take_changes().items()}
        features = self.features.take_changes()
        saved = SavedStore(
            counts.task.name,
            list(counts.task.classes),
            counts.timeline,
            counts.dropped_before,
            [bucket.start for bucket in buckets],
            join.ids.layout(),
            join.predictions.layout(),
            feature_parts=list(features),
        )
        return saved, parts | features
