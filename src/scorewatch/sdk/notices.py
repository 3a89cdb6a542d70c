"""Warnings that cannot flood a log: a topic is written at once, then at most every half minute."""

import logging
import math
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

logger = logging.getLogger("scorewatch")

QUIET_SECONDS = 30.0


@dataclass
class _Topic:
    text: str | None = None
    events: int = 0
    written_at: float = -math.inf


class Notices:
    """Adding is kept apart from writing, as a log handler can block and the caller's thread must not."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._topics: dict[Hashable, _Topic] = {}

    def add(self, topic: Hashable, text: str, events: int = 0) -> None:
        """Note `text`, to be written after the number of events since the topic's last line."""
        with self._lock:
            entry = self._topics.get(topic) or self._topics.setdefault(topic, _Topic())
            entry.text = entry.text or text
            entry.events += events

    def is_waiting(self, topic: Hashable) -> bool:
        """Whether the topic already has the text of its next line."""
        return topic in self._topics and self._topics[topic].text is not None

    def write(self, *, everything: bool = False) -> None:
        now = time.monotonic()
        lines = []
        with self._lock:
            for entry in list(self._topics.values()):
                if entry.text and (everything or now - entry.written_at >= QUIET_SECONDS):
                    count = f"{entry.events:,} event{'s' * (entry.events != 1)} " if entry.events else ""
                    lines.append(count + entry.text)
                    entry.text, entry.events, entry.written_at = None, 0, now
        for line in lines:
            logger.warning("scorewatch: %s", line)
