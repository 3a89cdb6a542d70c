"""Which metrics a rule can name, and which of them have a ratio between groups."""

from difflib import get_close_matches

from scorewatch.config import ModelSettings, Rule
from scorewatch.errors import ConfigError
from scorewatch.events import shown
from scorewatch.tasks.base import Task
from scorewatch.tasks.registry import TASKS
from scorewatch.tasks.specs import MetricSpec, spec_of

SELECTION_RATE = MetricSpec(
    "selection_rate", "Selection rate", "Share of decisions that were positive", higher_is_better=None
)


def selects(task: Task | type[Task]) -> bool:
    """Whether each prediction is a yes or a no."""
    return task.output == "score"


def ratio_specs(task: Task | type[Task]) -> list[MetricSpec]:
    """The metrics that have a ratio: the rates, and the main errors of a regression."""
    return [SELECTION_RATE] * selects(task) + [
        spec
        for spec in task.metrics
        if spec.low == 0 and (spec.exports_interval or (spec.high == 1 and not spec.needs_histogram))
    ]


def check_rules(settings: ModelSettings) -> None:
    """Raises ConfigError for a rule that fits no task which the model could have."""
    tasks = [TASKS[settings.declared_task]] if settings.declared_task else list(TASKS.values())
    for rule in settings.alarms.rules:
        if fault := misfit(rule, settings, tasks):
            raise ConfigError(f"rule {shown(rule.name)} {fault}")


def misfit(rule: Rule, settings: ModelSettings, tasks: list[type[Task]]) -> str | None:
    """Why a rule could never fire for any of the tasks, with the way out."""
    specs = {
        f"{spec.name}@{k}" if spec.by_cutoff else spec.name: spec
        for task in tasks
        for spec in [SELECTION_RATE] * selects(task) + list(task.metrics)
        for k in settings.cutoffs
    }
    metric = shown(rule.metric)
    if (spec := specs.get(rule.metric)) is None:
        near = get_close_matches(rule.metric.lower(), specs, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(specs)}"
        if (named := spec_of(specs.values(), rule.metric)) and named.by_cutoff and "@" in rule.metric:
            hint = "add its cutoff to k"
        whose = f"a {tasks[0].name} model does not have" if len(tasks) == 1 else "does not exist"
        return f"names the metric {metric}, which {whose}: {hint}"
    if spec.name == "cost" and settings.costs is None:
        return "names the metric 'cost', and the model has no costs: set them"
    if rule.by_amount and (spec is SELECTION_RATE or not spec.by_amount):
        return f"has by_amount, and {metric} cannot be weighted by amount: leave it out"
    with_ratios = dict.fromkeys(own.name for task in tasks for own in ratio_specs(task))
    if rule.ratio_by and spec.name not in with_ratios:
        return f"has ratio_by, and {metric} has no ratio: use one of {', '.join(with_ratios)}"
    low, high = (0, 1) if rule.ratio_by else (spec.low, spec.high)
    if not (low < rule.limit <= high if rule.above is None else low <= rule.limit < high):
        what = "a ratio, the lowest group over the highest," if rule.ratio_by else metric
        return f"has the limit {rule.limit:g}, and {what} runs from {low:g} to {high:g}: give one in between"
    return None
