"""What can be known before the labels are in."""

from dataclasses import dataclass, field

from scorewatch.reports.early.corrected import Correction
from scorewatch.reports.early.drift import drift_of
from scorewatch.reports.early.estimated import estimated_of
from scorewatch.reports.early.scores import score_table
from scorewatch.reports.scope import Scope
from scorewatch.results import Metrics
from scorewatch.tasks.binary import Binary


@dataclass
class EarlyBases:
    corrected: Metrics = field(default_factory=dict)
    estimated: Metrics = field(default_factory=dict)
    drift: Metrics = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def early_bases(scope: Scope) -> EarlyBases:
    """A basis that does not apply to the task is empty."""
    task, bases = scope.snapshot.task, EarlyBases()
    if isinstance(task, Binary):
        correction = Correction(scope, task)
        bases.corrected = correction.between(scope.start, scope.end)
        bases.notes += correction.notes
    if scores := score_table(task):
        bases.estimated, estimate_notes = estimated_of(scope, scores)
        bases.drift, drift_notes = drift_of(scope, scores, bases.corrected)
        bases.notes += [*estimate_notes, *drift_notes]
    return bases
