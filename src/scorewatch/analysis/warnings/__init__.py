"""Warnings: signs that a value is there and may mislead. A note, in contrast, says why one is undefined.

The checks here are about the feed, and hold for every task. A task adds those about what its data means.
"""

from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.results import ModelWarning


def warnings_in(scope: Scope) -> list[ModelWarning]:
    """Those of a report."""
    task = scope.snapshot.task
    return task.warnings(scope) if task else []


def current_scope(snapshot: Snapshot) -> Scope:
    """What a model's published warnings are about: its longest window, in all versions.

    If no label has come for that window yet, it reaches back over the settled window too.
    """
    scope = scope_of(snapshot, Query(max(snapshot.settings.window_seconds.values())))
    return scope if scope.totals.count() else scope_of(snapshot, Query(start=scope.settled.start))
