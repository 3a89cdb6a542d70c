"""What a rule's metric reads over a range, with an interval: overall, or for each segment value or class."""

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.correction.answer import answer_of
from scorewatch.analysis.reports.amounts import by_amount
from scorewatch.analysis.reports.groups import groups_of, ratios_of, selection_rate
from scorewatch.config import Rule
from scorewatch.counts.scope import Scope
from scorewatch.events import OTHER
from scorewatch.results import UNDEFINED, Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.special import stdtrit
from scorewatch.tasks.base import Task
from scorewatch.tasks.rules import SELECTION_RATE

# By the segment's value or the class, or under None for the whole.
Readings = dict[str | None, Metric]

_BATCHES, _FEWEST_BATCHES = 8, 4
# With too few buckets to show how it varies, a metric with no interval is taken as it is from so many labels.
_LABELS_TO_TRUST = 200


def readings(scope: Scope, task: Task, rule: Rule, *, by_class: bool, brief: bool) -> Readings:
    """As the report of the scope gives them. `brief` is as for `Task.evaluate`."""
    key, slices = rule.metric, scope.snapshot.slices
    if segment := rule.by or rule.ratio_by:
        groups = groups_of(scope, segment, brief=brief) if segment in slices.segment_names else {}
        found: Readings = {}
        for value in [own for own in groups if own != OTHER]:
            group = groups[value]
            metrics = group.by_amount if rule.by_amount else group.metrics
            metric = group.selection_rate if key == SELECTION_RATE.name else metrics.get(key)
            mask = scope.mask & slices.matching(None, {segment: value})
            found[value] = _with_interval(metric or UNDEFINED, scope, task, rule, mask)
            groups[value] = replace(group, metrics={key: found[value]})
        return found if rule.by else {None: ratios_of(task, groups).ratios.get(key, UNDEFINED)}
    if key == SELECTION_RATE.name:
        return {None: selection_rate(task, scope.totals) or UNDEFINED}
    answer = answer_of(scope, task, brief=brief)
    if by_class:
        return {name: own.get(key, UNDEFINED) for name, own in answer.expected.classes.items()}
    metrics = by_amount(task, scope.totals, answer, brief=brief).metrics if rule.by_amount else answer.metrics
    return {None: _with_interval(metrics.get(key, UNDEFINED), scope, task, rule, scope.mask)}


def _with_interval(metric: Metric, scope: Scope, task: Task, rule: Rule, mask: Array) -> Metric:
    """Where a report gives none, by batch means: from how it varies between buckets, dealt in turn."""
    if metric.value is None or metric.low is not None:
        return metric
    periods = [row % _BATCHES for row in range(len(scope.buckets))]
    sums, batches, labels = scope.snapshot.sums(scope.buckets, mask, periods=periods), [], 0
    for period in set(periods):
        totals = sums.totals(period=period)
        metrics = task.evaluate(totals).metrics
        metrics = by_amount(task, totals, metrics).metrics if rule.by_amount else metrics
        labels += totals.count()
        if (value := metrics.get(rule.metric, UNDEFINED).value) is not None and totals.count():
            batches.append((value, totals.count()))
    if len(batches) < _FEWEST_BATCHES or labels < _LABELS_TO_TRUST:
        return Metric(*[metric.value] * 3) if labels >= _LABELS_TO_TRUST else UNDEFINED
    values, sizes = np.array(batches).T
    deviations = values - np.average(values, weights=sizes)
    variance = np.average(deviations**2, weights=sizes) / (len(values) - 1)
    margin = float(stdtrit(len(values) - 1, 0.975) * np.sqrt(variance))
    return Metric(metric.value, metric.value - margin, metric.value + margin)
