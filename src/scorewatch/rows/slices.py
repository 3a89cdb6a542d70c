"""Where the extra errors lie: the segments and the ranges of features whose error rose most surely.

Recent predictions lack their slow labels, and errors are often slow. So each row of the reference is given
an age like those of the present rows, and its label counts only if it had come by that age.
"""

from collections.abc import Iterator

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.events import shown
from scorewatch.results import ErrorSlice
from scorewatch.rows.columns import NUMBER, SEGMENT, TEXT
from scorewatch.rows.sample import Binned, Sample, Values, sample
from scorewatch.rows.table import RowTable
from scorewatch.stats.arrays import Array

_PARTS = 5
_FEWEST_LABELS = 20
# Hundreds of slices are tried, so chance alone reaches three.
_STANDARD_ERRORS = 4.0
_MOST_SLICES = 5


def error_slices(table: RowTable, reference: Scope, scope: Scope) -> tuple[list[ErrorSlice], list[str]]:
    """The slices, the surest first, and notes."""
    for name, period in (("earlier", reference), ("later", scope)):
        # The labels are worked out once, as each view is read several times.
        table.connection.execute(f"CREATE TEMP TABLE {name}_labels AS FROM {table.standing_labels(period)}")
        table.connection.execute(
            f"CREATE TEMP VIEW {name} AS FROM {table.labelled(period, labels=f'{name}_labels')}"
        )
    summary = "SELECT count(*), count(label), min(time), max(time) FROM"
    old_rows, old_labels, old_first, old_last = table.one_row(f"{summary} earlier")
    rows, labels, first, last = table.one_row(f"{summary} later")
    if min(old_labels, labels) < _FEWEST_LABELS:
        return [], ["Too few of the rows have labels to say where the errors lie."]
    snapshot, notes = scope.snapshot, []
    pace, horizon = (last - first) / max(old_last - old_first, 1), snapshot.settings.horizon_seconds * 1000
    age = f"{int(snapshot.now * 1000) - first} - (time - {old_first}) * {pace!r}::DOUBLE"
    delay = f"CASE WHEN defaulted THEN {horizon} WHEN untimed THEN 0 ELSE label_time - time END"
    in_time = f"label IS NOT NULL AND {delay} <= {age}"
    (early_labels,) = table.one_row(f"SELECT count(*) FROM earlier WHERE {in_time}")
    # Labels that were loaded in bulk seem slower than any of the present ones.
    if early_labels / old_rows < labels / rows / 2:
        in_time, early_labels = "label IS NOT NULL", old_labels
        notes.append("The reference's labels came much later than the present ones, so all of them are used.")
    before = sample(table, f"earlier WHERE {in_time}", early_labels, "decision, label", with_segments=True)
    after = sample(table, "later WHERE label IS NOT NULL", labels, "decision, label", with_segments=True)
    found = sorted(_candidates(table, before, after, labels / len(after["label"])), key=lambda own: -own[0])
    if not found:
        notes.append("No slice has surely more errors than in the reference period.")
    return [own for _, own in found[:_MOST_SLICES]], notes


def _candidates(
    table: RowTable, before: Sample, after: Sample, scale: float
) -> Iterator[tuple[float, ErrorSlice]]:
    """The surest slice of each column and kind of error, with its number of standard errors."""
    count = len(before["label"])
    errors = table.rules.errors(
        *(np.concatenate([before[name], after[name]]) for name in ("decision", "label"))
    )
    # A row that a kind of error does not apply to is NaN, and counts for nothing.
    powers = {
        kind: [np.where(np.isnan(error), 0, error**power) for power in range(3)]
        for kind, error in errors.items()
    }
    is_later = np.arange(count + len(after["label"])) >= count
    columns: list[tuple[str, str, str | None, str | None]] = []
    columns += [("segment", name, None, table.column(SEGMENT, name)) for name in table.segments]
    columns += [
        ("feature", name, table.column(NUMBER, name), table.column(TEXT, name)) for name in table.features
    ]
    for source, name, number, text in columns:
        table.job.check()
        values = Values.of([before, after], number, text)
        # Cut by the present rows, so that a value which has taken over gets a slice of its own.
        binned = values.binned(slice(count, None), _PARTS if source == "feature" else 50)
        cells = binned.bins + binned.size * is_later
        for kind, by_power in powers.items():
            sums = [np.bincount(cells, own, 2 * binned.size).reshape(2, -1) for own in by_power]
            if (surest := _surest(*sums)) is None:
                continue
            evidence, place, was, now = surest
            labelled = round(sums[0][1, place] * scale)
            condition = _condition(values, binned, place, is_later)
            yield (
                evidence,
                ErrorSlice(
                    name=name,
                    source=source,
                    condition=condition,
                    error=kind,
                    labelled=labelled,
                    value=now,
                    reference=was,
                    extra=(now - was) * labelled,
                    message=f"Where {source} {shown(name)} is {condition}, the {_title(kind)} went "
                    f"from {was:.3g} to {now:.3g}, on {labelled:,} labels.",
                ),
            )


def _surest(counts: Array, sums: Array, squares: Array) -> tuple[float, int, float, float] | None:
    """Each has a row for the reference and one for the present, and a column for each bin."""
    if counts.sum(axis=1).min() < _FEWEST_LABELS:
        return None
    # A slice that the reference hardly has is compared with the whole reference.
    is_new = counts[0] < _FEWEST_LABELS
    counts, sums, squares = (
        np.array([np.where(is_new, own[0].sum(), own[0]), own[1]]) for own in (counts, sums, squares)
    )
    counts = np.maximum(counts, 1e-9)
    means, pooled = sums / counts, sums.sum(axis=0) / counts.sum(axis=0)
    variances = np.maximum(
        squares.sum(axis=0) / counts.sum(axis=0) - pooled**2, squares[1] / counts[1] - means[1] ** 2
    )
    evidence = (means[1] - means[0]) / np.sqrt(np.maximum(variances * (1 / counts).sum(axis=0), 1e-300))
    evidence[counts[1] < _FEWEST_LABELS] = 0
    place = int(evidence.argmax())
    if not evidence[place] >= _STANDARD_ERRORS:
        return None
    return float(evidence[place]), place, float(means[0, place]), float(means[1, place])


def _condition(values: Values, binned: Binned, place: int, is_later: Array) -> str:
    if place >= binned.ranges:
        return [*map(shown, binned.categories), "a rare category", "missing"][place - binned.ranges]
    inside = values.numbers[(binned.bins == place) & is_later]
    low, high = (
        f"{edge:,.0f}" if 1e5 <= abs(edge) < 1e15 else f"{edge:,.6g}" for edge in (inside.min(), inside.max())
    )
    return low if low == high else f"from {low} to {high}"


def _title(kind: str) -> str:
    return f"mean {kind.replace('_', ' ')}" if "error" in kind else f"{kind} rate"
