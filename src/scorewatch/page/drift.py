"""A range's scores beside those that its drift is measured against."""

from dataclasses import dataclass

from scorewatch.analysis.drift import reference_of
from scorewatch.counts.schema import Scores
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.tasks.histograms import Histograms, histograms_of


@dataclass(frozen=True)
class DriftPanel:
    reference: Scope | None
    histograms: Histograms
    title: str


def score_histograms(scores: Scores, *sides: tuple[str, Scope | None]) -> Histograms | None:
    """Of all predictions in an earlier and a later scope, each with its name. None if they have no score."""
    groups = {}
    for (name, scope), tone in zip(sides, ("plain", "main"), strict=True):
        if scope is not None:
            indices, counts = scope.totals.cells(scores.table, *EVERY_STATE)
            groups[name, tone] = indices[-1], counts
    return histograms_of(scores.grid, groups, scores.title)


def drift_panel(scope: Scope, scores: Scores) -> DriftPanel | None:
    """None where the range has no scores."""
    reference, _ = reference_of(scope)
    histograms = score_histograms(scores, ("Reference", reference), ("This range", scope))
    title = f"{scores.plural.removesuffix('s').capitalize()} drift"
    return None if histograms is None else DriftPanel(reference, histograms, title)
