"""What the alarms of one model say, for the API and the exporter."""

from dataclasses import dataclass, field

from scorewatch.reports.history import ChangePoint
from scorewatch.results import Alarm


@dataclass(frozen=True)
class Status:
    firing: list[Alarm] = field(default_factory=list)
    # Each (version, kind) that is looked at, firing or not. The version is None for the whole model.
    watched: list[tuple[str | None, str]] = field(default_factory=list)
    change_points: list[ChangePoint] = field(default_factory=list)
    # All that were ever found, by (version, signal).
    change_counts: dict[tuple[str, str], int] = field(default_factory=dict)
