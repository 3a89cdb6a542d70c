"""The tasks by name, and which one a model's first predictions imply."""

import math

from scorewatch.config import ModelSettings, TaskName
from scorewatch.events import binary_spelling
from scorewatch.intake.batches import ABSENT, Predictions
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary import Binary
from scorewatch.tasks.multiclass import Multiclass
from scorewatch.tasks.ranking import Ranking

TASKS: dict[TaskName, type[Task]] = {task.name: task for task in (Binary, Multiclass, Ranking)}


def make_task(name: TaskName, settings: ModelSettings, classes: list[str] | None = None) -> Task:
    return TASKS[name](settings, list(classes or ()))


def implied_task(batch: Predictions) -> TaskName:
    """By the first event of a batch that is not empty."""
    if batch.ranking is not None and batch.ranking[0] is not None:
        return "ranking"
    if batch.scores is not None and batch.scores.lengths[0]:
        return "multiclass"
    has_score = batch.score is not None and not math.isnan(batch.score[0])
    if has_score or batch.predicted is None or batch.predicted.codes[0] == ABSENT:
        return "binary"
    names = [batch.predicted.values[code] for code in batch.predicted.in_order_seen()]
    # Classes 0, 1, 2 or -1, 0, 1 open with a binary spelling as often as not.
    is_numbered = any(name.isdigit() and binary_spelling(name) is None for name in names)
    is_numbered |= {"-1", "0"} <= set(names)
    return "multiclass" if binary_spelling(names[0]) is None or is_numbered else "binary"
