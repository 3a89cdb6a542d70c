"""The two routes that take events. They are plain ASGI: a framework costs more than a small batch."""

import re
import time
from typing import cast

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import QueryParams
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scorewatch.engine.records import ClientDrops
from scorewatch.errors import InvalidEvent, Overloaded, StorageError
from scorewatch.events import CLIENT_HEADER, DROPPED_HEADER, Kind, model_name, shown
from scorewatch.events.buffers import MEDIA_TYPE
from scorewatch.events.protocol import RUN_HEADER
from scorewatch.export.catalogue import INGEST_REQUESTS, INGEST_SECONDS
from scorewatch.server.access import Guard, Right, check_writable
from scorewatch.server.bodies import BodyReader
from scorewatch.server.parameters import check_query
from scorewatch.server.replies import AUDIENCE, STATUS_OF, error_reply, json_reply, log_turned_away, refusal
from scorewatch.server.writer import Writer

_ROUTE = re.compile(r"/v1/models/(.+)/(predictions|labels)", re.DOTALL)
_CLIENT, _DROPPED = CLIENT_HEADER.lower().encode(), DROPPED_HEADER.lower().encode()
_RUN = RUN_HEADER.lower().encode()
_ACCEPT_POST = (b"accept-post", f"application/json, application/x-ndjson, {MEDIA_TYPE}".encode())
_STATUSES = (200, 400, 401, 403, 405, 408, 413, 422, 429, 503)
_DURATION_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_EXPECTED_ERRORS = tuple(STATUS_OF)


class IngestRoutes:
    """ASGI middleware that answers posts of events, and passes on the rest."""

    def __init__(self, app: ASGIApp, guard: Guard, writer: Writer, registry: CollectorRegistry) -> None:
        self._app = app
        self._guard = guard
        self._writer = writer
        requests = Counter(INGEST_REQUESTS.name, INGEST_REQUESTS.help, ["status"], registry=registry)
        # Each is there at 0 before its first request, or rate() would miss that.
        self._requests = {status: requests.labels(status) for status in _STATUSES}
        self._seconds = Histogram(
            INGEST_SECONDS.name, INGEST_SECONDS.help, registry=registry, buckets=_DURATION_BOUNDS
        )
        self._bodies = BodyReader()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["type"] == "http" else None
        # A model's own name may end like these routes.
        if route is None or scope["method"] == "DELETE":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        try:
            with self._bodies.holding() as chunks:
                reply = await self._store(route[1], cast(Kind, route[2]), scope, receive, chunks)
        except _EXPECTED_ERRORS as error:
            reply = error_reply(error, scope)
            if isinstance(error, StorageError | Overloaded):
                log_turned_away(error)
        reply.raw_headers.append(_ACCEPT_POST)
        self._requests[reply.status_code].inc()
        self._seconds.observe(time.perf_counter() - started)
        await reply(scope, receive, send)

    async def _store(
        self, name: str, kind: Kind, scope: Scope, receive: Receive, chunks: list[bytes]
    ) -> Response:
        headers = dict(scope["headers"])
        if refused := self._guard.refusal(scope, headers, Right.WRITE):
            return refused
        if scope["method"] != "POST":
            return refusal(405, "events are sent with POST", {"Allow": "POST"})
        if scope["query_string"]:
            check_query(QueryParams(scope["query_string"]), {}, takes_body=True)
        model = model_name(name)
        check_writable(scope[AUDIENCE], model)
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip", b"x-gzip"):
            raise InvalidEvent(f"Content-Encoding is {shown(encoding.decode('latin-1'))}: use gzip, or none")
        body = await self._bodies.read(headers, receive, chunks)
        reply = await self._writer.post(model, kind, body, _client_drops(model, headers))
        if (lookback := headers.get(_RUN, b"")).isdigit() and len(lookback) <= 12:
            await self._writer.note_run(model, kind, int(lookback))
        return json_reply(reply, 422 if reply.rejected and not reply.accepted else 200)


def _client_drops(model: str, headers: dict[bytes, bytes]) -> ClientDrops | None:
    """A malformed header is passed over: it is no reason to lose the events."""
    client, total = headers.get(_CLIENT, b""), headers.get(_DROPPED, b"")
    if 0 < len(client) <= 64 and total.isdigit() and len(total) <= 12:
        return ClientDrops(model, client.decode("latin-1"), int(total))
    return None
