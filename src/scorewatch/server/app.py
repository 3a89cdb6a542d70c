"""The ASGI application."""

import gzip
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics, generate_latest
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Scope

from scorewatch.errors import UnknownModel
from scorewatch.events import shown
from scorewatch.server import investigating, managing, page, routes
from scorewatch.server.access import Guard, by_team, check_right, model_asked, no_such_model, readable
from scorewatch.server.bodies import LimitedBodies
from scorewatch.server.ingest import IngestRoutes
from scorewatch.server.lanes import Lane
from scorewatch.server.openapi import openapi_of, replies
from scorewatch.server.parameters import check_parameters
from scorewatch.server.queries import AudienceDep
from scorewatch.server.read_queue import ReadQueue
from scorewatch.server.reloading import Reloader
from scorewatch.server.replies import AUDIENCE, STATUS_OF, error_reply, json_reply, readiness, refusal
from scorewatch.server.writer import Writer
from scorewatch.service.base import Service
from scorewatch.service.pacing import Pacer

# The text format that every version of Prometheus reads.
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# The ends of the routes that take turns. One that streams its answer must not be among them.
_COSTLY_READS = ("/models", "/alarms", "/report", "/curves", "/history")
_ROW_QUERIES = ("/rows", "/export", "/explain", "/compare")
_PAUSE_FACTOR = 4
_PROBLEMS_SHOWN = 3


def create_app(service: Service, guard: Guard, reloader: Reloader) -> ASGIApp:
    """All the routes, behind the token check. On shutdown it closes the service."""
    writer, registry = Writer(service), CollectorRegistry()
    disable_created_metrics()  # type: ignore[no-untyped-call]
    service.rounds.series.keeps_text = True

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.rounds.start()
        yield
        await writer.close()
        service.close()

    app = FastAPI(
        title="scorewatch",
        summary="A streaming monitor for deployed models whose labels arrive late.",
        version=version("scorewatch"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Depends(check_right), Depends(check_parameters)],
    )
    app.state.service, app.state.reloader = service, reloader
    reloader.attach(service, guard)
    for router in (routes.router, managing.router, investigating.router, page.router):
        app.include_router(router)
    _add_operations(app, service, registry)
    for kind in STATUS_OF:
        app.add_exception_handler(kind, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(GZipMiddleware, minimum_size=4096, compresslevel=1)
    app.openapi = cache(partial(openapi_of, app, guard.has_tokens))  # type: ignore[method-assign]
    # Scrapes have a queue of their own, so that none waits behind a report. The evaluator pauses for them.
    queued: ASGIApp = ReadQueue(app, _is_costly, Pacer(service.ingest_time, _PAUSE_FACTOR))
    queued = ReadQueue(queued, lambda scope: scope["path"] == "/metrics", Pacer(service.ingest_time, 0))
    queued = Lane(queued, _reads_rows, at_once=1)
    queued = Lane(queued, lambda scope: scope["path"] == "/v1/backup", at_once=2)
    queued = Lane(queued, lambda scope: scope["method"] == "POST" and scope["path"].endswith("/erase"), 4)
    queued = Lane(queued, lambda scope: scope["method"] == "DELETE", at_once=4)
    return IngestRoutes(guard.around(LimitedBodies(queued)), guard, writer, registry)


def _reads_rows(scope: Scope) -> bool:
    if scope["path"] == "/":
        return "panel" in QueryParams(scope["query_string"])
    return scope["method"] == "GET" and bool(scope["path"].endswith(_ROW_QUERIES))


def _is_costly(scope: Scope) -> bool:
    if scope["path"] == "/":
        return not scope["query_string"].startswith(b"asset=") and not _reads_rows(scope)
    path: str = scope["path"]
    return path.startswith("/v1/") and path.endswith(_COSTLY_READS)


def _add_operations(app: FastAPI, service: Service, registry: CollectorRegistry) -> None:
    ProcessCollector(registry=registry)

    @app.get("/metrics", response_class=PlainTextResponse, responses=replies(None))
    @readable
    @by_team
    def metrics(request: Request, audience: AudienceDep) -> Response:
        """The series for Prometheus."""
        gzipped = "gzip" in request.headers.get("accept-encoding", "")
        text = service.scrapes.text(audience) + (generate_latest(registry) if audience.team is None else b"")
        if gzipped:
            # Here, as the middleware may hold up the event loop for as long as it takes.
            with service.rounds.standing_by():
                text = gzip.compress(text, 1)
        headers = {"Vary": "Accept-Encoding"} | ({"Content-Encoding": "gzip"} if gzipped else {})
        return Response(text, headers=headers, media_type=_METRICS_TYPE)

    @app.get("/healthz", responses={400: replies(None)[400]})
    async def healthz() -> Response:
        """200 while the process answers."""
        return json_reply({"status": "ok"})

    @app.get("/readyz", responses={status: replies(None)[status] for status in (400, 503)})
    async def readyz() -> Response:
        """200 once the stored state is loaded."""
        return readiness(service.why_not_ready())


def _refused(request: Request, error: Exception) -> Response:
    # The service's own words list the models that there are.
    if isinstance(error, UnknownModel) and (audience := request.scope[AUDIENCE]).team is not None:
        error = no_such_model(audience, model_asked(request) or "")
    return error_reply(error, request.scope)


def _malformed(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    problems = error.errors()[:_PROBLEMS_SHOWN]
    return refusal(400, "; ".join(f"{_place(own['loc'])}: {own['msg']}" for own in problems))


def _place(location: tuple[str | int, ...]) -> str:
    """Such as 'ids'[7]. After a field's name come a position in a list, and the type that was tried."""
    name, *within = location[1:] or location
    return shown(name) + "".join(f"[{part}]" for part in within if isinstance(part, int))
