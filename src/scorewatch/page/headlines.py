"""Which of a task's metrics a page puts first."""

from collections.abc import Sequence

from scorewatch.results import UNDEFINED, Alarm, Metric, Metrics
from scorewatch.tasks.base import Task

_METRIC_OF_ALARM = {
    "recall_drop": "recall",
    "recall_floor": "recall",
    "precision_drop": "precision",
    "auc_drop": "roc_auc",
    "accuracy_drop": "accuracy",
}


def headline_metrics(task: Task) -> list[str]:
    cutoffs = task.settings.cutoffs
    top = next((k for k in cutoffs if k > 1), 1)
    return {
        "binary": ["recall", "precision", "f1", "roc_auc"],
        "multiclass": ["accuracy", "f1", f"top_k_accuracy@{top}", "roc_auc"],
        "ranking": [f"ndcg@{cutoffs[-1]}", f"hit_rate@{cutoffs[0]}", f"recall@{cutoffs[-1]}", "mrr"],
    }[task.name]


def lead_metric(task: Task, metrics: Metrics, alarms: Sequence[Alarm] = ()) -> str:
    """The first that is defined: of those that an alarm is about, and then of the headlines."""
    headlines = headline_metrics(task)
    alarming = [_METRIC_OF_ALARM.get(alarm.kind, "") for alarm in alarms]
    wanted = [*(name for name in headlines if name in alarming), *headlines, "accuracy", "specificity"]
    return next((name for name in wanted if metrics.get(name, UNDEFINED).value is not None), headlines[0])


def best_known(name: str, observed: Metrics, corrected: Metrics) -> tuple[str, Metric]:
    """The basis to trust most, with its value: corrected, where it says more than observed."""
    seen, expected = observed.get(name, UNDEFINED), corrected.get(name, UNDEFINED)
    return ("observed", seen) if expected.value in (None, seen.value) else ("corrected", expected)
