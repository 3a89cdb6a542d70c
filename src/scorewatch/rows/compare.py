"""Two versions of a model on the same ids."""

import numpy as np

from scorewatch.counts.amounts import AMOUNT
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
    # Where one class gets no labels, the labels of pending ids are all of the other class.
    usable = "label IS NOT NULL"
    if table.rules.default_label is not None:
        usable += f" AND time < {snapshot.settled_before * 1000}"
    count, labelled = table.one_row(f"SELECT count(*), count(*) FILTER ({usable}) FROM pairs")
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
        end=as_datetime(scope.end),
        count=count,
        labelled=labelled,
        metrics={
            name: Metric(own.second - own.first, own.low, own.high) if own else UNDEFINED
            for name, own in found.items()
        },
        values={name: (own.first, own.second) for name, own in found.items() if own},
        p_values={name: own.p_value for name, own in found.items() if own and own.p_value is not None},
        notes=[*_coverage(table, scope, a, b), *_notes(table, count, labelled)]
        + [_NO_COST] * (labelled > 0 and found.get("cost", True) is None),
    )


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


def _notes(table: RowTable, count: int, labelled: int) -> list[str]:
    notes = []
    if not count:
        notes.append(
            "No id in this range was scored by both versions. Run one as a shadow of the other, or compare "
            "their reports."
        )
    elif labelled < count and table.rules.default_label is not None:
        notes.append(
            f"{count - labelled:,} of the ids are pending, and are left out: one class gets no labels "
            "(missing_label), so only settled ids are compared."
        )
    elif labelled < count:
        notes.append(
            f"{count - labelled:,} of the ids have no label, and are left out. If who gets a label, "
            "or how soon, depends on one version's decisions, the comparison is biased."
        )
    if labelled > _MOST_PAIRS:
        notes.append(f"The metrics are of a sample of about {_MOST_PAIRS:,} ids.")
    return notes
