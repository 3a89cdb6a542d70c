"""Signs that a model's data does not mean what its metrics take it to mean."""

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import ModelWarning
from scorewatch.tasks.base import Task
from scorewatch.tasks.doubts import MOST_VERSIONS, spoils


def _messages(task: Task, totals: Totals) -> dict[str, str]:
    """By code: those of the task's doubts, and of the metrics that these leave."""
    doubts = task.doubts(totals)
    checks = (spec.warning for spec in task.metrics if spec.warning and not spoils(doubts, spec.name))
    found = filter(None, (check(task, totals) for check in checks))
    return {doubt.code: doubt.message for doubt in doubts if doubt.code} | dict(found)


def warnings_of(task: Task, scope: Scope) -> list[ModelWarning]:
    """Each code once. The newest versions are checked alone, as a mistake in one may not show in the pool.

    Every report and the evaluator ask, also for an empty scope, so each check must be cheap.
    """
    snapshot, found = scope.snapshot, _messages(task, scope.totals)
    codes = np.where(scope.mask, snapshot.slices.version_codes, LEFT_OUT)
    names = {
        code: snapshot.slices.version_names[code] for code in np.unique(codes[codes != LEFT_OUT]).tolist()
    }
    feeds = {
        code: snapshot.feed.versions[name] for code, name in names.items() if name in snapshot.feed.versions
    }
    served = [
        code
        for code, own in feeds.items()
        if (own.last_time or 0) >= scope.start and (own.first_time or 0) < scope.end
    ]
    if len(served) > 1:
        newest = sorted(served, key=lambda code: feeds[code].last_time or 0)[-MOST_VERSIONS:]
        sums = snapshot.sums(scope.buckets, np.where(np.isin(codes, newest), codes, LEFT_OUT))
        for version in newest:
            for code, message in _messages(task, sums.totals(version)).items():
                found[code] = f"In version {shown(names[version])}, {message}"
    return [{"code": code, "message": message[0].upper() + message[1:]} for code, message in found.items()]
