"""What `report` and `alarms` return, from a Client and a Monitor alike."""

from datetime import datetime
from typing import Any, TypedDict

import msgspec


class _Result(msgspec.Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """The same JSON-ready shape that the HTTP API gives."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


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


class ModelWarning(TypedDict):
    """A sign that a value may mislead. The message has the evidence and the way out."""

    code: str
    message: str


class Report(_Result, frozen=True, kw_only=True):
    """How a model did on the predictions made from `start` up to `end`.

    `metrics` is on the labels so far; `settled`, `corrected` and `estimated` are the other bases.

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
    settled: Metrics = {}
    corrected: Metrics = {}
    estimated: Metrics = {}
    drift: Metrics = {}
    classes: dict[str, Metrics] = {}
    versions: list[str] = []
    notes: list[str] = []
    warnings: list[ModelWarning] = []


class Alarm(_Result, frozen=True, kw_only=True):
    """A firing alarm. `version` is None for one that concerns the whole model.

    >>> from scorewatch import Monitor
    >>> monitor = Monitor({"models": {"fraud": {"alarms": {"recall_floor": 0.9}}}})
    >>> monitor.log_predictions("fraud", range(200), score=[0.9, 0.2] * 100)
    >>> monitor.log_labels("fraud", range(200), 1)
    >>> [(alarm.kind, alarm.value, alarm.reference) for alarm in monitor.alarms()]
    [('recall_floor', 0.5, 0.9)]
    """

    model: str
    version: str | None
    kind: str
    since: datetime
    value: float | None
    reference: float | None
    message: str
    segment: dict[str, str] | None = None
    class_name: str | None = None
    # How many further falls have been announced since it fired.
    escalations: int = 0


class CalibrationBin(msgspec.Struct):
    """The scores above `low`, up to `high`."""

    low: float
    high: float
    count: int
    mean_score: float
    positive_rate: float


class Curves(msgspec.Struct):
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
    calibration: list[CalibrationBin] = []
    notes: list[str] = []
