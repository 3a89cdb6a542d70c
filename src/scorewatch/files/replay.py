"""Play a log in time order, each label at its own time, and keep the alarms that would have fired."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.analysis.causes import likely_causes
from scorewatch.analysis.status import ModelStatus
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.steps import Step
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.events import Kind, iso
from scorewatch.files.batches import NO_TIME, FileEvents
from scorewatch.files.checks import check_labels_meet
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.log import Log
from scorewatch.files.playing import LoggedModel, log_monitor
from scorewatch.notify.messages import ENDS
from scorewatch.results import Alarm, AlarmEvent, ModelWarning

# Each step, and the longest log that takes it. A look costs about the same however few events are new.
_STEPS = {MINUTE: 3 * HOUR, 10 * MINUTE: DAY, HOUR: 8 * DAY, 6 * HOUR: 30 * DAY, DAY: 1500 * DAY}
# A look at a long log takes longer the more it holds. So its step is a day for every so many predictions.
_LONG_LOG, _PREDICTIONS_A_DAY_OF_STEP, _MOST_DAYS = 180 * DAY, 350_000, 3
# After so many steps with no event, each wait is twice the last. One wrong date may be decades away.
_QUIET_STEPS = 32
_MOST_STEPS = 100_000
_EVENTS_A_BATCH = 100_000
# The share of the predictions, at either end, whose dates set no scale.
_STRAYS = 0.005


@dataclass
class Incident:
    """An alarm from its firing to its end."""

    # Its entries in the alarm history.
    events: list[AlarmEvent]
    # As it last read while it fired, when it knew its start and its segment best.
    alarm: Alarm
    feature: str | None = None

    @property
    def fired(self) -> AlarmEvent:
        return self.events[0]

    @property
    def ended(self) -> AlarmEvent | None:
        return self.events[-1] if self.events[-1].status in ENDS else None


@dataclass
class Replay:
    """The alarms were judged each `step` seconds, from `start` to `end`."""

    model: str
    start: datetime
    end: datetime
    step: int
    # In the order in which they fired.
    incidents: list[Incident]
    counts: dict[str, int]
    notes: list[str]
    # Those of the model at the log's end.
    warnings: list[ModelWarning]

    def to_dict(self) -> dict[str, Any]:
        events = sorted((event for own in self.incidents for event in own.events), key=lambda own: own.time)
        return {
            "model": self.model,
            "start": iso(self.start.timestamp()),
            "end": iso(self.end.timestamp()),
            "step_seconds": self.step,
            "counts": self.counts,
            "alarms": [event.to_dict() for event in events],
            "warnings": self.warnings,
            "notes": self.notes,
        }


class Recording:
    """A log's events in memory, so that it can be played once its files are closed."""

    def __init__(self, log: Log, model: LoggedModel) -> None:
        self._model = model
        self._notes: list[str] = []
        batches = list(log.batches(with_ids=not log.is_joined))
        predictions = FileEvents.joined(log.main.name, [batch.predictions for batch in batches])
        labels = FileEvents.joined(log.labels.name, [batch.labels for batch in batches])
        del batches
        is_timed = predictions.times != NO_TIME
        if untimed := np.count_nonzero(~is_timed):
            self._notes.append(f"{counted(int(untimed), 'prediction')} with no time: left out of the replay.")
        self._predictions = predictions[is_timed]
        self._labels = self._dated(labels, log) if len(labels) else labels

    def _dated(self, labels: FileEvents, log: Log) -> FileEvents:
        """A label with no time comes with its prediction. One with neither is left out."""
        times, made = labels.times.copy(), self._predictions
        if not len(untimed := np.flatnonzero(times == NO_TIME)):
            return labels
        ours, theirs = (own.columns.get("id", own.places) for own in (made, labels))
        first = dict(zip(ours[::-1].tolist(), made.times[::-1].tolist(), strict=True))
        times[untimed] = [first.get(id, NO_TIME) for id in theirs[untimed].tolist()]
        flag = "" if log.labels.roles.label_timestamp else " --label-timestamp names their times."
        self._notes.append(
            f"{counted(len(untimed), 'label')} with no time: each was played with its prediction, so a "
            f"server would have fired later, by as long as labels take.{flag}"
        )
        return labels.with_columns(timestamp=times)[times != NO_TIME]

    def replay(self, findings: Findings, step: Step | None = None) -> Replay:
        """The events of a step arrive at its end, and then the alarms are judged."""
        predictions, labels = _Feed(self._predictions), _Feed(self._labels)
        if not len(predictions.times):
            raise _nothing_played(self._predictions, findings)
        step = step or _step_for(predictions.times, labels.times)
        looks = list(_looks(np.concatenate([predictions.times, labels.times]), step))
        start, end = as_datetime(predictions.times[0] // 1000), as_datetime(looks[-1])
        feeds: dict[Kind, _Feed] = {"predictions": predictions, "labels": labels}
        watch, taken = _Watch(), {"predictions": 0, "labels": 0}
        with log_monitor(self._model, looks[0]) as monitor:
            for done, time in enumerate(looks, 1):
                monitor.time = time
                for kind, feed in feeds.items():
                    for batch in feed.before(time):
                        taken[kind] += len(monitor.play(kind, batch, findings.refuse))
                status = monitor.evaluator.evaluate(monitor.name)
                watch.note(status, monitor.evaluator.alarm_log.events(status.snapshot))
                findings.progress("Replaying", done, len(looks))
        if not taken["predictions"]:
            raise _nothing_played(self._predictions, findings)
        # Labels go on after a log's last prediction, and that is no stall of either.
        last = predictions.times[-1] / 1000
        incidents = [
            own
            for own in watch.incidents()
            if own.alarm.kind not in (LABELS_STALLED, PREDICTIONS_STALLED)
            or own.alarm.since.timestamp() < last
        ]
        return Replay(
            monitor.name, start, end, step.seconds, incidents, taken, [*self._notes], [*status.warnings]
        )


def check_has_times(log: Log) -> None:
    if not log.main.roles.timestamp:
        raise FileError(
            f"a replay needs times, and {log.main.name} has no column of them by a usual name: give "
            f"--timestamp one of {log.main.table.listing()}"
        )


def replay_log(log: Log, model: LoggedModel, step: Step | None, recording: Recording | None) -> Replay:
    """`recording` is the log's, if it is at hand."""
    if not recording and not log.is_joined:
        check_labels_meet(log.main, log.labels, must=True)
    found = (recording or Recording(log, model)).replay(log.findings, step)
    log.check_refusals()
    found.warnings, found.counts["refused"] = log.findings.warnings_over(found.warnings), log.findings.refused
    return found


def _nothing_played(predictions: FileEvents, findings: Findings) -> FileError:
    return FileError(
        f"no row of {predictions.file} has a usable prediction with a time.{findings.first_refusal()}"
    )


class _Feed:
    """Hands out events in time order. Of equal times, the upper row comes first."""

    def __init__(self, events: FileEvents) -> None:
        self._events, self._order, self._done = events, np.argsort(events.times, kind="stable"), 0
        self.times = events.times[self._order]

    def before(self, second: int) -> Iterator[FileEvents]:
        first, self._done = self._done, int(self.times.searchsorted(second * 1000))
        for start in range(first, self._done, _EVENTS_A_BATCH):
            yield self._events[self._order[start : min(start + _EVENTS_A_BATCH, self._done)]]


def _step_for(predictions: NDArray[np.int64], labels: NDArray[np.int64]) -> Step:
    """By the log's length, but no finer than its times: a log of bare dates would stall each night."""
    first, last = np.quantile(predictions, [_STRAYS, 1 - _STRAYS])
    last = max(last, np.quantile(labels, 0.9)) if len(labels) else last
    grain = max(int(np.gcd.reduce(np.diff(times), initial=0)) for times in (predictions, labels)) // 1000
    fitting = next((step for step, longest in _STEPS.items() if last - first <= longest * 1000), 7 * DAY)
    if last - first > _LONG_LOG * 1000:
        fitting = max(fitting, min(len(predictions) // _PREDICTIONS_A_DAY_OF_STEP + 1, _MOST_DAYS) * DAY)
    return Step(max([fitting, *(step for step in (*_STEPS, 7 * DAY) if step <= grain)]))


def _looks(times: NDArray[np.int64], step: Step) -> Iterator[int]:
    """The ends of the steps, from the first event's to the last one's."""
    ends = (np.unique(step.fixed_start(times // 1000)) + step.seconds).tolist()
    if len(ends) > _MOST_STEPS:
        raise FileError(f"--step makes over {_MOST_STEPS:,} steps of this log: choose a longer one")
    for end, following in zip(ends, [*ends[1:], ends[-1] + 1], strict=True):
        quiet = 0
        while (time := end + quiet * step.seconds) < following:
            yield time
            quiet += 1 if quiet < _QUIET_STEPS else quiet


class _Watch:
    """Gathers each alarm's life, as a model keeps its history only for its retention."""

    def __init__(self) -> None:
        self._by_id: dict[str, Incident] = {}
        # Of each alarm that fires, the counts at its first look and at its last.
        self._seen: dict[str, tuple[Snapshot, Snapshot]] = {}

    def note(self, status: ModelStatus, history: tuple[AlarmEvent, ...]) -> None:
        snapshot = status.snapshot
        for event in (event for event in history if event.time.timestamp() == snapshot.now):
            self._by_id.setdefault(event.alarm.id, Incident([], event.alarm)).events.append(event)
        for alarm in status.firing:
            self._by_id[alarm.id].alarm = alarm
            self._seen[alarm.id] = self._seen.get(alarm.id, [snapshot])[0], snapshot
        self._name_features(self._seen.keys() - {alarm.id for alarm in status.firing})

    def _name_features(self, ids: set[str]) -> None:
        for id in ids:
            incident, (first, last) = self._by_id[id], self._seen.pop(id)
            incident.feature = _feature(last, incident.alarm) or _feature(first, incident.fired.alarm)

    def incidents(self) -> list[Incident]:
        self._name_features(set(self._seen))
        return list(self._by_id.values())


def _feature(snapshot: Snapshot, alarm: Alarm) -> str | None:
    """The one that an alarm is about, or its likeliest cause."""
    if alarm.feature is not None or alarm.kind in (LABELS_STALLED, PREDICTIONS_STALLED):
        return alarm.feature
    return next(iter(likely_causes(snapshot, alarm.version, alarm.since.timestamp())), None)
