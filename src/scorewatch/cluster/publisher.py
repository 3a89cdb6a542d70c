"""Sends a shard's counts to the counts topic: all of them at first, then the blobs that changed."""

import secrets
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from scorewatch.cluster import wire
from scorewatch.cluster.shard import Shard
from scorewatch.cluster.wire import BlobKey, BucketBlob, Head, ModelBlob, NamesBlob, packed
from scorewatch.counts.buckets import Bucket
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import Run
from scorewatch.engine.codec import encode

# A shard publishes about once a second. It pauses longer after much work or many bytes, up to a limit.
_MIN_PAUSE, _MAX_PAUSE = 0.5, 15.0
_PAUSE_PER_CPU_SECOND = 20
_BYTES_PER_SECOND = 500_000
# The engine merges runs up to this length at every change, and longer ones seldom.
_LONG_RUN = 1024

Send = Callable[[bytes, bytes | None], None]


class _PublishedBlob(NamedTuple):
    reference: int
    pieces: int


class Publisher:
    """Lasts while one worker owns the shard. `send` takes a key and a value, and must keep their order."""

    def __init__(self, index: int, first_offset: int, send: Send) -> None:
        self._index, self._first_offset = index, first_offset
        self._writer = f"{first_offset}-{secrets.token_hex(4)}"
        self._send = send
        self._new_numbers = count()
        self._free_numbers: list[int] = []
        # By what a blob was made from. Buckets, runs and slices never change, and compare by identity.
        self._sent: dict[Hashable, _PublishedBlob] = {}
        self._in_use: dict[Hashable, _PublishedBlob] = {}
        self._split: dict[Bucket, tuple[Bucket, Bucket]] = {}
        self._bytes = 0
        self._due_at = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def publish(self, shard: Shard) -> None:
        started, self._bytes, self._in_use = time.thread_time(), 0, {}
        models = {snapshot.model: self._model(snapshot) for snapshot in shard.snapshots()}
        reference = self._blob(tuple(models.items()), lambda: models)
        root = shard.root
        head = Head(
            self._writer,
            root.offset,
            root.clock,
            root.lost_messages,
            reference,
            root.checksum,
            shard.engine.disk_share,
        )
        self._send(wire.head_key(self._index), packed(head))
        for source in self._sent.keys() - self._in_use.keys():
            if isinstance(source, Bucket):
                del self._split[source]
            reference, pieces = self._sent[source]
            self._free_numbers.append(number := wire.blob_number(reference))
            for piece in range(pieces):
                self._send(self._key(number, piece), None)
        self._sent = self._in_use
        pause = max((time.thread_time() - started) * _PAUSE_PER_CPU_SECOND, self._bytes / _BYTES_PER_SECOND)
        self._due_at = time.monotonic() + min(max(pause, _MIN_PAUSE), _MAX_PAUSE)

    def _model(self, snapshot: Snapshot) -> int:
        schema, slices = snapshot.schema, snapshot.slices
        name, classes = (schema.task, list(schema.classes)) if schema else (None, [])
        names = self._blob(
            (snapshot.model, slices, name, *classes),
            lambda: NamesBlob(snapshot.settings, name, classes, list(slices.slices)),
        )
        blob = ModelBlob(names, snapshot.timeline, snapshot.feed, list(map(self._bucket, snapshot.buckets)))
        blob.features = [self._blob(bucket, bucket.stored) for bucket in snapshot.features]
        # The timeline moves on by itself, and matters only once it has changed a bucket.
        return self._blob((names, encode(blob.feed), *blob.buckets, *blob.features), lambda: blob)

    def _bucket(self, bucket: Bucket) -> int:
        if bucket not in self._split:
            self._split[bucket] = bucket.split(_LONG_RUN)
        long, rest = self._split[bucket]
        references = [(table, self._run(run)) for table, runs in long.runs.items() for run in runs]
        return self._blob(bucket, lambda: BucketBlob(rest.stored(), references))

    def _run(self, run: Run) -> int:
        return self._blob(run, lambda: (run.keys, run.counts))

    def _blob(self, source: Hashable, make: Callable[[], object]) -> int:
        sent = self._sent.get(source) or self._in_use.get(source)
        if sent is None:
            data = packed(make())
            pieces = wire.pieces_of(data)
            number = self._free_numbers.pop() if self._free_numbers else next(self._new_numbers)
            sent = _PublishedBlob(wire.blob_reference(number, data), len(pieces))
            for place, piece in enumerate(pieces):
                self._send(self._key(number, place), piece)
                self._bytes += len(piece)
        self._in_use[source] = sent
        return sent.reference

    def _key(self, number: int, piece: int) -> bytes:
        return BlobKey(self._index, self._writer, number, piece).encoded()

    def obsolete_keys(self, messages: Iterable[tuple[bytes | None, bytes | None]]) -> Iterator[bytes]:
        """Among these keys and values of the counts topic, the blobs of the shard's earlier publishers.

        Call it only after this owner has committed: any later publisher then begins at a higher offset.
        """
        live: set[BlobKey] = set()
        for raw_key, value in messages:
            try:
                key = wire.read_key(raw_key)
            except ValueError:
                continue
            if not isinstance(key, BlobKey) or key.shard != self._index or key.writer == self._writer:
                continue
            if key.first_offset <= self._first_offset:
                (live.discard if value is None else live.add)(key)
        return (key.encoded() for key in live)
