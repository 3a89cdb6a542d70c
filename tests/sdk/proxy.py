"""A loopback proxy that stands between a client and the real server, and misbehaves on request."""

import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from scorewatch.events.buffers import decode_columns, has_buffers


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def json(self):
        return {"columns": decode_columns(self.body)} if has_buffers(self.body) else json.loads(self.body)


def answer(status, body=None, **headers):
    """A fault: reply without asking the server."""
    body = json.dumps({"detail": f"scripted {status}"}).encode() if body is None else body
    return lambda request, forward: (status, {k.replace("_", "-"): v for k, v in headers.items()}, body)


def hang_up(request, forward):
    """A fault: close the connection, and the server sees nothing."""


def lose_reply(request, forward):
    """A fault: the server stores the batch, and the client never hears so."""
    forward()


def pass_on(request, forward):
    return forward()


class Proxy:
    """It refuses connections until `listen`. Then `script` deals with a request each, and `rule` the rest."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.script = deque()
        self.rule = pass_on
        self.requests = []
        self.released = threading.Event()
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=60)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.proxy = self
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._listening = False
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def listen(self):
        self._server.server_activate()
        self._listening = True
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stall(self, request, forward):
        """A fault: say nothing until `released` is set, then hang up."""
        self.released.wait(120)

    def close(self):
        self.released.set()
        if self._listening:
            self._server.shutdown()
        self._server.server_close()

    def handle(self, method, request):
        def forward():
            reply = self._pool.urlopen(
                method, self.upstream + request.path, body=request.body or None, headers=request.headers
            )
            return reply.status, {"Accept-Post": reply.headers.get("Accept-Post", "")}, reply.data

        self.requests.append(request)
        try:
            fault = self.script.popleft()
        except IndexError:
            fault = self.rule
        return fault(request, forward)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        request = Request(self.path, dict(self.headers), body, time.monotonic())
        reply = self.server.proxy.handle(self.command, request) if len(body) == length else None
        if reply is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.close_connection = "Content-Length" in headers
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
