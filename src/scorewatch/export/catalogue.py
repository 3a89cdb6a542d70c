"""Every series that scorewatch exports. The collector, dashboards, rules and docs all read this list."""

from dataclasses import dataclass
from typing import Literal

from scorewatch.tasks.multiclass import MOST_EXPORTED_CLASSES

# The caps on labels whose values are users' data. The rest of a segment's values fold into __other__.
MOST_SEGMENT_VALUES = 200
MOST_CLASSES = MOST_EXPORTED_CLASSES
MOST_VERSIONS = 50
MOST_VERSIONS_IN_DETAIL = 10
# The rest of Prometheus's default timeout, 10 s, is for the feed's series and for writing the text.
SCRAPE_WORK_SECONDS = 4.0

BASES = ("observed", "settled", "corrected", "estimated")

MODEL = ("model",)
VERSION = (*MODEL, "model_version")
WINDOW = (*VERSION, "window")
BASIS = (*WINDOW, "basis")
SEGMENT = (*BASIS, "segment", "segment_value")
CLASS = (*BASIS, "class")


@dataclass(frozen=True)
class Series:
    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str


CATALOGUE: dict[str, Series] = {}


def _add(
    name: str, type: Literal["gauge", "counter", "histogram"], labels: tuple[str, ...], help: str
) -> Series:
    series = CATALOGUE[f"scorewatch_{name}"] = Series(f"scorewatch_{name}", type, labels, help)
    return series


# By the metric's key in a report, less any "@K".
METRICS = {
    "accuracy": "Share of decisions that were right",
    "precision": "Share of positive decisions, or of the top K items, that were right",
    "recall": "Share of actual positives, or of relevant items, that were caught",
    "f1": "Harmonic mean of precision and recall",
    "specificity": "Share of actual negatives that were passed",
    "false_positive_rate": "Share of actual negatives that were flagged",
    "false_negative_rate": "Share of actual positives that were missed",
    "negative_predictive_value": "Share of negative decisions that were right",
    "false_discovery_rate": "Share of positive decisions that were wrong",
    "false_omission_rate": "Share of negative decisions that were wrong",
    "prevalence": "Share of labels that are positive",
    "positive_likelihood_ratio": "Recall over the false positive rate",
    "negative_likelihood_ratio": "False negative rate over specificity",
    "diagnostic_odds_ratio": "Positive over negative likelihood ratio",
    "balanced_accuracy": "Mean of recall and specificity",
    "mcc": "Matthews correlation of decisions and labels",
    "roc_auc": "Area under the ROC curve",
    "average_precision": "Area under the precision-recall curve, in steps",
    "log_loss": "Mean negative log of the probability given to the true class",
    "brier": "Mean squared error of the probabilities",
    "calibration_error": "Mean gap between score and positive rate over ten even bins",
    "precision_weighted": "Mean of the classes' precision, weighted by their labels",
    "recall_weighted": "Mean of the classes' recall, weighted by their labels",
    "f1_weighted": "Mean of the classes' F1, weighted by their labels",
    "top_k_accuracy": "Share of predictions with the true class among the top K",
    "ndcg": "Normalised discounted cumulative gain of the top K",
    "hit_rate": "Share of queries with a relevant item among the top K",
    "mrr": "Mean reciprocal rank of the first relevant item",
}
_WITH_K = ("precision", "recall", "top_k_accuracy", "ndcg", "hit_rate")
_WITH_INTERVAL = ("accuracy", "precision", "recall", "f1", "roc_auc", "top_k_accuracy", "ndcg")


@dataclass(frozen=True)
class MetricSeries:
    value: Series
    lower: Series | None = None
    upper: Series | None = None


def _metrics(
    prefix: str, labels: tuple[str, ...], names: tuple[str, ...], with_interval: tuple[str, ...], where: str
) -> dict[str, MetricSeries]:
    group = {}
    for name in names:
        own = (*labels, "k") if name in _WITH_K and labels != CLASS else labels
        value = _add(prefix + name, "gauge", own, f"{METRICS[name]}{where}.")
        bounds = [
            _add(f"{prefix}{name}_{end}", "gauge", own, f"The {end} end of the 95% interval of {value.name}.")
            for end in (("lower", "upper") if name in with_interval else ())
        ]
        group[name] = MetricSeries(value, *bounds)
    return group


OVERALL = _metrics("", BASIS, tuple(METRICS), _WITH_INTERVAL, "")
BY_SEGMENT = _metrics(
    "segment_", SEGMENT, ("accuracy", "precision", "recall", "f1", "ndcg"), ("recall",), ", in one segment"
)
BY_CLASS = _metrics("class_", CLASS, ("precision", "recall", "f1", "roc_auc"), ("recall",), ", for one class")

_OUTCOMES = "tp, fp, fn and tn; for multiclass, correct and incorrect"
CONFUSION = _add(
    "confusion", "gauge", (*BASIS, "outcome"), f"Predictions in the window by outcome: {_OUTCOMES}."
)
SEGMENT_CONFUSION = _add("segment_confusion", "gauge", (*SEGMENT, "outcome"), "The outcomes in one segment.")
CLASS_SUPPORT = _add("class_support", "gauge", CLASS, "Predictions in the window whose label is this class.")
DRIFT = _add("drift", "gauge", (*WINDOW, "measure"), "Distance of the window from the reference period.")
CHANGE_POINTS = _add(
    "change_points_total", "counter", (*VERSION, "signal"), "Change points found in a signal."
)

ALARM = _add("alarm", "gauge", (*VERSION, "kind"), "1 while an alarm fires, else 0.")
_FIRING = (*VERSION, "kind", "where")
ALARM_VALUE = _add("alarm_value", "gauge", _FIRING, "The level of what a firing alarm watches.")
ALARM_REFERENCE = _add("alarm_reference", "gauge", _FIRING, "The level that a firing alarm compares with.")
ALARM_SINCE = _add("alarm_since_timestamp_seconds", "gauge", _FIRING, "When a firing alarm's trouble began.")

MODEL_INFO = _add("model_info", "gauge", (*MODEL, "task"), "1 for each model, with its task.")
METRICS_AGE = _add(
    "metrics_age_seconds",
    "gauge",
    MODEL,
    "Age of the model's alarms and windows: 0 unless models take turns.",
)
PREDICTIONS = _add("predictions_total", "counter", VERSION, "Predictions stored, without duplicates.")
LABELS = _add("labels_total", "counter", MODEL, "Labels stored, with corrections and without duplicates.")
OUTCOMES = _add("outcomes_total", "counter", (*VERSION, "outcome"), "Outcomes, as labels meet predictions.")
REVISED = _add(
    "outcomes_revised_total", "counter", (*VERSION, "outcome"), "Outcomes taken back by a correction."
)
WINDOW_PREDICTIONS = _add(
    "window_predictions",
    "gauge",
    (*WINDOW, "state"),
    "Predictions in the window by state: labelled, defaulted, pending or expired.",
)
COVERAGE = _add("label_coverage", "gauge", WINDOW, "Share of the window's predictions that have a label.")
PENDING = _add("pending_predictions", "gauge", VERSION, "Predictions within the horizon that have no label.")
LABEL_DELAY = _add("label_delay_seconds", "histogram", MODEL, "A label's timestamp less its prediction's.")
HELD = _add("held_predictions", "gauge", MODEL, "Predictions that a label can still meet.")
WAITING_LABELS = _add("waiting_labels", "gauge", MODEL, "Labels that wait for their prediction.")
ORPHANS = _add("orphan_labels_total", "counter", MODEL, "Labels that met no prediction within the horizon.")
DUPLICATES = _add(
    "duplicates_total", "counter", (*MODEL, "event"), "Predictions or labels that changed nothing."
)
REFUSED = _add("refused_events_total", "counter", (*MODEL, "event", "reason"), "Events refused, by reason.")
CLIENT_DROPS = _add("client_dropped_events_total", "counter", MODEL, "Events that clients say they lost.")
LAST_PREDICTION = _add("last_prediction_timestamp_seconds", "gauge", MODEL, "When a prediction last came.")
LAST_LABEL = _add("last_label_timestamp_seconds", "gauge", MODEL, "When a label last came.")

BUILD_INFO = _add("build_info", "gauge", ("version",), "1, with the version of scorewatch.")
INGEST_REQUESTS = _add(
    "ingest_requests_total", "counter", ("status",), "Requests with events, by HTTP status."
)
INGEST_SECONDS = _add("ingest_duration_seconds", "histogram", (), "Time to reply to a request with events.")
HELD_SHARE = _add("held_limit_used_ratio", "gauge", (), "Share of limits.held_events that is in use.")
STORAGE_BYTES = _add("storage_bytes", "gauge", (), "Size of the store on disk.")
STORAGE_FAILURES = _add("storage_failures_total", "counter", (), "Writes to the store that failed.")

# Only on Kafka. The last comes from a worker's own port, the others from the server.
SHARD_UP = _add("shard_up", "gauge", ("shard",), "1 while a shard's counts are fresh; 0 if stale or missing.")
SHARD_AGE = _add("shard_age_seconds", "gauge", ("shard",), "How far a shard's counts are behind the clock.")
SHARD_LOST = _add(
    "shard_lost_messages_total",
    "counter",
    ("shard",),
    "Messages that Kafka deleted before a worker read them.",
)
CONSUMER_LAG = _add(
    "consumer_lag_messages", "gauge", ("topic", "partition"), "Messages that the workers have yet to commit."
)
DEAD_LETTERS = _add("dead_letters_total", "counter", (), "Messages written to the dead-letter topic.")
WORKER_SHARDS = _add("worker_shards", "gauge", (), "Shards that this worker runs.")
