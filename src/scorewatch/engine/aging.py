"""The time by which a model's data ages. It follows the clock, but not at once after a jump far ahead."""

from msgspec import Struct

from scorewatch.counts.timeline import DAY, Timeline

_LONGEST_STEP = 30 * DAY
# A jump is believed once the clock has run on from it for a long weekend.
_DOUBT_SECONDS = 3 * DAY


class AgingClock(Struct):
    believed: int = 0
    # While a jump is in doubt: where the clock landed, and its last reading.
    landed: int | None = None
    last: int = 0
    # A clock that was set back may return to this at once.
    highest: int = 0

    def follow(self, now: int, retention: int) -> int:
        """Returns the time to age by."""
        longest = min(_LONGEST_STEP, retention // 2)
        if self.landed is not None and now >= self.landed + _DOUBT_SECONDS:
            # It may have jumped again just now.
            self.believed, self.landed = self.last, None
        if not self.believed or now - max(self.believed, self.highest) <= longest:
            self.believed, self.landed = now, None
        elif self.landed is None or now < self.landed:
            self.landed = now
        self.last, self.highest = now, max(self.highest, self.believed)
        return self.believed

    def advanced(self, timeline: Timeline, ages: list[int]) -> Timeline:
        """Buckets widen with the clock, unless a jump in doubt would make every one a day wide."""
        return timeline.advanced(
            self.last, ages, self.believed if self.last - self.believed > _LONGEST_STEP else None
        )
