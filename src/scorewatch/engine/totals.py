"""Keeps a model's running totals of what came, was refused and was a duplicate."""

import numpy as np

from scorewatch.counts.arrivals import Arrivals, add_arrivals, hour_of
from scorewatch.counts.feed import Feed, KindFeed, VersionFeed, add_count
from scorewatch.engine.records import ClientDrops, Ingest, Outcome
from scorewatch.engine.slice_registry import SliceRegistry
from scorewatch.intake.batches import Predictions, Refusals
from scorewatch.stats.arrays import Array, compact

_CLIENTS_REMEMBERED = 10_000


def note_batch(feed: Feed, record: Ingest, outcome: Outcome) -> None:
    batch, received = record.batch, record.received
    own = feed.predictions if isinstance(batch, Predictions) else feed.labels
    _note_refusals(own, received, record.refused, record.reasons)
    _note_refusals(own, received, *outcome.refusals.tally())
    accepted, duplicates = len(batch) - len(outcome.refusals), int(np.count_nonzero(outcome.duplicates))
    own.duplicates += duplicates
    own.stored += accepted - duplicates
    if accepted:
        add_arrivals(own.hours, hour_of(received), Arrivals(accepted=accepted))
    if accepted > duplicates:
        is_fresh = outcome.refusals.kept(len(batch)) & ~outcome.duplicates
        own.last_received = received
        own.newest_time = max(own.newest_time or 0, int(batch.times[is_fresh].max()) / 1000)


def note_late_refusals(feed: KindFeed, refusals: Refusals, received: float) -> None:
    """Of labels that were accepted to wait, and are taken back."""
    if refusals:
        _note_refusals(feed, received, *refusals.tally())
        add_arrivals(feed.hours, hour_of(received), Arrivals(accepted=-len(refusals)))


def _note_refusals(feed: KindFeed, received: float, counts: dict[str, int], reasons: dict[str, str]) -> None:
    for cause, count in counts.items():
        add_count(feed.refused, cause, count)
    if counts:
        add_arrivals(feed.hours, hour_of(received), Arrivals(refused=counts, reasons=reasons))


def note_versions(feed: Feed, times: Array, versions: Array, slices: SliceRegistry) -> None:
    """Of new predictions, with their times in milliseconds and their versions' codes."""
    codes, positions = compact(versions)
    for position, code in enumerate(codes.tolist()):
        own_times = times if len(codes) == 1 else times[positions == position]
        own = feed.versions.setdefault(slices.version_name(code), VersionFeed())
        first, last = int(own_times.min()) // 1000, int(own_times.max()) // 1000
        own.predictions += len(own_times)
        own.first_time = first if own.first_time is None else min(own.first_time, first)
        own.last_time = max(own.last_time or 0, last)


def note_client_drops(feed: Feed, by_client: dict[str, int], report: ClientDrops) -> None:
    known = by_client.pop(report.client, 0)
    feed.dropped_by_clients += max(report.total - known, 0)
    by_client[report.client] = max(report.total, known)
    if len(by_client) > _CLIENTS_REMEMBERED:
        del by_client[next(iter(by_client))]
