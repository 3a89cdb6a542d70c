"""How far each feature's values in a range are from the reference period's, and how much that matters."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.drift import reference_of
from scorewatch.analysis.spellings import alike, is_spelled_beyond_recall
from scorewatch.counts.features import FeatureBucket, FeatureCounts, summed
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.events import iso, shown
from scorewatch.events.features import UNREADABLE
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats import drift
from scorewatch.stats.arrays import Array
from scorewatch.stats.binning import Binning, binning_of
from scorewatch.stats.histograms import EMPTY, MOST_CATEGORIES, Bins, FeatureHistogram
from scorewatch.stats.impact import impact
from scorewatch.stats.intervals import rate
from scorewatch.stats.precision import Grid, shared_grid

_FINE_BINS = 20
# Past the commonest, categories get a bin for so many values of the smaller side, as each bin adds noise.
_VALUES_A_BIN, _FEWEST_TAIL_BINS = 100, 4
# The error bounds on KS from which it says nothing, and from which no measure over the same bins does.
_BLURRED, _BLIND = 0.2, 0.5
# A categorical feature is taken for an id when it has this many values, and nearly all differ.
_VALUES_OF_AN_ID = 50
_BUCKETS_OF_A_COUNTER = 8


class Side(NamedTuple):
    """The features of one period. `predictions` includes those that had no feature at all."""

    counts: FeatureCounts
    predictions: int

    def histogram(self, name: str) -> FeatureHistogram:
        return self.counts.histograms.get(name, EMPTY)

    @property
    def total(self) -> int:
        return max(self.predictions, self.counts.predictions)

    def missing_rate(self, name: str) -> Metric:
        return rate(self.total - self.histogram(name).count, self.total)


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
    features = {name: feature_metrics(name, before, after) for name in names}
    notes = _notes(
        features, before, after, [*(buckets_in(reference) if reference else ()), *buckets_in(scope)]
    )
    if reference is None:
        notes.append(f"Feature {note}")
    elif not before.counts.predictions:
        period = f"{iso(reference.start)} to {iso(reference.end)}"
        notes.append(
            f"Feature drift is undefined: no features were logged in the reference period, {period}."
        )
    elif not before.counts.score_variance:
        notes.append("The impact of features is undefined: it needs a score that varies.")
    return FeatureReport(features, notes)


def feature_metrics(name: str, before: Side, after: Side) -> Metrics:
    """The distances are between the values that are not missing. The impact includes the missing ones."""
    old, new = alike(name, before.counts, after.counts)
    kinds = {"ks": old.numbers or new.numbers, "unseen_rate": old.categories or new.categories}
    metrics = dict.fromkeys(["psi", "jensen_shannon", *filter(kinds.get, kinds), "impact"], UNDEFINED)
    metrics["missing_rate"] = after.missing_rate(name)
    if kinds["ks"]:
        mean = new.number_sum / new.number_count if new.numbers else math.nan
        metrics["mean"] = Metric(mean) if math.isfinite(mean) else UNDEFINED
    if not old.count or not is_comparable(name, before.counts, after.counts):
        return metrics
    metrics["impact"] = Metric(impact_of(name, before.counts, after.counts))
    if not new.count:
        return metrics
    deciles = shared_bins([old], drift.DECILES, [old, new]).counted([old, new])[:, 0]
    fine = shared_bins([old, new], _FINE_BINS, [old, new]).counted([old, new])[:, 0]
    metrics["psi"] = Metric(float(drift.psi(*deciles)))
    metrics["jensen_shannon"] = Metric(drift.jensen_shannon(*fine))
    if old.numbers and new.numbers:
        value, bound = kolmogorov_smirnov(old, new)
        if bound <= max(value, _BLURRED):
            metrics["ks"] = Metric(value, error_bound=bound)
        elif bound > _BLIND and value < _BLURRED:
            metrics |= dict.fromkeys(["psi", "jensen_shannon", "impact"], UNDEFINED)
    if kinds["unseen_rate"] and not (old.is_hashed or new.is_hashed):
        seen = set(old.categories.values.tolist())
        is_unseen = [category not in seen for category in new.categories.values.tolist()]
        metrics["unseen_rate"] = rate(int(new.categories.counts[np.array(is_unseen, bool)].sum()), new.count)
    return metrics


def shared_bins(
    basis: list[FeatureHistogram], parts: int, every: list[FeatureHistogram], *, with_tail: bool = True
) -> Binning:
    """Bins that suit `basis`, and in which `every` histogram can be counted."""
    tail = max(min(own.category_count for own in every) // _VALUES_A_BIN, _FEWEST_TAIL_BINS) * with_tail
    return binning_of(basis, parts, tail, shared_grid(every), any(own.is_hashed for own in every))


def is_comparable(name: str, *sides: FeatureCounts) -> bool:
    is_id = any(is_like_an_id(side.histograms.get(name, EMPTY)) for side in sides)
    return not (is_id or is_spelled_beyond_recall(name, sides))


def impact_of(
    name: str, before: FeatureCounts, after: FeatureCounts, *, with_gaps: bool = True
) -> float | None:
    """In the units of the score. Without gaps, of the values that are not missing."""
    if not (before.score_variance and after.predictions):
        return None
    both = alike(name, before, after)
    counted = shared_bins(both[:1], _FINE_BINS, both).counted(both)
    totals = np.array([[counts.predictions, counts.score_sum] for counts in (before, after)])
    gaps = (totals - counted.sum(axis=-1))[..., None]
    old, new = np.concatenate([counted, gaps * with_gaps], axis=-1)
    return impact(old, new, before.score_variance) if old[0].any() and new[0].any() else None


def kolmogorov_smirnov(old: FeatureHistogram, new: FeatureHistogram) -> tuple[float, float]:
    """The distance at the edges of the bins, and how much more it could be inside one."""
    grid, totals = shared_grid([old, new]), np.array([[old.number_count], [new.number_count]])
    edges, counts = side_by_side([old.numbers, new.numbers], grid)
    first, second = counts / totals
    gaps = (first - second).cumsum()
    value = min(float(np.abs(gaps).max()), 1.0)
    if grid.is_exact:
        return value, 0.0
    # What both sides have at one known number cancels. The bin of zero is too narrow to hold another.
    numbers, counts = side_by_side([exact_numbers(old), exact_numbers(new)], Grid(0))
    common = np.bincount(edges.searchsorted(grid.edges(numbers)), (counts / totals).min(axis=0), len(edges))
    common = np.where(edges == 0, np.minimum(first, second), common)
    return value, max(float((np.maximum(gaps + second, first - gaps) - common).max()) - value, 0.0)


def exact_numbers(histogram: FeatureHistogram) -> Bins:
    """Those whose own count is known."""
    return histogram.round_numbers if histogram.cleared_bits else histogram.numbers


def side_by_side(parts: list[Bins], grid: Grid | None = None) -> tuple[Array, Array]:
    """The values that any part has, and a row of their counts for each. Without a grid, of categories."""
    values = [grid.edges(own.values) if grid else own.values for own in parts]
    shared, places = np.unique(np.concatenate(values), return_inverse=True)
    each = zip(np.split(places, np.cumsum(list(map(len, parts)))), parts, strict=False)
    return shared, np.array([np.bincount(own, bins.counts, len(shared)) for own, bins in each])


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


def _oddities(
    name: str, metrics: Metrics, before: Side, after: Side, buckets: list[FeatureBucket]
) -> Iterator[str]:
    """Notes, with {} for the features that they are about."""
    old, new = both = alike(name, before.counts, after.counts)
    if any(map(is_like_an_id, both)):
        yield "Nearly every value differs, as for an id, so drift is undefined for {}."
    elif is_spelled_beyond_recall(name, [before.counts, after.counts]):
        yield (
            "An earlier release counted {} by other rules, so drift is undefined until those counts have "
            "left both periods. Send a fixed reference again."
        )
        return
    elif old.numbers and new.numbers and metrics["ks"].value is None:
        yield (
            "Too many values share one bin to measure all the drift of {}. If far outliers widen the bins, "
            "clip them before you log."
        )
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


def _notes(
    features: dict[str, Metrics], before: Side, after: Side, buckets: list[FeatureBucket]
) -> list[str]:
    about = defaultdict(list)
    for name, metrics in features.items():
        for note in _oddities(name, metrics, before, after, buckets):
            about[note].append(name)
    notes = [note.format(f"feature{'s' * (len(own) > 1)} {shown(own)[1:-1]}") for note, own in about.items()]
    if after.counts.left_out:
        notes.append(
            f"{after.counts.left_out:,} predictions had features that were left out: a model has at most "
            f"{MAX_FEATURES} features, given as a mapping whose names are text of 1 to 256 characters."
        )
    return notes
