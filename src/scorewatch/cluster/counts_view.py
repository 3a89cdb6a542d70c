"""The server's view of the counts topic: for each shard, the complete counts with the highest offset."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from scorewatch.cluster import wire
from scorewatch.cluster.wire import BlobKey, BucketBlob, Head, ModelBlob, NamesBlob, unpacked
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.features import FeatureBucket, StoredFeatures
from scorewatch.counts.feed import Feed
from scorewatch.counts.tables import Run
from scorewatch.counts.timeline import Timeline

_Made = TypeVar("_Made")


@dataclass(frozen=True, eq=False)
class ShardModel:
    """One shard's counts of one model, in that shard's codes. Unchanged buckets stay the same objects."""

    names: NamesBlob
    timeline: Timeline
    feed: Feed
    buckets: tuple[Bucket, ...]
    features: tuple[FeatureBucket, ...] = ()


@dataclass(frozen=True)
class ShardCounts:
    head: Head
    models: dict[str, ShardModel]


class _Incomplete(Exception):
    """A blob is gone: the head's worker has been replaced, or the blob has been deleted or overwritten."""


class CountsView:
    """One thread calls `apply` and `refresh`; any thread may read `shards`."""

    def __init__(self) -> None:
        self.shards: dict[int, ShardCounts] = {}
        # Heads wait here until `refresh`, since most of those read at startup are soon replaced.
        self._heads: dict[int, Head] = {}
        self._pieces: dict[BlobKey, bytes] = {}
        # By the key of a blob's first piece: its reference, and what it was decoded to.
        self._decoded: dict[BlobKey, tuple[int, Any]] = {}

    def apply(self, raw_key: bytes | None, value: bytes | None) -> None:
        """Raises NewerFormat, or ValueError for a message that no worker wrote."""
        key = wire.read_key(raw_key)
        if isinstance(key, int):
            if value is not None:
                head, waiting = unpacked(value, Head), self._heads.get(key)
                # A new writer may start at a lower offset, and will delete the waiting head's blobs.
                if waiting and waiting.writer != head.writer:
                    self._assemble(key, waiting)
                self._heads[key] = head
            return
        self._decoded.pop(key, None)
        if value is None:
            self._pieces.pop(key, None)
        else:
            self._pieces[key] = value

    def refresh(self) -> None:
        """Update `shards` with the messages applied so far."""
        while self._heads:
            self._assemble(*self._heads.popitem())

    def _assemble(self, shard: int, head: Head) -> None:
        if shard in self.shards and head.offset < self.shards[shard].head.offset:
            return

        def blob(reference: int, shape: Any, make: Callable[[Any], _Made]) -> _Made:
            first = BlobKey(shard, head.writer, wire.blob_number(reference), 0)
            if first not in self._decoded:
                data = wire.joined(lambda piece: self._pieces.get(first._replace(piece=piece)))
                if data is None or not wire.refers_to(reference, data):
                    raise _Incomplete
                self._decoded[first] = reference, make(unpacked(data, shape))
                piece = 0
                while self._pieces.pop(first._replace(piece=piece), None):
                    piece += 1
            if self._decoded[first][0] != reference:
                raise _Incomplete
            made: _Made = self._decoded[first][1]
            return made

        def bucket(found: BucketBlob) -> Bucket:
            runs = dict(Bucket.restored(found.short).runs)
            for table, reference in found.long:
                runs[table] = (*runs.get(table, ()), blob(reference, Any, lambda arrays: Run(*arrays)))
            return Bucket(found.short.start, found.short.end, runs)

        def model(found: ModelBlob) -> ShardModel:
            buckets = tuple(blob(reference, BucketBlob, bucket) for reference in found.buckets)
            names: NamesBlob = blob(found.names, NamesBlob, lambda same: same)
            features = tuple(blob(own, StoredFeatures, FeatureBucket.restored) for own in found.features)
            return ShardModel(names, found.timeline, found.feed, buckets, features)

        def models(references: dict[str, int]) -> dict[str, ShardModel]:
            return {name: blob(reference, ModelBlob, model) for name, reference in references.items()}

        try:
            counts = ShardCounts(head, blob(head.models, dict[str, int], models))
        except _Incomplete:
            return
        self.shards = {**self.shards, shard: counts}
