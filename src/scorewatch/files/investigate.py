"""`explain` and `compare` on log files, through a monitor that keeps their rows in a temporary folder.

A file may have no times, or be older than a monitor tells apart. So the monitor is only told which side of
the split each row is on, and the results get the file's own times back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from scorewatch.config import Config, ModelSettings
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.timeline import DAY
from scorewatch.errors import InvalidEvent
from scorewatch.files.batches import FileEvents
from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.counting import END_OF_TIME
from scorewatch.files.evaluate import settings_for
from scorewatch.files.findings import FileError, Findings, Progress
from scorewatch.files.log import Log, open_log
from scorewatch.files.options import FileOptions
from scorewatch.monitor import Monitor
from scorewatch.results import Comparison, Explanation

_BEFORE, _AFTER = END_OF_TIME - 3 * DAY, END_OF_TIME - DAY


@dataclass
class LoadedLog:
    """`start` and `end` are in epoch milliseconds. With no `start`, the later half is the range."""

    name: str
    start: int | None
    end: int | None
    # The first and last time of the rows before `start`, and of the others.
    _times: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))

    def explain(
        self, sources: list[str], options: FileOptions, findings: Findings, progress: Progress
    ) -> Explanation:
        with self._monitor(sources, options, findings, progress, halved=self.start is None) as monitor:
            found = monitor.explain(self.name, start=_AFTER)
        (before, until), (start, end) = map(_range, self._times)
        return replace(found, start=start, end=end, reference_start=before, reference_end=until)

    def compare(
        self, a: str, b: str, sources: list[str], options: FileOptions, findings: Findings, progress: Progress
    ) -> Comparison:
        with self._monitor(sources, options, findings, progress, halved=False) as monitor:
            found = monitor.compare(self.name, a, b, start=_AFTER)
        start, end = _range(self._times[1])
        return replace(found, start=start, end=end)

    @contextmanager
    def _monitor(
        self,
        sources: list[str],
        options: FileOptions,
        findings: Findings,
        progress: Progress,
        *,
        halved: bool,
    ) -> Iterator[Monitor]:
        with open_log(sources, options, findings, needs_both=False) as log:
            if not log.main.roles.timestamp and (self.start, self.end) != (None, None):
                raise FileError(
                    f"--start and --end need times, and {log.main.name} has none: name them with --timestamp"
                )
            first_place = 0
            if halved and (middle := _middle_time(log)) is not None:
                self.start = middle
            elif halved:
                first_place = log.readers[0].event_count // 2
                findings.note(f"The first {first_place:,} rows are the reference for the others.")
            settings = replace(
                settings_for(log, ModelSettings(), options), keep_rows="7d", repeated_ids="first"
            )
            with Monitor(Config({self.name: settings}), clock=lambda: END_OF_TIME) as monitor:
                for batch in log.batches(progress):
                    kept = self._log_predictions(monitor, batch.predictions, first_place, findings)
                    self._log_labels(monitor, batch.labels_of(kept), findings)
                log.check_refusals()
                yield monitor

    def _log_predictions(
        self, monitor: Monitor, events: FileEvents, first_place: int, findings: Findings
    ) -> FileEvents:
        if (self.start, self.end) != (None, None) and len(events):
            times = events.columns["timestamp"]
            events = events[(times != NO_TIME) & (times < (self.end or np.inf))]
        if not len(events):
            return events
        columns = dict(events.columns)
        times = columns.get("timestamp", np.full(len(events), NO_TIME))
        is_after = events.places >= first_place if self.start is None else times >= self.start
        for known, own in zip(self._times, (times[~is_after], times[is_after]), strict=True):
            if len(own := own[own != NO_TIME]):
                known += [int(own.min()), int(own.max())]
        columns["timestamp"] = np.where(is_after, _AFTER, _BEFORE)
        return _logged(events, findings, monitor.log_predictions, self.name, columns.pop("id"), **columns)

    def _log_labels(self, monitor: Monitor, events: FileEvents, findings: Findings) -> None:
        if len(events):
            times = events.columns.get("timestamp", np.full(len(events), NO_TIME))
            stamps = np.where(times == NO_TIME, END_OF_TIME * 1000 - 1, times).astype("M8[ms]")
            ids, labels = events.columns["id"], events.columns["label"]
            _logged(
                events, findings, monitor.log_labels, self.name, ids, labels, timestamp=stamps, untimed=True
            )


def _logged(events: FileEvents, findings: Findings, log: Any, *arguments: Any, **columns: Any) -> FileEvents:
    """The events that a logging call took."""
    taken = np.ones(len(events), bool)
    try:
        log(*arguments, **columns)
    except InvalidEvent as error:
        if not error.rejected:
            raise
        for rejection in error.rejected:
            taken[rejection["index"]] = False
            findings.refuse(events.file, int(events.rows[rejection["index"]]), rejection["reason"])
    return events[taken]


def _middle_time(log: Log) -> int | None:
    """None unless there are times on both sides of it."""
    times = np.sort(log.main.all_times())
    return int(times[len(times) // 2]) if len(times) and times[0] < times[len(times) // 2] else None


def _range(times: list[int]) -> tuple[datetime | None, datetime | None]:
    return (as_datetime(min(times) // 1000), as_datetime(max(times) // 1000 + 1)) if times else (None, None)
