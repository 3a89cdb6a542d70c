"""A limit on how often a lasting fault is written to the log."""

import math
import time
from collections.abc import Hashable


class Throttle:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last: dict[Hashable, float] = {}

    def allows(self, topic: Hashable = None) -> bool:
        """True at most once in so many seconds for each topic."""
        now = time.monotonic()
        if is_due := now - self._last.get(topic, -math.inf) > self._seconds:
            self._last[topic] = now
        return is_due
