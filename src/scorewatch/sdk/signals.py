"""Putting off the default action of a stop signal, which would end the process with its events unsent.

Only the default action is replaced, and the program cannot tell: `signal.signal` and `signal.getsignal` are
wrapped to go on saying SIG_DFL. So a host installs, chains and restores its handlers as it always did, and
when it puts the default back to raise the signal again, as uvicorn does, that is seen too.

A Python handler is not enough. Only the main thread can install one, and it never runs while that thread
waits in C. faulthandler's can be installed by any thread, and writes to a pipe at once. A thread waits at
the other end, and does the work. The Python handler, where there is one, only holds the main thread still.
"""

import faulthandler
import functools
import os
import selectors
import signal
import threading
import time
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from scorewatch.sdk import parent_death, uwsgi_host

try:
    import ctypes

    # Python does not know of a handler that was installed from C, and calls it SIG_DFL.
    _native_handler = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    _set_native_handler = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)(
        ("PyOS_setsig", ctypes.pythonapi)
    )
    _STOPS: tuple[int, ...] = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
except (ImportError, AttributeError):  # Windows, or a Python built without ctypes
    _STOPS = ()
_ALL = (*_STOPS, parent_death.STAND_IN) if _STOPS and parent_death.STAND_IN else _STOPS

# How soon a handler that was changed from C is noticed.
_CHECK_SECONDS = 0.5
# Takes the call that passes the signal on, and whether that call is the process's last.
End = Callable[[Callable[[], object], bool], None]

_install, _installed = signal.signal, signal.getsignal


class _Watch:
    """The pipes and the thread of one process."""

    def __init__(self, end: End, seconds: float) -> None:
        self.pid = os.getpid()
        self.seconds = seconds
        self.is_wanted = False
        self._end = end
        self.numbers = _STOPS
        self._pipes = {number: os.pipe() for number in _ALL}
        # By signal: our handler's address, and that of the one that it stands in for.
        self._armed: dict[int, tuple[int, int]] = {}
        for _, writer in self._pipes.values():
            os.set_blocking(writer, False)
        threading.Thread(target=self._wait, name="scorewatch-signals", daemon=True).start()

    @property
    def replaces_default(self) -> bool:
        # The kernel ignores a default action for a container's first process.
        return self.is_wanted and self.pid != 1

    def arm(self, number: int) -> None:
        native = _native_handler(number)
        if native == signal.SIG_IGN or self._is_armed(number):
            return
        if native == signal.SIG_DFL and self.replaces_default:
            with suppress(ValueError):  # This is not the main thread.
                self.install(number, signal.SIG_DFL, _install)
                return
        elif native == signal.SIG_DFL or not (self.is_wanted and uwsgi_host.ends_at_once(number)):
            return
        # faulthandler may still think that it is installed, from before the signal was taken over from C.
        faulthandler.unregister(number)
        _set_native_handler(number, native)
        self._register(number, native, chain=False)

    def install(self, number: int, handler: Any, install: Callable[[int, Any], Any]) -> Any:
        """`signal.signal`, with ours for the default. At no moment is the real default in force."""
        is_ours = handler == signal.SIG_DFL and self.replaces_default
        handler = _hold_main_thread if is_ours else handler
        previous = install(number, handler)
        if self._armed.pop(number, None) or is_ours:
            faulthandler.unregister(number)
            # Again, as that may have put back the handler that faulthandler once found.
            install(number, handler)
            if is_ours:
                self._register(number, signal.SIG_DFL, chain=True)
        return previous

    def _register(self, number: int, replaced: int, *, chain: bool) -> None:
        faulthandler.register(number, self._pipes[number][1], all_threads=False, chain=chain)
        self._armed[number] = _native_handler(number), replaced

    def disarm(self, number: int) -> None:
        if self._is_armed(number):
            faulthandler.unregister(number)
            _set_native_handler(number, self._armed.pop(number)[1])

    def wake(self, number: int) -> None:
        with suppress(OSError):
            os.write(self._pipes[number][1], b"!")

    def _is_armed(self, number: int) -> bool:
        return number in self._armed and _native_handler(number) == self._armed[number][0]

    def _wait(self) -> None:
        with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
            for number, (reader, _) in self._pipes.items():
                selector.register(reader, selectors.EVENT_READ, number)
            pause = 0.005  # Short at first, as a host that is starting up is about to install its handlers.
            while (ready := selector.select(pause)) is not None and self.pid == os.getpid():
                pause = min(1.2 * pause, _CHECK_SECONDS)
                if ready and os.read(ready[0][0].fd, 1):
                    self._pass_on(ready[0][0].data)
                    break
                with _lock:
                    for number in self.numbers:
                        self.arm(number)
        with _lock:
            self.is_wanted = False
            for number in _ALL if self.pid == os.getpid() else ():
                self.disarm(number)
        # gevent's threads go on in a child, where Python would print a traceback if one ended.
        while self.pid != os.getpid():
            time.sleep(3600)

    def _pass_on(self, number: int) -> None:
        _, handler = self._armed.get(number, (0, signal.SIG_DFL))
        self._end(lambda: _raise_with(handler, number), handler == signal.SIG_DFL)


_watch: _Watch | None = None
# Keeps another thread from arming just as the host installs a handler. No handler of ours takes it.
_lock = RLock()
_masks: dict[int, set[Any]] = {}


def watch(end: End, seconds: float) -> None:
    """Have `end` called, on a thread, before a stop signal ends the process. It has so many seconds."""
    global _watch
    if not _STOPS:
        return
    # With no descriptor or thread to spare, the signals stay as they are.
    with suppress(OSError, RuntimeError):
        fresh = None if _own_watch() else _Watch(end, seconds)
        with _lock:
            _watch = _own_watch() or fresh
            _wrap_signal_module()
            if _watch:
                _watch.is_wanted = True
                if is_doomed := parent_death.is_sigkill():
                    _watch.numbers = _ALL
                for number in _watch.numbers:
                    _watch.arm(number)
                if is_doomed:
                    parent_death.use_stand_in()


def rest_unless(is_needed: Callable[[], bool]) -> None:
    with _lock:
        if (own := _own_watch()) and not is_needed():
            own.is_wanted = False
            for number in _ALL:
                own.disarm(number)


def halt(seconds: float) -> None:
    """Wait for another thread to end the process."""
    with suppress(Exception):  # gevent's event loop cannot sleep.
        time.sleep(seconds)


def _own_watch() -> _Watch | None:
    return _watch if _watch and _watch.pid == os.getpid() else None


def _raise_with(handler: int, number: int) -> None:
    _set_native_handler(number, handler)
    os.kill(os.getpid(), signal.SIGKILL if number == parent_death.STAND_IN else number)


def _hold_main_thread(number: int, frame: FrameType | None) -> None:
    if _installed(number) is not _hold_main_thread:  # A handler of the host's is calling the one before it.
        return
    if own := _own_watch():
        own.wake(number)
        while frame:
            # The sending needs the locks that these may hold. The next logging call halts instead.
            if str(frame.f_globals.get("__name__")).startswith(("scorewatch.sdk.", "logging")):
                return
            frame = frame.f_back
        began = time.monotonic()
        halt(own.seconds)
        if time.monotonic() - began < own.seconds:
            return
    _raise_with(signal.SIG_DFL, number)


def _disguised(handler: Any) -> Any:
    return signal.SIG_DFL if handler is _hold_main_thread else handler


@functools.cache
def _wrap_signal_module() -> None:
    install, installed = signal.signal, signal.getsignal

    @functools.wraps(install)
    def install_and_arm(signalnum: Any, handler: Any) -> Any:
        with _lock:
            if signalnum in _STOPS and (own := _own_watch()):
                return _disguised(own.install(signalnum, _disguised(handler), install))
            return _disguised(install(signalnum, _disguised(handler)))

    signal.signal = install_and_arm
    signal.getsignal = functools.wraps(installed)(lambda signalnum: _disguised(installed(signalnum)))


def _before_fork() -> None:
    """Until the child has disarmed, a signal to it would be written to the parent's pipe."""
    if _own_watch():
        _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)


def _unblock() -> None:
    if (mask := _masks.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_child() -> None:
    global _lock, _watch
    _lock, inherited, _watch = RLock(), _watch, None
    for number in _ALL:
        if inherited:
            inherited.disarm(number)
        if _installed(number) is _hold_main_thread and not _native_handler(number):
            _install(number, signal.SIG_DFL)
    _unblock()


if _STOPS:
    os.register_at_fork(before=_before_fork, after_in_parent=_unblock, after_in_child=_in_child)
