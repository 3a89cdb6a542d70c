"""Which of a task's metrics a page puts first. A class's own metric has a key such as "recall:cat"."""

from collections.abc import Iterable, Mapping, Sequence

from scorewatch.analysis.alarms.kinds import FLOOR
from scorewatch.results import UNDEFINED, Alarm, Metric, Metrics
from scorewatch.tasks.base import Task
from scorewatch.tasks.specs import spec_of


def class_key(metric: str, class_name: str | None) -> str:
    return metric if class_name is None else f"{metric}:{class_name}"


def split_key(key: str) -> tuple[str, str | None]:
    """The metric and the class."""
    metric, colon, class_name = key.partition(":")
    return metric, class_name if colon else None


def with_classes(metrics: Metrics, classes: Mapping[str, Metrics], keys: Iterable[str]) -> Metrics:
    """`metrics`, and those of `keys` that are a class's."""
    parts = ((key, *split_key(key)) for key in keys)
    return metrics | {
        key: classes.get(name, {}).get(metric, UNDEFINED) for key, metric, name in parts if name is not None
    }


def alarm_metric(task: Task, alarm: Alarm) -> str | None:
    """The key of what fell. None for an alarm that watches no metric."""
    for rule in task.settings.alarms.rules:
        if rule.name == alarm.rule and spec_of(task.metrics, rule.metric):
            return rule.metric
    for measure in task.measures():
        if measure.kind == alarm.kind or (alarm.kind == FLOOR and measure.metric == "recall"):
            return class_key(measure.metric, alarm.class_name)
    return None


def lead_metric(task: Task, metrics: Metrics, alarms: Sequence[Alarm] = ()) -> str:
    """The first that is defined: of those that an alarm is about, and then of the headlines."""
    headlines, alarming = task.headline_metrics, {alarm_metric(task, alarm) for alarm in alarms}
    wanted = [*(name for name in headlines if name in alarming), *headlines, "accuracy", "specificity"]
    return next((name for name in wanted if metrics.get(name, UNDEFINED).value is not None), headlines[0])


def best_known(name: str, observed: Metrics, corrected: Metrics) -> tuple[str, Metric]:
    """The answer, and the name of its basis: observed, where nothing had to be corrected."""
    seen = observed.get(name, UNDEFINED)
    expected = corrected.get(name, seen)
    return ("observed", seen) if expected == seen else ("corrected", expected)
