"""A range's scores beside those that its drift is measured against."""

from dataclasses import dataclass

from scorewatch.analysis.drift import reference_of
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.tasks.base import Task
from scorewatch.tasks.histograms import Histograms, histograms_of


@dataclass(frozen=True)
class DriftPanel:
    reference: Scope | None
    histograms: Histograms
    title: str


def drift_panel(scope: Scope, task: Task) -> DriftPanel | None:
    """None where the range has no scores."""
    if (table := task.scores) is None:
        return None
    reference, _ = reference_of(scope)
    groups = {}
    for key, own in ((("Reference", "plain"), reference), (("This range", "main"), scope)):
        if own is not None:
            indices, counts = own.totals.cells(table, *EVERY_STATE)
            groups[key] = indices[-1], counts
    histograms = histograms_of(task.grid, groups, task.score_title)
    title = f"{task.outputs_name.removesuffix('s').capitalize()} drift"
    return None if histograms is None else DriftPanel(reference, histograms, title)
