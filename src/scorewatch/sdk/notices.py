"""Warnings that cannot flood a log: a topic is written at once, then at most every half minute."""

import logging
import math
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

logger = logging.getLogger("scorewatch")

QUIET_SECONDS = 30.0
_TURN_SECONDS = 1.0


@dataclass
class _PendingLine:
    text: str = ""
    is_waiting: bool = False
    events: int = 0
    written_at: float = -math.inf


class RateLimitedLog:
    """Adding is kept apart from writing, as a log handler can block and the caller's thread must not."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._writing = threading.RLock()
        self._topics: dict[Hashable, _PendingLine] = {}

    def add(self, topic: Hashable, text: str, events: int = 0) -> None:
        """Note `text`, to be written after the number of events since the topic's last line."""
        with self._lock:
            entry = self._topics.get(topic) or self._topics.setdefault(topic, _PendingLine())
            if text and not entry.is_waiting:
                entry.text = text
            entry.is_waiting = True
            entry.events += events

    def is_waiting(self, topic: Hashable) -> bool:
        """Whether the topic already has the text of its next line, so that `add` can be given none."""
        return topic in self._topics and self._topics[topic].is_waiting

    def write(self, *, everything: bool = False) -> None:
        # One writer at a time, or the process could exit while the sender's thread holds unwritten lines.
        # The wait has a limit: that thread may need a log handler that this one held when a signal came.
        has_turn = self._writing.acquire(timeout=_TURN_SECONDS)
        try:
            for line in self._take_lines(everything):
                logger.warning("scorewatch: %s", line)
        finally:
            if has_turn:
                self._writing.release()

    def _take_lines(self, everything: bool) -> list[str]:
        now = time.monotonic()
        lines = []
        with self._lock:
            for entry in list(self._topics.values()):
                if entry.is_waiting and (everything or now - entry.written_at >= QUIET_SECONDS):
                    count = f"{entry.events:,} event{'s' * (entry.events != 1)} " if entry.events else ""
                    lines.append(count + entry.text)
                    entry.is_waiting, entry.events, entry.written_at = False, 0, now
        return lines
