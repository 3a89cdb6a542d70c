"""How far each feature's values in a range are from the reference period's, and how much that matters."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.drift import reference_of
from scorewatch.counts.features import FeatureBucket, FeatureCounts, summed
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.events import iso, shown
from scorewatch.events.features import UNREADABLE
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import drift
from scorewatch.stats.binning import Binning, binning_of
from scorewatch.stats.histograms import EMPTY, MOST_CATEGORIES, FeatureHistogram, cleared
from scorewatch.stats.impact import impact
from scorewatch.stats.intervals import rate

_FINE_BINS = 20
# A categorical feature is taken for an id when it has this many values, and nearly all differ.
_VALUES_OF_AN_ID = 50
_BUCKETS_OF_A_COUNTER = 8


class Side(NamedTuple):
    """The features of one period. `predictions` includes those that had no feature at all."""

    counts: FeatureCounts
    predictions: int

    def histogram(self, name: str) -> FeatureHistogram:
        return self.counts.histograms.get(name, EMPTY)

    def missing_rate(self, name: str) -> Metric:
        total = max(self.predictions, self.counts.predictions)
        return rate(total - self.histogram(name).count, total)


class FeatureReport(NamedTuple):
    features: dict[str, Metrics]
    notes: list[str]


def buckets_in(scope: Scope) -> list[FeatureBucket]:
    slices = scope.snapshot.slices
    versions = {slices.version_names[code] for code in np.unique(slices.version_codes[scope.mask]).tolist()}
    return [
        bucket
        for bucket in scope.snapshot.features
        if scope.start <= bucket.start < scope.end and bucket.version in versions
    ]


def side_of(scope: Scope) -> Side:
    key = (Side, scope.start, scope.end, scope.mask.tobytes())
    return scope.snapshot.derived(
        key, lambda: Side(summed(buckets_in(scope)), scope.totals.count(*EVERY_STATE))
    )


def features_of(scope: Scope) -> FeatureReport:
    """Against the same reference as the drift of the scores."""
    if not scope.snapshot.features:
        return FeatureReport({}, [])
    if scope.query.segments:
        return FeatureReport(
            {}, ["Features are not counted by segment: leave the segment out, or use explain."]
        )
    after = side_of(scope)
    if not after.predictions:
        return FeatureReport({}, [])
    reference, note = reference_of(scope)
    before = Side(FeatureCounts(), 0) if reference is None else side_of(reference)
    names = sorted({*before.counts.histograms, *after.counts.histograms})
    notes = _notes(names, before, after, [*(buckets_in(reference) if reference else ()), *buckets_in(scope)])
    if reference is None:
        notes.append(f"Feature {note}")
    elif not before.counts.predictions:
        period = f"{iso(reference.start)} to {iso(reference.end)}"
        notes.append(
            f"Feature drift is undefined: no features were logged in the reference period, {period}."
        )
    elif not before.counts.score_variance:
        notes.append("The impact of features is undefined: it needs a score that varies.")
    return FeatureReport({name: feature_metrics(name, before, after) for name in names}, notes)


def feature_metrics(name: str, before: Side, after: Side) -> Metrics:
    """The distances are between the values that are not missing. The impact includes the missing ones."""
    old, new = before.histogram(name), after.histogram(name)
    kinds = {"ks": old.numbers or new.numbers, "unseen_rate": old.categories or new.categories}
    metrics = dict.fromkeys(["psi", "jensen_shannon", *filter(kinds.get, kinds), "impact"], UNDEFINED)
    metrics["missing_rate"] = after.missing_rate(name)
    if kinds["ks"]:
        mean = new.number_sum / new.number_count if new.numbers else math.nan
        metrics["mean"] = Metric(mean) if math.isfinite(mean) else UNDEFINED
    if not old.count or is_like_an_id(old) or is_like_an_id(new):
        return metrics
    metrics["impact"] = Metric(impact_of(name, before.counts, after.counts))
    if not new.count:
        return metrics
    deciles = shared_bins([old], drift.DECILES, [old, new]).counted([old, new])[:, 0]
    fine = shared_bins([old, new], _FINE_BINS, [old, new]).counted([old, new])[:, 0]
    metrics["psi"] = Metric(float(drift.psi(*deciles)))
    metrics["jensen_shannon"] = Metric(drift.jensen_shannon(*fine))
    if old.numbers and new.numbers:
        metrics["ks"] = kolmogorov_smirnov(old, new)
    if kinds["unseen_rate"] and not (old.is_hashed or new.is_hashed):
        seen = set(old.categories.values.tolist())
        is_unseen = [category not in seen for category in new.categories.values.tolist()]
        metrics["unseen_rate"] = rate(int(new.categories.counts[np.array(is_unseen, bool)].sum()), new.count)
    return metrics


def shared_bins(basis: list[FeatureHistogram], parts: int, every: list[FeatureHistogram]) -> Binning:
    """Bins that suit `basis`, and in which `every` histogram can be counted."""
    bits = max(own.cleared_bits for own in every)
    return binning_of(basis, parts, bits, any(own.is_hashed for own in every))


def impact_of(
    name: str, before: FeatureCounts, after: FeatureCounts, *, with_gaps: bool = True
) -> float | None:
    """In the units of the score. Without gaps, of the values that are not missing."""
    if not (before.score_variance and after.predictions):
        return None
    both = [counts.histograms.get(name, EMPTY) for counts in (before, after)]
    counted = shared_bins(both[:1], _FINE_BINS, both).counted(both)
    totals = np.array([[counts.predictions, counts.score_sum] for counts in (before, after)])
    gaps = (totals - counted.sum(axis=-1))[..., None]
    old, new = np.concatenate([counted, gaps * with_gaps], axis=-1)
    return impact(old, new, before.score_variance) if old[0].any() and new[0].any() else None


def kolmogorov_smirnov(old: FeatureHistogram, new: FeatureHistogram) -> Metric:
    """Exact at the edges of the bins. `error_bound` is how much more it could be inside one."""
    bits = max(old.cleared_bits, new.cleared_bits)
    edges = [cleared(own.numbers.values, bits) for own in (old, new)]
    shared = np.union1d(*edges)
    first, second = (
        np.bincount(shared.searchsorted(values), own.numbers.counts, len(shared)) / own.number_count
        for values, own in zip(edges, (old, new), strict=True)
    )
    gaps = (first - second).cumsum()
    value = min(float(np.abs(gaps).max()), 1.0)
    most = float(np.maximum(gaps + second, first - gaps).max()) if bits else value
    return Metric(value, error_bound=max(most - value, 0.0))


def is_like_an_id(histogram: FeatureHistogram) -> bool:
    distinct = len(histogram.categories)
    return not histogram.is_hashed and distinct >= max(_VALUES_OF_AN_ID, 0.9 * histogram.count)


def is_like_a_counter(name: str, buckets: list[FeatureBucket]) -> bool:
    """Whether buckets spread over a period each have only higher numbers than the last, as timestamps do."""
    if len(buckets) < _BUCKETS_OF_A_COUNTER:
        return False
    chosen = np.linspace(0, len(buckets) - 1, _BUCKETS_OF_A_COUNTER).astype(int).tolist()
    bins = [buckets[place].counts.histograms.get(name, EMPTY).numbers for place in chosen]
    return all(bins) and all(earlier.values[-1] < later.values[0] for earlier, later in pairwise(bins))


def _oddities(name: str, before: Side, after: Side, buckets: list[FeatureBucket]) -> Iterator[str]:
    """Notes, with {} for the features that they are about."""
    old, new = both = before.histogram(name), after.histogram(name)
    if any(map(is_like_an_id, both)):
        yield "Nearly every value differs, as for an id, so drift is undefined for {}."
    if old.is_hashed or new.is_hashed:
        yield (
            f"There are over {MOST_CATEGORIES} categories, as for an id, in {{}}. They are counted in hashed "
            "groups, which understates drift and leaves unseen_rate undefined."
        )
    if is_like_a_counter(name, buckets):
        yield "The values only rise, as for an id or a timestamp, so drift means nothing for {}."
    if (old.numbers or new.numbers) and (old.categories or new.categories):
        yield (
            "The type changed, or varies between numbers and text, for {}. Log one type, or name the feature "
            "in the `categorical` setting."
        )
    if UNREADABLE in new.categories.values.tolist():
        yield f"Values that are neither numbers nor text, such as lists, count as {UNREADABLE} in {{}}."
    if before.counts.predictions and not old.count:
        yield "The reference period has no values of {}, so drift is undefined there."


def _notes(names: list[str], before: Side, after: Side, buckets: list[FeatureBucket]) -> list[str]:
    about = defaultdict(list)
    for name in names:
        for note in _oddities(name, before, after, buckets):
            about[note].append(name)
    notes = [note.format(f"feature{'s' * (len(own) > 1)} {shown(own)[1:-1]}") for note, own in about.items()]
    if after.counts.left_out:
        notes.append(
            f"{after.counts.left_out:,} predictions had features that were left out: a model has at most "
            f"{MAX_FEATURES} features, given as a mapping whose names are text of 1 to 256 characters."
        )
    return notes
