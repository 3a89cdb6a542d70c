"""Hands out the codes of versions and slices, within the limits."""

from collections import defaultdict
from collections.abc import Container, Mapping
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.config import Limits
from scorewatch.counts.slices import Slice, Slices
from scorewatch.events import MAX_SEGMENT_NAMES, OTHER, shown
from scorewatch.intake.batches import Predictions, Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array, compact
from scorewatch.tasks.base import Rows

_NO_ROOM = -1
_KEY_MASK = 2**64 - 1
# Beside `slice`, a row has one of these for each of its marginal slices: 1 more than the code, or 0.
_MARGINAL_COLUMNS = [f"marginal{place}" for place in range(MAX_SEGMENT_NAMES + 1)]


def marginal_columns(rows: Rows) -> list[str]:
    return [name for name in _MARGINAL_COLUMNS if name in rows] if _MARGINAL_COLUMNS[0] in rows else []


class SliceRegistryState(Struct):
    slices: list[Slice | None] = []
    versions: list[str | None] = []
    # By slice code.
    last_received: list[float] = []


class _Lookup(NamedTuple):
    """How to find or make some events' slices."""

    limits: Limits
    received: float
    # A batch of revision 1 is replayed as it was counted: past limits.slices, under OTHER in every segment.
    folds_all: bool
    is_marginal: bool = False


class SliceRegistry:
    """A batch finds its slices by their keys, sums of hashes that are made a column at a time."""

    def __init__(self, state: SliceRegistryState) -> None:
        self._state = state
        self._last_received = np.array(state.last_received, np.float64)
        self._index()

    def _index(self) -> None:
        state = self._state
        self._slice_codes: dict[Slice, int] = {}
        self._codes_by_key: dict[int, int] = {}
        # By segment name, the key of each value.
        self._values: dict[str, dict[str, int]] = defaultdict(dict)
        for code, found in enumerate(state.slices):
            if found:
                self._enter(found, code)
        self._version_codes = {name: code for code, name in enumerate(state.versions) if name}
        self._free_slices = [code for code, found in enumerate(state.slices) if not found]
        self._frozen: Slices | None = None
        self.version_of_slice = Slices(tuple(state.slices), tuple(state.versions)).version_codes

    def _enter(self, found: Slice, code: int) -> None:
        key = _version_key(found.version, found.is_marginal)
        for name, value in found.segments:
            values = self._values[name]
            key += values.get(value) or values.setdefault(value, _value_key(name, value))
        self._slice_codes[found] = self._codes_by_key[key & _KEY_MASK] = code

    @property
    def slices(self) -> Slices:
        if self._frozen is None:
            self._frozen = Slices(tuple(self._state.slices), tuple(self._state.versions))
        return self._frozen

    @property
    def segment_values(self) -> Mapping[str, Container[str]]:
        """By segment, the values that are counted as themselves."""
        return self._values

    def state(self) -> SliceRegistryState:
        state = self._state
        last_received = self._last_received[: len(state.slices)].tolist()
        return SliceRegistryState(list(state.slices), list(state.versions), last_received)

    def version_name(self, code: int) -> str:
        return self._state.versions[code] or ""

    def version_codes(self, batch: Predictions, refusals: Refusals, limits: Limits) -> Array:
        """Versions past the limit are refused, not folded: two of them could then not predict one id."""
        versions = batch.version
        if not all(name in self._version_codes for name in versions.values):
            used = (versions.values[code] for code in versions.in_order_seen(refusals.kept(len(batch))))
            # Format 2 let in up to twice the limit, and its journals must lose nothing.
            room = limits.versions * (2 if batch.revision == 2 else 1) - len(self._version_codes)
            self._add_versions([name for name in used if name not in self._version_codes][: max(room, 0)])
            errors = {
                code: f"version {shown(name)} is one more than the {limits.versions:,} allowed: "
                "use one name a deployment and remove mistaken ones with delete_events, "
                "or raise limits.versions"
                for code, name in enumerate(versions.values)
                if name not in self._version_codes
            }
            refusals.add_by_code(versions.codes, "limit", errors)
        return versions.translate([self._version_codes.get(name, ABSENT) for name in versions.values])

    def _add_versions(self, new: list[str]) -> None:
        names = self._state.versions
        for name in new:
            if len(self._version_codes) == len(names):
                names.append(None)
            code = self._version_codes[name] = names.index(None)
            names[code], self._frozen = name, None

    def slice_columns(self, batch: Predictions, received: float, limits: Limits) -> Rows:
        """`slice`, and any marginal columns, for a batch that is not empty and whose versions have codes."""
        lookup = _Lookup(limits, received, folds_all=batch.revision < 2)
        codes = self._codes(batch.version, batch.segments, lookup)
        columns = {"slice": codes}
        if not (is_marginal := codes == _NO_ROOM).any():
            return columns
        lookup, versions = lookup._replace(is_marginal=True), batch.version[is_marginal]
        codes[is_marginal] = self._codes(versions, {}, lookup)
        events = np.flatnonzero(is_marginal)
        table = np.zeros((min(len(batch.segments), len(_MARGINAL_COLUMNS)), len(batch)), np.int32)
        filled = np.zeros(len(batch), np.intp)
        for name, column in sorted(batch.segments.items(), key=lambda segment: segment[0]):
            column = column[is_marginal]
            if not (has_value := column.codes != ABSENT).any():
                continue
            own, found = (
                events[has_value],
                1 + self._codes(versions[has_value], {name: column[has_value]}, lookup),
            )
            if name == OTHER or name not in self._values:
                # The names past the limit are all one segment, in which an event counts once.
                is_new = (table[:, own] != found).all(axis=0)
                own, found = own[is_new], found[is_new]
            table[filled[own], own] = found
            filled[own] += 1
        return columns | dict(zip(_MARGINAL_COLUMNS, table[: filled.max()], strict=False))

    def _codes(self, versions: Names, segments: Mapping[str, Names], lookup: _Lookup) -> Array:
        """Each event's slice, made if need be, or _NO_ROOM."""
        # Events of one kind have the same version and segments, so one of them stands for all.
        kinds = versions.codes.astype(np.int64)
        for column in segments.values():
            kinds = compact(kinds * (len(column.values) + 1) + column.codes)[1]
        one_of = np.zeros(int(kinds.max()) + 1, np.intp)
        one_of[kinds] = np.arange(len(kinds))
        keys = np.array([_version_key(name, lookup.is_marginal) for name in versions.values], np.uint64)
        keys = keys[versions.codes[one_of]]
        for name, column in segments.items():
            own = np.array([*self._value_keys(name, column.values, lookup.limits), 0], np.uint64)
            keys += own[column.codes[one_of]]
        known = map(self._codes_by_key.get, keys.tolist(), repeat(_NO_ROOM))
        codes = np.fromiter(known, np.int32, len(keys))[kinds]
        is_missing = codes == _NO_ROOM
        if is_missing.any() and not self._has_room(lookup):
            is_missing &= np.sum([column.codes != ABSENT for column in segments.values()], axis=0) < 2
        if is_missing.any():
            events = np.flatnonzero(is_missing)
            _, first, kinds = np.unique(keys[kinds[events]], return_index=True, return_inverse=True)
            order, made = np.argsort(first), np.empty(len(first), np.int32)
            are_known = all(
                value in self._values.get(name, ()) for name, own in segments.items() for value in own.values
            )
            wanted = _slices_at(events[first[order]], versions, segments, lookup.is_marginal)
            made[order] = [self._code(found, lookup, are_known) for found in wanted]
            codes[events] = made[kinds]
        used = codes[codes != _NO_ROOM]
        self._last_received[used] = np.maximum(self._last_received[used], lookup.received)
        return codes

    def _value_keys(self, name: str, values: list[str], limits: Limits) -> list[int]:
        known = self._values.get(name, {})
        folded = known.get(OTHER) if len(known) > limits.segment_values else None
        return [known.get(value) or folded or _value_key(name, value) for value in values]

    def _has_room(self, lookup: _Lookup) -> bool:
        return lookup.is_marginal or lookup.folds_all or len(self._slice_codes) < lookup.limits.slices

    def _code(self, wanted: Slice, lookup: _Lookup, values_are_known: bool) -> int:
        if not values_are_known and wanted not in self._slice_codes:
            wanted = self._within_limits(wanted, lookup.limits)
        if len(self._slice_codes) >= lookup.limits.slices and wanted not in self._slice_codes:
            if lookup.folds_all:
                wanted = Slice(wanted.version, tuple((name, OTHER) for name in sorted(self._values)))
            elif len(wanted.segments) > 1:
                return _NO_ROOM
        return self._slice_codes[wanted] if wanted in self._slice_codes else self._add(wanted)

    def _within_limits(self, wanted: Slice, limits: Limits) -> Slice:
        room_for_names = MAX_SEGMENT_NAMES - len(self._values)
        segments = {}
        for name, value in wanted.segments:
            values = self._values.get(name)
            if values is None:
                room_for_names -= 1
                if room_for_names < 0:
                    name = value = OTHER
            elif value not in values and len(values) - (OTHER in values) >= limits.segment_values:
                value = OTHER
            segments[name] = value
        return wanted._replace(segments=tuple(sorted(segments.items())))

    def _add(self, new: Slice) -> int:
        state = self._state
        if not self._free_slices:
            self._free_slices.append(len(state.slices))
            state.slices.append(None)
        code = self._free_slices.pop()
        state.slices[code], self._frozen = new, None
        if code >= len(self.version_of_slice):
            self.version_of_slice = np.pad(self.version_of_slice, (0, code + 1))
        if code >= len(self._last_received):
            self._last_received = np.pad(self._last_received, (0, code + 1))
        self.version_of_slice[code] = self._version_codes[new.version]
        self._enter(new, code)
        return code

    def forget(self, received_before: float) -> None:
        """Free the codes of the slices and versions that have nothing left in the join or the buckets."""
        is_stale = (self._last_received < received_before).tolist()
        self.free([code for code in self._slice_codes.values() if is_stale[code]])

    def free(self, codes: list[int]) -> None:
        """Free these slices' codes, and those of the versions that are left with no slice."""
        state = self._state
        if not codes:
            return
        for code in codes:
            state.slices[code] = None
        in_use = {found.version for found in state.slices if found}
        state.versions = [name if name in in_use else None for name in state.versions]
        self._index()


# The keys are never stored. Python's 64-bit hash of text is keyed afresh in each process.
@lru_cache(maxsize=1024)
def _version_key(version: str, is_marginal: bool) -> int:
    return hash(f"{is_marginal}:{version}") & _KEY_MASK


def _value_key(name: str, value: str) -> int:
    return hash(f"{len(name)}:{name}={value}") & _KEY_MASK


def _slices_at(
    events: Array, versions: Names, segments: Mapping[str, Names], is_marginal: bool
) -> list[Slice]:
    columns = []
    for name, column in sorted(segments.items(), key=lambda segment: segment[0]):
        pairs = [*((name, value) for value in column.values), None]
        columns.append([pairs[code] for code in column.codes[events].tolist()])
    return [
        Slice(versions.values[code], tuple(filter(None, pairs)), is_marginal)
        for code, *pairs in zip(versions.codes[events].tolist(), *columns, strict=True)
    ]
