"""What the page draws of a multilabel model, beside its table of tags."""

from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import Totals
from scorewatch.stats.confusion import FN, TP
from scorewatch.tasks.base import Task
from scorewatch.tasks.checks import grid_of
from scorewatch.tasks.histograms import by_side
from scorewatch.tasks.multilabel.metrics import Digest
from scorewatch.tasks.panels import ScorePanels, class_curves, natural_order
from scorewatch.tasks.top_scores import top_cells, top_scores


def score_panels(task: Task, scope: Scope, totals: Totals) -> ScorePanels | None:
    top, sides = top_scores(grid_of(task.settings)), {1: ("Has a true tag", "warm"), 0: ("Has none", "main")}
    if (spread := by_side(top, top_cells(top.table, totals), sides)) is None:
        return None
    digest = Digest(task, totals)
    support = digest.cells[:, [FN, TP]].sum(axis=1) * digest.has_all_scores
    curves = class_curves(digest.names, support * (support < digest.count), digest.sketch, natural_order)
    return ScorePanels(scope, "Each prediction's highest score", spread, curves, [], "")
