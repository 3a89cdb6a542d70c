"""Group commit: the requests that come while one batch is being stored are stored together as the next."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scorewatch.engine.records import ClientDrops
from scorewatch.errors import Rejection, ScorewatchError
from scorewatch.events import OTHER, Kind
from scorewatch.intake.bodies import decode_events, is_gzip
from scorewatch.intake.table import table_of
from scorewatch.service.base import Receipt, Service, Submission

# A group is decoded all at once, so its size bounds the memory in use.
_GROUP_BYTES = 4 * 2**20
_ROWS_TO_POOL = 1_000
# A small gzip body may be a large one in disguise.
_GZIP_RATIO = 1_000


class Reply(NamedTuple):
    accepted: int
    duplicates: int | None
    rejected: list[Rejection]


@dataclass(slots=True)
class Posted:
    model: str
    kind: Kind
    body: bytes
    drops: ClientDrops | None
    future: "asyncio.Future[Reply]"
    result: Reply | Exception | None = None


class _Share(NamedTuple):
    """A request's stretch of the events of a submission."""

    posted: Posted
    start: int
    stop: int


class Writer:
    """Used from the event loop. The work is done on one thread, so the loop stays free for probes."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._thread = ThreadPoolExecutor(1, "scorewatch-writer")
        self._waiting: list[Posted] = []
        self._task: asyncio.Task[None] | None = None

    def post(self, model: str, kind: Kind, body: bytes, drops: ClientDrops | None) -> "asyncio.Future[Reply]":
        loop = asyncio.get_running_loop()
        self._waiting.append(posted := Posted(model, kind, body, drops, loop.create_future()))
        if self._task is None:
            self._task = loop.create_task(self._drain())
        return posted.future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group = self._next_group()
                await asyncio.get_running_loop().run_in_executor(self._thread, self._store, group)
                for posted in group:
                    _resolve(posted)
        finally:
            self._task = None

    def _next_group(self) -> list[Posted]:
        size = count = 0
        while count < len(self._waiting) and size < _GROUP_BYTES:
            body = self._waiting[count].body
            size += len(body) * (_GZIP_RATIO if is_gzip(body) else 1)
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group

    def _store(self, group: list[Posted]) -> None:
        try:
            submissions, shares = _submissions(group)
            drops = [posted.drops for posted in group if posted.drops]
            for receipt, own in zip(self._service.ingest(submissions, drops), shares, strict=True):
                for share in own:
                    share.posted.result = (
                        receipt if isinstance(receipt, ScorewatchError) else _reply(receipt, share)
                    )
        except Exception as error:
            for posted in group:
                posted.result = posted.result or error

    async def close(self) -> None:
        if self._task:
            await self._task
        self._thread.shutdown()


def _resolve(posted: Posted) -> None:
    if posted.future.done():  # Its request was cancelled.
        return
    if isinstance(posted.result, Exception):
        posted.future.set_exception(posted.result)
    else:
        assert posted.result is not None
        posted.future.set_result(posted.result)


def _submissions(group: list[Posted]) -> tuple[list[Submission], list[list[_Share]]]:
    """Small requests for one model and kind become one submission, as each has a fixed cost."""
    submissions: list[Submission] = []
    shares: list[list[_Share]] = []
    pools: dict[tuple[str, Kind], tuple[list[Any], list[_Share]]] = defaultdict(lambda: ([], []))

    def close_pool(key: tuple[str, Kind]) -> None:
        if key in pools:
            rows, own = pools.pop(key)
            pooled = [(table_of(key[1], rows), own)]
            if len(own) > 1 and OTHER in pooled[0][0].segments:
                # One request's many segment names must not fold another's.
                pooled = [
                    (table_of(key[1], rows[start:stop]), [_Share(posted, 0, stop - start)])
                    for posted, start, stop in own
                ]
            submissions.extend(Submission(*key, table) for table, _ in pooled)
            shares.extend(own for _, own in pooled)

    for posted in group:
        key = posted.model, posted.kind
        try:
            events = decode_events(posted.body)
            if isinstance(events, list) and len(events) < _ROWS_TO_POOL:
                rows, own = pools[key]
                own.append(_Share(posted, len(rows), len(rows) + len(events)))
                rows += events
                continue
            table = table_of(posted.kind, events)
        except ScorewatchError as error:
            posted.result = error
            continue
        # What came first is stored first.
        close_pool(key)
        submissions.append(Submission(*key, table))
        shares.append([_Share(posted, 0, table.length)])
    for key in list(pools):
        close_pool(key)
    return submissions, shares


def _reply(receipt: Receipt, share: _Share) -> Reply:
    _, start, stop = share
    rejected: list[Rejection] = []
    if refusals := receipt.refusals:
        rejected = [
            {"index": at - start, "reason": refusals[at].reason}
            for at in range(start, stop)
            if at in refusals
        ]
    duplicates = None if receipt.duplicates is None else int(np.count_nonzero(receipt.duplicates[start:stop]))
    return Reply(stop - start - len(rejected), duplicates, rejected)
