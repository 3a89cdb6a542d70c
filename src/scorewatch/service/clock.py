"""A clock that does not step back."""

import logging
from collections.abc import Callable

log = logging.getLogger("scorewatch")

# A longer step is taken as the mending of a wrong clock, which must not freeze the monitor for that long.
_LONGEST_WAIT_SECONDS = 3600


class SteadyClock:
    """It stands still while its source catches up, so that a later label never gets an earlier time."""

    def __init__(self, source: Callable[[], float], latest: float = 0) -> None:
        self._source = source
        self._latest = latest

    def __call__(self) -> float:
        now, latest = float(self._source()), self._latest
        if now < latest <= now + _LONGEST_WAIT_SECONDS:
            return latest
        if now < latest:
            log.warning(
                "the clock went back by %.0f s. Until it catches up, a correction with no timestamp "
                "may lose to the label that it corrects.",
                latest - now,
            )
        self._latest = now
        return now
