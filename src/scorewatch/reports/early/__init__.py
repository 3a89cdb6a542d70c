"""What can be known before the labels are in."""

from dataclasses import dataclass, field

from scorewatch.reports.scope import Scope
from scorewatch.results import Metrics


@dataclass
class EarlyBases:
    corrected: Metrics = field(default_factory=dict)
    estimated: Metrics = field(default_factory=dict)
    drift: Metrics = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def early_bases(scope: Scope) -> EarlyBases:
    return EarlyBases()
