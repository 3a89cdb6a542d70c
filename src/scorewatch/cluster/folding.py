"""Applies the limits on segment values and slices to all shards together, keeping the largest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from scorewatch.config import Limits
from scorewatch.counts.slices import Slice
from scorewatch.events import OTHER

_Named = TypeVar("_Named", str, Slice)


def fitted_slices(
    shards: Sequence[Sequence[Slice]], limits: Limits, sizes: Callable[[], Counter[Slice]]
) -> dict[Slice, Slice]:
    """Maps each slice to itself, or to the one it is folded into. `sizes` counts their predictions."""
    values_by_shard = list(map(_segment_values, shards))
    values = _segment_values([found for own in shards for found in own])
    fitted = {found: found for own in shards for found in own}
    crowded = [name for name, own in values.items() if OTHER in own or len(own) > limits.segment_values]
    if not crowded and len(fitted) <= limits.slices:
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
    fitted_sizes = Counter[Slice]()
    for found in fitted:
        segments = tuple((name, value if value in values[name] else OTHER) for name, value in found.segments)
        fitted[found] = Slice(found.version, segments)
        fitted_sizes[fitted[found]] += size_of[found]
    kept = _largest(fitted_sizes, limits.slices)
    rest = tuple((name, OTHER) for name in sorted(values))
    return {found: own if own in kept else Slice(own.version, rest) for found, own in fitted.items()}


def _segment_values(slices: Sequence[Slice]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for found in slices:
        for name, value in found.segments:
            values[name].add(value)
    return dict(values)


def _largest(sizes: Counter[_Named], count: int) -> set[_Named]:
    # By powers of two, then by name, so that the choice does not change with each event.
    return set(sorted(sizes, key=lambda name: (-sizes[name].bit_length(), name))[:count])
