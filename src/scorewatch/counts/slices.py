"""A slice is a version with one value for each segment. Counts are kept by slice code.

Past `limits.slices`, a new combination of values gets no slice. Its predictions are counted in *marginal*
slices, of one segment each, and taken off again in the version's marginal slice that has no segment:

    country=DE, device=app, plan=free  ->  +1 (country=DE), +1 (device=app), +1 (plan=free), -2 ()

So a sum over a version, or over one value of one segment, is exact. Only a filter on two segments misses
them. Readers need know none of this, as long as they add counts up: a single slice's may be negative.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array

LEFT_OUT = -1


class Slice(NamedTuple):
    version: str
    # Sorted by name. An event without a segment has no pair for it.
    segments: tuple[tuple[str, str], ...]
    is_marginal: bool = False


@dataclass(frozen=True, eq=False)
class Slices:
    """A model's slices and versions by code; None marks a code that is free."""

    slices: tuple[Slice | None, ...] = ()
    version_names: tuple[str | None, ...] = ()

    def __len__(self) -> int:
        return len(self.slices)

    @cached_property
    def version_codes(self) -> Array:
        """Each slice's position in `version_names`, or LEFT_OUT for a free code."""
        code_of = {name: code for code, name in enumerate(self.version_names)}
        return np.array([code_of[found.version] if found else LEFT_OUT for found in self.slices], np.int64)

    @cached_property
    def is_marginal(self) -> Array:
        return np.array([bool(found and found.is_marginal) for found in self.slices], bool)

    @cached_property
    def _segment_columns(self) -> dict[str, tuple[list[str], Array]]:
        members: dict[str, dict[int, str]] = {}
        for code, found in enumerate(self.slices):
            for name, value in found.segments if found else ():
                members.setdefault(name, {})[code] = value
        columns = {}
        for name, value_of in sorted(members.items()):
            position = {value: place for place, value in enumerate(sorted(set(value_of.values())))}
            groups = np.full(len(self), LEFT_OUT)
            groups[list(value_of)] = [position[value] for value in value_of.values()]
            columns[name] = (list(position), groups)
        return columns

    @property
    def segment_names(self) -> list[str]:
        return list(self._segment_columns)

    def by_segment(self, name: str) -> tuple[list[str], Array]:
        """A segment's sorted values, and each slice's position among them; LEFT_OUT if it has none."""
        return self._segment_columns.get(name) or ([], np.full(len(self), LEFT_OUT))

    def matching(self, version: str | None = None, segments: Mapping[str, str] | None = None) -> Array:
        """A mask of the slices with this version and these segment values."""
        mask: Array = self.version_codes != LEFT_OUT
        if version is not None:
            known = version in self.version_names
            mask &= self.version_codes == self.version_names.index(version) if known else False
        for name, value in (segments or {}).items():
            values, groups = self.by_segment(name)
            mask &= groups == values.index(value) if value in values else False
        return mask
