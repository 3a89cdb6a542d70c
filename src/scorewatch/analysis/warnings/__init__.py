"""Warnings: signs that a value is there and may mislead. A note, in contrast, says why one is undefined.

The checks here are about the feed, and hold for every task. A task adds those about what its data means.
"""

from scorewatch.analysis.warnings.folded import folded_segments
from scorewatch.analysis.warnings.forgotten import forgotten_ids
from scorewatch.analysis.warnings.idle_rules import idle_rules
from scorewatch.analysis.warnings.refused import refused_events
from scorewatch.analysis.warnings.unmatched import unmatched_labels
from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import ModelWarning
from scorewatch.tasks.registry import task_of
from scorewatch.tasks.warnings import warnings_of


def warnings_in(scope: Scope) -> list[ModelWarning]:
    """Those of a report. The first two are about what came lately, whatever the scope's range."""
    snapshot, task = scope.snapshot, task_of(scope.snapshot)
    messages = {
        "refused_events": refused_events(snapshot),
        "unmatched_labels": unmatched_labels(snapshot),
        "forgotten_ids": forgotten_ids(scope),
        "folded_segments": folded_segments(scope),
        "idle_rules": idle_rules(scope, task) if task else None,
    }
    found = [ModelWarning(code=code, message=message) for code, message in messages.items() if message]
    return [*found, *(warnings_of(task, scope) if task else ())]


def current_scope(snapshot: Snapshot) -> Scope:
    """What a model's published warnings are about: its longest window, in all versions.

    If no label has come for that window yet, it reaches back over the settled window too.
    """
    scope = scope_of(snapshot, Query(max(snapshot.settings.window_seconds.values())))
    return scope if scope.totals.count() else scope_of(snapshot, Query(start=scope.settled.start))
