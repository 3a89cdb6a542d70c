"""What changed in a feature, in words, and which features most likely lie behind an alarm."""

import math

import numpy as np

from scorewatch.analysis.features import Side, impact_of, is_like_an_id, shared_bins, side_of
from scorewatch.counts.reference import period_before
from scorewatch.counts.scope import Query, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import shown
from scorewatch.stats import drift
from scorewatch.stats.arrays import Array
from scorewatch.stats.histograms import FeatureHistogram, cleared
from scorewatch.stats.scan import STRONG_EVIDENCE

# An impact under this share of the score's standard deviation is next to none.
LEAST_IMPACT = 0.02
_MOST_NAMED = 3
# A change is told as that of one value, or of the missing ones, if they account for this much of it.
_MAIN_PART = 0.6


def likeliest_features(snapshot: Snapshot, version: str, since: float) -> str:
    """A sentence for the message of an alarm, or nothing if no feature has changed in a way that matters."""
    scope = scope_of(snapshot, Query(start=since, version=version))
    earlier = (period_before(own, scope.start) for own in (scope, scope.of_all_versions))
    before, after = next((side_of(own) for own in earlier if own.end), None), side_of(scope)
    if before is None or not before.counts.predictions:
        return ""
    if not after.counts.predictions:
        return "No features have been logged since then."
    least = LEAST_IMPACT * math.sqrt(before.counts.score_variance)
    impacts = {
        name: found
        for name in before.counts.histograms
        if (found := impact_of(name, before.counts, after.counts) or 0) > least
        and has_changed(name, before, after)
    }
    if not impacts:
        return ""
    first, *rest = sorted(impacts, key=lambda name: -impacts[name])[:_MOST_NAMED]
    others = " and ".join(shown(name) for name in rest if impacts[name] >= impacts[first] / 3)
    sentence = f"The likeliest cause is feature {shown(first)}: {what_changed(first, before, after)}."
    return f"{sentence} Next likeliest: {others}." if others else sentence


def has_changed(name: str, before: Side, after: Side) -> bool:
    """Beyond chance, counting missing values too."""
    both = [before.histogram(name), after.histogram(name)]
    if any(map(is_like_an_id, both)):
        return False
    counts = shared_bins(both[:1], drift.DECILES, both).counted(both)[:, 0]
    missing = [side.counts.predictions for side in (before, after)] - counts.sum(axis=1)
    old, new = np.column_stack([counts, missing])
    return bool(drift.log_likelihood_ratio(old, new) >= STRONG_EVIDENCE + np.count_nonzero(old + new) / 2)


def what_changed(name: str, before: Side, after: Side, numbers: Array | None = None) -> str:
    """A clause, such as "it is missing in 40% of predictions, up from 1%".

    With the present `numbers` themselves, one that has taken over is named exactly, and not by its bin.
    """
    old, new = before.histogram(name), after.histogram(name)
    was_missing, is_missing = (side.missing_rate(name).value or 0 for side in (before, after))
    moved = 0.0
    if old.count and new.count:
        moved = drift.total_variation(*shared_bins([old, new], 10, [old, new]).counted([old, new])[:, 0])
    if abs(is_missing - was_missing) >= _MAIN_PART * moved:
        return f"it is missing in {_step(was_missing, is_missing)}"
    was_text, is_text = (own.category_count / own.count for own in (old, new))
    if abs(is_text - was_text) >= _MAIN_PART * moved:
        return f"it is text, not a number, in {_step(was_text, is_text)}"
    if is_text > 0.5:
        return _category_change(old, new)
    return _number_change(old, new, moved, numbers)


def _category_change(old: FeatureHistogram, new: FeatureHistogram) -> str:
    if old.is_hashed or new.is_hashed:
        return "the mix of its many categories has changed"
    names, was, now = _shares(old, new, [own.categories.values for own in (old, new)], "categories")
    risen, fallen = int((now - was).argmax()), int((now - was).argmin())
    clause = f"it is {shown(names[risen])} in {_step(was[risen], now[risen])}"
    return f"{clause}, and {shown(names[fallen])} went from {_share(was[fallen])} to {_share(now[fallen])}"


def _number_change(old: FeatureHistogram, new: FeatureHistogram, moved: float, numbers: Array | None) -> str:
    bits = max(old.cleared_bits, new.cleared_bits)
    values, was, now = _shares(old, new, [cleared(own.numbers.values, bits) for own in (old, new)], "numbers")
    risen = int((now - was).argmax())
    if now[risen] - was[risen] >= max(_MAIN_PART * moved, 0.05) and now[risen] >= 1.5 * was[risen]:
        return (
            f"it is {_commonest(new, bits, float(values[risen]), numbers)} in {_step(was[risen], now[risen])}"
        )
    old_mean, new_mean = (own.number_sum / max(own.number_count, 1) for own in (old, new))
    old_range, new_range = (
        " to ".join(
            _number(float(edge))
            for edge in values[own.cumsum().searchsorted([0.1 * own.sum(), 0.9 * own.sum()])]
        )
        for own in (was, now)
    )
    return (
        f"its mean went from {_number(old_mean)} to {_number(new_mean)}, and most values now lie from about "
        f"{new_range}, not {old_range}"
    )


def _commonest(new: FeatureHistogram, bits: int, edge: float, numbers: Array | None) -> str:
    """The commonest number in one bin."""
    values, counts = new.numbers.values, new.numbers.counts
    if numbers is not None:
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    counts = counts * (cleared(values, bits) == edge)
    value = float(values[counts.argmax()])
    if counts.max() >= counts.sum() / 2 and (numbers is not None or not new.cleared_bits or not value):
        return _number(value)
    # The middle of the bin, to no more digits than it can tell.
    width = math.ldexp(math.ulp(edge), min(bits, 52))
    middle = edge + math.copysign(width / 2, edge)
    return f"about {_number(round(middle, -math.floor(math.log10(width))))}"


def _shares(
    old: FeatureHistogram, new: FeatureHistogram, values: list[Array], part: str
) -> tuple[Array, Array, Array]:
    """The values that either has, and the share of each in the old and in the new."""
    shared, places = np.unique(np.concatenate(values), return_inverse=True)
    was, now = (
        np.bincount(own, getattr(histogram, part).counts, len(shared)) / histogram.count
        for own, histogram in zip(np.split(places, [len(values[0])]), (old, new), strict=True)
    )
    return shared, was, now


def _step(was: float, now: float) -> str:
    return f"{_share(now)} of predictions, {'up' if now >= was else 'down'} from {_share(was)}"


def _share(share: float) -> str:
    return f"{share:.0%}" if share == 0 or share >= 0.01 else f"{share:.1%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
