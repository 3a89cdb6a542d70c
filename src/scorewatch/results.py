"""What the reading calls return, from a Client and a Monitor alike."""

from datetime import datetime
from typing import Any, TypedDict

import msgspec

from scorewatch import notebook


class _AsDict:
    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """The same JSON-ready shape that the HTTP API gives."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


class _Result(msgspec.Struct, _AsDict, frozen=True):
    pass


class Metric(_Result, frozen=True, omit_defaults=True):
    """A value, None when undefined, with its 95% interval where it has one.

    >>> Metric(0.8, low=0.75, high=0.85).to_dict()
    {'value': 0.8, 'low': 0.75, 'high': 0.85}
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    error_bound: float | None = None


UNDEFINED = Metric(None)
Metrics = dict[str, Metric]


class GroupRatio(Metric, frozen=True):
    """A rate in the group where it is `lowest`, over that in the group where it is `highest`."""

    lowest: str | None = None
    highest: str | None = None


class ModelWarning(TypedDict):
    """A sign that a value may mislead. The message has the evidence and the way out."""

    code: str
    message: str


class Report(_Result, frozen=True, kw_only=True):
    """How a model did on the predictions made from `start` up to `end`.

    `metrics` and `classes` are of all these predictions, as they will be once every outcome is known.
    `observed` and `confusion` are exact, on the labels so far. `settled` and `estimated` are other bases, and
    `corrected` is `metrics` with a binary model's expected counts.

    >>> from scorewatch import Monitor
    >>> monitor = Monitor()
    >>> monitor.log_predictions("fraud", [1, 2, 3], score=[0.9, 0.2, 0.6])
    >>> monitor.log_labels("fraud", [1, 2], [1, 0])
    >>> report = monitor.report("fraud")
    >>> report.confusion, report.counts["pending"]
    ({'tn': 1, 'fp': 0, 'fn': 0, 'tp': 1}, 1)
    """

    model: str
    task: str | None
    start: datetime | None
    end: datetime | None
    counts: dict[str, int]
    confusion: dict[str, Any]
    metrics: Metrics
    observed: Metrics = {}
    settled: Metrics = {}
    corrected: Metrics = {}
    estimated: Metrics = {}
    drift: Metrics = {}
    classes: dict[str, Metrics] = {}
    # `metrics` with each prediction weighted by its amount. Empty if none has one.
    by_amount: Metrics = {}
    features: dict[str, Metrics] = {}
    # With `by`: each value's report, and each rate's ratio between them. A binary model's reports then also
    # have the share of all their decisions that were positive.
    by: str | None = None
    groups: "dict[str, Report]" = {}
    ratios: dict[str, GroupRatio] = {}
    selection_rate: Metric | None = None
    versions: list[str] = []
    # The one that is set, or else the one that was learned.
    horizon: str | None = None
    notes: list[str] = []
    warnings: list[ModelWarning] = []

    def to_frame(self) -> Any:
        """A pandas frame with a row for each metric on each basis, and for each class, group and ratio."""
        return notebook.report_frame(self.to_dict())

    def _repr_html_(self) -> str:
        return notebook.report_html(self.to_dict())


class Alarm(_Result, frozen=True, kw_only=True):
    """A firing alarm. `version` is None for one that concerns the whole model.

    `id` stays the same from its firing to its end. If it fires again later, it has a new one.

    >>> from scorewatch import Monitor
    >>> monitor = Monitor({"models": {"fraud": {"alarms": {"recall_floor": 0.9}}}})
    >>> monitor.log_predictions("fraud", range(200), score=[0.9, 0.2] * 100)
    >>> monitor.log_labels("fraud", range(200), 1)
    >>> [(alarm.kind, alarm.value, alarm.reference) for alarm in monitor.alarms()]
    [('recall_floor', 0.5, 0.9)]
    """

    id: str = ""
    model: str
    version: str | None
    kind: str
    since: datetime
    value: float | None
    reference: float | None
    message: str
    segment: dict[str, str] | None = None
    class_name: str | None = None
    feature: str | None = None
    # For the kind "rule", the rule's name.
    rule: str | None = None
    # How many further falls have been announced since it fired.
    escalations: int = 0
    # The period whose level `reference` is, for a fall.
    reference_start: datetime | None = None
    reference_end: datetime | None = None
    # Someone has taken it on, so it pages no one for now.
    acknowledged: bool = False
    acknowledged_until: datetime | None = None
    # The version that it fired for, once the fall has outlasted that and `version` is None.
    first_version: str | None = None
    # The team that owns the model now.
    team: str | None = None


class AlarmEvent(_Result, frozen=True, kw_only=True):
    """A step in an alarm's life. `status` is firing, worsened, acknowledged, accepted or resolved.

    `alarm` is as it read then, or for the last two as it was last announced. `until` ends an acknowledgement.

    >>> from scorewatch import Monitor
    >>> monitor = Monitor({"defaults": {"alarms": {"recall_floor": 0.9}}})
    >>> monitor.log_predictions("fraud", range(200), score=[0.9, 0.2] * 100)
    >>> monitor.log_labels("fraud", range(200), 1)
    >>> _ = monitor.acknowledge("fraud", until="4h", note="Retraining.")
    >>> [(event.status, event.kind, event.note) for event in monitor.alarm_history()]
    [('firing', 'recall_floor', None), ('acknowledged', 'recall_floor', 'Retraining.')]
    """

    time: datetime
    status: str
    alarm: Alarm
    note: str | None = None
    until: datetime | None = None
    # By the name of each receiver that refused its notification for good, the reason.
    undelivered: dict[str, str] = {}

    @property
    def model(self) -> str:
        return self.alarm.model

    @property
    def version(self) -> str | None:
        return self.alarm.version

    @property
    def kind(self) -> str:
        return self.alarm.kind


class CalibrationBin(msgspec.Struct, _AsDict):
    """The scores above `low`, up to `high`."""

    low: float
    high: float
    count: int
    mean_score: float
    positive_rate: float


class CorrectedCurves(msgspec.Struct):
    """The curves as they should stand once the labels are in, or with a sample, over all predictions."""

    thresholds: list[float]
    tp: list[float]
    fp: list[float]
    fn: list[float]
    tn: list[float]
    precision: list[float | None]
    recall: list[float | None]
    false_positive_rate: list[float | None]
    cost: list[float] = []


class Curves(msgspec.Struct, _AsDict):
    """Element i of each list is for the decision `score >= thresholds[i]`. The thresholds fall.

    The ROC curve is `recall` against `false_positive_rate`; the other, `precision` against `recall`.
    """

    model: str
    start: datetime
    end: datetime
    thresholds: list[float] = []
    tp: list[int] = []
    fp: list[int] = []
    fn: list[int] = []
    tn: list[int] = []
    precision: list[float | None] = []
    recall: list[float | None] = []
    false_positive_rate: list[float | None] = []
    # Empty unless the model has `costs`.
    cost: list[float] = []
    calibration: list[CalibrationBin] = []
    cheapest_threshold: float | None = None
    cheapest_cost: float | None = None
    notes: list[str] = []
    warnings: list[ModelWarning] = []
    # None where no label is missing, or where they cannot be corrected for.
    corrected: CorrectedCurves | None = None

    def to_frame(self) -> Any:
        """A pandas frame with a row for each threshold."""
        return notebook.curves_frame(self.to_dict())


class Point(msgspec.Struct, _AsDict):
    start: datetime
    end: datetime
    counts: dict[str, int]
    metrics: Metrics
    corrected: Metrics = {}
    observed: Metrics = {}


class ChangePoint(msgspec.Struct, _AsDict):
    """A time at which the level of a signal moved from `before` to `after`."""

    time: datetime
    version: str
    signal: str
    before: float
    after: float


class History(msgspec.Struct, _AsDict):
    """A period with no predictions has no point. Old ones may be longer than `step_seconds`."""

    model: str
    start: datetime
    end: datetime
    step_seconds: int
    points: list[Point]
    change_points: list[ChangePoint] = []

    def to_frame(self) -> Any:
        """A pandas frame with a row for each point, and columns for its counts, metrics and intervals."""
        return notebook.history_frame(self.to_dict())


class ModelSummary(msgspec.Struct, _AsDict):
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
    shadow_versions: list[str] = []


class Models(list[ModelSummary]):
    """What `models` returns: a list, sorted by name."""

    def to_dict(self) -> list[dict[str, Any]]:
        return [model.to_dict() for model in self]

    def to_frame(self) -> Any:
        """A pandas frame with a row for each model."""
        return notebook.frame(
            self.to_dict(), ModelSummary.__struct_fields__, ["last_prediction", "last_label"]
        )


class KeptRow(TypedDict, total=False):
    """One kept prediction. Of the outputs, it has those of its model's task."""

    id: str
    timestamp: datetime
    version: str
    score: float | None
    scores: dict[str, float] | None
    value: float
    tags: dict[str, float]
    predicted: int | str | list[str] | None
    # Only where some row of the model has one.
    amount: float | None
    label: int | float | str | list[str] | None
    label_timestamp: datetime | None
    segments: dict[str, str]
    features: dict[str, float | str | None]


class FeatureChange(_Result, frozen=True):
    """`impact` is how far the feature's change should move the score, and `change` says what it was."""

    name: str
    impact: float | None
    change: str


class ErrorSlice(_Result, frozen=True, kw_only=True):
    """Some predictions whose errors have surely risen: those whose segment or feature meets `condition`."""

    name: str
    # "segment" or "feature".
    source: str
    condition: str
    # "fn", "fp", "incorrect" or "absolute_error". `value` is its mean now, and `reference` its mean before.
    error: str
    labelled: int
    value: float
    reference: float
    # The errors beyond those that the reference would have had.
    extra: float
    message: str


class Explanation(_Result, frozen=True, kw_only=True):
    """What changed between a reference period and a range. The likeliest cause comes first.

    >>> from scorewatch import Monitor
    >>> with Monitor({"models": {"loans": {"keep_rows": "30d"}}}, clock=lambda: 1_800_000_000) as monitor:
    ...     for day, ages in enumerate(([20, 60] * 50, [60] * 100)):
    ...         monitor.log_predictions(
    ...             "loans", range(100 * day, 100 * day + 100), score=[age / 100 for age in ages],
    ...             features={"age": ages}, timestamp=1_799_000_000 + day * 86_400,
    ...         )
    ...     monitor.explain("loans").features[0].change
    'It is 60 in 100% of predictions, up from 50%.'
    """

    model: str
    # None for a file that has no times.
    start: datetime | None
    end: datetime | None
    reference_start: datetime | None = None
    reference_end: datetime | None = None
    features: list[FeatureChange] = []
    slices: list[ErrorSlice] = []
    notes: list[str] = []


class Comparison(_Result, frozen=True, kw_only=True):
    """Two versions on the `count` ids that both scored. `metrics` is b less a, on the `labelled` ones.

    >>> from scorewatch import Monitor
    >>> with Monitor({"models": {"fraud": {"keep_rows": "30d"}}}) as monitor:
    ...     monitor.log_predictions("fraud", [1, 2], score=[0.9, 0.2], version="v1")
    ...     monitor.log_predictions("fraud", [1, 2], score=[0.9, 0.7], version="v2")
    ...     monitor.log_labels("fraud", [1, 2], 1)
    ...     monitor.compare("fraud", "v1", "v2").metrics["recall"].value
    0.5
    """

    model: str
    a: str
    b: str
    start: datetime | None
    end: datetime | None
    count: int
    labelled: int
    metrics: Metrics
    # By metric, a's value and b's.
    values: dict[str, tuple[float, float]] = {}
    p_values: dict[str, float] = {}
    notes: list[str] = []
