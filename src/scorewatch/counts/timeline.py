"""Where the edges of the time buckets lie. Buckets are narrow for recent times and widen with age."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from scorewatch.config import ModelSettings
from scorewatch.stats.arrays import Array

MINUTE, HOUR, DAY = 60, 3600, 86400
# Each divides the next, so a bucket never straddles a wider one, and UTC midnight is always an edge.
WIDTHS = (1, 10, MINUTE, 10 * MINUTE, HOUR, DAY)
_BUCKETS_A_SPAN = 12


def width_for(span: float) -> int:
    """The widest bucket that still cuts a span into a dozen."""
    return max((width for width in WIDTHS if width * _BUCKETS_A_SPAN <= span), default=1)


def ages_kept(settings: ModelSettings) -> list[int]:
    """How old a bucket of each width but the last gets before it widens; 0 for a width that is not used."""
    horizon = settings.horizon_seconds
    ages = dict.fromkeys(WIDTHS, 0)
    ages[MINUTE] = 3 * HOUR
    ages[HOUR] = min(max(8 * DAY, horizon + DAY), 35 * DAY)
    for span in (horizon, *settings.window_seconds.values()):
        if (width := width_for(span)) < HOUR:
            ages[width] = max(ages[width], 2 * span)
    kept: list[int] = np.maximum.accumulate([ages[width] for width in WIDTHS[:-1]]).tolist()
    return kept


class Timeline(Struct, frozen=True):
    """From `since[i]` on, buckets are WIDTHS[i] seconds wide or narrower. Before them all, a day wide."""

    since: tuple[int, ...] = (0,) * (len(WIDTHS) - 1)

    def advanced(self, now: float, ages: list[int], aged_to: float | None = None) -> "Timeline":
        """Buckets widen only as far as `aged_to` says, while a jump of the clock is in doubt."""
        # An unused width starts past any time that is accepted, but not never: a new setting may want it.
        starts = ((aged_to or now) - age if age else now + 2 * HOUR for age in ages)
        since = tuple(int(start // wider * wider) for start, wider in zip(starts, WIDTHS[1:], strict=True))
        # Buckets never narrow, except that a clock which ran ahead must not leave the future coarse too.
        latest = int(now + 2 * HOUR) // DAY * DAY + DAY
        return widest([Timeline(tuple(min(own, latest) for own in self.since)), Timeline(since)])

    def width_at(self, time: float) -> int:
        return next((width for width, since in zip(WIDTHS, self.since, strict=False) if time >= since), DAY)

    def floor(self, time: float) -> int:
        width = self.width_at(time)
        return int(time // width * width)

    def ceiling(self, time: float) -> int:
        start = self.floor(time)
        return start if start == time else start + self.width_at(time)

    def bucket_starts(self, times: Array) -> Array:
        """For int64 epoch seconds."""
        width = self.width_at(int(times.min()))
        if width == self.width_at(int(times.max())):
            starts: Array = times // width * width
        else:
            widths = np.array(WIDTHS[::-1])[np.searchsorted(self.since[::-1], times, side="right")]
            starts = times - times % widths
        return starts


def widest(timelines: Iterable[Timeline]) -> Timeline:
    """The timeline whose buckets hold those of all the given ones whole."""
    return Timeline(tuple(map(max, zip(*(timeline.since for timeline in timelines), strict=True))))
