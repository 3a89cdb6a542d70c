"""JSON replies, and the status that each error gets."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import BinaryIO

import msgspec
from starlette.responses import Response, StreamingResponse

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

log = logging.getLogger("scorewatch")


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


def json_reply(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def file_reply(opened: AbstractContextManager[BinaryIO], media_type: str) -> Response:
    """The file is closed once it has been sent."""
    stack = ExitStack()
    file = stack.enter_context(opened)

    def pieces() -> Iterator[bytes]:
        with stack:
            while piece := file.read(2**20):
                yield piece

    length = {"Content-Length": str(os.fstat(file.fileno()).st_size)}
    return StreamingResponse(pieces(), headers=length, media_type=media_type)


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    retry = {"Retry-After": _RETRY_AFTER[status]} if status in _RETRY_AFTER else {}
    return json_reply({"detail": detail}, status, {**retry, **(headers or {})})


def error_reply(error: Exception) -> Response:
    """For an instance of one of STATUS_OF."""
    status = next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
    if isinstance(error, MemoryError):
        log.error("a request ran out of memory: give the server more, or lower limits.held_events")
        return refusal(status, "the server is out of memory: send this again later")
    if isinstance(error, TimeoutError):
        return refusal(status, "the rest of the body did not come: send it again")
    return refusal(status, str(error))
