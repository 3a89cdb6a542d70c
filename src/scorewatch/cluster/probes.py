"""A worker's optional HTTP port: `/healthz`, `/readyz` and its own `/metrics`."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from scorewatch.cluster.worker import Worker
from scorewatch.export.catalogue import WORKER_SHARDS
from scorewatch.server.access import Guard
from scorewatch.server.replies import json_reply, refusal


@contextmanager
def serve_probes(worker: Worker, guard: Guard, listener: socket.socket) -> Iterator[None]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge(WORKER_SHARDS.name, WORKER_SHARDS.help, registry=registry).set_function(lambda: worker.shard_count)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    async def healthz(_: Request) -> Response:
        return json_reply({"status": "ok"})

    async def readyz(_: Request) -> Response:
        reason = worker.why_not_ready()
        return json_reply({"status": "ready"}) if reason is None else refusal(503, reason)

    app = Starlette(routes=[Route(f"/{answer.__name__}", answer) for answer in (metrics, healthz, readyz)])
    config = uvicorn.Config(
        guard.around(app),
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="scorewatch-probes", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = server.force_exit = True
        thread.join()
