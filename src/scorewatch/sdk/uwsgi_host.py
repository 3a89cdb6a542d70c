"""What the client must know of uWSGI, which forks and handles signals in C, without telling Python."""

import os
import signal
import sys
import threading
from typing import Any


def _uwsgi() -> Any:
    module = sys.modules.get("uwsgi")
    return module if hasattr(module, "worker_id") else None


def is_master() -> bool:
    """Whether workers will be forked from this process, with none of Python's fork hooks run."""
    uwsgi = _uwsgi()
    return bool(uwsgi) and uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())


def is_loading() -> bool:
    """Whether a fork is about to come. A thread that held the GIL just then would hang the worker."""
    return is_master() and threading.current_thread() is threading.main_thread()


def ends_at_once(number: int) -> bool:
    """Whether uWSGI's handler ends this worker even in mid-request, when it skips the exit handlers."""
    # Where threads are off, an idle worker keeps the GIL, and ours could not pass the signal on.
    has_threads = getattr(_uwsgi(), "has_threads", False)
    return bool(has_threads) and number in (signal.SIGTERM, signal.SIGINT) and not is_master()


class Baton:
    """Of all the processes that inherit this, only one can take it."""

    def __init__(self) -> None:
        self._reader, writer = os.pipe()
        os.write(writer, b"!")
        os.close(writer)

    def take(self) -> bool:
        with os.fdopen(self._reader, "rb", buffering=0) as pipe:
            return bool(pipe.read(1))
