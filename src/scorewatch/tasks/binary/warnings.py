"""The warnings of a binary model."""

import math
from collections.abc import Iterator

from scorewatch.counts.tables import Table
from scorewatch.counts.totals import Totals
from scorewatch.stats.curves import Sketch, roc_auc, sketch_of
from scorewatch.tasks.base import Task
from scorewatch.tasks.doubts import spoils
from scorewatch.tasks.warnings import SURE


def check(task: Task, scores: Table, totals: Totals) -> Iterator[tuple[str, str]]:
    doubts = task.doubts(totals)
    yield from ((doubt.code, doubt.message) for doubt in doubts)
    # A model that is really served upside down looks the same, so its metrics stand and its alarms fire.
    if not spoils(doubts, "roc_auc") and (message := _inverted(totals, scores)):
        yield "inverted_scores", message


def _inverted(totals: Totals, scores: Table) -> str | None:
    (_, actual, bins), counts = totals.cells(scores)
    sketch = sketch_of(bins, actual, counts)
    area = roc_auc(sketch).value
    if area is None or 0.5 - area < max(SURE * _error_by_chance(sketch), 0.01):
        return None
    return (
        f"ROC AUC is {area:.3f} on {int(counts.sum()):,} labels, surely worse than chance. The score may be "
        "the negative class's, or the labels may be swapped. Log the positive class's score (1 - score, or "
        "-score if it is raw), or use a new model name with `positive` set to the class that a high score "
        "stands for."
    )


def _error_by_chance(sketch: Sketch) -> float:
    """The standard error of the AUC of a score that says nothing, as in the Mann-Whitney test."""
    negatives, positives = float(sketch.negatives.sum()), float(sketch.positives.sum())
    return math.sqrt((negatives + positives + 1) / (12 * negatives * positives))
