"""What the evaluator publishes about one model. The exporter, the page and the routes read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import Alarm, ChangePoint, ModelWarning


class Watched(NamedTuple):
    """What one series of alarms is about."""

    version: str | None
    kind: str
    rule: str | None = None

    @staticmethod
    def by(alarm: Alarm) -> "Watched":
        """An alarm keeps the version that it fired for, as an alert with other labels would page again."""
        return Watched(alarm.first_version or alarm.version, alarm.kind, alarm.rule)


@dataclass(frozen=True)
class ModelStatus:
    snapshot: Snapshot
    firing: tuple[Alarm, ...]
    # Each (version, kind) that is looked at, firing or not. The version is None for the whole model.
    watched: tuple[Watched, ...]
    change_points: tuple[ChangePoint, ...]
    # All that were ever found, by (version, signal).
    change_counts: Mapping[tuple[str, str], int]
    warnings: tuple[ModelWarning, ...] = ()
    # False just after a start, while it has only the alarms that were stored as firing.
    is_judged: bool = True
