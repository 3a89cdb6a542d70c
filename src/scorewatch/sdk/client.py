"""The client that a serving process logs through."""

import math
import os
import weakref
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from time import time
from typing import Any

from scorewatch import events
from scorewatch.errors import ConfigError, InvalidEvent, Rejection, ServerError
from scorewatch.events import Kind, shown
from scorewatch.events.columns import line_up
from scorewatch.events.fields import Label, Prediction, fields_in
from scorewatch.sdk import columns, routes, rows, uwsgi_host
from scorewatch.sdk.calls import Calls
from scorewatch.sdk.delivery import ClientSettings, Delivery
from scorewatch.sdk.lifecycle import CLOSE_SECONDS, halt_if_ending
from scorewatch.sdk.outbox import MAX_MODELS, SMALL_ROW, EventQueue, Stats
from scorewatch.sdk.routes import Filters, Route
from scorewatch.sdk.rows import encode
from scorewatch.sdk.transport import Transport

# How long a plural call waits for room behind a failing server, in units of `timeout`.
_MAX_WAIT_IN_TIMEOUTS = 30
_TOO_MANY_MODELS = (
    f"this client already has {MAX_MODELS:,} models; check that the first argument is the model"
)


class Client(Calls):
    """Sends predictions and labels to a scorewatch server, in batches, from a background thread.

    One client serves any number of threads and asyncio tasks, and may be made before a fork.

    >>> with Client() as client:
    ...     client.log_prediction("fraud", "tx-1", score=0.93)
    ...     client.log_label("fraud", "tx-1", 1)
    ...     client.flush(), client.report("fraud").metrics["recall"].value
    (True, 1.0)

    Args:
        url: The server. By default SCOREWATCH_URL, else http://127.0.0.1:8790.
        token: The server's token. By default SCOREWATCH_TOKEN, else the write and read tokens' variables.
        strict: Raise InvalidEvent for a bad argument, instead of logging it.
        max_queue: The most predictions, and the most labels, held in memory for each model.
        batch_size: The most events in one request.
        flush_interval: The seconds after which events are sent, even if they do not fill a request.
        timeout: The seconds that a request may take to connect, and then to be answered.
        spool_dir: A folder where events wait for the server, so that they outlive outages and this process.
        spool_max_bytes: The bound on that folder, over all the processes that share it.
        shutdown_hooks: Send what is queued before a stop signal or `os._exit` ends the process.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        strict: bool = False,
        max_queue: int = 500_000,
        batch_size: int = 5000,
        flush_interval: float = 0.5,
        timeout: float = 10.0,
        spool_dir: str | os.PathLike[str] | None = None,
        spool_max_bytes: int = 2**30,
        shutdown_hooks: bool = True,
    ) -> None:
        server = Transport(url, token)
        self._settings = ClientSettings(
            url=server.url,
            token=server.tokens,
            strict=bool(strict),
            max_queue=int(_within("max_queue", max_queue, 1, 10**9)),
            batch_size=int(_within("batch_size", batch_size, 1, events.MAX_BATCH_EVENTS)),
            flush_interval=_within("flush_interval", flush_interval, 0.001, 86_400),
            timeout=_within("timeout", timeout, 0.001, 86_400),
            spool_dir=None if spool_dir is None else Path(spool_dir).expanduser().absolute(),
            spool_max_bytes=int(_within("spool_max_bytes", spool_max_bytes, 1024, 2**60)),
            shutdown_hooks=bool(shutdown_hooks),
        )
        self._begin()
        _clients.add(self)
        if self._settings.spool_dir:
            from scorewatch.sdk.spool import prepare

            prepare(self._settings.spool_dir)
            # At once, as an earlier process may have left events there.
            self._delivery.start()

    def _begin(self) -> None:
        self._last_delivery = delivery = Delivery(self._settings)
        # A call that finds no queue here takes the path that checks, and that starts the threads.
        self._predictions: dict[str, EventQueue] = {}
        self._labels: dict[str, EventQueue] = {}
        # Not at exit, where it would close the client ahead of the program's own exit handlers.
        weakref.finalize(self, setattr, delivery, "abandoned", True).atexit = False

    def _renew(self) -> None:
        """The queued events are the parent's to send, and its locks may be held by threads that are gone."""
        inherited = self._last_delivery
        # Kept, as freeing it would run finalizers that take those locks.
        _parents_deliveries.append(inherited)
        self._begin()
        self._last_delivery.outbox.closed = inherited.outbox.closed

    @property
    def _delivery(self) -> Delivery:
        if self._last_delivery.started and self._last_delivery.was_forked():
            self._renew()
        return self._last_delivery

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
        timestamp: Any = None,
        censored: bool = False,
        amount: Any = None,
        tags: Any = None,
    ) -> None:
        """Queue one prediction. Never waits, and raises only when `strict`."""
        now = time()
        try:
            # This is rows.event written out, so that the usual values cost no call.
            queue = self._predictions[model]
            if type(id) is not str and type(id) is not int:
                id = rows.identifier(id)
            # For NaN and infinity, the difference is NaN.
            if score is not None and (type(score) is not float or score - score != 0.0):
                score = rows.output(score, "score")
            if version is not None and type(version) is not str:
                version = rows.name(version, "version")
            if type(segments) is dict:
                for name in segments:
                    if type(name) is not str or type(segments[name]) is not str:
                        segments = rows.segment_values(segments)
                        break
            elif segments is not None:
                segments = rows.segment_values(segments)
            row = encode(
                Prediction(
                    id,
                    score,
                    None if scores is None else rows.class_scores(scores),
                    None if predicted is None else rows.decision(predicted),
                    None if ranking is None else rows.ranked_items(ranking),
                    version,
                    segments,
                    now if timestamp is None else rows.moment(timestamp, now),
                    None if value is None else rows.output(value, "value"),
                    None if features is None else rows.feature_values(features),
                    censored is not False and rows.name(censored, "censored"),
                    None if amount is None else rows.amount(amount),
                    None if tags is None else rows.class_scores(tags, "tags"),
                )
            )
        except Exception:
            pass
        else:
            if len(row) <= SMALL_ROW and len(queue.rows) < queue.unlocked_rows:
                queue.rows.append(row)
            else:
                self._put(queue, row)
            return
        self._log_checked(model, "predictions", fields_in(locals(), "predictions"), now)

    def log_label(
        self, model: str, id: Any, label: Any, *, timestamp: Any = None, audit: bool = False
    ) -> None:
        """Queue the true answer for one id. Never waits, and raises only when `strict`."""
        now = time()
        try:
            queue = self._labels[model]
            row = encode(
                Label(
                    id if type(id) is str else rows.identifier(id),
                    label if type(label) is int else rows.outcome(label),
                    now if timestamp is None else rows.moment(timestamp, now),
                    False,
                    audit is not False and rows.name(audit, "audit"),
                )
            )
        except Exception:
            pass
        else:
            if len(row) <= SMALL_ROW and len(queue.rows) < queue.unlocked_rows:
                queue.rows.append(row)
            else:
                self._put(queue, row)
            return
        self._log_checked(model, "labels", fields_in(locals(), "labels"), now)

    def flush(self, timeout: float | None = 30.0) -> bool:
        """Wait until the server has all that was logged before this call.

        False if any of it is still unsent, or if anything was rejected or dropped since the last flush.
        """
        return self._delivery.flush(timeout)

    def close(self, timeout: float | None = CLOSE_SECONDS) -> None:
        """Flush, then stop. What is still unsent stays in the spool, or without one is dropped."""
        self._delivery.close(timeout)

    @property
    def stats(self) -> Stats:
        return self._delivery.outbox.stats()

    def __repr__(self) -> str:
        return f"Client({self._settings.url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._settings,)

    def _answer(self, route: Route[Any], model: str | None, filters: Filters, **arguments: Any) -> Any:
        return routes.request(self._delivery.transport, route, model, filters, **arguments)

    def _queue(self, model: Any, kind: Kind) -> EventQueue | None:
        delivery = self._delivery
        if not delivery.started:
            delivery.start()
        # The quick path has no time to look for a fork that Python was not told of.
        if not self._settings.strict and not uwsgi_host.is_master():
            self._predictions, self._labels = delivery.outbox.predictions, delivery.outbox.labels
        return delivery.outbox.queue(events.model_name(model), kind)

    def _put(self, queue: EventQueue | None, row: bytes) -> None:
        halt_if_ending()
        outbox = self._last_delivery.outbox
        if queue:
            outbox.put_row(queue, row)
        else:
            outbox.drop(None, 1, _TOO_MANY_MODELS)
        self._warn_if_closed()

    def _log_checked(self, model: Any, kind: Kind, fields: dict[str, Any], now: float) -> None:
        """The slow path: a model's first event, any event in strict mode, or one with a bad value."""
        queue = None
        try:
            queue = self._queue(model, kind)
            row = rows.encoded(rows.event(kind, fields, now), self._settings.strict)
        except Exception as error:
            reason = rows.reason(error)
            self._delivery.outbox.refuse(queue, 1, reason)
            self._warn_if_closed()
            if self._settings.strict:
                raise InvalidEvent(reason, [Rejection(index=0, reason=reason)]) from None
        else:
            self._put(queue, row)

    def _log_table(self, model: Any, kind: Kind, given: dict[str, Any]) -> None:
        outbox, now, table = self._delivery.outbox, time(), line_up(kind, given)
        try:
            queue = self._queue(model, kind)
        except events.BadValue as error:
            raise InvalidEvent(str(error)) from None
        if queue is None:
            raise InvalidEvent(_TOO_MANY_MODELS)
        rejected: list[Rejection] = []
        handled = 0
        # The spool holds JSON, which a client of any release can send to a server of any.
        buffers = self._delivery.transport.takes_buffers is not False and not self._settings.spool_dir
        try:
            for batches, refused in columns.batches(
                kind, table, now, outbox.batch_size, self._settings.strict, buffers
            ):
                if refused:
                    outbox.refuse(queue, len(refused), refused[0]["reason"])
                    handled += len(refused)
                    rejected += refused if self._settings.strict else []
                for batch in batches:
                    halt_if_ending()
                    outbox.put_batch(queue, batch, _MAX_WAIT_IN_TIMEOUTS * self._settings.timeout)
                    handled += batch.events
                    self._delivery.send_if_held()
        except ServerError as error:
            message = (
                f"the last {table.length - handled:,} of {table.length:,} {kind} were not queued: {error}"
            )
            raise ServerError(message, error.status) from None
        finally:
            if handled < table.length:
                outbox.drop(queue, table.length - handled, "their call ended with an error")
                self._warn_if_closed()
        if rejected:
            first = rejected[0]
            summary = f"{len(rejected):,} of {table.length:,} {kind} were refused"
            raise InvalidEvent(
                f"{summary}. The first, at index {first['index']}: {first['reason']}", rejected
            )

    def _warn_if_closed(self) -> None:
        """After `close` no thread is left to write the warnings."""
        if self._last_delivery.outbox.closed:
            self._last_delivery.outbox.notices.write()


def _within(name: str, value: Any, low: float, high: float) -> float:
    number = float(value) if isinstance(value, int | float) and not isinstance(value, bool) else math.nan
    if not low <= number <= high:
        raise ConfigError(f"{name} is {shown(value)}: give a number from {low:,} to {high:,}")
    return number


_clients: weakref.WeakSet[Client] = weakref.WeakSet()
_copies: dict[ClientSettings, Client] = {}
_parents_deliveries: list[Delivery] = []


def _unpickled(settings: ClientSettings) -> Client:
    """A pool unpickles its arguments for every task, and they can all share one thread and one queue."""
    client = _copies.get(settings)
    if client is None or client._delivery.outbox.closed:
        client = _copies[settings] = Client(**asdict(settings))
    return client


def _renew_after_fork() -> None:
    for client in list(_clients):
        client._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_after_fork)
