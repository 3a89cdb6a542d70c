"""JSON replies, and the status that each error gets."""

import asyncio
import logging
import os
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import BinaryIO

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from scorewatch.errors import (
    ConfigError,
    InvalidEvent,
    InvalidQuery,
    Overloaded,
    ServerError,
    StorageError,
    TooLarge,
    UnknownModel,
)
from scorewatch.events import BadValue
from scorewatch.notify.throttle import Throttle
from scorewatch.service.audience import EVERY_MODEL

log = logging.getLogger("scorewatch")
_warnings = Throttle(seconds=60)


class Forbidden(Exception):
    """The token is known, and lacks the right."""


STATUS_OF: dict[type[Exception], int] = {
    InvalidEvent: 400,
    InvalidQuery: 400,
    BadValue: 400,
    ConfigError: 400,
    Forbidden: 403,
    UnknownModel: 404,
    TimeoutError: 408,
    TooLarge: 413,
    Overloaded: 429,
    StorageError: 503,
    ServerError: 503,
    MemoryError: 503,
}
_RETRY_AFTER = {429: "1", 503: "5"}
_SEND_TIMEOUT_SECONDS = 60
# In the scope of a request that went through a `Lane`: an event that is set once nobody waits for the answer.
HUNG_UP = "hung_up"
# In the scope of a request that `Guard` has seen: whose models its token may know of.
AUDIENCE = "audience"
_SHARED_FAULTS = {
    429: "the server has no room for this now: send it again shortly",
    503: "the server cannot use its store now: send this again later",
}


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


class FileReply(Response):
    """The file is closed once it has been sent, or its client has hung up or stalled."""

    def __init__(self, opened: AbstractContextManager[BinaryIO], media_type: str) -> None:
        with ExitStack() as stack:
            self._file = stack.enter_context(opened)
            length = {"Content-Length": str(os.fstat(self._file.fileno()).st_size)}
            super().__init__(headers=length, media_type=media_type)
            self._opened = stack.pop_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hung_up, has_more = scope.get(HUNG_UP) or threading.Event(), True
        # An answer that is left unfinished ends its connection, which tells the client.
        with self._opened, suppress(TimeoutError):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while has_more and not hung_up.is_set():
                try:
                    piece = await run_in_threadpool(self._file.read, 2**20)
                except ValueError:  # Its owner has closed it, as it holds what has since been deleted.
                    return
                has_more = bool(piece)
                async with asyncio.timeout(_SEND_TIMEOUT_SECONDS):
                    await send({"type": "http.response.body", "body": piece, "more_body": has_more})


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    retry = {"Retry-After": _RETRY_AFTER[status]} if status in _RETRY_AFTER else {}
    return json_reply({"detail": detail}, status, {**retry, **(headers or {})})


def readiness(why_not: str | None) -> Response:
    return json_reply({"status": "ready"}) if why_not is None else refusal(503, why_not)


def log_turned_away(error: Exception) -> None:
    if _warnings.allows():
        log.warning("requests are being turned away: %s", error)


def error_reply(error: Exception, scope: Scope) -> Response:
    """For an instance of one of STATUS_OF."""
    status = next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
    if isinstance(error, MemoryError):
        log.error("a request ran out of memory: give the server more, or lower limits.memory")
        return refusal(status, "the server is out of memory: send this again later")
    if isinstance(error, TimeoutError):
        return refusal(status, "the rest of the body did not come: send it again")
    if status in _SHARED_FAULTS and scope.get(AUDIENCE, EVERY_MODEL).team is not None:
        # The cause lies in what all teams share, and may name another's model or tell its size.
        log_turned_away(error)
        return refusal(status, f"{_SHARED_FAULTS[status]}. If it lasts, the server's log has the cause")
    return refusal(status, str(error))
