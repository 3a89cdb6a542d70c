"""Closing every client when the process ends, in each of the ways that Python lets us see.

    a return or an exception          atexit
    a stop signal's default action    `signals`
    os._exit, as in forked workers    a wrapper around it, as nothing runs after its call

A host's own signal handler is left in place: whatever it does, it ends in one of those three.
"""

import _thread
import atexit
import functools
import math
import operator
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Protocol

from scorewatch.sdk import signals
from scorewatch.sdk.outbox import Outbox

CLOSE_SECONDS = 5.0
# The end of that time is for the spool, and for saying what was lost.
_WIND_UP_SECONDS = 0.5


class Closable(Protocol):
    outbox: Outbox

    def flush(self, timeout: float | None, *, retries_once: bool = False) -> bool: ...

    def close(self, timeout: float | None) -> None: ...


class _Process:
    """What a forked child must not inherit."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        # Each open client, and whether it wants the hooks.
        self.open: dict[Closable, bool] = {}
        # Once the process has begun to end: the call that will end it, and by when.
        self.leave: Callable[[], object] | None = None
        self.deadline: float | None = None
        self.turn = _thread.allocate_lock()
        self.has_sent = False


_process = _Process()


def _current() -> _Process:
    global _process
    if _process.pid != os.getpid():
        _process = _Process()
    return _process


def close_at_exit(delivery: Closable, *, hooks: bool) -> None:
    _current().open[delivery] = hooks
    if hooks:
        _wrap_exit()
        signals.watch(_end, CLOSE_SECONDS)


def forget(delivery: Closable) -> None:
    process = _current()
    if process.open.pop(delivery, False) and process.deadline is None:
        signals.rest_unless(lambda: any(list(process.open.values())))


def halt_if_ending() -> None:
    """Without the hooks the process would be gone by now. So every logging call that returned is sent."""
    if _process.leave and _process.pid == os.getpid():
        signals.halt(CLOSE_SECONDS + 1)


def _send_rest(deliveries: list[Closable], deadline: float, *, closes: bool = True) -> None:
    for delivery in deliveries:  # All at once, so that one silent server does not use up the others' time.
        delivery.outbox.release_all()
        delivery.outbox.wake_threads()
    for delivery in deliveries:
        left = max(deadline - _WIND_UP_SECONDS - time.monotonic(), 0.05)
        with suppress(Exception):
            delivery.close(left) if closes else delivery.flush(left, retries_once=True)


def _end(leave: Callable[[], object], closes: bool) -> None:
    """Send what is queued, and `leave` within CLOSE_SECONDS. Of two ways to end, the first stands.

    A host's signal handler may raise at any line of this, so it must be safe to begin again.
    """
    process = _current()
    leave = process.leave = process.leave or leave
    deadline = process.deadline = process.deadline or time.monotonic() + CLOSE_SECONDS
    deliveries = [delivery for delivery, hooks in list(process.open.items()) if hooks]

    def send() -> None:
        if process.turn.acquire(blocking=False):
            try:
                for delivery in deliveries:
                    delivery.outbox.lock_every_append()
                _send_rest(deliveries, deadline, closes=closes)
            finally:
                process.has_sent = True

    # On another thread, as a log handler may block it, and a signal handler must not interrupt it.
    # Not a threading.Thread, whose start takes locks that an interruption would leave held.
    try:
        _thread.start_new_thread(send, ())
    except RuntimeError:
        send()
    while not process.has_sent and time.monotonic() < deadline:
        _lend_locks(deliveries)
        time.sleep(0.002)
    if not closes:  # The host's handler comes next, and the program's exit handlers may still log.
        process.leave = None
    leave()


def _lend_locks(deliveries: list[Closable]) -> None:
    """A host's signal handler may call os._exit while its thread is in the middle of a logging call."""
    for delivery in deliveries:
        with suppress(RuntimeError):  # This thread does not hold it.
            delivery.outbox.changed.wait(0.05)


@functools.cache
def _wrap_exit() -> None:
    leave = os._exit

    @functools.wraps(leave)
    def _exit(status: int) -> NoReturn:
        process, status = _current(), operator.index(status)
        has_work = any(list(process.open.values())) or process.leave is not None
        gevent = sys.modules.get("gevent")
        if has_work and gevent and isinstance(gevent.getcurrent(), gevent.hub.Hub):
            # A signal handler has interrupted the event loop, which cannot wait, and must run for us to send.
            gevent.spawn(_exit, status)
            raise SystemExit(status)
        while has_work:
            try:
                _end(lambda: leave(status), True)
                break
            except BaseException:  # From a signal handler. The caller relies on this call never to return.
                has_work = time.monotonic() < (process.deadline or math.inf)
        leave(status)

    os._exit = _exit


class _ExitHandler:
    """Python frees its exit handlers once all have run, and while threads still work."""

    seconds_left = CLOSE_SECONDS

    def __call__(self) -> None:
        deadline = _current().deadline or time.monotonic() + CLOSE_SECONDS
        deliveries = list(_current().open)
        _send_rest(deliveries, deadline, closes=False)
        # A later handler may still log. But a loss is best told now, before logging shuts down.
        _send_rest([delivery for delivery in deliveries if delivery.outbox.has_work()], deadline)
        self.seconds_left = deadline - time.monotonic()

    def __del__(self) -> None:
        _send_rest(list(_current().open), time.monotonic() + self.seconds_left)
        # A signal that came meanwhile decides the exit status.
        halt_if_ending()


# Registered on import, so that it runs after most of the program's exit handlers.
atexit.register(_ExitHandler())
