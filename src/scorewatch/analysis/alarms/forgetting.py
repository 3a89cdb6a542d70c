"""Taking out of the alarms' state what rests on predictions that no longer count."""

import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scorewatch.analysis.alarms.changes import Signal
from scorewatch.analysis.alarms.kinds import PREDICTIONS_STALLED
from scorewatch.analysis.alarms.state import AlarmState, Firing
from scorewatch.counts.snapshot import Snapshot


def without_versions(state: AlarmState, versions: Collection[str]) -> AlarmState:
    if not versions:
        return state
    return replace(
        state,
        firing=[own for own in state.firing if own.subject.version not in versions],
        episodes=[own for own in state.episodes if own.subject.version not in versions],
        acceptances=[own for own in state.acceptances if own.subject.version not in versions],
        retired={version: time for version, time in state.retired.items() if version not in versions},
    )


class Forgetting:
    """The effect of a deletion, given a model's snapshots from before and after it."""

    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self._before, self._after = before, after
        self._gone = before.feed.versions.keys() - after.feed.versions.keys()

    def alarms(self, state: AlarmState) -> AlarmState:
        """An alarm that loses its evidence is judged anew, and fires again at once if it still should."""
        state = without_versions(state, self._gone)
        return replace(
            state,
            firing=[own for own in state.firing if not self._lost_evidence(own)],
            episodes=[x for x in state.episodes if not self._lost_most(x.subject.version, x.start, x.end)],
            acceptances=[
                x for x in state.acceptances if not self._lost_most(x.subject.version, x.level_since, x.until)
            ],
        )

    def change_points(self, signals: Sequence[Signal], start: float, end: float) -> list[Signal]:
        kept = []
        for signal in signals:
            if signal.version in self._gone:
                continue
            if self._predictions(signal.version, 0, math.inf, self._after) < self._predictions(
                signal.version, 0, math.inf, self._before
            ):
                # One at the range's end marks the return from the level that was deleted.
                points = [point for point in signal.points if not start <= point.time.timestamp() <= end]
                signal = replace(signal, points=points)
            kept.append(signal)
        return kept

    def _lost_evidence(self, firing: Firing) -> bool:
        version = firing.subject.version
        if firing.subject.kind == PREDICTIONS_STALLED:
            return not self._after.feed.versions
        reference = firing.compared_with or version, firing.reference_from or 0, firing.since
        return self._lost_most(version, firing.since, math.inf) or self._lost_most(*reference)

    def _lost_most(self, version: str | None, start: float, end: float) -> bool:
        before, after = (self._predictions(version, start, end, own) for own in (self._before, self._after))
        return before > 0 and 2 * after <= before

    @staticmethod
    def _predictions(version: str | None, start: float, end: float, snapshot: Snapshot) -> int:
        buckets = snapshot.between(snapshot.timeline.floor(start), end)
        return (
            snapshot.sums(buckets, snapshot.slices.matching(version)).totals().event_counts()["predictions"]
        )
