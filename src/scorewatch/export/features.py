"""The series of a version's features in one window."""

from scorewatch.analysis.features import features_of
from scorewatch.counts.scope import Scope
from scorewatch.export import catalogue
from scorewatch.export.samples import LabelValues, Samples
from scorewatch.results import Metrics


def add_features(samples: Samples, scope: Scope, labels: LabelValues) -> None:
    """Past the cap, those whose change matters most."""
    features = features_of(scope).features
    for name in sorted(features, key=lambda name: _importance(features[name]))[-catalogue.MOST_FEATURES :]:
        values = {measure: metric.value for measure, metric in features[name].items()}
        samples.add_each(catalogue.FEATURE, {**labels, "feature": name}, "measure", values)


def _importance(metrics: Metrics) -> list[float]:
    return [metrics[measure].value or 0 for measure in ("impact", "psi", "missing_rate")]
