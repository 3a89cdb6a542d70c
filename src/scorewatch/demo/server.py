"""The demo's own server: on loopback, on a thread, with its data in a temporary folder."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from scorewatch.config import Config
from scorewatch.errors import ConfigError
from scorewatch.events import DEFAULT_URL
from scorewatch.server.access import Guard
from scorewatch.server.run import bind, make_server, serving_on_a_thread
from scorewatch.service.local import LocalService

USUAL_PORT = urlsplit(DEFAULT_URL).port or 0


def listen(port: int | None) -> socket.socket:
    """With no port asked for, the usual one if it is free, else any."""
    try:
        listener = bind("127.0.0.1", USUAL_PORT if port is None else port, is_open=True)
    except ConfigError:
        if port is None:
            return listen(0)
        raise ConfigError(f"cannot listen on port {port}: choose another --port, or leave it out") from None
    # Only listening keeps another server off the port while the models learn.
    listener.listen()
    return listener


@contextmanager
def serving(config: Config, listener: socket.socket) -> Iterator[None]:
    with TemporaryDirectory(prefix="scorewatch-demo-") as folder:
        server = make_server(LocalService(config, Path(folder), time.time), Guard({}))
        with serving_on_a_thread(server, listener):
            yield
