"""What the reports on one snapshot share: it is asked about for each version and window in a scrape."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from scorewatch.engine.snapshot import Snapshot
from scorewatch.reports.early.timing import Ages, Delays

_learned: WeakKeyDictionary[Snapshot, dict[frozenset[tuple[str, str]], Delays]] = WeakKeyDictionary()


def delays_of(snapshot: Snapshot, segments: Mapping[str, str]) -> Delays:
    """Of all versions together, since a label's delay does not depend on who predicted it."""
    known, key = _learned.setdefault(snapshot, {}), frozenset(segments.items())
    if key not in known:
        known[key] = Delays(snapshot, Ages(snapshot), snapshot.slices.matching(None, segments))
    return known[key]
