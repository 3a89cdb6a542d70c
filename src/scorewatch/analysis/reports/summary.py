"""A model in the list of models."""

from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import ModelSummary


def summary_of(snapshot: Snapshot) -> ModelSummary:
    feed, settings = snapshot.feed, snapshot.settings
    last_prediction, last_label = (
        None if own.last_received is None else as_datetime(int(own.last_received))
        for own in (feed.predictions, feed.labels)
    )
    return ModelSummary(
        model=snapshot.model,
        task=snapshot.schema.task if snapshot.schema else None,
        versions=sorted(feed.versions),
        segments=snapshot.slices.segment_names,
        predictions=feed.predictions.stored,
        labels=feed.labels.stored,
        last_prediction=last_prediction,
        last_label=last_label,
        horizon=snapshot.horizon.text,
        windows=list(settings.windows),
        positive=settings.positive,
        score_type=settings.score_type,
        threshold=settings.threshold,
        shadow_versions=list(settings.shadow_versions),
    )
