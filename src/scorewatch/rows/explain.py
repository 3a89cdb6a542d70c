"""Which feature most likely moved the score, from the rows of a range and of a reference period."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as amended

from scorewatch.analysis.causes import has_changed, what_changed
from scorewatch.analysis.features import Side, buckets_in, is_like_an_id
from scorewatch.analysis.spellings import readings
from scorewatch.counts.features import FeatureCounts
from scorewatch.counts.reference import configured_period, period_before
from scorewatch.counts.scope import Scope, as_datetime
from scorewatch.events.features import feature_value
from scorewatch.results import Explanation, FeatureChange
from scorewatch.rows.columns import NUMBER, TEXT
from scorewatch.rows.sample import Sample, Values, sample
from scorewatch.rows.slices import error_slices
from scorewatch.rows.table import RowTable
from scorewatch.stats.additive import additive_impacts
from scorewatch.stats.precision import Grid, shared_grid

_BINS = 20
_FEWEST_ROWS = 30


def explain(table: RowTable, scope: Scope) -> Explanation:
    found = Explanation(
        model=scope.snapshot.model, start=as_datetime(scope.start), end=as_datetime(scope.end)
    )
    if (rows := _count(table, scope)) < _FEWEST_ROWS:
        return amended(
            found, notes=[f"This range has {rows} kept rows, and {_FEWEST_ROWS} are needed: widen it."]
        )
    periods = (
        period
        for own in (scope, scope.of_all_versions)
        for period in (configured_period(own), period_before(own, scope.start))
        if period is not None
    )
    counted = ((period, _count(table, period)) for period in periods)
    reference, reference_rows = next((own for own in counted if own[1] >= _FEWEST_ROWS), (None, 0))
    if reference is None:
        note = "Too few rows are kept from before this range: ask for a later or a shorter one."
        return amended(found, notes=[note])
    reference = replace(reference, start=max(reference.start, table.oldest // 1000))
    before, after = (
        sample(table, f"{table.predictions(period)} WHERE true", count, "level")
        for period, count in ((reference, reference_rows), (scope, rows))
    )
    has_format_2 = any(own.counts.has_guessed_types for own in [*buckets_in(reference), *buckets_in(scope)])
    features, notes = _feature_changes(table, before, after, has_format_2)
    slices, slice_notes = error_slices(table, reference, scope)
    return amended(
        found,
        reference_start=as_datetime(reference.start),
        reference_end=as_datetime(reference.end),
        features=features,
        slices=slices,
        notes=notes + slice_notes,
    )


def _count(table: RowTable, scope: Scope) -> int:
    return int(table.one_row(f"SELECT count(*) FROM {table.predictions(scope)}")[0])


def _feature_changes(
    table: RowTable, before: Sample, after: Sample, has_format_2: bool
) -> tuple[list[FeatureChange], list[str]]:
    if not table.features:
        return [], ["The kept rows have no features: log them with each prediction."]
    sizes = [len(own["level"]) for own in (before, after)]
    earlier, later = slice(sizes[0]), slice(sizes[0], None)
    sentences, bins = {}, {}
    for name in table.features:
        table.job.check()
        values = Values.of([before, after], table.column(NUMBER, name), table.column(TEXT, name))
        if has_format_2:
            values = values.alike({text: feature_value(text) for text in values.categories.tolist()}, Grid(0))
        old, new = (
            Side(FeatureCounts(size, histograms={name: histogram}, has_guessed_types=has_format_2), size)
            for size, histogram in zip(sizes, values.histograms(np.cumsum([0, *sizes])), strict=True)
        )
        if not old.histogram(name).count:
            sentences[name] = "The reference period has no values of it."
        elif is_like_an_id(old.histogram(name)) or len(values.categories) > 0.9 * len(values.codes):
            sentences[name] = "Nearly every value differs, as for an id."
        else:
            grid = shared_grid([old.histogram(name), new.histogram(name)])
            values = values.alike(readings(name, [old.counts, new.counts]), grid)
            bins[name] = values.binned(earlier, _BINS).bins
            if has_changed(name, old, new):
                clause = what_changed(name, old, new, [values.numbers[earlier], values.numbers[later]])
                sentences[name] = f"{clause[0].upper()}{clause[1:]}."
    changed = bins.keys() & sentences.keys()
    notes = [] if changed else ["No feature has changed by more than chance."]
    if table.extras_of("features"):
        notes.append(
            f"The rows have too many features, so only the {len(table.features):,} commonest are read."
        )
    impacts = {}
    if np.ptp(before["level"]) == 0:
        notes.append("The impact of features is undefined: it needs a score that varies.")
    elif bins:
        sides = [[own[rows] for own in bins.values()] for rows in (earlier, later)]
        impacts = dict(
            zip(bins, additive_impacts(sides[0], before["level"], sides[1], after["level"]), strict=True)
        )
    order = sorted(table.features, key=lambda name: (name not in changed, -impacts.get(name, 0)))
    unchanged = "It has not changed by more than chance."
    return [FeatureChange(name, impacts.get(name), sentences.get(name, unchanged)) for name in order], notes
