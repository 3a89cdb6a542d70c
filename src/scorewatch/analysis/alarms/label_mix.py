"""Whether a fall is only a change in which segments get labels, as when a hard one gets more reviews."""

from functools import partial

import numpy as np

from scorewatch.analysis.alarms.falls import Fall
from scorewatch.analysis.alarms.history import ModelHistory, Traffic
from scorewatch.analysis.correction.past import past_of
from scorewatch.counts.reader import Entries
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.tables import EVENTS, LABELLED, Table
from scorewatch.stats.arrays import Array
from scorewatch.stats.scan import STRONG_EVIDENCE, alarming
from scorewatch.stats.strata import differ_in_share
from scorewatch.tasks.measures import Measure

# A smaller part of a fall may be chance.
_LEAST_PART = 0.2


def is_of_the_labels(
    history: ModelHistory, measure: Measure, fall: Fall, traffic: Traffic, class_name: str | None
) -> bool:
    """The same traffic is read twice, with each segment value's labelled share before the fall and after.

    What is left of the fall beyond that gap must be enough to fire.
    """
    if fall.period is None:
        return False
    starts, snapshot = history.ages.starts, history.snapshot
    first, stop, since = starts.searchsorted([fall.period.starts[0], fall.period.ends[-1], fall.since])

    def counts(name: str, traffic: Traffic, start: int, stop: int) -> Array:
        """By segment value: the labels, and the predictions."""
        grouping = history.by_segment(traffic, name, ())._replace(first_rows=np.arange(len(starts)))
        entries = grouping.entries(EVENTS)
        sums = grouping.summed(entries, np.ones(1), entries.place, 2)[start:stop].sum(axis=0)
        return np.stack([sums[:, LABELLED], sums.sum(axis=1)])

    def level(name: str, factors: Array) -> float:
        grouping = history.by_segment(None, name, ())

        def entries(table: Table, by_slice: Array) -> Entries:
            own = grouping.entries(table)
            return own._replace(amount=own.amount * by_slice[own.code] * (own.row >= first))

        classes = np.where(np.equal(history.task.classes, class_name), 0, LEFT_OUT) if class_name else None
        read = partial(entries, by_slice=np.append(factors, 0)[grouping.groups])
        series = measure.build(grouping._replace(entries=read, groups=classes, group_count=1))
        return float(series.level().value[0])

    for name in snapshot.slices.segment_names:
        before = counts(name, fall.compared_with or traffic, first, stop)
        labels, made = counts(name, traffic, since, len(starts))
        usual = np.where(before[1] > 0, before[0] / before[1].clip(1) * made, labels)
        if not differ_in_share(usual + labels, labels):
            continue
        # With a silent class or an audit, the labelled share goes with the outcomes.
        if (past := past_of(snapshot, history.task)).silent_class is not None or past.marks:
            return False
        every = counts(name, None, first, len(starts))[0].clip(1)
        gap = level(name, usual / every * labels.sum() / usual.sum()) - level(name, labels / every)
        is_large = gap >= _LEAST_PART * (fall.reference.value - fall.run.value)
        if is_large and alarming(fall.reference.lowered(gap), fall.run, measure.min_drop) < STRONG_EVIDENCE:
            return True
    return False
