"""`explain` and `compare` on a log, through a monitor that keeps its rows in a temporary folder.

The two sides of the split may be runs of rows, or meet at any second. So each is counted under a day of its
own, and the results get the log's own times back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scorewatch.config import Config
from scorewatch.counts.scope import Query, as_datetime
from scorewatch.counts.timeline import DAY
from scorewatch.files.batches import NO_TIME, FileEvents
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.log import Log
from scorewatch.files.options import FileOptions
from scorewatch.files.playing import END_OF_TIME, log_monitor, open_model
from scorewatch.results import Comparison, Explanation
from scorewatch.service.investigation import Investigation

_BEFORE, _AFTER = END_OF_TIME - 3 * DAY, END_OF_TIME - DAY


@dataclass
class LoadedLog:
    """`start` and `end` are in epoch milliseconds. With no `start`, the later half is the range."""

    sources: list[str]
    options: FileOptions
    findings: Findings
    name: str
    start: int | None
    end: int | None
    # Without times, the place of the range's first row.
    _first_place: int = 0
    # The first and last time of the rows before `start`, and of the others.
    _times: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))

    def explain(self) -> Explanation:
        with self._loaded(halved=self.start is None) as rows:
            found = rows.explain(Query(start=_AFTER))
        (before, until), (start, end) = map(_range, self._times)
        return replace(found, start=start, end=end, reference_start=before, reference_end=until)

    def compare(self, a: str, b: str) -> Comparison:
        with self._loaded(halved=False) as rows:
            found = rows.compare(Query(start=_AFTER), a, b)
        start, end = _range(self._times[1])
        return replace(found, start=start, end=end)

    @contextmanager
    def _loaded(self, *, halved: bool) -> Iterator[Investigation]:
        opening = open_model(self.sources, self.options, self.findings, self.name, Config(), needs_both=False)
        with opening as (log, model):
            if not log.main.roles.timestamp and (self.start, self.end) != (None, None):
                raise FileError(
                    f"--start and --end need times, and {log.main.name} has none: name them with --timestamp"
                )
            if halved:
                self._halve(log)
            # With --label-value, both days must be past it.
            horizon = "1h" if self.options.label_value else "7d"
            with log_monitor(model.of_any_age(keep_rows="7d", horizon=horizon), END_OF_TIME) as monitor:
                monitor.load(log, self._dates)
                log.check_refusals()
                yield Investigation(monitor, self.name)

    def _halve(self, log: Log) -> None:
        times = np.sort(log.main.some_times())
        if len(times) and times[0] < (middle := int(times[len(times) // 2])):
            self.start = middle
        else:
            self._first_place = log.readers[0].event_count // 2
            log.findings.note(f"The first {self._first_place:,} rows are the reference for the others.")

    def _dates(self, predictions: FileEvents) -> NDArray[np.int64]:
        times = predictions.times
        is_timed = (times != NO_TIME) & (times < (self.end or np.inf))
        is_after = predictions.places >= self._first_place if self.start is None else times >= self.start
        for known, side in zip(self._times, (~is_after, is_after), strict=True):
            if len(own := times[side & is_timed]):
                known += [int(own.min()), int(own.max())]
        is_in = is_timed | ((self.start, self.end) == (None, None))
        return np.where(is_in, np.where(is_after, _AFTER, _BEFORE) * 1000, NO_TIME)


def _range(times: list[int]) -> tuple[datetime | None, datetime | None]:
    return (as_datetime(min(times) // 1000), as_datetime(max(times) // 1000 + 1)) if times else (None, None)
