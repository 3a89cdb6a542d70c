"""State that is stored with a model, such as that of its alarms, as its one writer sees it."""

import logging
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import msgspec

from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ScorewatchError

log = logging.getLogger("scorewatch")

_WRITES_IN_FLIGHT = 16
_State = TypeVar("_State")


class ModelMetadata:
    """A snapshot may lag behind what was written: for a moment in a cluster, and for good on a full disk.

    So the last few values written under each key are kept here. If a snapshot has one of them, the newest is
    the truth. If it has another, someone else wrote that, and it is the truth. Not safe across threads.
    """

    def __init__(self, store: Callable[[str, bytes], None]) -> None:
        self._store = store
        self._written: dict[str, deque[bytes | None]] = {}
        self._unsaved: set[str] = set()

    def read(self, snapshot: Snapshot, key: str, shape: type[_State]) -> _State:
        stored = snapshot.metadata.get(key)
        if stored not in self._written.get(key, ()):
            self._written[key] = deque([stored], _WRITES_IN_FLIGHT)
            self._unsaved.discard(key)
        encoded = self._written[key][-1]
        return shape() if encoded is None else msgspec.msgpack.decode(encoded, type=shape)

    def write(self, key: str, value: object) -> None:
        """After a `read` of the key. Raises, and changes nothing, if the value cannot be stored."""
        self._store(key, encoded := msgspec.msgpack.encode(value))
        self._written[key].append(encoded)
        self._unsaved.discard(key)

    def update(self, model: str, key: str, before: object, after: object) -> None:
        """Write a value if it changed. One that cannot be stored is kept, and tried again next time."""
        if after == before and key not in self._unsaved:
            return
        if key in self._unsaved:
            self._written[key].pop()
        try:
            self.write(key, after)
        except ScorewatchError as error:
            if key not in self._unsaved:
                log.warning("the %s of model %r are kept in memory for now: %s", key, model, error)
            self._written[key].append(msgspec.msgpack.encode(after))
            self._unsaved.add(key)
