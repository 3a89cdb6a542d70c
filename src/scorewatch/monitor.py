"""The whole monitor, in process."""

import os
import time
import weakref
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from prometheus_client.registry import Collector

from scorewatch.analysis.reports.report import curves_of, full_report
from scorewatch.analysis.reports.summary import summary_of
from scorewatch.config import ConfigSource, load_config
from scorewatch.counts.scope import read_query
from scorewatch.errors import InvalidEvent, InvalidQuery, Rejection, ScorewatchError
from scorewatch.events import BadValue, Kind, model_name
from scorewatch.intake.table import Events, table_of
from scorewatch.results import Alarm, AlarmEvent, Curves, History, Models, Report
from scorewatch.service.base import Submission
from scorewatch.service.investigation import InvestigationCalls
from scorewatch.service.local import LocalService

Time = float | str | datetime


class Monitor(InvestigationCalls):
    """The engine that the server runs, with the methods of a Client. It is safe across threads.

    `config` is a TOML file or a dict of the same shape. With no `data_dir`, all is kept in memory.
    A logging call returns once its good events are stored, and then raises InvalidEvent for the others.

    >>> with Monitor() as monitor:
    ...     monitor.log_predictions("fraud", ["a", "b"], score=[0.9, 0.2])
    ...     monitor.log_labels("fraud", ["a", "b"], [1, 1])
    ...     monitor.report("fraud").metrics["recall"].value
    0.5
    """

    def __init__(
        self,
        config: ConfigSource = None,
        data_dir: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        settings = load_config(config)
        self._service = LocalService(settings, None if data_dir is None else Path(data_dir), clock)
        # Or the background would go on judging a monitor that was dropped unclosed, and keep its memory.
        weakref.finalize(self, self._service.rounds.ask_to_stop)
        if settings.notify:
            self._service.rounds.start()

    def log_prediction(
        self,
        model: str,
        id: Any,
        *,
        score: Any = None,
        scores: Any = None,
        predicted: Any = None,
        ranking: Any = None,
        value: Any = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
        features: Mapping[str, Any] | None = None,
        timestamp: Time | None = None,
    ) -> None:
        """Log one prediction: any of `score`, `scores` (by class), `predicted`, `ranking` and `value`."""
        outputs = _given(score=score, scores=scores, predicted=predicted, ranking=ranking, value=value)
        context = _given(version=version, segments=segments, features=features, timestamp=timestamp)
        self._log(model, "predictions", [{"id": id, **outputs, **context}])

    def log_label(self, model: str, id: Any, label: Any, *, timestamp: Time | None = None) -> None:
        """Log the truth for one id, before or after its prediction. A later one corrects it."""
        self._log(model, "labels", [_given(id=id, label=label, timestamp=timestamp)])

    def log_predictions(
        self,
        model: str,
        ids: Any,
        *,
        score: Any = None,
        scores: Any = None,
        classes: Any = None,
        predicted: Any = None,
        ranking: Any = None,
        value: Any = None,
        version: Any = None,
        segments: Any = None,
        features: Any = None,
        timestamp: Any = None,
    ) -> None:
        """Log columns: lists, arrays, or pandas or polars series. One value stands for a whole column."""
        outputs = _given(score=score, scores=scores, predicted=predicted, ranking=ranking, value=value)
        context = _given(version=version, segments=segments, features=features, timestamp=timestamp)
        self._log(model, "predictions", {"id": ids, "classes": classes, **outputs, **context})

    def log_labels(
        self, model: str, ids: Any, labels: Any, *, timestamp: Any = None, untimed: bool = False
    ) -> None:
        """Log columns of labels. `untimed` says that their times tell nothing of how late labels come."""
        self._log(model, "labels", _given(id=ids, label=labels, timestamp=timestamp, untimed=untimed or None))

    def _log(self, model: str, kind: Kind, events: Events) -> None:
        name, table = _model(model, InvalidEvent), table_of(kind, events)
        rejected: list[Rejection] = []
        offset = 0
        for part in table.parts():
            (receipt,) = self._service.ingest([Submission(name, kind, part)])
            if isinstance(receipt, ScorewatchError):
                stored = f" The first {offset:,} {kind} were handled." if offset else ""
                raise type(receipt)(f"{receipt}.{stored}")
            rejected += [
                {"index": offset + one["index"], "reason": one["reason"]} for one in receipt.rejected
            ]
            offset += part.length
        if rejected:
            first = rejected[0]
            summary = (
                f"{len(rejected):,} of {table.length:,} {kind} were refused, and any others stored. "
                f"The first, at index {first['index']}: "
            )
            raise InvalidEvent((summary if table.length > 1 else "") + first["reason"], rejected)

    def flush(self, timeout: float | None = None) -> bool:
        """Always True: nothing waits, as each logging call stores its own events."""
        return True

    def report(
        self,
        model: str,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> Report:
        """With no range it covers all that is retained; with no version it pools them."""
        query = read_query(window, start, end, version, segments)
        return full_report(self._service.snapshot(_model(model, InvalidQuery)), query)

    def alarms(self, model: str | None = None) -> list[Alarm]:
        """The alarms that fire, judged on all that was logged up to this call."""
        return self._service.alarms(None if model is None else _model(model, InvalidQuery))

    def accept_alarms(
        self, model: str, *, version: str | None = None, kind: str | None = None, retire: bool = False
    ) -> list[Alarm]:
        """Take the present level as the reference, or retire a version. Returns the alarms that cleared."""
        return self._service.actions.accept(_model(model, InvalidQuery), version, kind, retire)

    def acknowledge(
        self,
        model: str,
        *,
        version: Any = None,
        kind: str | None = None,
        until: Time | timedelta | None = None,
        note: str | None = None,
    ) -> list[Alarm]:
        """Stop the paging for alarms that fire, until they worsen or `until`: a time, or such as "4h".

        They stay listed, and their references do not move. Returns those that were acknowledged.
        """
        name, version = _model(model, InvalidQuery), read_query(version=version).version
        return self._service.actions.acknowledge(name, version, kind, until, note)

    def alarm_history(self, model: str | None = None) -> list[AlarmEvent]:
        """Each firing, worsening, acknowledgement, acceptance and end that was seen, the oldest first."""
        return self._service.alarm_history(None if model is None else _model(model, InvalidQuery))

    def models(self) -> Models:
        """Every model that has had an event or is configured."""
        return Models(map(summary_of, self._service.snapshots()))

    def history(
        self,
        model: str,
        *,
        step: str | timedelta | None = None,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> History:
        """Metrics by prediction time, with a point for each `step`, such as "1d".

        >>> monitor = Monitor()
        >>> monitor.log_predictions("fraud", [1, 2], score=[0.9, 0.2])
        >>> monitor.log_labels("fraud", [1, 2], 1)
        >>> monitor.history("fraud", step="1d").to_frame()["recall"].tolist()
        [0.5]
        """
        query = read_query(window, start, end, version, segments)
        return self._service.history(_model(model, InvalidQuery), query, step)

    def curves(
        self,
        model: str,
        *,
        window: str | timedelta | None = None,
        start: Time | None = None,
        end: Time | None = None,
        version: Any = None,
        segments: Mapping[str, Any] | None = None,
    ) -> Curves:
        """A binary model's ROC and precision-recall curves, with the confusion counts at each threshold."""
        query = read_query(window, start, end, version, segments)
        return curves_of(self._service.snapshot(_model(model, InvalidQuery)), query)

    def delete_events(
        self, model: str, *, version: Any = None, start: Time | None = None, end: Time | None = None
    ) -> int:
        """Delete a version, or the predictions from `start` up to `end`, with their labels.

        Returns how many predictions went.

        >>> monitor = Monitor()
        >>> monitor.log_predictions("fraud", [1, 2, 3], score=0.9, version=["v1", "typo", "typo"])
        >>> monitor.delete_events("fraud", version="typo"), monitor.report("fraud").versions
        (2, ['v1'])
        """
        return self._service.delete_events(_model(model, InvalidQuery), read_query(None, start, end, version))

    def delete_model(self, model: str) -> None:
        """Delete all of a model's events, counts and alarms. Its next event makes it anew."""
        self._service.delete_model(_model(model, InvalidQuery))

    def collector(self) -> Collector:
        """For any prometheus-client registry. It also starts the background search for change points."""
        self._service.rounds.start()
        return self._service.scrapes.collector()

    def close(self, timeout: float | None = None) -> None:
        """Write a checkpoint, and free the data folder. `timeout` is there to match Client, and unused."""
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _model(name: object, error_type: Callable[[str], Exception]) -> str:
    try:
        return model_name(name)
    except BadValue as error:
        raise error_type(str(error)) from None
