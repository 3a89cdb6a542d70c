"""What changed in a feature, in words, and which features most likely lie behind an alarm."""

import math

import numpy as np

from scorewatch.analysis.features import (
    Side,
    exact_numbers,
    impact_of,
    is_comparable,
    shared_bins,
    side_by_side,
    side_of,
)
from scorewatch.analysis.spellings import alike
from scorewatch.counts.reference import period_before
from scorewatch.counts.scope import Query, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import shown
from scorewatch.stats import drift
from scorewatch.stats.arrays import Array
from scorewatch.stats.histograms import Bins, FeatureHistogram
from scorewatch.stats.precision import Grid, roundness, shared_grid
from scorewatch.stats.scan import STRONG_EVIDENCE

# An impact under this share of the score's standard deviation is next to none.
LEAST_IMPACT = 0.02
_MOST_NAMED = 3
# A change is told as that of one value, or of the missing ones, if they account for this much of it.
_MAIN_PART = 0.6


def likeliest_features(snapshot: Snapshot, version: str | None, since: float) -> str:
    """A sentence for the message of an alarm, or nothing if no feature has changed in a way that matters."""
    if (sides := _around(snapshot, version, since)) and not sides[1].counts.predictions:
        return "No features have been logged since then."
    if not (sides and (names := likely_causes(snapshot, version, since))):
        return ""
    sentence = f"The likeliest cause is feature {shown(names[0])}: {what_changed(names[0], *sides)}."
    return f"{sentence} Next likeliest: {' and '.join(map(shown, names[1:]))}." if names[1:] else sentence


def likely_causes(snapshot: Snapshot, version: str | None, since: float) -> list[str]:
    """The few features whose change should move the score the most, the likeliest first."""
    if not (sides := _around(snapshot, version, since)):
        return []
    before, after = sides
    least = LEAST_IMPACT * math.sqrt(before.counts.score_variance)
    impacts = {
        name: found
        for name in before.counts.histograms
        if (found := impact_of(name, before.counts, after.counts) or 0) > least
        and has_changed(name, before, after)
    }
    ranked = sorted(impacts, key=lambda name: -impacts[name])[:_MOST_NAMED]
    return [name for name in ranked if impacts[name] >= impacts[ranked[0]] / 3]


def _around(snapshot: Snapshot, version: str | None, since: float) -> tuple[Side, Side] | None:
    """The features before a time and since. None if none were logged before."""
    if not snapshot.features:
        return None
    scope = scope_of(snapshot, Query(start=since, version=version))
    earlier = (period_before(own, scope.start) for own in (scope, scope.of_all_versions))
    before = next((side_of(own) for own in earlier if own.end), None)
    return (before, side_of(scope)) if before and before.counts.predictions else None


def has_changed(name: str, before: Side, after: Side) -> bool:
    """Beyond chance, counting missing values too."""
    if not is_comparable(name, before.counts, after.counts):
        return False
    both = alike(name, before.counts, after.counts)
    counts = shared_bins(both[:1], drift.DECILES, both).counted(both)[:, 0]
    missing = [side.counts.predictions for side in (before, after)] - counts.sum(axis=1)
    old, new = np.column_stack([counts, missing])
    return bool(drift.log_likelihood_ratio(old, new) >= STRONG_EVIDENCE + np.count_nonzero(old + new) / 2)


def what_changed(name: str, before: Side, after: Side, numbers: list[Array] | None = None) -> str:
    """A clause, such as "it is missing in 40% of predictions, up from 1%". Its shares are counted ones.

    With each side's `numbers` themselves, any that has taken over is named, and not only a round one.
    """
    old, new = both = alike(name, before.counts, after.counts)
    totals = np.maximum([before.total, after.total], 1)
    missing = 1 - np.array([old.count, new.count]) / totals
    moved = 0.0
    if old.count and new.count:
        moved = drift.total_variation(*shared_bins(both, 10, both).counted(both)[:, 0])
    if not (old.count and new.count) or abs(missing[1] - missing[0]) > _MAIN_PART * moved:
        return f"it is missing in {_step(*missing)}"
    was_text, is_text = (own.category_count / own.count for own in both)
    if abs(is_text - was_text) > _MAIN_PART * moved:
        return f"it is text, not a number, in {_step(*[old.category_count, new.category_count] / totals)}"
    if is_text > 0.5 or not (old.numbers and new.numbers):
        return _category_change(old, new, totals)
    return _number_change(old, new, totals, moved * (1 - missing[1]), numbers)


def _category_change(old: FeatureHistogram, new: FeatureHistogram, totals: Array) -> str:
    if old.is_hashed or new.is_hashed:
        return "the mix of its many categories has changed"
    names, counts = side_by_side([old.categories, new.categories])
    was, now = counts / totals[:, None]
    rises = now - was
    risen, fallen, enough = int(rises.argmax()), int(rises.argmin()), _MAIN_PART * rises[rises > 0].sum()
    if rises[risen] >= enough:
        clause = f"it is {shown(names[risen])} in {_step(was[risen], now[risen])}"
        if rises[fallen] >= 0 or fallen == risen:
            return clause
        earlier, later = _shares(was[fallen], now[fallen])
        return f"{clause}, and {shown(names[fallen])} went from {earlier} to {later}"

    def some(chosen: Array, adjective: str = "") -> str:
        first = np.flatnonzero(chosen)[np.argsort(-np.abs(rises[chosen]), kind="stable")[:_MOST_NAMED]]
        more = ", ..." * (int(chosen.sum()) > _MOST_NAMED)
        return f"{chosen.sum():,} {adjective}categories ({', '.join(map(shown, names[first]))}{more})"

    is_new, is_gone = (was == 0) & (now > 0), (now == 0) & (was > 0)
    if now[is_new].sum() < enough:
        # The fewest that make up the main part of the change.
        order = np.argsort(-rises, kind="stable")
        most = np.isin(np.arange(len(names)), order[: (rises[order].cumsum() >= enough).argmax() + 1])
        return f"it is one of {some(most)} in {_step(was[most].sum(), now[most].sum())}"
    clause = f"it is one of {some(is_new, 'new ')} in {_step(0, now[is_new].sum())}"
    return f"{clause}, and {some(is_gone)} have gone" if is_gone.sum() > 1 else clause


def _number_change(
    old: FeatureHistogram, new: FeatureHistogram, totals: Array, moved: float, numbers: list[Array] | None
) -> str:
    def has_taken_over(was: float, now: float) -> bool:
        return now - was >= max(_MAIN_PART * moved, 0.05) and now >= 1.5 * was

    grid = shared_grid([old, new])
    if (found := _most_risen(old, new, totals, grid, numbers)) and has_taken_over(*found[1:]):
        return f"it is {found[0]} in {_step(*found[1:])}"
    edges, counts = side_by_side([old.numbers, new.numbers], grid)
    was, now = shares = counts / totals[:, None]
    risen = int((now - was).argmax())
    if not grid.is_exact and has_taken_over(was[risen], now[risen]):
        edge = float(edges[risen])
        ends = sorted([edge, edge + math.copysign(_width(edge, grid), edge)])
        where = f"between {_edge(ends[0], grid)} and {_edge(ends[1], grid)}" if edge else "0"
        return f"it is {where} in {_step(was[risen], now[risen])}"
    if len(edges) == 1:
        return f"it is a number in {_step(was[0], now[0])}"
    # The cut at which the two distributions lie furthest apart, and the side of it that has grown.
    gaps = (now / now.sum() - was / was.sum()).cumsum()[:-1]
    place = int(np.abs(gaps).argmax())
    if grid.is_exact or edges[place] < 0:
        sides = f"{(cut := _edge(edges[place], grid))} or less", f"over {cut}"
    else:
        sides = f"under {(cut := _edge(edges[place + 1], grid))}", f"{cut} or more"
    grown = int(gaps[place] < 0)
    clause = f"it is {sides[grown]} in {_step(*np.split(shares, [place + 1], axis=1)[grown].sum(axis=1))}"
    old_mean, new_mean = (_number(own.number_sum / own.number_count) for own in (old, new))
    return clause if old_mean == new_mean else f"its mean went from {old_mean} to {new_mean}, and {clause}"


def _most_risen(
    old: FeatureHistogram, new: FeatureHistogram, totals: Array, grid: Grid, numbers: list[Array] | None
) -> tuple[str, float, float] | None:
    """Among the numbers whose own count is known on both sides, one with its two shares."""
    if numbers is None:
        parts = [exact_numbers(old), exact_numbers(new)]
    else:
        distinct = (np.unique(own[~np.isnan(own)], return_counts=True) for own in numbers)
        parts = [Bins(values, counts, np.zeros(len(counts))) for values, counts in distinct]
    if not all(parts):
        return None
    fine = grid if grid.is_exact else shared_grid([FeatureHistogram(own) for own in parts])
    values, counts = side_by_side(parts, fine)
    was, now = counts / totals[:, None]
    place = int((now - was).argmax())
    if numbers is None and old.cleared_bits and not was[place]:
        # It may have been there uncounted, unless it is rounder than one that was counted, or its bin empty.
        given = parts[1].values[fine.edges(parts[1].values) == values[place]]
        bins = Grid(old.cleared_bits).edges(given)
        if (
            roundness(given).max() >= roundness(parts[0].values).max()
            and np.isin(bins, old.numbers.values).any()
        ):
            return None
    return _edge(values[place], fine), was[place], now[place]


def _width(edge: float, grid: Grid) -> float:
    return math.ldexp(math.ulp(edge), min(grid.bits, 52))


def _edge(value: float, grid: Grid) -> str:
    """In the fewest digits that stand for the same number, or that lie within a sliver of a bin's edge."""
    slack = _width(value, grid) / (2 if grid.is_exact else 50)
    if value.is_integer() and abs(value) < 1e15 and grid.is_exact:
        return f"{value:,.0f}"
    spellings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return f"{next(own for own in spellings if abs(own - value) <= slack):,.15g}"


def _step(was: float, now: float) -> str:
    earlier, later = _shares(was, now)
    return f"{later} of predictions, {'up' if now >= was else 'down'} from {earlier}"


def _shares(*shares: float) -> list[str]:
    """With enough decimals to tell them from each other, and from none and all."""
    distinct = {0, 1, *shares}
    places = next(
        (own for own in range(6) if len({f"{one:.{own}%}" for one in distinct}) == len(distinct)), 6
    )
    return [f"{own:.{0 if own in (0, 1) else places}%}" for own in shares]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
