"""Reading a request's body within the limits. No route gets a body in any other way."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scorewatch.errors import InvalidEvent, Overloaded
from scorewatch.events import MAX_BODY_BYTES
from scorewatch.intake.bodies import check_counts, too_many_bytes
from scorewatch.server.replies import STATUS_OF, error_reply

# Past either of these, a request gets 429.
MAX_BYTES_IN_FLIGHT = 256 * 2**20
MAX_REQUESTS_IN_FLIGHT = 4_096
# An upload that stalls must give back its share of the room for bodies.
_READ_TIMEOUT_SECONDS = 60


class BodyReader:
    """The bodies that one reader holds share one room. Events have their own, which nothing else can fill."""

    def __init__(self) -> None:
        self._bytes = self._requests = 0

    @contextmanager
    def holding(self) -> Iterator[list[bytes]]:
        """A list for `read` to fill. Its bytes count until the block ends."""
        chunks: list[bytes] = []
        self._requests += 1
        try:
            yield chunks
        finally:
            self._requests -= 1
            self._bytes -= sum(map(len, chunks))

    async def read(self, headers: dict[bytes, bytes], receive: Receive, chunks: list[bytes]) -> bytes:
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise too_many_bytes()
        size, has_more = 0, True
        while has_more:
            async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
                message = await receive()
            if message["type"] != "http.request":
                raise InvalidEvent("the connection closed before the whole body came")
            chunks.append(chunk := message.get("body", b""))
            size += len(chunk)
            self._bytes += len(chunk)
            if size > MAX_BODY_BYTES:
                raise too_many_bytes()
            if self._bytes > MAX_BYTES_IN_FLIGHT or self._requests > MAX_REQUESTS_IN_FLIGHT:
                raise Overloaded(
                    "more requests are waiting than the server has room for: send this again shortly"
                )
            has_more = message.get("more_body", False)
        return b"".join(chunks)


class LimitedBodies:
    """ASGI middleware that passes a request on only once its whole body has been read and checked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._reader = app, BodyReader()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope.get("headers", ()))
        if b"transfer-encoding" not in headers and not int(headers.get(b"content-length", 0)):
            await self._app(scope, receive, send)
            return
        with self._reader.holding() as chunks:
            try:
                check_counts(body := await self._reader.read(headers, receive, chunks))
            except tuple(STATUS_OF) as error:
                await error_reply(error, scope)(scope, receive, send)
                return
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def body_first() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, body_first, send)
