"""Two versions of a model on the same ids."""

from itertools import combinations

import numpy as np

from scorewatch.counts.amounts import AMOUNT
from scorewatch.counts.delays.learned import delays_for
from scorewatch.counts.horizon import SHARE_WITHIN
from scorewatch.counts.scope import Scope, as_datetime
from scorewatch.counts.tables import EVENTS
from scorewatch.errors import InvalidQuery
from scorewatch.events import iso, shown
from scorewatch.results import UNDEFINED, Comparison, Metric
from scorewatch.rows.table import RowTable, sample_of
from scorewatch.tasks.row_rules import Answers

_MOST_PAIRS = 2_000_000
_NEARLY_ALL = 0.99
_NO_COST = "cost is undefined: it needs the decisions, and with per_amount an amount for every id."


def compare(table: RowTable, scope: Scope, a: str, b: str) -> Comparison:
    snapshot = scope.snapshot
    for version in (a, b):
        if version not in snapshot.feed.versions:
            known = shown(sorted(snapshot.feed.versions))
            raise InvalidQuery(
                f"model {shown(snapshot.model)} has no version {shown(version)}: use one of {known}"
            )
    if a == b:
        raise InvalidQuery(f"both versions are {shown(a)}: name two different ones")
    table.connection.execute(
        f"""CREATE TEMP TABLE pairs AS
        SELECT key, a.label, a.time, a.decision AS decision_a, a.score AS score_a,
            b.decision AS decision_b, b.score AS score_b, coalesce(a.amount, b.amount) AS amount
        FROM {table.labelled(scope, [a], [AMOUNT])} AS a
        JOIN {table.predictions(scope, [b], [AMOUNT])} AS b USING (key)"""
    )
    count, labelled = table.one_row("SELECT count(*), count(label) FROM pairs")
    usable, young, left_out, before = "label IS NOT NULL", 0, [], scope.end
    if fair := _fair_before(table, scope, are_all_in=labelled == count):
        before, why = fair
        usable += f" AND time < {before * 1000}"
        young, labelled = table.one_row(
            f"SELECT count(*) FILTER (time >= {before * 1000}), count(*) FILTER ({usable}) FROM pairs"
        )
        left_out = [f"{young:,} of the ids are pending, and are left out: {why}."] * bool(young)
    pairs = table.arrays(f"FROM pairs WHERE {usable} AND {sample_of(labelled, _MOST_PAIRS)} ORDER BY key")
    answers = (Answers(pairs[f"decision_{side}"], pairs[f"score_{side}"], pairs[AMOUNT]) for side in "ab")
    with np.errstate(over="ignore", invalid="ignore"):
        found = table.rules.compare(next(answers), next(answers), pairs["label"])
    start = max(scope.start, min(table.oldest / 1000, scope.end))
    return Comparison(
        model=snapshot.model,
        a=a,
        b=b,
        start=as_datetime(start),
        end=as_datetime(before if young and labelled else scope.end),
        count=count,
        labelled=labelled,
        metrics={
            name: Metric(own.second - own.first, own.low, own.high) if own else UNDEFINED
            for name, own in found.items()
        },
        values={name: (own.first, own.second) for name, own in found.items() if own},
        p_values={name: own.p_value for name, own in found.items() if own and own.p_value is not None},
        notes=[*_coverage(table, scope, a, b), *left_out, *_notes(count, count - young - labelled, labelled)]
        + [_NO_COST] * (labelled > 0 and found.get("cost", True) is None),
    )


def _fair_before(table: RowTable, scope: Scope, *, are_all_in: bool) -> tuple[int, str] | None:
    """The time from which the labels so far are no fair sample of the ids, and why."""
    if table.rules.default_label is not None:
        why = "one class gets no labels (missing_label), so only settled ids are compared"
        return scope.snapshot.settled_before, why
    if are_all_in:
        return None
    delays = delays_for(scope.snapshot, scope.query.segments)
    curves = [curve for curve, occurs in zip(delays.curves or [], delays.occurring, strict=False) if occurs]
    if all(one.resembles(other) for one, other in combinations(curves, 2)):
        return None
    before = int(delays.ages.as_of - max(curve.quantile(SHARE_WITHIN) for curve in curves))
    why = f"some outcomes are labelled later than others, so only ids from before {iso(before)} are compared"
    return before, why


def _coverage(table: RowTable, scope: Scope, *versions: str) -> list[str]:
    """Counts reach further back than rows do: past `keep_rows`, and to before it was set."""
    snapshot = scope.snapshot
    masks = (snapshot.slices.matching(version, scope.query.segments) for version in versions)
    made = min(int(snapshot.sums(scope.buckets, mask).dense(EVENTS).sum()) for mask in masks)
    rows = [
        table.one_row(f"SELECT count(*), min(time) FROM {table.predictions(scope, [own])}")
        for own in versions
    ]
    if (kept := min(count for count, _ in rows)) >= _NEARLY_ALL * made:
        return []
    since = f", those since {iso(max(first for _, first in rows) // 1000)}" if kept else ""
    return [
        f"Each version made at least {made:,} predictions in this range, and rows are kept of only {kept:,}"
        f"{since}: keep_rows is {snapshot.settings.keep_rows}. The rest are not compared."
    ]


def _notes(count: int, unlabelled: int, labelled: int) -> list[str]:
    notes = []
    if not count:
        notes.append(
            "No id in this range was scored by both versions. Run one as a shadow of the other, or compare "
            "their reports."
        )
    elif unlabelled:
        notes.append(
            f"{unlabelled:,} of the ids have no label, and are left out. If who gets a label depends on one "
            "version's decisions, the comparison is biased."
        )
    if labelled > _MOST_PAIRS:
        notes.append(f"The metrics are of a sample of about {_MOST_PAIRS:,} ids.")
    return notes
