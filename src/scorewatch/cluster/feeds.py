"""Adds up the running totals (`Feed`) of several shards."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from scorewatch.counts.arrivals import summed_hours
from scorewatch.counts.feed import Feed, KindFeed, VersionFeed
from scorewatch.counts.label_times import merged


def summed_feed(feeds: Sequence[Feed]) -> Feed:
    feeds = [Feed(), *feeds]
    versions = defaultdict(list)
    for feed in feeds:
        for name, own in feed.versions.items():
            versions[name].append(own)
    return Feed(
        predictions=_kind([feed.predictions for feed in feeds]),
        labels=_kind([feed.labels for feed in feeds]),
        versions={name: _version(versions[name]) for name in sorted(versions)},
        forgotten_before=max((feed.forgotten_before for feed in feeds), default=0),
        orphans=sum(feed.orphans for feed in feeds),
        dropped_by_clients=sum(feed.dropped_by_clients for feed in feeds),
        delay_counts=list(map(sum, zip(*(feed.delay_counts for feed in feeds), strict=True))),
        delay_seconds=sum(feed.delay_seconds for feed in feeds),
        held_predictions=sum(feed.held_predictions for feed in feeds),
        waiting_labels=sum(feed.waiting_labels for feed in feeds),
        label_times=merged(feed.label_times for feed in feeds),
    )


def _kind(feeds: list[KindFeed]) -> KindFeed:
    return KindFeed(
        stored=sum(own.stored for own in feeds),
        duplicates=sum(own.duplicates for own in feeds),
        refused=_by_key(own.refused for own in feeds),
        last_received=max(
            (own.last_received for own in feeds if own.last_received is not None), default=None
        ),
        hours=summed_hours(own.hours for own in feeds),
        newest_time=max((own.newest_time for own in feeds if own.newest_time is not None), default=None),
    )


def _version(feeds: list[VersionFeed]) -> VersionFeed:
    return VersionFeed(
        predictions=sum(own.predictions for own in feeds),
        outcomes=_by_key(own.outcomes for own in feeds),
        revised=_by_key(own.revised for own in feeds),
        first_time=min((own.first_time for own in feeds if own.first_time is not None), default=None),
        last_time=max((own.last_time for own in feeds if own.last_time is not None), default=None),
    )


def _by_key(counters: Iterable[dict[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for counter in counters:
        total.update(counter)
    return dict(total)
