"""The dead-letter topic, which takes the messages that cannot be used."""

import logging
from typing import NamedTuple

from scorewatch.cluster.clients import CheckedProducer
from scorewatch.cluster.wire import MESSAGE_BYTES
from scorewatch.events import printable
from scorewatch.notify.throttle import Throttle

log = logging.getLogger("scorewatch")

_MAX_KEY_BYTES = 4096
_MAX_REASON_LENGTH = 2000


class SourceMessage(NamedTuple):
    """A message as it was read."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class DeadLetters:
    """The key and value are kept as they came, so that they can be mended and sent again."""

    def __init__(self, producer: CheckedProducer, topic: str) -> None:
        self._producer = producer
        self._topic = topic
        self._warnings = Throttle(seconds=60)

    def put(self, source: SourceMessage, reason: str) -> None:
        origin, reason = f"{source.topic}:{source.partition}:{source.offset}", printable(reason)
        headers = {"scorewatch-reason": reason[:_MAX_REASON_LENGTH], "scorewatch-source": origin}
        key, value = source.key, source.value
        if len(key or b"") > _MAX_KEY_BYTES or len(value or b"") > MESSAGE_BYTES:
            key, value = key and key[:_MAX_KEY_BYTES], value and value[:MESSAGE_BYTES]
            headers["scorewatch-cut"] = "true"
        self._producer.send(self._topic, -1, value, key=key, headers=headers)
        if self._warnings.allows():
            log.warning("messages are going to %s; that at %s because %s", self._topic, origin, reason)
