"""Makes costly reads take turns.

- A request whose client has hung up by its turn is dropped.
- Equal requests that wait together share one answer. None shares work that began before it came, so each
  still sees every event that was acknowledged earlier.
- While ingest is busy, there is a pause between turns.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scorewatch.server.replies import AUDIENCE
from scorewatch.service.pacing import Pacer

# The next read starts beside one that has taken this long, so that one slow page holds up no other for long.
_TURN_SECONDS = 2.0
_MOST_AT_ONCE = 3
# All that an answer may depend on, beside the address.
_HEADERS = (b"authorization", b"accept-encoding", b"accept", b"cookie", b"host", b"origin")


@dataclass
class _Read:
    scope: Scope
    clients: int = 0
    answer: "asyncio.Future[list[Message]]" = field(default_factory=asyncio.Future)


class ReadQueue:
    """ASGI middleware for the GET requests that `applies` picks. Their answers are held whole in memory."""

    def __init__(self, app: ASGIApp, applies: Callable[[Scope], bool], pacer: Pacer) -> None:
        self._app, self._applies, self._pacer = app, applies, pacer
        self._waiting: dict[Hashable, _Read] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._turns: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or not self._applies(scope):
            await self._app(scope, receive, send)
            return
        headers = tuple(pair for pair in scope["headers"] if pair[0] in _HEADERS)
        # A reload may change what a token sees while an equal request waits.
        key = scope.get("raw_path") or scope["path"], scope["query_string"], headers, scope.get(AUDIENCE)
        read = self._waiting.get(key) or self._waiting.setdefault(key, _Read(scope))
        read.clients += 1
        if self._turns is None or self._turns.done():
            self._turns = asyncio.create_task(self._take_turns())
        hung_up = asyncio.create_task(_until_hung_up(receive))
        either: list[asyncio.Future[Any]] = [read.answer, hung_up]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()
            read.clients -= 1
            if not read.clients and self._waiting.get(key) is read:
                del self._waiting[key]
        for message in read.answer.result() if read.answer.done() else ():
            # Whatever is further out may add headers to its copy.
            await send(
                {**message, "headers": list(message["headers"])} if "headers" in message else {**message}
            )

    async def _take_turns(self) -> None:
        while self._waiting:
            task = asyncio.create_task(self._answer(self._waiting.pop(next(iter(self._waiting)))))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
            with self._pacer.working():
                await asyncio.wait([task], timeout=_TURN_SECONDS)
                if len(self._running) >= _MOST_AT_ONCE:
                    await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.sleep(self._pacer.take_pause())

    async def _answer(self, read: _Read) -> None:
        messages: list[Message] = []
        body: asyncio.Queue[Message] = asyncio.Queue()
        body.put_nowait({"type": "http.request", "body": b"", "more_body": False})

        async def keep(message: Message) -> None:
            messages.append(message)

        try:
            await self._app(read.scope, body.get, keep)
        except Exception as error:
            read.answer.set_exception(error)
        else:
            read.answer.set_result(messages)


async def _until_hung_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
