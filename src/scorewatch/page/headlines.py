"""The keys of metrics, and which of them a page puts first.

Beside a report's keys there are those of a class, such as "recall:cat", and such as "recall_by_amount".
"""

from collections.abc import Iterable, Mapping, Sequence

from scorewatch.analysis.alarms.kinds import FLOOR
from scorewatch.analysis.correction.answer import Answer
from scorewatch.analysis.reports.amounts import by_amount
from scorewatch.counts.totals import Totals
from scorewatch.results import UNDEFINED, Alarm, Metrics, Report
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.specs import spec_of

BY_AMOUNT = "_by_amount"


def class_key(metric: str, class_name: str | None) -> str:
    return metric if class_name is None else f"{metric}:{class_name}"


def split_key(key: str) -> tuple[str, str | None]:
    """The metric's key in a report, and the class."""
    metric, colon, class_name = key.partition(":")
    return metric.removesuffix(BY_AMOUNT), class_name if colon else None


def is_by_amount(key: str) -> bool:
    return key.partition(":")[0].endswith(BY_AMOUNT)


def _keyed(
    metrics: Metrics, classes: Mapping[str, Metrics], weighted: Metrics, keys: Iterable[str]
) -> Metrics:
    found = dict(metrics)
    for key in keys:
        metric, class_name = split_key(key)
        if key != metric:
            found[key] = (weighted if class_name is None else classes.get(class_name, {})).get(
                metric, UNDEFINED
            )
    return found


def reported(report: Report, keys: Iterable[str]) -> Metrics:
    """Its metrics, and those of `keys`."""
    return _keyed(report.metrics, report.classes, report.by_amount, keys)


def measured(
    task: Task, totals: Totals, found: Answer | Evaluation, keys: Sequence[str], *, brief: bool = False
) -> Metrics:
    """The metrics that were `found` in `totals`, and those of `keys`."""
    own, plain = (found.expected, found) if isinstance(found, Answer) else (found, found.metrics)
    weighted = by_amount(task, totals, plain, brief=brief).metrics if any(map(is_by_amount, keys)) else {}
    return _keyed(own.metrics, own.classes, weighted, keys)


def on_both_bases(
    task: Task, totals: Totals, answer: Answer, keys: Sequence[str], *, brief: bool = False
) -> tuple[Metrics, Metrics]:
    """Observed and corrected. As in a report, a metric by amount has only one value."""
    corrected = measured(task, totals, answer, keys, brief=brief)
    plain = [key for key in keys if not is_by_amount(key)]
    return corrected | measured(task, totals, answer.observed, plain), corrected


def alarm_metric(task: Task, alarm: Alarm) -> str | None:
    """The key of what fell. None for an alarm that watches no metric."""
    rules = [own for own in task.settings.alarms.rules if own.name == alarm.rule]
    measures = [
        own
        for own in task.measures()
        if own.kind == alarm.kind or (alarm.kind, own.metric) == (FLOOR, "recall")
    ]
    for metric, is_weighted in [(own.metric, own.by_amount) for own in rules or measures]:
        if spec := spec_of(task.metrics, metric):
            return class_key(metric + BY_AMOUNT * is_weighted, alarm.class_name if spec.by_class else None)
    return None


def lead_metric(task: Task, metrics: Metrics, alarms: Sequence[Alarm] = ()) -> str:
    """The first that is defined: of those that an alarm is about, and then of the headlines."""
    headlines, alarming = task.headline_metrics, {alarm_metric(task, alarm) for alarm in alarms}
    fallen = [key for name in headlines for key in (name, name + BY_AMOUNT) if key in alarming]
    wanted = [*fallen, *headlines, "accuracy", "specificity"]
    return next((name for name in wanted if metrics.get(name, UNDEFINED).value is not None), headlines[0])
