"""The warning `idle_rules`: what a check of the settings cannot know until the model has events."""

from scorewatch.config import Rule
from scorewatch.counts.scope import Scope
from scorewatch.events import shown
from scorewatch.tasks.base import Task
from scorewatch.tasks.rules import misfit


def idle_rules(scope: Scope, task: Task) -> str | None:
    faults = ((rule, _fault(rule, scope, task)) for rule in task.settings.alarms.rules)
    sentences = [f"Rule {shown(rule.name)} cannot fire. It {fault}." for rule, fault in faults if fault]
    return " ".join(sentences) or None


def _fault(rule: Rule, scope: Scope, task: Task) -> str | None:
    if (fault := misfit(rule, task.settings, [type(task)])) or not scope.buckets:
        return fault
    if (segment := rule.by or rule.ratio_by) and segment not in scope.snapshot.slices.segment_names:
        return f"names the segment {shown(segment)}, which no prediction has: log it, or correct the name"
    if rule.by_amount and not scope.totals.may_have_amounts:
        return "has by_amount, and no prediction has an amount: log `amount`"
    return None
