"""Closing every client when the process ends, in each of the ways that Python lets us see."""

import atexit
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from multiprocessing.util import Finalize

CLOSE_SECONDS = 5.0


class Closable(Protocol):
    def close(self, timeout: float | None) -> None: ...


_open: set[Closable] = set()
_child_finalizer: "Finalize | None" = None
_signal_pipe: tuple[int, int] | None = None


def close_at_exit(delivery: Closable) -> None:
    _open.add(delivery)
    watch_child_exit()


def watch_child_exit() -> None:
    """Called again at a model's first event: a client made while a child starts up is too early for this."""
    global _child_finalizer
    if "multiprocessing.util" not in sys.modules:
        return
    import multiprocessing.util

    if not (_child_finalizer and _child_finalizer.still_active()):
        # A forked child leaves by os._exit, which skips atexit but not these.
        _child_finalizer = multiprocessing.util.Finalize(None, _close_in_child, exitpriority=-100)
    if multiprocessing.current_process().daemon and os.name == "posix":
        _close_on_sigterm()


def forget(delivery: Closable) -> None:
    _open.discard(delivery)


def _close_all() -> None:
    deadline = time.monotonic() + CLOSE_SECONDS
    for delivery in list(_open):
        delivery.close(max(deadline - time.monotonic(), 0.2))


class _ExitHandler:
    """Python frees its exit handlers once all have run, and while threads still work."""

    def __call__(self) -> None:
        _close_all()

    def __del__(self) -> None:
        # For a client that was first used by a later handler.
        _close_all()


def _close_in_child() -> None:
    import multiprocessing

    if multiprocessing.parent_process() is None:
        return
    # multiprocessing waits for the child's own threads only after this, and they may still be logging.
    others = [
        each for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()
    ]

    def close_after_them() -> None:
        for thread in others:
            thread.join()
        _close_all()

    if others:
        threading.Thread(target=close_after_them, name="scorewatch-exit", daemon=False).start()
    else:
        _close_all()


def _close_on_sigterm() -> None:
    """Leaving `with Pool()` ends its workers by SIGTERM, a moment after their last task.

    A thread does the closing, woken through the wake-up descriptor. A Python handler alone would not do: one
    that comes due just as the worker starts to wait for a task never runs, and the pool would hang.
    """
    global _signal_pipe
    if threading.current_thread() is not threading.main_thread():
        return
    if _signal_pipe or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    if (taken := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(taken)
        os.close(reader)
        os.close(writer)
        return
    _signal_pipe = reader, writer
    threading.Thread(target=_await_sigterm, args=(reader,), name="scorewatch-sigterm", daemon=True).start()
    signal.signal(signal.SIGTERM, _on_sigterm)


def _on_sigterm(number: int, _frame: object) -> None:
    # In case an event loop has since taken over the wake-up descriptor.
    if _signal_pipe:
        with suppress(OSError):
            os.write(_signal_pipe[1], bytes([number]))


def _await_sigterm(reader: int) -> None:
    while received := os.read(reader, 64):
        if signal.SIGTERM in received and signal.getsignal(signal.SIGTERM) is _on_sigterm:
            try:
                _close_all()
            finally:
                os._exit(128 + signal.SIGTERM)


def _forget_parent() -> None:
    global _child_finalizer, _signal_pipe
    _open.clear()
    _child_finalizer = None
    if _signal_pipe:
        if (current := signal.set_wakeup_fd(-1)) != _signal_pipe[1]:
            signal.set_wakeup_fd(current)
        if signal.getsignal(signal.SIGTERM) is _on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in _signal_pipe:
            os.close(descriptor)
        _signal_pipe = None


# Registered on import, so that it runs after the exit handlers of the program, which may still log.
atexit.register(_ExitHandler())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
