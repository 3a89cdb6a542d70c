"""Applies the limit on a segment's values to all shards together, keeping the largest.

The limit on slices is each shard's own. Its marginal slices add up like any others.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from scorewatch.config import Limits
from scorewatch.counts.slices import Slice
from scorewatch.events import OTHER


def fitted_slices(
    shards: Sequence[Sequence[Slice]], limits: Limits, sizes: Callable[[], Counter[Slice]]
) -> dict[Slice, Slice]:
    """Maps each slice to itself, or to the one it is folded into. `sizes` counts their predictions."""
    values_by_shard = list(map(_segment_values, shards))
    values = _segment_values([found for own in shards for found in own])
    fitted = {found: found for own in shards for found in own}
    crowded = [name for name, own in values.items() if OTHER in own or len(own) > limits.segment_values]
    if not crowded:
        return fitted
    size_of = sizes()
    for name in crowded:
        # A shard that had to fold may have put there any value that it does not list.
        folding = [own[name] for own in values_by_shard if OTHER in own.get(name, ())]
        value_sizes = Counter(dict.fromkeys(values[name].intersection(*folding) - {OTHER}, 0))
        for found, size in size_of.items():
            if (value := dict(found.segments).get(name, OTHER)) in value_sizes:
                value_sizes[value] += size
        values[name] = _largest(value_sizes, limits.segment_values)
    for found in fitted:
        segments = tuple((name, value if value in values[name] else OTHER) for name, value in found.segments)
        fitted[found] = found._replace(segments=segments)
    return fitted


def _segment_values(slices: Sequence[Slice]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for found in slices:
        for name, value in found.segments:
            values[name].add(value)
    return dict(values)


def _largest(sizes: Counter[str], count: int) -> set[str]:
    # By powers of two, then by name, so that the choice does not change with each event.
    return set(sorted(sizes, key=lambda name: (-sizes[name].bit_length(), name))[:count])
