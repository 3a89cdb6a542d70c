"""One attempt at a delivery: its deadline, and the reason why it failed, with no secret in it.

A socket's timeout starts again with each byte, so it never ends a reply that trickles, and Apprise's
plugins do not hand out their connections. So an attempt runs on a thread of its own, Python's audit event
tells us of each socket that it connects, and at the deadline those are shut down.
"""

import logging
import re
import smtplib
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from urllib3 import exceptions

from scorewatch.events import printable

_Result = TypeVar("_Result")
DEADLINE_SECONDS = 10
_TOO_SLOW = f"no whole reply came in {DEADLINE_SECONDS} s"
# The first that fits an error, or any of its causes, names it.
_CAUSES: dict[type[Exception], str] = {
    exceptions.ProxyError: "the proxy could not be reached, or refused",
    exceptions.NewConnectionError: "no connection could be made",
    ConnectionRefusedError: "no connection could be made",
    TimeoutError: _TOO_SLOW,
    ssl.SSLError: "TLS failed; for a private certificate authority, set SSL_CERT_FILE and REQUESTS_CA_BUNDLE",
    OSError: "the connection broke",
}
# Proxy login, timeout, too early and too many: the same request may pass later.
_PASSING_STATUSES = (407, 408, 425, 429)
_LONGEST_REPLY_SHOWN = 200
_WORD = re.compile(r"[^\W_]+")
# These write the URLs of their requests to the log.
_LOGGERS = ("urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.util.retry")


class DeliveryError(Exception):
    """A notification did not arrive. `retry_after` is the wait that the receiver asked for, in seconds."""

    def __init__(self, cause: str, *, is_permanent: bool = False, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.is_permanent, self.retry_after = is_permanent, retry_after


def refusal(status: int, reply: str, secrets: str, retry_after: float = 0) -> DeliveryError:
    """For an HTTP reply that does not say "delivered"."""
    is_permanent = status < 500 and status not in _PASSING_STATUSES
    return DeliveryError(
        _answered(status, reply, secrets), is_permanent=is_permanent, retry_after=retry_after
    )


def failure_of(error: BaseException, secrets: str) -> DeliveryError:
    """An error's own text is never used, as it may quote the URL."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*min(error.recipients.values()))
    if isinstance(error, smtplib.SMTPResponseException):
        code, reply = error.smtp_code, error.smtp_error
        text = reply if isinstance(reply, str) else reply.decode(errors="replace")
        return DeliveryError(_answered(code, text, secrets), is_permanent=code >= 500)
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    named = (text for kind, text in _CAUSES.items() if any(isinstance(own, kind) for own in chain))
    return DeliveryError(next(named, f"it failed ({type(error).__name__})"))


def _answered(code: int, reply: str, secrets: str) -> str:
    """Servers echo paths and keys, so each word of the reply that is also in `secrets` is masked."""
    hidden = set(_WORD.findall(f"{secrets} {unquote(secrets)}".lower()))

    def masked(match: re.Match[str]) -> str:
        word = match[0].lower()
        is_part = len(word) >= 6 and any(word in own or (len(own) >= 6 and own in word) for own in hidden)
        return "…" if word in hidden or is_part else match[0]

    shown = printable(" ".join(_WORD.sub(masked, reply).split()))[:_LONGEST_REPLY_SHOWN]
    return f"it answered {code}: {shown}" if shown else f"it answered {code}"


class LogLine(NamedTuple):
    """With the error that was being handled when it was written."""

    level: int
    message: str
    error: BaseException | None


class _Attempt:
    def __init__(self) -> None:
        self.apprise_log: list[LogLine] = []
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._is_over = False

    def watch(self, connecting: socket.socket) -> None:
        with self._lock:
            if self._is_over:
                raise TimeoutError
            # TLS takes the descriptor away from this object.
            self._sockets.append(socket.fromfd(connecting.fileno(), connecting.family, connecting.type))

    def end(self) -> None:
        with self._lock:
            self._is_over = True
        for own in self._sockets:
            with own, suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)


_current: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


@cache
def _install_hooks() -> None:
    """They do nothing outside an attempt."""

    def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.connect" and (current := _current.get()):
            current.watch(arguments[0])

    sys.addaudithook(on_audit_event)
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(lambda _: _current.get() is None)
    apprise = logging.getLogger("apprise")
    level = apprise.level

    def keep_or_pass_on(record: logging.LogRecord) -> bool:
        if current := _current.get():
            current.apprise_log.append(LogLine(record.levelno, record.getMessage(), sys.exception()))
            return False
        return apprise.level != logging.DEBUG or record.levelno >= (level or logging.root.level)

    apprise.addFilter(keep_or_pass_on)
    apprise.setLevel(logging.DEBUG)


def apprise_log() -> list[LogLine]:
    """Of this attempt. A plugin returns only True or False, and why it failed is in its debug log."""
    current = _current.get()
    return current.apprise_log if current else []


def without_library_logs(work: Callable[[], _Result]) -> _Result:
    _install_hooks()
    token = _current.set(current := _Attempt())
    try:
        return work()
    finally:
        _current.reset(token)
        current.end()


def attempt(send: Callable[[], None], secrets: str) -> None:
    """Raises DeliveryError, at the latest after DEADLINE_SECONDS."""
    _install_hooks()
    current, outcome = _Attempt(), Future[None]()

    def run() -> None:
        _current.set(current)
        try:
            send()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error if isinstance(error, DeliveryError) else failure_of(error, secrets))

    threading.Thread(target=run, name="scorewatch-notify-attempt", daemon=True).start()
    is_done = wait([outcome], DEADLINE_SECONDS).done
    current.end()
    if not is_done:
        raise DeliveryError(_TOO_SLOW)
    outcome.result()
