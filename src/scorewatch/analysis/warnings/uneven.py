"""The warning `uneven_labelling`."""

from dataclasses import replace

import numpy as np

from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.tables import LABELLED
from scorewatch.counts.totals import OVERDUE
from scorewatch.events import shown
from scorewatch.stats.intervals import Z95, wilson
from scorewatch.tasks.registry import task_of

# One decision's labelled share must surely be this many times that of the others, or the other way round.
_RATIO = 1.5
# "Surely" is by this many standard errors, as a model may have many classes.
_Z = 3.5


def uneven_labelling(scope: Scope) -> str | None:
    settings, task = scope.snapshot.settings, task_of(scope.snapshot)
    if task is None or settings.missing_label is not None or settings.label_sampling:
        return None
    totals = _finished(scope).totals
    if not (totals.count(OVERDUE) and totals.count(LABELLED)):
        return None
    finished, with_label = task.class_counts(totals, LABELLED, OVERDUE), task.class_counts(totals, LABELLED)
    if finished is None or with_label is None or len(codes := np.flatnonzero(finished.predicted)) < 2:
        return None
    made, labelled = finished.predicted[codes], with_label.predicted[codes]
    # Row 0 is each decision, and row 1 all the others.
    made, labelled = (np.stack([own, own.sum() - own]) for own in (made, labelled))
    low, high = np.vectorize(wilson)(labelled / made, made * (Z95 / _Z) ** 2)
    ratios = (low / high[::-1]).max(axis=0)
    if ratios.max() < _RATIO:
        return None
    # Of two decisions, each stands out as much as the other: name the later one, which is the positive.
    worst = len(ratios) - 1 - int(ratios[::-1].argmax())
    name = finished.names[codes[worst]]
    own, others = (labelled / made)[:, worst]
    return (
        f"Past the horizon, {own:.1%} of the events predicted {shown(name)} have a label, "
        f"against {others:.1%} of the rest, so the labelled ones are no fair sample. If no label means one "
        "class, set `missing_label`. If the score or the decision settles who gets a label, set "
        '`label_sampling = "by_score"`. If some labels are slower, raise `horizon`.'
    )


def _finished(scope: Scope) -> Scope:
    """A range that is too recent to tell is judged by the longest window that is not."""
    if (settled := scope.settled).buckets:
        return settled
    window = max(scope.snapshot.settings.window_seconds.values())
    return replace(scope_of(scope.snapshot, Query(window)), mask=scope.mask).settled
