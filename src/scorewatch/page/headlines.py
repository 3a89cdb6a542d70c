"""Which of a task's metrics a page puts first."""

from collections.abc import Sequence

from scorewatch.analysis.alarms.kinds import FLOOR
from scorewatch.results import UNDEFINED, Alarm, Metric, Metrics
from scorewatch.tasks.base import Task


def lead_metric(task: Task, metrics: Metrics, alarms: Sequence[Alarm] = ()) -> str:
    """The first that is defined: of those that an alarm is about, and then of the headlines."""
    headlines = task.headline_metrics
    kinds = {alarm.kind for alarm in alarms}
    alarming = [
        own.metric for own in task.measures() if own.kind in kinds or (own.floor_outcomes and FLOOR in kinds)
    ]
    wanted = [*(name for name in headlines if name in alarming), *headlines, "accuracy", "specificity"]
    return next((name for name in wanted if metrics.get(name, UNDEFINED).value is not None), headlines[0])


def best_known(name: str, observed: Metrics, corrected: Metrics) -> tuple[str, Metric]:
    """The basis to trust most, with its value: corrected, where it says more than observed."""
    seen, expected = observed.get(name, UNDEFINED), corrected.get(name, UNDEFINED)
    return ("observed", seen) if expected.value in (None, seen.value) else ("corrected", expected)
