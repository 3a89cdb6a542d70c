"""Where a message goes that cannot be used."""

import logging
import time
from typing import NamedTuple

from scorewatch.cluster.clients import Outbox
from scorewatch.cluster.wire import MESSAGE_BYTES
from scorewatch.events import printable

log = logging.getLogger("scorewatch")

_LONGEST_KEY = 4096
_LONGEST_REASON = 2000
_SECONDS_BETWEEN_LINES = 60


class Letter(NamedTuple):
    """A message as it was read."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class DeadLetters:
    """The key and value are kept as they came, so that they can be mended and sent again."""

    def __init__(self, outbox: Outbox, topic: str) -> None:
        self._outbox = outbox
        self._topic = topic
        self._said_at = -float("inf")

    def put(self, letter: Letter, reason: str) -> None:
        source, reason = f"{letter.topic}:{letter.partition}:{letter.offset}", printable(reason)
        headers = {"scorewatch-reason": reason[:_LONGEST_REASON], "scorewatch-source": source}
        key, value = letter.key, letter.value
        if len(key or b"") > _LONGEST_KEY or len(value or b"") > MESSAGE_BYTES:
            key, value = key and key[:_LONGEST_KEY], value and value[:MESSAGE_BYTES]
            headers["scorewatch-cut"] = "true"
        self._outbox.put(self._topic, -1, value, key=key, headers=headers)
        if time.monotonic() - self._said_at > _SECONDS_BETWEEN_LINES:
            self._said_at = time.monotonic()
            log.warning("messages are going to %s; that at %s because %s", self._topic, source, reason)
