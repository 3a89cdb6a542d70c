"""Requests that can take minutes wait here, where they hold no thread that a scrape or a report needs."""

import asyncio
import threading
from collections.abc import Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scorewatch.server.replies import HUNG_UP, refusal

_WAIT_SECONDS = 60


class Lane:
    """ASGI middleware that runs only so many of the requests that `applies` picks at a time.

    A turn ends when the answer begins, so a slow download holds up nothing. A GET whose client has hung up is
    dropped, or told to stop. Any other request is carried out, as its sender may count on that.
    """

    def __init__(self, app: ASGIApp, applies: Callable[[Scope], bool], at_once: int) -> None:
        self._app, self._applies = app, applies
        self._turns = asyncio.Semaphore(at_once)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._applies(scope):
            await self._app(scope, receive, send)
            return
        hung_up = scope[HUNG_UP] = threading.Event()
        messages: asyncio.Queue[Message] = asyncio.Queue()
        turn = asyncio.ensure_future(self._turns.acquire())
        is_over = False

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                messages.put_nowait(message)
            messages.put_nowait(message)
            if scope["method"] == "GET":
                hung_up.set()
                turn.cancel()

        def end_turn() -> None:
            nonlocal is_over
            if not is_over and not turn.cancel() and not turn.cancelled():
                self._turns.release()
            is_over = True

        async def answer(message: Message) -> None:
            end_turn()
            await send(message)

        listening = asyncio.create_task(listen())
        try:
            await asyncio.wait([turn], timeout=_WAIT_SECONDS)
            if not turn.done():
                busy = refusal(429, "other requests of this kind are still running: ask again shortly")
                await busy(scope, messages.get, answer)
            elif not hung_up.is_set():
                await self._app(scope, messages.get, answer)
        finally:
            hung_up.set()
            listening.cancel()
            end_turn()
