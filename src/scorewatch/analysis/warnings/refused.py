"""The warning `refused_events`."""

from scorewatch.counts.arrivals import Arrivals, Hours, hour_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY
from scorewatch.intake.batches import PRIVATE_REASONS

_SHARE, _FEWEST = 0.05, 5
# On a quiet model, "recent" reaches back until it has this many events.
_EVENTS_WANTED = 20
# With no event since, a refusal is news for this long.
_NEWS_FOR = 7 * DAY


def refused_events(snapshot: Snapshot) -> str | None:
    sentences = []
    for kind, feed in (("predictions", snapshot.feed.predictions), ("labels", snapshot.feed.labels)):
        recent = _recent(feed.hours, snapshot.now)
        refused = sum(recent.refused.values())
        total = refused + max(recent.accepted, 0)
        if refused >= _SHARE * total and refused >= (_FEWEST if feed.stored else 1):
            cause = max(sorted(recent.refused), key=recent.refused.__getitem__)
            reason = (recent.reasons | PRIVATE_REASONS).get(cause, f"their {cause}")
            sentences.append(
                f"{refused:,} of the last {total:,} {kind} were refused, so the metrics leave them out. "
                f"The commonest reason: {reason.rstrip('.')}."
            )
    return " ".join([*sentences, "Mend the sender, and send those events again."]) if sentences else None


def _recent(hours: Hours, now: float) -> Arrivals:
    """The last hour in which events came, with the one before it. A nightly upload counts until the next."""
    first, last = hour_of(now - _NEWS_FOR), hour_of(now)
    recent, newest = Arrivals(), None
    for hour in sorted(hours, reverse=True):
        own = hours[hour]
        if not (first <= hour <= last and (own.accepted or own.refused)):
            continue
        newest = hour if newest is None else newest
        if hour < newest - 1 and recent.accepted + sum(recent.refused.values()) >= _EVENTS_WANTED:
            break
        recent = own + recent
    return recent
