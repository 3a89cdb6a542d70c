"""A model in the list of models."""

from datetime import datetime

from msgspec import Struct

from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot


class ModelSummary(Struct):
    """`task` is null until a prediction or a setting shows it. The times are of receipt."""

    model: str
    task: str | None
    versions: list[str]
    segments: list[str]
    predictions: int
    labels: int
    last_prediction: datetime | None
    last_label: datetime | None
    horizon: str
    windows: list[str]
    positive: str | None
    score_type: str
    threshold: float | dict[str, float] | None


def summary_of(snapshot: Snapshot) -> ModelSummary:
    feed, settings = snapshot.feed, snapshot.settings
    last_prediction, last_label = (
        None if own.last_received is None else as_datetime(int(own.last_received))
        for own in (feed.predictions, feed.labels)
    )
    return ModelSummary(
        model=snapshot.model,
        task=snapshot.task.name if snapshot.task else None,
        versions=sorted(feed.versions),
        segments=snapshot.slices.segment_names,
        predictions=feed.predictions.stored,
        labels=feed.labels.stored,
        last_prediction=last_prediction,
        last_label=last_label,
        horizon=settings.horizon,
        windows=list(settings.windows),
        positive=settings.positive,
        score_type=settings.score_type,
        threshold=settings.threshold,
    )
