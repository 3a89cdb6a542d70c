"""The runs of a scheduled job that sends a model's events. The events' own times cannot show its waits."""

import msgspec
from msgspec import Struct

from scorewatch.counts.snapshot import Snapshot
from scorewatch.events import Kind

_RUNS_KEPT = 30


class Runs(Struct, frozen=True):
    """It is storage format: add fields with defaults, and remove none."""

    # When each ended, the oldest first.
    times: tuple[float, ...] = ()
    # Of the last run, in seconds. 0 is all history.
    lookback: float = 0

    def with_run(self, time: float, lookback: float) -> bytes:
        return msgspec.msgpack.encode(Runs((*self.times, time)[-_RUNS_KEPT:], lookback))


def runs_key(kind: Kind) -> str:
    return f"runs_of_{kind}"


def runs_of(snapshot: Snapshot, kind: Kind) -> Runs:
    stored = snapshot.metadata.get(runs_key(kind))
    return Runs() if stored is None else msgspec.msgpack.decode(stored, type=Runs)
