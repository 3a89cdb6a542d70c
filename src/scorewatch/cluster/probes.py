"""A worker's optional HTTP port: `/healthz`, `/readyz` and its own `/metrics`."""

import socket
from contextlib import AbstractContextManager

import uvicorn
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from scorewatch.cluster.worker import Worker
from scorewatch.export.catalogue import WORKER_SHARDS
from scorewatch.server.access import Guard
from scorewatch.server.replies import json_reply, readiness
from scorewatch.server.run import serving_on_a_thread


def serve_probes(worker: Worker, guard: Guard, listener: socket.socket) -> AbstractContextManager[None]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge(WORKER_SHARDS.name, WORKER_SHARDS.help, registry=registry).set_function(lambda: worker.shard_count)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    async def healthz(_: Request) -> Response:
        return json_reply({"status": "ok"})

    async def readyz(_: Request) -> Response:
        return readiness(worker.why_not_ready())

    app = Starlette(routes=[Route(f"/{answer.__name__}", answer) for answer in (metrics, healthz, readyz)])
    config = uvicorn.Config(
        guard.around(app),
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        # No scrape may hold up the worker's exit.
        timeout_graceful_shutdown=1,
    )
    return serving_on_a_thread(uvicorn.Server(config), listener)
