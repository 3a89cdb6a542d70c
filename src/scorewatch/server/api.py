"""Every route but those that take events, as a FastAPI application."""

import gzip
from functools import cache, partial
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, generate_latest

from scorewatch.errors import UnknownModel
from scorewatch.events import shown
from scorewatch.server import investigating, managing, page, routes
from scorewatch.server.access import Guard, by_team, check_right, model_asked, no_such_model, readable
from scorewatch.server.openapi import openapi_of, replies
from scorewatch.server.parameters import check_parameters
from scorewatch.server.queries import AudienceDep
from scorewatch.server.reloading import Reloader
from scorewatch.server.replies import AUDIENCE, STATUS_OF, error_reply, json_reply, readiness, refusal
from scorewatch.service.base import Service

# The text format that every version of Prometheus reads.
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PROBLEMS_SHOWN = 3


def create_api(service: Service, guard: Guard, reloader: Reloader, registry: CollectorRegistry) -> FastAPI:
    app = FastAPI(
        title="scorewatch",
        summary="A streaming monitor for deployed models whose labels arrive late.",
        version=version("scorewatch"),
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Depends(check_right), Depends(check_parameters)],
    )
    app.state.service, app.state.reloader = service, reloader
    for router in (routes.router, managing.router, investigating.router, page.router):
        app.include_router(router)
    _add_operations(app, service, registry)
    for kind in STATUS_OF:
        app.add_exception_handler(kind, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(GZipMiddleware, minimum_size=4096, compresslevel=1)
    app.openapi = cache(partial(openapi_of, app, guard.has_tokens))  # type: ignore[method-assign]
    return app


def _add_operations(app: FastAPI, service: Service, registry: CollectorRegistry) -> None:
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
