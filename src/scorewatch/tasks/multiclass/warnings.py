"""The warnings of a multiclass model."""

import math
from collections.abc import Iterator

from scorewatch.counts.totals import Totals
from scorewatch.tasks.base import Task
from scorewatch.tasks.multiclass.tables import RANKS
from scorewatch.tasks.warnings import SURE


def check(task: Task, totals: Totals) -> Iterator[tuple[str, str]]:
    yield from ((doubt.code, doubt.message) for doubt in task.doubts(totals) if doubt.code)
    if (scored := int(totals.cells(RANKS).values.sum())) and (message := _inverted(task, totals, scored)):
        yield "inverted_scores", message


def _inverted(task: Task, totals: Totals, scored: int) -> str | None:
    # AUC takes long, so it waits until the true class is surely first less often than by chance.
    (ranks,), counts = totals.cells(RANKS)
    chance = 1 / max(len(task.classes), 2)
    if counts[ranks == 1].sum() > scored * chance - SURE * math.sqrt(scored * chance * (1 - chance)):
        return None
    area = task.evaluate(totals).metrics["roc_auc"].value
    if area is None or area > 0.45:
        return None
    return (
        f"ROC AUC is {area:.3f} on {scored:,} labels, surely worse than chance. The scores may be distances "
        "or losses, or `classes` may not be in the order of their columns. Give the likeliest class the "
        "highest score."
    )
