"""A model's features in order of impact, with histograms of the likeliest causes of a change."""

import math
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from scorewatch.analysis.causes import LEAST_IMPACT, has_changed, what_changed
from scorewatch.analysis.drift import reference_of
from scorewatch.analysis.features import Side, feature_metrics, shared_bins, side_of
from scorewatch.analysis.spellings import alike
from scorewatch.counts.features import FeatureCounts
from scorewatch.counts.scope import Scope, scope_of
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.results import UNDEFINED, Metrics
from scorewatch.stats.binning import Binning

_MOST_CAUSES = 3
_RANGES = 6


class Bar(NamedTuple):
    """The share of predictions that had some values. `before` is None with no earlier period."""

    values: str
    before: float | None
    since: float


class FeatureDetail(NamedTuple):
    name: str
    # What changed, in words. Empty if nothing surely did.
    change: str
    bars: list[Bar]
    is_cause: bool


@dataclass(frozen=True)
class FeaturePanel:
    reference: Scope | None
    # The highest impact first.
    features: dict[str, Metrics]
    details: list[FeatureDetail]


def by_impact(features: dict[str, Metrics]) -> dict[str, Metrics]:
    def size(name: str) -> list[float]:
        return [features[name].get(key, UNDEFINED).value or 0 for key in ("impact", "psi", "missing_rate")]

    return {name: features[name] for name in sorted(features, key=size, reverse=True)}


def feature_panel(scope: Scope, earlier: Scope | None, chosen: str | None) -> FeaturePanel | None:
    """Against `earlier`, or else the reference of drift. None with no features. Raises InvalidQuery."""
    if not scope.snapshot.features:
        return None
    # Features are not counted by segment.
    scope = of_all_segments(scope)
    reference = of_all_segments(earlier) if earlier else reference_of(scope)[0]
    before, since = side_of(reference) if reference else Side(FeatureCounts(), 0), side_of(scope)
    names = sorted({*before.counts.histograms, *since.counts.histograms})
    if chosen and not any(chosen in bucket.counts.histograms for bucket in scope.snapshot.features):
        raise InvalidQuery(f"this model has no feature {shown(chosen)}")
    features = by_impact({name: feature_metrics(name, before, since) for name in names})
    if not features:
        return None

    def is_changed(name: str) -> bool:
        return before.counts.predictions > 0 < since.counts.predictions and has_changed(name, before, since)

    least = LEAST_IMPACT * math.sqrt(before.counts.score_variance)
    # With no score there is no impact, and any sure change may be the cause.
    mattering = (name for name, own in features.items() if not least or (own["impact"].value or 0) > least)
    causes = list(islice(filter(is_changed, mattering), _MOST_CAUSES))
    details = []
    for name in dict.fromkeys([*(own for own in features if own == chosen), *causes]):
        change = what_changed(name, before, since) if is_changed(name) else ""
        details.append(FeatureDetail(name, change, _bars(name, before, since), name in causes))
    return FeaturePanel(reference if before.counts.predictions else None, features, details)


def of_all_segments(scope: Scope) -> Scope:
    return replace(
        scope_of(scope.snapshot, replace(scope.query, segments={})), start=scope.start, end=scope.end
    )


def _bars(name: str, before: Side, since: Side) -> list[Bar]:
    both = alike(name, before.counts, since.counts)
    bins = shared_bins(both, _RANGES, both, with_tail=False)
    counts = bins.counted(both)[:, 0]
    totals = [before.total, since.total]
    counts = np.column_stack([counts, totals - counts.sum(axis=1)])
    names = ["" if bins.is_hashed else str(category) for category in bins.categories]
    labels = [*_ranges(bins), *names, "(other)", "(missing)"]
    if bins.is_hashed:
        # The hashed groups have no names, so they are one bar.
        first = len(bins.cuts) + 1
        counts = np.add.reduceat(counts, [*range(first + 1), len(labels) - 1], axis=1)
        labels = [*labels[:first], "(many categories)", labels[-1]]
    return [
        Bar(label, was / totals[0] if before.counts.predictions else None, now / totals[1])
        for label, was, now in zip(labels, *counts.tolist(), strict=True)
        if was or now
    ]


def _ranges(bins: Binning) -> list[str]:
    """A value that is very common has a range to itself, which ends at the next float."""
    cuts = bins.cuts.tolist()
    if not cuts:
        return ["(numbers)"]
    after = {above: value for value, above in pairwise(cuts) if above == math.nextafter(value, math.inf)}
    edges = [cut for cut in cuts if cut not in after]
    # The fewest digits that tell the edges apart.
    digits = next(
        (own for own in range(4, 17) if len({f"{edge:.{own}g}" for edge in edges}) == len(edges)), 17
    )

    def text(cut: float) -> str:
        value = after.get(cut, cut)
        return (
            f"{value:,.0f}"
            if value.is_integer() and abs(value) < 1e15
            else f"{float(f'{value:.{digits}g}'):,.15g}"
        )

    def between(low: float, high: float) -> str:
        if high in after:
            return text(low) if bins.grid.is_exact else f"about {text(low)}"
        return f"{'over ' if low in after else ''}{text(low)} to under {text(high)}"

    last = f"{'over' if cuts[-1] in after else 'from'} {text(cuts[-1])}"
    return [f"under {text(cuts[0])}", *(between(*pair) for pair in pairwise(cuts)), last]
