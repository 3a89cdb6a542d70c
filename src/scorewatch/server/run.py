"""Binding an address, and serving on it until told to stop."""

import ctypes
import gc
import ipaddress
import os
import platform
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from scorewatch.errors import ConfigError, ServerError
from scorewatch.server.access import Guard
from scorewatch.server.app import create_app
from scorewatch.server.reloading import Reloader
from scorewatch.service.base import Service

_DRAIN_SECONDS = 20
_BACKLOG = 2048
# A request gives up the GIL dozens of times, and may wait this long for it each time. Python's own is 5 ms.
_SWITCH_SECONDS = 0.0005
# From glibc's malloc.h.
_M_ARENA_MAX = -8


def bind(host: str, port: int, *, is_open: bool) -> socket.socket:
    """Take the address before the data is loaded, so that a mistake shows at once. Port 0 picks a free one.

    `is_open` means no token and no --no-auth, which is allowed only on a loopback address.
    """
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        if is_open and not ipaddress.ip_address(address[0]).is_loopback:
            raise ConfigError(
                f"anyone who can reach {host} could read and change the data: set SCOREWATCH_TOKEN, "
                "or pass --no-auth if something else guards it"
            )
        listener = socket.socket(family, kind, protocol)
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"cannot listen on {host}:{port} ({error}): choose another --host or --port"
        ) from None
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def public_url(listener: socket.socket) -> str:
    """Where people reach this server, for links: SCOREWATCH_URL, or else a guess from the address."""
    host, port = listener.getsockname()[:2]
    own = f"http://{socket.gethostname()}:{port}" if host in ("0.0.0.0", "::") else url_of(listener)
    return os.environ.get("SCOREWATCH_URL", "").strip().rstrip("/") or own


def make_server(service: Service, guard: Guard, reloader: Reloader | None = None) -> uvicorn.Server:
    """When told to stop, it answers the requests that it has, then closes the service."""
    config = uvicorn.Config(
        create_app(service, guard, reloader or Reloader(None)),
        access_log=False,
        log_config=None,
        log_level="warning",
        lifespan="on",
        ws="none",
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        # Longer than a client's pause between batches, so that it rarely writes into a closing connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


@contextmanager
def serving_on_a_thread(server: uvicorn.Server, listener: socket.socket) -> Iterator[None]:
    thread = threading.Thread(target=server.run, args=([listener],), name="scorewatch-http", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise ServerError("the server did not start: see the error above")
            time.sleep(0.02)
        yield
    finally:
        server.should_exit = True
        thread.join()


def share_one_heap() -> None:
    """Call it before any thread starts. glibc gives each a heap, and each heap keeps its own peak."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def run_until_stopped(service: Service, guard: Guard, reloader: Reloader, listener: socket.socket) -> None:
    # A batch of rows is thousands of short-lived dicts, and each full collection would walk every module.
    gc.freeze()
    sys.setswitchinterval(_SWITCH_SECONDS)
    # uvicorn raises the signal again once it has drained; a clean stop should exit with 0.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        make_server(service, guard, reloader).run(sockets=[listener])
