"""The tasks by name. Nothing outside this package imports one of them."""

from collections.abc import Iterable
from functools import cache

from scorewatch.config import ModelSettings
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ConfigError
from scorewatch.events import is_missing, shown
from scorewatch.intake.batches import ClassScores, Predictions
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.task import Binary
from scorewatch.tasks.measures import NO_ALARM, Measure
from scorewatch.tasks.multiclass.task import Multiclass, shows_many_classes
from scorewatch.tasks.multilabel.task import Multilabel
from scorewatch.tasks.ranking.task import Ranking
from scorewatch.tasks.regression.task import Regression
from scorewatch.tasks.specs import MetricSpec, spec_of

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Binary, Multiclass, Multilabel, Ranking, Regression)
}
# That of a model which logs `score`, and declares none.
DEFAULT_TASK = Binary.name


def make_task(name: str, settings: ModelSettings, classes: Iterable[str] = ()) -> Task:
    """Raises ConfigError."""
    if name not in TASKS:
        raise ConfigError(f"{shown(name)} is not a task: use one of {', '.join(TASKS)}")
    return TASKS[name](settings, list(classes))


def task_of(snapshot: Snapshot) -> Task | None:
    """The task that reads a snapshot's counts. None until the model has an event that shows it."""
    if (schema := snapshot.schema) is None:
        return None
    task = make_task(schema.task, snapshot.settings, schema.classes)
    task.snapshot = snapshot
    return task


def implied_task(batch: Predictions, settings: ModelSettings) -> str:
    """By a model's first batch, which is not empty."""
    for name, task in reversed(TASKS.items()):
        if task not in (Binary, Multiclass) and _is_in_first_event(getattr(batch, task.output)):
            return name
    # These two take some of the same fields.
    return Multiclass.name if shows_many_classes(batch, settings) else Binary.name


def _is_in_first_event(column: Array | Names | ClassScores | None) -> bool:
    if isinstance(column, ClassScores):
        return bool(column.is_given[0])
    if isinstance(column, Names):
        return bool(column.codes[0] != ABSENT)
    return column is not None and not is_missing(column[:1].tolist()[0])


def alarm_measures() -> dict[str, tuple[Measure, MetricSpec]]:
    """By kind of alarm: the first task's measure that raises it, and its metric."""
    return _alarm_measures(*TASKS.values())


@cache
def _alarm_measures(*tasks: type[Task]) -> dict[str, tuple[Measure, MetricSpec]]:
    found: dict[str, tuple[Measure, MetricSpec]] = {}
    for task in tasks:
        for measure in task(ModelSettings(), []).measures():
            if measure.kind != NO_ALARM and (spec := spec_of(task.metrics, measure.metric)):
                found.setdefault(measure.kind, (measure, spec))
    return found


def output_of(name: str | None) -> str | None:
    """The main output field of a task, if a task is named. Raises ConfigError."""
    return None if name is None else make_task(name, ModelSettings()).output


def task_taking(output: str) -> str:
    return next(name for name, task in TASKS.items() if task.output == output)
