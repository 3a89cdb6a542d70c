"""The one score that each prediction has, where a task has one."""

from scorewatch.counts.tables import Table
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary import Binary
from scorewatch.tasks.multiclass import Multiclass


def score_table(task: Task | None) -> Table | None:
    """A table whose last axis is the score bin: the positive class's score, or the highest of several."""
    if isinstance(task, Binary):
        return task.scores
    return task.top_scores if isinstance(task, Multiclass) else None
