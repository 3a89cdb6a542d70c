"""Running totals on the events of one model. Unlike the buckets, they go by arrival and never fall."""

from msgspec import Struct, field
from msgspec.structs import replace

from scorewatch.counts.arrivals import Hours
from scorewatch.counts.timeline import DAY, HOUR, MINUTE

# The upper bounds, in seconds, of the exported histogram of label delays.
DELAY_BOUNDS = (
    1,
    10,
    MINUTE,
    10 * MINUTE,
    HOUR,
    6 * HOUR,
    DAY,
    3 * DAY,
    7 * DAY,
    14 * DAY,
    30 * DAY,
    90 * DAY,
)


class VersionFeed(Struct):
    predictions: int = 0
    # Outcomes counted, and those of them that a correction took back.
    outcomes: dict[str, int] = {}
    revised: dict[str, int] = {}
    # The earliest and latest prediction timestamps, in epoch seconds.
    first_time: int | None = None
    last_time: int | None = None


class KindFeed(Struct):
    """Of the predictions, or of the labels."""

    stored: int = 0
    duplicates: int = 0
    refused: dict[str, int] = {}
    last_received: float | None = None
    newest_time: float | None = None
    hours: Hours = {}


class Feed(Struct):
    predictions: KindFeed = field(default_factory=KindFeed)
    labels: KindFeed = field(default_factory=KindFeed)
    versions: dict[str, VersionFeed] = {}
    orphans: int = 0
    dropped_by_clients: int = 0
    # One count for each of DELAY_BOUNDS, and one for longer delays.
    delay_counts: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_seconds: int = 0
    # These two are levels, not totals.
    held_predictions: int = 0
    waiting_labels: int = 0
    # See `label_times.py`.
    label_times: bytes = b""
    # The ids of predictions made before this epoch second were let go early, for lack of disk.
    forgotten_before: int = 0

    def copy(self) -> "Feed":
        """It shares nothing that changes."""
        predictions, labels = (
            replace(own, refused=dict(own.refused), hours=dict(own.hours))
            for own in (self.predictions, self.labels)
        )
        versions = {
            name: replace(own, outcomes=dict(own.outcomes), revised=dict(own.revised))
            for name, own in self.versions.items()
        }
        delay_counts = list(self.delay_counts)
        return replace(
            self, predictions=predictions, labels=labels, versions=versions, delay_counts=delay_counts
        )


def add_count(counter: dict[str, int], key: str, amount: int) -> None:
    counter[key] = counter.get(key, 0) + amount
