"""Hands out the codes of versions and slices, within the limits."""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from scorewatch.config import Limits
from scorewatch.counts.slices import Slice, Slices
from scorewatch.events import MAX_SEGMENT_NAMES, OTHER, shown
from scorewatch.intake.batches import ABSENT, Names, Predictions, Refusals
from scorewatch.stats.arrays import Array, compact


class SliceRegistryState(Struct):
    slices: list[Slice | None] = []
    versions: list[str | None] = []
    # By slice code.
    last_received: list[float] = []


class SliceRegistry:
    def __init__(self, state: SliceRegistryState) -> None:
        self._state = state
        self._index()

    def _index(self) -> None:
        state = self._state
        self._slice_codes = {found: code for code, found in enumerate(state.slices) if found}
        self._version_codes = {name: code for code, name in enumerate(state.versions) if name}
        self._free_slices = [code for code, found in enumerate(state.slices) if not found]
        self._values: dict[str, set[str]] = defaultdict(set)
        for found in self._slice_codes:
            self._note_values(found)
        self._frozen: Slices | None = None
        self.version_of_slice = Slices(tuple(state.slices), tuple(state.versions)).version_codes

    def _note_values(self, found: Slice) -> None:
        for name, value in found.segments:
            self._values[name].add(value)

    @property
    def slices(self) -> Slices:
        if self._frozen is None:
            self._frozen = Slices(tuple(self._state.slices), tuple(self._state.versions))
        return self._frozen

    def state(self) -> SliceRegistryState:
        state = self._state
        return SliceRegistryState(list(state.slices), list(state.versions), list(state.last_received))

    def version_name(self, code: int) -> str:
        return self._state.versions[code] or ""

    def version_codes(self, versions: Names, refusals: Refusals, limits: Limits) -> Array:
        """Versions past the limit are refused, not folded: two of them could then not predict one id."""
        names = self._state.versions
        errors = {}
        if not all(name in self._version_codes for name in versions.values):
            for position in versions.in_order_seen(refusals.kept(len(versions.codes))):
                if (name := versions.values[position]) in self._version_codes:
                    continue
                if len(self._version_codes) >= limits.versions:
                    errors[position] = (
                        f"version {shown(name)} is one more than the {limits.versions:,} allowed: "
                        "use one name a deployment, or raise limits.versions"
                    )
                    continue
                if len(self._version_codes) == len(names):
                    names.append(None)
                code = self._version_codes[name] = names.index(None)
                names[code], self._frozen = name, None
        refusals.add_by_code(versions.codes, "limit", errors)
        return versions.translate([self._version_codes.get(name, ABSENT) for name in versions.values])

    def slice_codes(self, batch: Predictions, received: float, limits: Limits) -> Array:
        """For a batch that is not empty, and whose versions have codes."""
        _, combinations = compact(batch.version.codes.astype(np.int64))
        for column in batch.segments.values():
            _, combinations = compact(combinations * (len(column.values) + 1) + column.codes + 1)
        examples = np.empty(combinations.max() + 1, np.intp)
        examples[combinations[::-1]] = np.arange(len(batch))[::-1]
        order = np.argsort(examples)
        first_events = examples[order]
        versions = [batch.version.values[code] for code in batch.version.codes[first_events].tolist()]
        pairs = [
            [
                None if code == ABSENT else (name, column.values[code])
                for code in column.codes[first_events].tolist()
            ]
            for name, column in sorted(batch.segments.items(), key=lambda segment: segment[0])
        ]
        codes = np.empty(len(examples), np.int32)
        codes[order] = [
            self._code(Slice(version, tuple(filter(None, segments))), received, limits)
            for version, *segments in zip(versions, *pairs, strict=True)
        ]
        return codes[combinations]

    def _code(self, wanted: Slice, received: float, limits: Limits) -> int:
        code = self._slice_codes.get(wanted)
        if code is None:
            wanted = self._within_limits(wanted, limits)
            code = self._slice_codes.get(wanted)
        if code is None:
            code = self._add(wanted)
        self._state.last_received[code] = max(self._state.last_received[code], received)
        return code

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
        fitted = Slice(wanted.version, tuple(sorted(segments.items())))
        if fitted in self._slice_codes or len(self._slice_codes) < limits.slices:
            return fitted
        # One last slice a version, however many sets of segment names there are.
        return Slice(wanted.version, tuple((name, OTHER) for name in sorted(self._values)))

    def _add(self, new: Slice) -> int:
        state = self._state
        if not self._free_slices:
            self._free_slices.append(len(state.slices))
            state.slices.append(None)
            state.last_received.append(0)
        code = self._slice_codes[new] = self._free_slices.pop()
        state.slices[code], self._frozen = new, None
        if code >= len(self.version_of_slice):
            self.version_of_slice = np.pad(self.version_of_slice, (0, code + 1))
        self.version_of_slice[code] = self._version_codes[new.version]
        self._note_values(new)
        return code

    def forget(self, received_before: float) -> None:
        """Free the codes of the slices and versions that have nothing left in the join or the buckets."""
        received = self._state.last_received
        self.free([code for code in self._slice_codes.values() if received[code] < received_before])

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
