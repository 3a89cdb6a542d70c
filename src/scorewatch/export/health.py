"""The series on a model's feed of events, and on its alarms."""

import math

from scorewatch.analysis.status import ModelStatus, Watched
from scorewatch.counts.feed import DELAY_BOUNDS
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.totals import PENDING
from scorewatch.export import catalogue
from scorewatch.export.samples import Samples
from scorewatch.intake.batches import CAUSES
from scorewatch.results import Alarm

_FURTHER_FALLS_EXPORTED = 10


def add_feed(samples: Samples, snapshot: Snapshot) -> None:
    feed, schema, model = snapshot.feed, snapshot.schema, {"model": snapshot.model}
    samples.add(catalogue.MODEL_INFO, {**model, "task": schema.task if schema else "unknown"}, 1)
    for series, value in (
        (catalogue.LABELS, feed.labels.stored),
        (catalogue.HELD, feed.held_predictions),
        (catalogue.WAITING_LABELS, feed.waiting_labels),
        (catalogue.ORPHANS, feed.orphans),
        (catalogue.CLIENT_DROPS, feed.dropped_by_clients),
        (catalogue.LAST_PREDICTION, feed.predictions.last_received),
        (catalogue.LAST_LABEL, feed.labels.last_received),
    ):
        samples.add(series, model, value)
    samples.add_histogram(catalogue.LABEL_DELAY, model, DELAY_BOUNDS, feed.delay_counts, feed.delay_seconds)
    # Counters are there at 0 before their first event, or rate() would miss it.
    for event, own in (("prediction", feed.predictions), ("label", feed.labels)):
        samples.add(catalogue.DUPLICATES, {**model, "event": event}, own.duplicates)
        refused = {str(cause): own.refused.get(cause, 0) for cause in CAUSES}
        samples.add_each(catalogue.REFUSED, {**model, "event": event}, "reason", refused)
    for version in dict.fromkeys(snapshot.settings.shadow_versions):
        samples.add(catalogue.SHADOW, {**model, "model_version": version}, 1)
    if schema is None:
        return
    names = snapshot.slices.version_names
    open_buckets = snapshot.between(snapshot.settled_before, math.inf)
    recent = snapshot.sums(open_buckets, snapshot.slices.version_codes, group_count=len(names))
    zeros = {outcome.name: 0 for outcome in schema.outcomes if outcome.is_usual}
    for version, counters in feed.versions.items():
        labels = {**model, "model_version": version}
        samples.add(catalogue.PREDICTIONS, labels, counters.predictions)
        samples.add(catalogue.PENDING, labels, recent.totals(names.index(version)).count(PENDING))
        samples.add_each(catalogue.OUTCOMES, labels, "outcome", zeros | counters.outcomes)
        samples.add_each(catalogue.REVISED, labels, "outcome", zeros | counters.revised)


def add_alarms(samples: Samples, status: ModelStatus) -> None:
    model = status.snapshot.model

    def labels_of(version: str | None) -> dict[str, str]:
        return {"model": model} if version is None else {"model": model, "model_version": version}

    firing: dict[Watched, list[Alarm]] = {}
    for own in status.firing:
        firing.setdefault(Watched.by(own), []).append(own)
    for watched in dict.fromkeys([*status.watched, *firing]):
        labels, alarms = {**labels_of(watched.version), "kind": watched.kind}, firing.get(watched, [])
        labels |= {"rule": watched.rule} if watched.rule else {}
        samples.add(catalogue.ALARM, labels, int(bool(alarms)))
        # The first of several of one kind speaks for them, so that a rule can join these series one to one.
        for alarm in alarms[:1]:
            samples.add(catalogue.ALARM_ACKNOWLEDGED, labels, int(all(own.acknowledged for own in alarms)))
            falls = sum(own.escalations for own in alarms)
            numbers = map(str, range(1, falls + 1)[-_FURTHER_FALLS_EXPORTED:])
            samples.add_each(catalogue.ALARM_FURTHER_FALL, labels, "number", dict.fromkeys(numbers, 1))
            labels = {**labels, "where": _where(alarm)}
            samples.add(catalogue.ALARM_VALUE, labels, alarm.value)
            samples.add(catalogue.ALARM_REFERENCE, labels, alarm.reference)
            samples.add(catalogue.ALARM_SINCE, labels, alarm.since.timestamp())
    for (version, signal), count in status.change_counts.items():
        samples.add(catalogue.CHANGE_POINTS, {**labels_of(version), "signal": signal}, count)
    for warning in status.warnings:
        samples.add(catalogue.WARNING, {"model": model, "code": warning["code"]}, 1)


def _where(alarm: Alarm) -> str:
    places = [f"{name}={value}" for name, value in (alarm.segment or {}).items()]
    if alarm.class_name is not None:
        places.append(f"class {alarm.class_name}")
    if alarm.feature is not None:
        places.append(f"feature {alarm.feature}")
    if alarm.first_version is not None:
        places.append("later versions too")
    return ", ".join(places) or "overall"
