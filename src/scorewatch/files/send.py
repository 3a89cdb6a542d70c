"""Post log files to a server."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scorewatch.config import ModelSettings, same_binary_class
from scorewatch.errors import ServerError
from scorewatch.events import Kind, binary_spelling, shown
from scorewatch.files.batches import NO_TIME, Columns, FileEvents, is_given, objects, with_gaps
from scorewatch.files.checks import check_labels_meet, different_predictions
from scorewatch.files.columns.classes import implied_output
from scorewatch.files.findings import FileError, Findings, counted
from scorewatch.files.log import Log, open_log
from scorewatch.files.options import FileOptions
from scorewatch.sdk.batch import Batch
from scorewatch.sdk.transport import Transport, model_path
from scorewatch.tasks.registry import output_of, task_taking

TRAINING_VERSION = "training"
_EVENTS_A_REQUEST = 5000


class _ServerModel(msgspec.Struct):
    """What the server's settings say of how it will read a model's events."""

    model: str
    task: Any = None
    positive: str | None = None
    score_type: Any = "probability"


class _ServerReport(msgspec.Struct):
    classes: dict[str, msgspec.Raw] = {}


@dataclass
class SentCount:
    new: int = 0
    known: int = 0


SendResult = dict[Kind, SentCount]


class Destination(NamedTuple):
    """With a `reference_time`, in epoch milliseconds, the rows are training data."""

    transport: Transport
    model: str
    reference_time: int | None


def nothing_sent() -> SendResult:
    return {"predictions": SentCount(), "labels": SentCount()}


def send_files(
    sources: list[str],
    options: FileOptions,
    findings: Findings,
    to: Destination,
    *,
    is_scheduled: bool = False,
) -> SendResult:
    """With `is_scheduled`, later runs will send some of the same rows among others."""
    transport, model, reference_time = to
    listed = _server_models(transport, options, findings)
    known = next((each for each in listed or () if each.model == model), _ServerModel(model))
    _check_flags(options, known, findings)
    options = options.over(
        output_of(known.task), _classes_of(known, transport), known.positive, known.score_type
    )
    with open_log(sources, options, findings, needs_both=False, is_sent=True) as log:
        if known.positive is None and listed is not None:
            log.coding.spell_as_numbers()
        if log.labels is not log.main:
            check_labels_meet(log.main, log.labels)
        replaced = _replaced_labels(log)
        unrepeatable = _unrepeatable_rows(log) if is_scheduled else []
        sender = _Uploader(log, known, transport)
        try:
            for batch in log.batches():
                if reference_time is not None:
                    sender.post("predictions", _as_training_data(batch.predictions, reference_time))
                    continue
                if batch.labels.file != log.main.name:
                    sender.check_something_was_stored()
                predictions = batch.predictions[~np.isin(batch.predictions.rows, unrepeatable)]
                labels = batch.labels_of(sender.post("predictions", predictions))
                sender.post("labels", labels[~np.isin(labels.places, replaced)])
        except ServerError:
            if sender.stored:
                findings.note(
                    f"{sender.stored:,} events were stored. Sending again counts none of them twice."
                )
            raise
        sender.check_something_was_stored()
        log.check_refusals()
    return sender.sent


def _server_models(
    transport: Transport, options: FileOptions, findings: Findings
) -> list[_ServerModel] | None:
    """None if the token may only send events. The server then reads the classes as the file spells them."""
    try:
        return list(transport.request("GET", "/v1/models", shape=list[_ServerModel]))
    except ServerError as error:
        if error.status != 403:
            raise
        if (options.positive, options.threshold, options.score_type) != (None, None, None):
            raise FileError(
                "--positive, --threshold and --score-type are checked against the server's settings, which "
                "this token may not read: leave them out, or set SCOREWATCH_READ_TOKEN as well"
            ) from None
    findings.note("The model's settings were not checked, as this token may not read them.")
    return None


def _replaced_labels(log: Log) -> list[int]:
    """The places of the labels that a later row overrules by its place alone.

    A server cannot tell those from new corrections, so sending them again would revise its counts each time.
    """
    file = log.labels
    if not file.roles.label or file.roles.item or not file.ids_repeat:
        return []
    if different_predictions(file):  # Each label is then its own row's.
        return []
    parts = []
    for labels in (batch.labels for batch in log.readers[-1].batches()):
        keys = map(hash, zip(labels.columns["id"], labels.times.tolist(), strict=True))
        values = (hash(repr(label)) for label in labels.columns["label"].tolist())
        parts.append([np.fromiter(keys, np.int64), np.fromiter(values, np.int64), labels.places])
    keys_of, values_of, places = np.concatenate(parts, axis=1)[:, ::-1]
    _, last, group = np.unique(keys_of, return_index=True, return_inverse=True)
    if replaced := list(places[values_of != values_of[last][group]]):
        log.findings.note(f"{file.name}: a later row replaces {counted(len(replaced), 'label')}.")
    return replaced


def _unrepeatable_rows(log: Log) -> list[int]:
    """Refuses the predictions that a later run could count again, as they lack an id or a time."""
    file, time = log.main, log.main.roles.timestamp
    if not file.roles.outputs:
        return []
    if not (file.ids and time):
        what, flag = ("time", "--timestamp") if file.ids else ("id", "--id")
        raise FileError(
            f"{file.name} has predictions with no {what}, which the next run would count again: "
            f"select one, or give {flag} one of {file.table.listing()}"
        )
    lacking = f"({file.has_prediction}) AND ({file.ids.sql} IS NULL OR {time.text} IS NULL)"
    places = np.array(file.table.fetch(file.table.place, lacking), np.int64).ravel()
    rows: list[int] = file.table.row_numbers(places).tolist()
    for row in rows:
        log.findings.refuse(file.name, row, "it has no id or no time, so the next run would count it again")
    return rows


def _as_training_data(events: FileEvents, time: int) -> FileEvents:
    """Apart from live events in version and ids. With no labels, as training scores flatter a model."""
    if not len(events):
        return events
    ids = objects([f"{TRAINING_VERSION}:{id}" for id in events.columns["id"].tolist()])
    own = {"id": ids, "version": TRAINING_VERSION, "timestamp": np.full(len(events), time)}
    return events.with_columns(**own)


def _classes_of(known: _ServerModel, transport: Transport) -> list[str]:
    """They tell a class called "None" from a gap, which a file of labels alone cannot."""
    if output_of(known.task) != "scores":
        return []
    return list(transport.request("GET", model_path(known.model, "report"), shape=_ServerReport).classes)


def _check_flags(options: FileOptions, known: _ServerModel, findings: Findings) -> None:
    """A flag cannot change the server's settings, so it must agree with them."""
    section = f"for the model {shown(known.model)} in the server's configuration"
    if options.score_type not in (None, known.score_type):
        raise FileError(
            f"--score-type is {options.score_type}, but the server reads {known.score_type} scores: "
            f'set score_type = "{options.score_type}" {section}'
        )
    if options.positive and known.positive and not same_binary_class(options.positive, known.positive):
        raise FileError(
            f"--positive is {shown(options.positive)}, but it is {shown(known.positive)} {section}: "
            "leave the flag out, or send to another model"
        )
    is_probability = known.score_type == "probability"
    if options.threshold is not None and is_probability and not 0 <= options.threshold <= 1:
        raise FileError(f"--threshold {options.threshold} is no probability: give 0 to 1")
    if options.k:
        findings.note(f"--k changes nothing that is sent: set k = {list(options.k)} {section}.")


class _Uploader:
    def __init__(self, log: Log, known: _ServerModel, transport: Transport) -> None:
        self._log, self._known, self._transport = log, known, transport
        self._threshold = log.options.threshold
        self.sent, self.stored = nothing_sent(), 0

    def post(self, kind: Kind, events: FileEvents) -> FileEvents:
        """Returns the events that the server took."""
        tally, taken = self.sent[kind], np.ones(len(events), bool)
        for start in range(0, len(events), _EVENTS_A_REQUEST):
            part = events[start : start + _EVENTS_A_REQUEST]
            columns = _for_the_wire(self._decided(part.columns))
            if kind == "predictions" and not self.stored:
                self._check_task(columns)
            body = msgspec.json.encode({"columns": columns})
            receipt = self._transport.send(self._known.model, kind, Batch(len(part), body))
            self.stored += receipt.accepted
            tally.known += receipt.duplicates or 0
            tally.new += receipt.accepted - (receipt.duplicates or 0)
            for rejection in receipt.rejected:
                taken[start + rejection["index"]] = False
                self._log.findings.refuse(part.file, part.rows[rejection["index"]], rejection["reason"])
        return events[taken]

    def _decided(self, columns: Columns) -> Columns:
        """The server has its own threshold, so --threshold travels as each row's predicted class."""
        if self._threshold is not None and "tags" in columns:
            raise FileError("--threshold cannot travel with tags: set threshold for the model on the server")
        if self._threshold is None or "score" not in columns:
            return columns
        positive = self._known.positive or "1"
        other = self._known.positive and self._log.coding.negative
        negative = other or ("1" if binary_spelling(positive) is False else "0")
        scores = columns["score"].tolist()
        logged = columns.get("predicted", np.full(len(scores), None))
        decided = logged.astype(object)
        for index in np.flatnonzero(~is_given(logged)).tolist():
            if isinstance(scores[index], int | float):
                decided[index] = positive if scores[index] >= self._threshold else negative
        return columns | {"predicted": decided}

    def _check_task(self, columns: Columns) -> None:
        """A new model takes its task from its first prediction, which may look binary by chance."""
        if self._known.task:
            return
        task, implied = task_taking(self._log.coding.output), implied_output(columns, ModelSettings())
        if implied not in (None, self._log.coding.output):
            raise FileError(
                f"{self._log.main.name} is {task}, but the server would take its first rows for "
                f'{task_taking(implied or "")}: set task = "{task}" for the model '
                f"{shown(self._known.model)} in its settings"
            )

    def check_something_was_stored(self) -> None:
        if not self.stored:
            raise FileError(
                f"nothing of {self._log.main.name} was stored.{self._log.findings.first_refusal()}"
            )


def _for_the_wire(columns: Columns) -> Columns:
    def listed(column: Any) -> Any:
        if isinstance(column, dict):
            return {name: listed(values) for name, values in column.items()}
        return column.tolist() if isinstance(column, np.ndarray) else column

    if (times := columns.get("timestamp")) is not None:
        columns = columns | {"timestamp": with_gaps(times / 1000, times == NO_TIME)}
    wire: Columns = listed(columns)
    return wire
