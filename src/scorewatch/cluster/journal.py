"""A shard's journal and checkpoints, as blobs in the changelog-backed state of Quix Streams.

That state is not atomic: the writes of a worker that died before its commit, or that woke after it had been
replaced, stay in the changelog, and a later recovery applies them. These rules make them harmless:

- A blob's key is never used twice.
- One small root, written last, names the blobs and the input offset that they reflect. An older root only
  means that some input is read again.
- A blob is deleted only after the root that dropped it has been committed.
- Deleting starts a new epoch, whose root has another key. So a late write cannot restore a broken root.
"""

import secrets
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from typing import Protocol

from msgspec import Struct, field

from scorewatch.cluster.wire import joined, packed, pieces_of, unpacked
from scorewatch.engine.durable import Checkpoint
from scorewatch.errors import StorageError

# The roots of the latest epochs take turns in this many keys.
_ROOT_KEYS = 64


class StateStore(Protocol):
    """The part of a Quix Streams `State` that is used."""

    def get_bytes(self, key: str) -> bytes | None: ...

    def set_bytes(self, key: str, value: bytes) -> None: ...

    def exists(self, key: str) -> bool: ...

    def delete(self, key: str) -> object: ...


class Root(Struct):
    shards: int
    epoch: int = field(default=0, name="era")
    # In the shards topic, the last message that was applied.
    offset: int = -1
    clock: float = 0
    lost_messages: int = 0
    position: int = 0
    # The records since the checkpoint, as (writer, first position, last position).
    spans: list[tuple[str, int, int]] = []
    manifest: str | None = None
    is_swept: bool = True
    # Of the message at `offset`. Format 1 has none.
    checksum: int | None = None
    # By partition of the events topic, the offset up to which its losses are in `lost_messages`.
    losses_counted: dict[int, int] = {}


class _PartList(Struct):
    # By part name, its blob.
    parts: dict[str, str] = {}
    # The blobs that this checkpoint replaced.
    garbage: list[str] = []


class StateJournal:
    """The `Journal` of a DurableEngine. Nothing counts as stored until `write_root`."""

    def __init__(self, state: StateStore, shards: int) -> None:
        self._state = state
        self._writer = secrets.token_hex(6)
        self._part_numbers = count()
        stored = filter(None, (state.get_bytes(_root_key(epoch)) for epoch in range(_ROOT_KEYS)))
        roots: list[Root] = [unpacked(data, Root) for data in stored]
        self.root = max(roots, key=lambda root: root.epoch, default=Root(shards))
        self._last_written = self._latest_roots(state)
        name = self.root.manifest
        self._manifest: _PartList = _PartList() if name is None else unpacked(self._read(name), _PartList)

    def _latest_roots(self, state: StateStore) -> list[bytes | None]:
        """Any other worker that ran the shard meanwhile has written one of these two roots."""
        return [state.get_bytes(_root_key(self.root.epoch + step)) for step in (0, 1)]

    def continues_in(self, state: StateStore) -> bool:
        """Whether a later transaction holds just what this journal last wrote. If so, it is used from now."""
        if self._latest_roots(state) != self._last_written:
            return False
        self._state = state
        return True

    def write_root(self) -> None:
        key = _root_key(self.root.epoch)
        # A transaction is sent in the order of each key's first write; this moves the root to the end.
        self._state.delete(key)
        self._state.set_bytes(key, packed(self.root))
        self._last_written = self._latest_roots(self._state)

    def delete_garbage(self) -> None:
        """Delete unused blobs. Call it only as a transaction starts, when earlier writes are committed."""
        if not self.root.is_swept:
            for name in self._manifest.garbage:
                for key in list(takewhile(self._state.exists, (f"{name}/{piece}" for piece in count()))):
                    self._state.delete(key)
            self.root.is_swept = True
            self.root.epoch += 1

    @property
    def position(self) -> int:
        return self.root.position

    def append(self, records: Sequence[bytes]) -> None:
        root = self.root
        for data in records:
            root.position += 1
            self._write(f"{self._writer}/r{root.position}", data)
            extends = bool(root.spans) and root.spans[-1][0] == self._writer
            root.spans.append(
                (self._writer, root.spans.pop()[1] if extends else root.position, root.position)
            )

    def retract(self, count: int) -> None:
        """Drop the last `count` records, which must have been appended since the last `write_root`."""
        root = self.root
        root.position -= count
        writer, first, _ = root.spans.pop()
        if first <= root.position:
            root.spans.append((writer, first, root.position))

    def read_part(self, name: str) -> bytes | None:
        blob = self._manifest.parts.get(name)
        return None if blob is None else self._read(blob)

    def records(self) -> Iterator[bytes]:
        return map(self._read, self._record_names())

    def save(self, checkpoint: Checkpoint) -> None:
        root, old = self.root, self._manifest
        parts = {name: blob for name, blob in old.parts.items() if name in checkpoint.parts}
        parts |= {name: self._add_part(data) for name, data in checkpoint.changed(with_files=True)}
        garbage = [
            *([] if root.is_swept else old.garbage),
            *sorted(set(old.parts.values()) - set(parts.values())),
            *self._record_names(),
            *filter(None, [root.manifest]),
        ]
        self._manifest = _PartList(parts, garbage)
        root.manifest, root.spans, root.is_swept = self._add_part(packed(self._manifest)), [], False

    def _record_names(self) -> list[str]:
        return [f"{writer}/r{at}" for writer, first, last in self.root.spans for at in range(first, last + 1)]

    def _add_part(self, data: bytes) -> str:
        name = f"{self._writer}/p{next(self._part_numbers)}"
        self._write(name, data)
        return name

    def _write(self, name: str, data: bytes) -> None:
        for number, piece in enumerate(pieces_of(data)):
            self._state.set_bytes(f"{name}/{number}", piece)

    def _read(self, name: str) -> bytes:
        data = joined(lambda piece: self._state.get_bytes(f"{name}/{piece}"))
        if data is None:
            raise StorageError(
                f"its state lacks the blob {name}. Delete the worker's folder, which is only a cache. If "
                "that does not help, the changelog topic has lost messages: it needs cleanup.policy=compact. "
                "Restore it, or start afresh under another kafka.prefix."
            )
        return data


def is_root_key(changelog_key: bytes) -> bool:
    """Quix Streams wraps each key in a prefix and quotes."""
    return b"root/" in changelog_key


def _root_key(epoch: int) -> str:
    return f"root/{epoch % _ROOT_KEYS}"
