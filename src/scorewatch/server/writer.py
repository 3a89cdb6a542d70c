"""Group commit: the requests that come while one batch is being stored are stored together as the next."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from scorewatch.analysis.alarms.scheduled import Runs, runs_key, runs_of
from scorewatch.engine.records import ClientDrops
from scorewatch.errors import Rejection, ScorewatchError, UnknownModel
from scorewatch.events import OTHER, Kind
from scorewatch.intake.bodies import decode_events, is_gzip
from scorewatch.intake.table import table_of
from scorewatch.service.base import Receipt, Service, Submission

# A group is decoded all at once, so its size bounds the memory in use.
_GROUP_BYTES = 4 * 2**20
_ROWS_TO_POOL = 1_000
# The most that a gzip body may grow by.
_GZIP_RATIO = 1_000


class IngestResponse(Struct):
    """`accepted` events are on disk, and include the `duplicates`, which a cluster cannot count at once."""

    accepted: int
    duplicates: int | None
    rejected: list[Rejection]


@dataclass(slots=True)
class PendingRequest:
    model: str
    kind: Kind
    body: bytes
    drops: ClientDrops | None
    future: "asyncio.Future[IngestResponse]"
    result: IngestResponse | Exception | None = None


class _Span(NamedTuple):
    """The range of a submission's events that came from one request."""

    request: PendingRequest
    start: int
    stop: int


class Writer:
    """Stores posted events. Call it from the event loop; a thread does the work, so probes stay quick."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._thread = ThreadPoolExecutor(1, "scorewatch-writer")
        self._waiting: list[PendingRequest] = []
        self._task: asyncio.Task[None] | None = None

    def post(
        self, model: str, kind: Kind, body: bytes, drops: ClientDrops | None
    ) -> "asyncio.Future[IngestResponse]":
        loop = asyncio.get_running_loop()
        self._waiting.append(request := PendingRequest(model, kind, body, drops, loop.create_future()))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return request.future

    async def note_run(self, model: str, kind: Kind, lookback: int) -> None:
        """A scheduled job has sent all that it has."""

        def store() -> None:
            try:
                runs = runs_of(self._service.snapshot(model), kind)
            except UnknownModel:  # A cluster may not have counted the model's first events yet.
                runs = Runs()
            self._service.set_metadata(model, runs_key(kind), runs.with_run(self._service.now(), lookback))

        await asyncio.get_running_loop().run_in_executor(self._thread, store)

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group = self._next_group()
                await asyncio.get_running_loop().run_in_executor(self._thread, self._store, group)
                for request in group:
                    _resolve(request)
        finally:
            self._task = None

    def _next_group(self) -> list[PendingRequest]:
        size = count = 0
        while count < len(self._waiting) and size < _GROUP_BYTES:
            body = self._waiting[count].body
            size += len(body) * (_GZIP_RATIO if is_gzip(body) else 1)
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group

    def _store(self, group: list[PendingRequest]) -> None:
        try:
            with self._service.ingest_time.working():
                submissions, spans = _submissions(group)
                receipts = self._service.ingest(submissions, [own.drops for own in group if own.drops])
            for receipt, own in zip(receipts, spans, strict=True):
                for span in own:
                    span.request.result = (
                        receipt if isinstance(receipt, ScorewatchError) else _reply(receipt, span)
                    )
        except Exception as error:
            for request in group:
                request.result = request.result or error

    async def close(self) -> None:
        if self._task:
            await self._task
        self._thread.shutdown()


def _resolve(request: PendingRequest) -> None:
    if request.future.done():  # Its request was cancelled.
        return
    if isinstance(request.result, Exception):
        request.future.set_exception(request.result)
    else:
        assert request.result is not None
        request.future.set_result(request.result)


def _submissions(group: list[PendingRequest]) -> tuple[list[Submission], list[list[_Span]]]:
    """Small requests for one model and kind become one submission, as each has a fixed cost."""
    submissions: list[Submission] = []
    spans: list[list[_Span]] = []
    pools: dict[tuple[str, Kind], tuple[list[Any], list[_Span]]] = defaultdict(lambda: ([], []))

    def close_pool(key: tuple[str, Kind]) -> None:
        if key in pools:
            rows, own = pools.pop(key)
            pooled = [(table_of(key[1], rows), own)]
            if len(own) > 1 and OTHER in pooled[0][0].segments:
                # One request's many segment names must not fold another's.
                pooled = [
                    (table_of(key[1], rows[start:stop]), [_Span(request, 0, stop - start)])
                    for request, start, stop in own
                ]
            submissions.extend(Submission(*key, table) for table, _ in pooled)
            spans.extend(own for _, own in pooled)

    for request in group:
        key = request.model, request.kind
        try:
            events = decode_events(request.body)
            if isinstance(events, list) and len(events) < _ROWS_TO_POOL:
                rows, own = pools[key]
                own.append(_Span(request, len(rows), len(rows) + len(events)))
                rows += events
                continue
            table = table_of(request.kind, events)
        except ScorewatchError as error:
            request.result = error
            continue
        # What came first is stored first.
        close_pool(key)
        submissions.append(Submission(*key, table))
        spans.append([_Span(request, 0, table.length)])
    for key in list(pools):
        close_pool(key)
    return submissions, spans


def _reply(receipt: Receipt, span: _Span) -> IngestResponse:
    _, start, stop = span
    rejected: list[Rejection] = []
    if refusals := receipt.refusals:
        rejected = [
            {"index": at - start, "reason": refusals[at].reason}
            for at in range(start, stop)
            if at in refusals
        ]
    duplicates = None if receipt.duplicates is None else int(np.count_nonzero(receipt.duplicates[start:stop]))
    return IngestResponse(stop - start - len(rejected), duplicates, rejected)
