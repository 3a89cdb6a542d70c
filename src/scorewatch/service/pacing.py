"""Keeps readers from starving ingest.

All threads share one interpreter, so work that runs beside ingest slows it. After each piece of work a reader
therefore pauses, in proportion to how long ingest was busy meanwhile. On a quiet server that is not at all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from time import monotonic

_LONGEST_PAUSE, _QUIET_SECONDS = 3.0, 0.2


class BusyTime:
    """The seconds that one thread has spent at work. Any thread may read them."""

    def __init__(self) -> None:
        # The seconds of finished work, and when the present work began.
        self._state: tuple[float, float | None] = (0.0, None)

    @contextmanager
    def working(self) -> Iterator[None]:
        self._state = self.seconds, monotonic()
        try:
            yield
        finally:
            self._state = self.seconds, None

    @property
    def seconds(self) -> float:
        finished, since = self._state
        return finished if since is None else finished + monotonic() - since


class Pacer:
    """For one reader, which gets 1 / (1 + `factor`) of the time while ingest wants all of it."""

    def __init__(self, ingest: BusyTime, factor: float) -> None:
        self._ingest, self._factor = ingest, factor
        self._owed = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        before = self._ingest.seconds
        try:
            yield
        finally:
            self._owed += self._factor * (self._ingest.seconds - before)

    def take_pause(self) -> float:
        """The seconds to pause now."""
        pause, self._owed = min(self._owed, _LONGEST_PAUSE), 0.0
        return pause

    def pause(self, stopping: Event) -> None:
        """On this thread, and only for as long as ingest has use for the time."""
        end, busy = monotonic() + self.take_pause(), None
        while (left := end - monotonic()) > 0 and busy != (busy := self._ingest.seconds):
            if stopping.wait(min(left, _QUIET_SECONDS)):
                return
