"""The one way from a log to counts: a monitor in memory takes its events, as a server takes requests."""

import dataclasses
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scorewatch.config import Config, Limits, ModelSettings, load_config
from scorewatch.engine.records import ClientDrops
from scorewatch.errors import ConfigError
from scorewatch.events import Kind
from scorewatch.events.times import LATEST_MILLISECONDS
from scorewatch.files.batches import NO_TIME, FileEvents
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.log import Log, open_log
from scorewatch.files.options import FileOptions
from scorewatch.intake.batches import Refusals
from scorewatch.intake.parse import parse
from scorewatch.intake.table import table_of
from scorewatch.service.base import ingest_record
from scorewatch.service.local import LocalService
from scorewatch.tasks.registry import output_of, task_taking

FOREVER = "73000d"
# Seen from here, no event is ahead of its time.
END_OF_TIME = LATEST_MILLISECONDS // 1000
# Gives the time under which each prediction is counted, in epoch milliseconds. NO_TIME leaves it out.
Dating = Callable[[FileEvents], NDArray[np.int64]]


class LoggedModel(NamedTuple):
    """`settings` have what the flags and the log's columns say."""

    name: str
    settings: ModelSettings
    limits: Limits

    def of_any_age(self, **more: Any) -> "LoggedModel":
        """For a log that is loaded at one moment: no event is too old, and no label too late."""
        # `check_unique` has stopped if more than a few ids repeat.
        repeats = self.settings.repeated_ids or "first"
        given = {"horizon": FOREVER, "retention": FOREVER, "repeated_ids": repeats, "reference": None}
        return self._replace(settings=replace(self.settings, **given | more))


@contextmanager
def open_model(
    sources: list[Any],
    options: FileOptions,
    findings: Findings,
    name: str,
    config: Config,
    *,
    needs_both: bool = True,
) -> Iterator[tuple[Log, LoggedModel]]:
    """As `open_log`. The options override the model's settings."""
    settings = config.model(name)
    output = output_of(settings.declared_task)
    options = options.over(output, settings.classes or (), settings.positive, settings.score_type)
    options = dataclasses.replace(options, has_repeat_rule=settings.repeated_ids is not None)
    if options.label_value and not options.positive and output in (None, "score"):
        options = options.with_listed_class_positive()
    with open_log(sources, options, findings, needs_both=needs_both) as log:
        ids, table = log.labels.ids, log.labels.table
        if ids and options.label_value and not table.count(f"{ids.sql} IS NOT NULL"):
            raise FileError(f"{table.name} lists no id, as column {ids.column} is empty: check its export")
        yield log, LoggedModel(name, _settings_for(log, settings), config.limits)


def _settings_for(log: Log, settings: ModelSettings) -> ModelSettings:
    coding, options = log.coding, log.options
    task = settings.declared_task if options.output == coding.output else task_taking(coding.output)
    given = msgspec.to_builtins(settings) | {"task": task, "reference": None, "keep_rows": None}
    flags = {"positive": coding.positive, "threshold": options.threshold, "score_type": options.score_type}
    given |= {name: value for name, value in (flags | {"k": options.k or None}).items() if value is not None}
    if options.label_value and settings.missing_label is None:
        given["missing_label"] = coding.other_than(options.label_value)
    elif coding.positive and coding.negative and not settings.classes and settings.missing_label is None:
        given["classes"] = [coding.negative, coding.positive]
    try:
        return replace(load_config({"models": {"file": given}}).model("file"), reference=settings.reference)
    except ConfigError as error:
        raise ConfigError(str(error).removeprefix("in models.file").lstrip(",: ")) from None


class LogMonitor(LocalService):
    """Of one model. Its clock stands at `time`, and it tells no one of its alarms."""

    def __init__(self, model: LoggedModel, time: int) -> None:
        self.name, self.time = model.name, time
        super().__init__(Config({model.name: model.settings}, model.limits), None, lambda: self.time)

    def keep_periods_apart(self, seconds: int) -> None:
        """No bucket will straddle two periods of this length, however old they are."""
        # The engine makes a model for its first record.
        self._submit([ClientDrops(self.name, "", 0)])
        self._engine.models[self.name].keep_periods_apart(seconds)

    def load(self, log: Log, dating: Dating | None = None) -> None:
        """All of a log, in the order of its rows. With `dating`, labels' times only settle which stands."""
        keeps_rows = self._rows.wants_ids(self.name)
        for batch in log.batches(with_ids=keeps_rows or not log.is_joined):
            predictions, labels = batch.predictions, batch.labels
            if dating and len(predictions):
                times = dating(predictions)
                predictions = predictions.with_columns(timestamp=times)[times != NO_TIME]
            labels = batch.labels_of(self.play("predictions", predictions, log.findings.refuse))
            self.play("labels", labels.with_columns(untimed=True) if dating else labels, log.findings.refuse)
            if log.is_joined and not keeps_rows and (model := self._engine.models.get(self.name)):
                # No later row has one of these ids, so the join need not grow with the file.
                model.join.clear()
                if model.counters:
                    # So that the next block still waits to be counted when its labels come.
                    model.counters.outcomes.flush()

    def play(self, kind: Kind, events: FileEvents, refuse: Callable[[str, int, str], None]) -> FileEvents:
        """Returns the events that were taken. `refuse` hears the file, row and reason of each other."""

        def without(events: FileEvents, refusals: Refusals) -> FileEvents:
            for position, refusal in refusals.items():
                refuse(events.file, int(events.rows[position]), refusal.reason)
            return events[refusals.kept(len(events))]

        if not len(events):
            return events
        # As on a server, a label with no time has that of its arrival. A prediction with none is old.
        times = np.where(
            events.times == NO_TIME, self.time * 1000 - 1 if kind == "labels" else 0, events.times
        )
        table = table_of(kind, {"id": events.places} | events.columns | {"timestamp": times.view("M8[ms]")})
        if "id" not in events.columns:
            del table.columns["id"]
        self._rows.check_room(self.name)
        parsed = parse(kind, table, self.time, keep_ids=self._rows.wants_ids(self.name))
        events = without(events, parsed.refusals)
        if "id" not in events.columns:
            # A row's place joins its label to it, and is quicker than an id to hash and to sort.
            parsed.batch.id_high = events.places.astype(np.uint64) | np.uint64(1 << 63)
        with self._locked():
            (outcome,) = self._submit([ingest_record(self.name, self.time, parsed)])
        assert outcome
        return without(events, outcome.refusals)


@contextmanager
def log_monitor(model: LoggedModel, time: int) -> Iterator[LogMonitor]:
    """Meanwhile this thread logs nothing, so that an old alarm cannot pass for a present one."""
    logger, thread = logging.getLogger("scorewatch"), threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    monitor = LogMonitor(model, time)
    logger.addFilter(is_of_another_thread)
    try:
        yield monitor
    finally:
        logger.removeFilter(is_of_another_thread)
        monitor.close()
