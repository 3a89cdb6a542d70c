"""A range's scores beside those that its drift is measured against."""

from dataclasses import dataclass

from scorewatch.counts.totals import LABELLED, OVERDUE, PENDING
from scorewatch.page.histograms import Histograms, histograms_of
from scorewatch.reports.early.drift import reference_of
from scorewatch.reports.early.scores import score_table
from scorewatch.reports.scope import Scope
from scorewatch.tasks.base import Task


@dataclass(frozen=True)
class DriftPanel:
    reference: Scope | None
    histograms: Histograms


def drift_panel(scope: Scope, task: Task) -> DriftPanel | None:
    """None where the range has no scores."""
    if (table := score_table(task)) is None:
        return None
    reference, _ = reference_of(scope)
    groups = {}
    for key, own in ((("Reference", "plain"), reference), (("This range", "main"), scope)):
        if own is not None:
            indices, counts = own.totals.entries(table, LABELLED, OVERDUE, PENDING)
            groups[key] = indices[-1], counts
    histograms = histograms_of(task, groups, "Score" if task.name == "binary" else "Highest score")
    return None if histograms is None else DriftPanel(reference, histograms)
