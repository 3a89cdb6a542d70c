"""The whole monitor, in process."""

import os
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from prometheus_client.registry import Collector

from scorewatch.analysis.reports.groups import report_by
from scorewatch.analysis.reports.report import curves_of
from scorewatch.analysis.reports.summary import summary_of
from scorewatch.config import ConfigSource, load_config
from scorewatch.counts.scope import Query, read_query
from scorewatch.errors import InvalidEvent, Rejection, ScorewatchError
from scorewatch.events import BadValue, Kind, model_name
from scorewatch.events.fields import fields_in
from scorewatch.intake.table import Events, table_of
from scorewatch.sdk import routes
from scorewatch.sdk.calls import Calls, Time
from scorewatch.sdk.routes import Filters, Route
from scorewatch.service.base import Service, Submission
from scorewatch.service.investigation import Investigation
from scorewatch.service.local import LocalService

_PIECE_BYTES = 2**20


class Monitor(Calls):
    """The engine that the server runs, with the methods of a Client. It is safe across threads.

    `config` is a TOML file or folder, or a dict of its shape. With no `data_dir`, all is kept in memory.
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
        self._service.rounds.is_embedded = True
        # Or the background would go on judging a monitor that was dropped unclosed, and keep its memory.
        weakref.finalize(self, self._service.rounds.ask_to_stop)
        if self._service.notifier.stats():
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
        censored: bool = False,
        amount: Any = None,
        tags: Any = None,
    ) -> None:
        """Log one prediction: any of `score`, `scores`, `predicted`, `ranking`, `value` and `tags`.

        `censored` says that it was acted on, so its outcome will never be known.
        `amount` is what is at stake, such as money.
        """
        self._log(model, "predictions", [_given(**fields_in(locals(), "predictions")) | {"id": id}])

    def log_label(
        self, model: str, id: Any, label: Any, *, timestamp: Time | None = None, audit: bool = False
    ) -> None:
        """Log the truth for one id, before or after its prediction. A later one corrects it."""
        self._log(model, "labels", [_given(id=id, label=label, timestamp=timestamp, audit=audit)])

    def _log_table(self, model: Any, kind: Kind, given: dict[str, Any]) -> None:
        self._log(model, kind, _given(**given))

    def _log(self, model: str, kind: Kind, events: Events) -> None:
        try:
            name = model_name(model)
        except BadValue as error:
            raise InvalidEvent(str(error)) from None
        table = table_of(kind, events)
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

    def _answer(self, route: Route[Any], model: str | None, filters: Filters, **arguments: Any) -> Any:
        return _ANSWERS[route](self._service, model, read_query(*filters), **arguments)

    def flush(self, timeout: float | None = None) -> bool:
        """Always True: nothing waits, as each logging call stores its own events."""
        return True

    def collector(self) -> Collector:
        """For any prometheus-client registry. It also starts the background search for change points."""
        self._service.rounds.start()
        return self._service.scrapes.collector()

    def close(self, timeout: float | None = None) -> None:
        """Write a checkpoint, and free the data folder. `timeout` is there to match Client, and unused."""
        self._service.close()


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _exported(
    service: Service, model: str, query: Query, outcome: str | None, format: str
) -> Iterator[bytes]:
    with Investigation(service, model).exported(query, outcome, format) as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece


# What the server does for each route.
_ANSWERS: dict[Route[Any], Callable[..., Any]] = {
    routes.MODELS: lambda service, *_: list(map(summary_of, service.snapshots())),
    routes.ALARMS: lambda service, model, _: service.alarms(model),
    routes.ALARM_HISTORY: lambda service, model, _: service.alarm_history(model),
    routes.REPORT: lambda service, model, query, by: report_by(service.snapshot(model), query, by),
    routes.HISTORY: lambda service, model, query, step: service.history(model, query, step),
    routes.CURVES: lambda service, model, query: curves_of(service.snapshot(model), query),
    routes.ACCEPT: lambda service, model, _, **body: service.actions.accept(model, **body),
    routes.ACKNOWLEDGE: lambda service, model, _, **body: service.actions.acknowledge(model, **body),
    routes.UNACKNOWLEDGE: lambda service, model, _, **body: service.actions.unacknowledge(model, **body),
    routes.DELETE_EVENTS: lambda service, model, query: {"deleted": service.delete_events(model, query)},
    routes.DELETE_MODEL: lambda service, model, _: service.delete_model(model),
    routes.ROWS: lambda service, model, query, **rest: Investigation(service, model).rows(query, **rest),
    routes.EXPORT: _exported,
    routes.EXPLAIN: lambda service, model, query: Investigation(service, model).explain(query),
    routes.COMPARE: lambda service, model, query, a, b: Investigation(service, model).compare(query, a, b),
    routes.ERASE: lambda service, model, _, ids: {"erased": Investigation(service, model).erase(ids)},
}
