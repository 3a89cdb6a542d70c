"""Every series that scorewatch exports. The collector, dashboards, rules and docs all read this list."""

from functools import cache
from typing import Literal, NamedTuple

from scorewatch.tasks.registry import TASKS
from scorewatch.tasks.specs import MOST_EXPORTED_CLASSES, MetricSpec

# The caps on labels whose values are users' data. The rest of a segment's values fold into __other__.
MOST_SEGMENT_VALUES = 200
MOST_CLASSES = MOST_EXPORTED_CLASSES
MOST_FEATURES = 50
MOST_VERSIONS = 50
MOST_VERSIONS_IN_DETAIL = 10

BASES = ("observed", "settled", "corrected", "estimated")

MODEL = ("model",)
VERSION = (*MODEL, "model_version")
WINDOW = (*VERSION, "window")
BASIS = (*WINDOW, "basis")
SEGMENT = (*BASIS, "segment", "segment_value")
CLASS = (*BASIS, "class")


class Series(NamedTuple):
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


class MetricSeries(NamedTuple):
    value: Series
    lower: Series | None = None
    upper: Series | None = None


class MetricGroups(NamedTuple):
    """The series of some metrics, by the metric's name."""

    overall: dict[str, MetricSeries]
    by_segment: dict[str, MetricSeries]
    by_class: dict[str, MetricSeries]


@cache
def metric_groups(specs: tuple[MetricSpec, ...], *, by_amount: bool = False) -> MetricGroups:
    """A metric that several tasks have is one series, with the label `k` if any of them needs it."""
    with_k = {spec.name for spec in specs if spec.by_cutoff}

    def series(
        spec: MetricSpec, prefix: str, labels: tuple[str, ...], where: str, bounds: bool
    ) -> MetricSeries:
        labels = (*labels, "k") if spec.name in with_k and labels != CLASS else labels
        name = f"scorewatch_{'amount_' * by_amount}{prefix}{spec.name}"
        where += ", weighted by amount" * by_amount
        ends = [
            Series(f"{name}_{end}", "gauge", labels, f"The {end} end of the 95% interval of {name}.")
            for end in (("lower", "upper") if bounds else ())
        ]
        return MetricSeries(Series(name, "gauge", labels, f"{spec.help}{where}."), *ends)

    groups = MetricGroups({}, {}, {})
    for spec in specs:
        if by_amount and not spec.by_amount:
            continue
        groups.overall[spec.name] = series(spec, "", BASIS, "", spec.exports_interval)
        if spec.by_segment:
            groups.by_segment[spec.name] = series(
                spec, "segment_", SEGMENT, ", in one segment", spec.part_intervals
            )
        if spec.by_class and not by_amount:
            groups.by_class[spec.name] = series(spec, "class_", CLASS, ", for one class", spec.part_intervals)
    return groups


_SPECS = tuple(spec for task in TASKS.values() for spec in task.metrics)
METRICS = {spec.name: spec for spec in _SPECS}
OVERALL, BY_SEGMENT, BY_CLASS = metric_groups(_SPECS)
BY_AMOUNT = metric_groups(_SPECS, by_amount=True)
for _group in (*metric_groups(_SPECS), *BY_AMOUNT):
    CATALOGUE |= {series.name: series for own in _group.values() for series in own if series}

_OUTCOMES = "tp, fp, fn and tn; for multiclass and multilabel, correct and incorrect"
CONFUSION = _add(
    "confusion", "gauge", (*BASIS, "outcome"), f"Predictions in the window by outcome: {_OUTCOMES}."
)
SEGMENT_CONFUSION = _add("segment_confusion", "gauge", (*SEGMENT, "outcome"), "The outcomes in one segment.")
CLASS_SUPPORT = _add("class_support", "gauge", CLASS, "Predictions in the window whose label is this class.")
DRIFT = _add("drift", "gauge", (*WINDOW, "measure"), "Distance of the window from the reference period.")
FEATURE = _add(
    "feature", "gauge", (*WINDOW, "feature", "measure"), "A feature's drift, impact, mean or share of gaps."
)
CHANGE_POINTS = _add(
    "change_points_total", "counter", (*VERSION, "signal"), "Change points found in a signal."
)

ALARM = _add("alarm", "gauge", (*VERSION, "kind", "rule"), "1 while an alarm fires, else 0.")
ALARM_ACKNOWLEDGED = _add(
    "alarm_acknowledged",
    "gauge",
    (*VERSION, "kind", "rule"),
    "While an alarm fires: 1 if acknowledged, else 0.",
)
ALARM_FURTHER_FALL = _add(
    "alarm_further_fall",
    "gauge",
    (*VERSION, "kind", "rule", "number"),
    "1 for each of a firing alarm's last ten further falls.",
)
SHADOW = _add(
    "shadow_version", "gauge", VERSION, "1 for a shadow version. Leave it out of sums over versions."
)
_FIRING = (*VERSION, "kind", "rule", "where")
ALARM_VALUE = _add("alarm_value", "gauge", _FIRING, "The level of what a firing alarm watches.")
ALARM_REFERENCE = _add("alarm_reference", "gauge", _FIRING, "The level that a firing alarm compares with.")
ALARM_SINCE = _add("alarm_since_timestamp_seconds", "gauge", _FIRING, "When a firing alarm's trouble began.")

WARNING = _add("warning", "gauge", (*MODEL, "code"), "1 while a warning holds. Otherwise it is absent.")

MODEL_INFO = _add("model_info", "gauge", (*MODEL, "task"), "1 for each model, with its task.")
METRICS_AGE = _add(
    "metrics_age_seconds",
    "gauge",
    MODEL,
    "Age of the model's alarms or windows, whichever are older.",
)
ALARMS_AGE = _add("alarms_age_seconds", "gauge", MODEL, "Time since the model's alarms were judged.")
EVALUATION_FAILING = _add(
    "evaluation_failing", "gauge", (*MODEL, "part"), "1 while working out this part of a model fails."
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
HELD_SHARE = _add("held_limit_used_ratio", "gauge", (), "Share of limits.disk that the held ids take.")
STORAGE_BYTES = _add("storage_bytes", "gauge", (), "Size of the store on disk.")
STORAGE_FAILURES = _add("storage_failures_total", "counter", (), "Writes to the store that failed.")
NOTIFICATIONS = _add("notifications_total", "counter", ("receiver",), "Notifications that arrived.")
NOTIFICATION_FAILURES = _add(
    "notification_failures_total", "counter", ("receiver",), "Attempts to send a notification that failed."
)
NOTIFICATIONS_REFUSED = _add(
    "notifications_refused_total", "counter", ("receiver",), "Notifications that a receiver refused for good."
)
NOTIFICATIONS_WAITING = _add("notifications_waiting", "gauge", ("receiver",), "Notifications yet to arrive.")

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
