"""What `report` and `alarms` return, from a Client and a Monitor alike."""

from datetime import datetime
from typing import Any

import msgspec


class _Result(msgspec.Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """The same JSON-ready shape that the HTTP API gives."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


class Metric(_Result, frozen=True, omit_defaults=True):
    """A value, None when undefined, with its 95% interval where it has one."""

    value: float | None
    low: float | None = None
    high: float | None = None
    error_bound: float | None = None


UNDEFINED = Metric(None)
Metrics = dict[str, Metric]


class Report(_Result, frozen=True, kw_only=True):
    """How a model did on the predictions made from `start` up to `end`."""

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


class Alarm(_Result, frozen=True, kw_only=True):
    """A firing alarm. `version` is None for one that concerns the whole model."""

    model: str
    version: str | None
    kind: str
    since: datetime
    value: float | None
    reference: float | None
    message: str
    segment: dict[str, str] | None = None
    class_name: str | None = None
