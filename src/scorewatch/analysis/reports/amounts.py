"""The metrics by amount, on each basis. One is undefined wherever the plain metric is.

They follow the correction of the plain metrics, and have none of their own. A task may say what amounts the
missing labels have. For any other, each metric moves as far as the plain one did, in odds or as a factor.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from scorewatch.analysis.correction.answer import Answer
from scorewatch.counts.totals import EVERY_STATE, Totals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.special import expit, logit
from scorewatch.tasks.amounts import Amounts, View, donor_states, summed, unseen_amounts, weighted_metrics
from scorewatch.tasks.base import Basis, Task
from scorewatch.tasks.specs import MetricSpec, spec_of


def by_amount(task: Task, totals: Totals, plain: Metrics | Answer, *, brief: bool = False) -> Basis:
    """`plain` is the answer for these totals, or else their observed metrics. Empty if none has an amount."""
    if not totals.may_have_amounts or not totals.flat(task.schema.amounts, EVERY_STATE)[1].any():
        return Basis({}, [])
    answer = plain if isinstance(plain, Answer) and plain.is_corrected else None
    metrics = plain.metrics if isinstance(plain, Answer) else plain
    specs = {key: spec for key in metrics if (spec := spec_of(task.metrics, key)) and spec.by_amount}
    amounts = Amounts(task.schema, totals, states := donor_states(task) if answer else totals.scored_states)
    expected = answer.totals if answer else None
    expected = expected if expected and task.case_rules.made_up_amounts(expected) else None

    has_gaps, notes = amounts.gaps(with_unlabelled=expected is not None)
    if not has_gaps and isinstance(plain, Answer) and (note := unseen_amounts(task, totals)):
        has_gaps, notes = True, [note]
    if not has_gaps and amounts.histogram.any() and not amounts.total:
        notes.append("Every amount is 0, so by_amount is undefined.")
    if has_gaps or not amounts.total:
        return Basis(dict.fromkeys(specs, UNDEFINED), notes)
    found, before = weighted_metrics(task, expected or totals, amounts, brief), metrics
    if answer and not expected:
        before = task.evaluate(View(partial(summed, totals, states=states)), brief=brief).metrics
    # A brief evaluation has fewer metrics than a full answer.
    specs = {key: spec for key, spec in specs.items() if key in found}
    # A signed error moves in the units of the first error, such as the MAE.
    error = next((key for key, spec in specs.items() if math.isinf(spec.high) and before[key].value), None)
    scale = (found[error].value or 0) / (before[error].value or 1) if error else 1.0
    for key, spec in specs.items():
        if None in (metrics[key].value, found[key].value, before[key].value):
            found[key] = UNDEFINED
        elif answer:
            found[key] = _corrected(partial(_moved, spec, scale), found[key], before[key], metrics[key])
    return Basis({key: found[key] for key in specs}, notes)


def _corrected(
    moved: Callable[[float, float, float], float], own: Metric, before: Metric, after: Metric
) -> Metric:
    """Moved as the plain metric was from `before` to `after`, and at least as uncertain as that is."""
    assert own.value is not None and before.value is not None and after.value is not None
    value = moved(own.value, before.value, after.value)
    if own.low is None or own.high is None:
        return Metric(value, error_bound=own.error_bound)
    ends = [moved(end, before.value, after.value) for end in (own.low, own.high)]
    ends += [moved(value, after.value, end) for end in (after.low, after.high) if end is not None]
    return Metric(value, min(*ends, value), max(*ends, value), own.error_bound)


def _moved(spec: MetricSpec, scale: float, value: float, start: float, end: float) -> float:
    """By the step from `start` to `end`, on a scale that keeps it within the metric's range."""
    low, high, points = spec.low, spec.high, np.array([value, start, end])
    if start == end:
        return value
    if math.isinf(low) and math.isinf(high):
        return value + (end - start) * scale
    if not ((low < points) & (points < high)).all():
        return min(max(value + end - start, low), high)
    if math.isinf(low) or math.isinf(high):
        bound = high if math.isinf(low) else low
        return bound + (value - bound) * (end - bound) / (start - bound)
    return low + (high - low) * float(expit(logit((points - low) / (high - low)) @ [1, -1, 1]))
