"""What came in each of the last hours, by time of receipt. The warnings about the feed read it."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from msgspec import Struct

from scorewatch.counts.timeline import HOUR

# Only hours in which something came are kept, and a week has 168.
HOURS_KEPT = 200


class Arrivals(Struct, frozen=True, omit_defaults=True):
    """The predictions, or the labels, of one hour. It never changes, so a snapshot need not copy it."""

    accepted: int = 0
    # By cause: how many were refused, and the reason of the latest batch.
    refused: dict[str, int] = {}
    reasons: dict[str, str] = {}
    # By group of classes: the new labels, and those of them that have met no prediction yet.
    labels: tuple[int, ...] = ()
    unmatched: tuple[int, ...] = ()
    # Labels that had been waiting and met their prediction in this hour, and the most hours that they took.
    met: int = 0
    longest_wait: int = 0

    def __add__(self, other: "Arrivals") -> "Arrivals":
        refused = dict(Counter(self.refused) + Counter(other.refused)) if other.refused else self.refused
        return Arrivals(
            self.accepted + other.accepted,
            refused,
            self.reasons | other.reasons,
            _added(self.labels, other.labels),
            _added(self.unmatched, other.unmatched),
            self.met + other.met,
            max(self.longest_wait, other.longest_wait),
        )


# By the hour's number since the epoch.
Hours = dict[int, Arrivals]


def hour_of(time: float) -> int:
    return int(time // HOUR)


def add_arrivals(hours: Hours, hour: int, more: Arrivals) -> None:
    if hour in hours:
        hours[hour] += more
        return
    hours[hour] = more
    if len(hours) > HOURS_KEPT:
        # The first to come, and not the lowest: after the clock has been ahead, that would be this one.
        del hours[next(iter(hours))]


def summed_hours(each: Iterable[Hours]) -> Hours:
    total: Hours = {}
    for hours in each:
        for hour, own in hours.items():
            total[hour] = total[hour] + own if hour in total else own
    return total


def _added(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(sum, zip_longest(first, second, fillvalue=0))) if second else first
