"""The ASGI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.types import ASGIApp

from scorewatch.events import shown
from scorewatch.server.access import Guard, check_right, readable
from scorewatch.server.ingest import IngestRoutes, IngestStats
from scorewatch.server.managing import router as managing_router
from scorewatch.server.openapi import openapi_of, replies
from scorewatch.server.page import router as page_router
from scorewatch.server.parameters import check_parameters
from scorewatch.server.reloading import Reloader
from scorewatch.server.replies import STATUS_OF, error_reply, json_reply, refusal
from scorewatch.server.routes import router
from scorewatch.server.writer import Writer
from scorewatch.service.base import Service

# The text format that every version of Prometheus reads.
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def create_app(service: Service, guard: Guard, reloader: Reloader) -> ASGIApp:
    """All the routes, behind the token check. On shutdown it closes the service."""
    writer, stats = Writer(service), IngestStats()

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
    reloader.attach(service)
    app.include_router(router)
    app.include_router(managing_router)
    app.include_router(page_router)
    _add_operations(app, service, stats)
    for kind in STATUS_OF:
        app.add_exception_handler(kind, lambda _, error: error_reply(error))
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(GZipMiddleware, minimum_size=4096, compresslevel=1)
    app.openapi = cache(partial(openapi_of, app, guard.has_tokens))  # type: ignore[method-assign]
    return IngestRoutes(guard.around(app), guard, writer, stats)


def _add_operations(app: FastAPI, service: Service, stats: IngestStats) -> None:
    registry = CollectorRegistry()
    registry.register(service.collector(stats.add_samples))
    ProcessCollector(registry=registry)
    # Scrapes that overlap would only slow each other and the events.
    scraping = threading.Lock()

    @app.get("/metrics", response_class=PlainTextResponse, responses=replies(None))
    @readable
    def metrics() -> Response:
        """The series for Prometheus."""
        with scraping:
            return Response(generate_latest(registry), media_type=_METRICS_TYPE)

    @app.get("/healthz", responses={400: replies(None)[400]})
    @readable
    async def healthz() -> Response:
        """200 while the process answers."""
        return json_reply({"status": "ok"})

    @app.get("/readyz", responses={status: replies(None)[status] for status in (400, 503)})
    @readable
    async def readyz() -> Response:
        """200 once the stored state is loaded."""
        reason = service.why_not_ready()
        return json_reply({"status": "ready"}) if reason is None else refusal(503, reason)


def _malformed(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    problems = (f"{shown(problem['loc'][-1])}: {problem['msg']}" for problem in error.errors())
    return refusal(400, "; ".join(problems))
