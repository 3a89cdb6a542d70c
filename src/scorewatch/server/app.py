"""The ASGI application."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from scorewatch.server.access import Guard
from scorewatch.server.bodies import LimitedBodies
from scorewatch.server.ingest import IngestRoutes
from scorewatch.server.lanes import Lane
from scorewatch.server.read_queue import ReadQueue
from scorewatch.server.reloading import Reloader
from scorewatch.server.replies import json_reply, readiness
from scorewatch.server.writer import Writer
from scorewatch.service.base import Service
from scorewatch.service.pacing import Pacer

# The ends of the routes that take turns. One that streams its answer must not be among them.
_COSTLY_READS = ("/models", "/alarms", "/report", "/curves", "/history")
_ROW_QUERIES = ("/rows", "/export", "/explain", "/compare")
_PAUSE_FACTOR = 4
# Unless a request needs the other routes sooner, the events that waited out a restart have this long alone.
_HEAD_START_SECONDS = 1


def create_app(service: Service, guard: Guard, reloader: Reloader) -> ASGIApp:
    """All the routes, behind the token check. On shutdown it closes the service."""
    writer, registry = Writer(service), CollectorRegistry()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=registry)
    service.rounds.series.keeps_text = True
    reloader.attach(service, guard)

    def load_api() -> ASGIApp:
        from scorewatch.server.api import create_api

        return create_api(service, guard, reloader, registry)

    app = _Lifespan(service, writer, load_api)
    # Scrapes have a queue of their own, so that none waits behind a report. The evaluator pauses for them.
    queued: ASGIApp = ReadQueue(app, _is_costly, Pacer(service.ingest_time, _PAUSE_FACTOR))
    queued = ReadQueue(queued, lambda scope: scope["path"] == "/metrics", Pacer(service.ingest_time, 0))
    queued = Lane(queued, _reads_rows, at_once=1)
    queued = Lane(queued, lambda scope: scope["path"] == "/v1/backup", at_once=2)
    queued = Lane(queued, lambda scope: scope["method"] == "POST" and scope["path"].endswith("/erase"), 4)
    queued = Lane(queued, lambda scope: scope["method"] == "DELETE", at_once=4)
    return IngestRoutes(guard.around(LimitedBodies(queued)), guard, writer, registry)


class _Lifespan:
    """Starts and closes the service. FastAPI would be half of a start, so it is loaded beside the ingest."""

    _api: "asyncio.Task[ASGIApp]"

    def __init__(self, service: Service, writer: Writer, load: Callable[[], ASGIApp]) -> None:
        self._service, self._writer, self._load = service, writer, load
        self._is_wanted = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run(receive, send)
            return
        path = (
            None if self._api.done() or scope["method"] != "GET" or scope["query_string"] else scope["path"]
        )
        app: ASGIApp
        if path == "/healthz":
            app = json_reply({"status": "ok"})
        elif path == "/readyz":
            app = readiness(self._service.why_not_ready())
        else:
            self._is_wanted.set()
            app = await asyncio.shield(self._api)
        await app(scope, receive, send)

    async def _run(self, receive: Receive, send: Send) -> None:
        await receive()
        self._service.rounds.start()
        self._api = asyncio.create_task(self._loaded())
        await send({"type": "lifespan.startup.complete"})
        await receive()
        self._api.cancel()
        await self._writer.close()
        self._service.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _loaded(self) -> ASGIApp:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_wanted.wait(), _HEAD_START_SECONDS)
        return await asyncio.to_thread(self._load)


def _reads_rows(scope: Scope) -> bool:
    if scope["path"] == "/":
        return "panel" in QueryParams(scope["query_string"])
    return scope["method"] == "GET" and bool(scope["path"].endswith(_ROW_QUERIES))


def _is_costly(scope: Scope) -> bool:
    if scope["path"] == "/":
        return not scope["query_string"].startswith(b"asset=") and not _reads_rows(scope)
    path: str = scope["path"]
    return path.startswith("/v1/") and path.endswith(_COSTLY_READS)
