"""The tasks by name. Nothing outside this package imports one of them."""

from collections.abc import Iterable

from scorewatch.config import ModelSettings
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import ConfigError
from scorewatch.events import shown
from scorewatch.intake.batches import Predictions
from scorewatch.tasks.base import Task
from scorewatch.tasks.binary.task import Binary
from scorewatch.tasks.multiclass.task import Multiclass
from scorewatch.tasks.ranking.task import Ranking
from scorewatch.tasks.regression.task import Regression

TASKS: dict[str, type[Task]] = {task.name: task for task in (Binary, Multiclass, Ranking, Regression)}
# That of a model which logs `score`, and declares none.
DEFAULT_TASK = Binary.name


def make_task(name: str, settings: ModelSettings, classes: Iterable[str] = ()) -> Task:
    """Raises ConfigError."""
    if name not in TASKS:
        raise ConfigError(f"{shown(name)} is not a task: use one of {', '.join(TASKS)}")
    return TASKS[name](settings, list(classes))


def task_of(snapshot: Snapshot) -> Task | None:
    """The task that reads a snapshot's counts. None until the model has an event that shows it."""
    schema = snapshot.schema
    return make_task(schema.task, snapshot.settings, schema.classes) if schema else None


def implied_task(batch: Predictions, settings: ModelSettings) -> str:
    """By a model's first batch, which is not empty."""
    return next(name for name, task in reversed(TASKS.items()) if task.is_implied_by(batch, settings))


def output_of(name: str | None) -> str | None:
    """The main output field of a task, if a task is named. Raises ConfigError."""
    return None if name is None else make_task(name, ModelSettings()).output


def task_taking(output: str) -> str:
    return next(name for name, task in TASKS.items() if task.output == output)
