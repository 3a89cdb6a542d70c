"""Refuses a batch that would not fit in memory. Once journalled, it would be met again at every start."""

import math

from scorewatch.errors import Overloaded, TooLarge
from scorewatch.intake.batches import Labels, Predictions
from scorewatch.machine import free_memory

# At most, while a batch is stored and counted. A prediction with features may need a bucket of its own.
_BYTES_AN_EVENT, _BYTES_A_FEATURE_VALUE, _BYTES_A_FEATURE_BUCKET, _BYTES_A_SCORE = 400, 48, 2_000, 100
# Left for reports and checkpoints.
_SPARE_BYTES = 64 * 2**20
# The system is asked again once batches of this size, and of this share of the room, have been let in.
_BYTES_BETWEEN_LOOKS, _SHARE_BETWEEN_LOOKS = 16 * 2**20, 1 / 32


class MemoryGate:
    """Not safe across threads."""

    def __init__(self) -> None:
        self._allowance = 0

    def admit(self, batch: Predictions | Labels, promised: int) -> int:
        """Returns the bytes that it needs. `promised` are those of batches that are not yet counted."""
        needed = bytes_needed(batch)
        if needed > self._allowance:
            room = free_memory() - _SPARE_BYTES - promised
            if needed > room:
                raise _refusal(needed, room, len(batch))
            self._allowance = min(room, needed + max(_BYTES_BETWEEN_LOOKS, int(room * _SHARE_BETWEEN_LOOKS)))
        self._allowance -= needed
        return needed


def _refusal(needed: int, room: int, events: int) -> TooLarge | Overloaded:
    free = max(room, 0) // 10**6
    cause = f"the batch needs {math.ceil(needed / 1e6):,} MB of memory, and {free:,} MB are to spare"
    if room >= _BYTES_BETWEEN_LOOKS and events > 1:
        return TooLarge(f"{cause}: send the events in smaller batches, or give the server more memory")
    return Overloaded(f"{cause}: give the server more memory, or delete a model, and send this again")


def bytes_needed(batch: Predictions | Labels) -> int:
    needed = len(batch) * _BYTES_AN_EVENT
    if isinstance(batch, Predictions) and len(batch):
        needed += sum(len(own.scores) for own in batch.score_lists) * _BYTES_A_SCORE
        if batch.features:
            minutes = int(batch.times.max() - batch.times.min()) // 60_000 + 2
            buckets = min(len(batch), minutes * len(batch.version.values))
            needed += batch.features.cell_count * _BYTES_A_FEATURE_VALUE + buckets * _BYTES_A_FEATURE_BUCKET
    return needed
