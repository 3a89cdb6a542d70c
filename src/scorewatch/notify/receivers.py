"""The places that notifications go to. A receiver's URL is a secret, so no error or log line quotes it."""

import hashlib
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ProxyError, SSLError
from urllib3.exceptions import TimeoutError as HttpTimeout
from urllib3.util import Url, parse_url

from scorewatch.config import NotifySettings
from scorewatch.errors import ConfigError
from scorewatch.events import printable
from scorewatch.notify.messages import Notification
from scorewatch.sdk.proxies import basic_auth, connection_pool, proxy_for
from scorewatch.sdk.transport import seconds_until

_TIMEOUT_SECONDS = 10
# A subclass stands before its base.
_CAUSES = {
    ProxyError: "the proxy could not be reached, or refused",
    NewConnectionError: "no connection could be made",
    HttpTimeout: f"no reply came in {_TIMEOUT_SECONDS} s",
    SSLError: "TLS failed; for a private certificate authority, set SSL_CERT_FILE",
}
# These write the URLs of their requests to the log.
_LOGGERS = (
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.poolmanager",
    "urllib3.util.retry",
    "apprise",
)
_changing_filters = threading.Lock()


class DeliveryError(Exception):
    """A notification did not arrive. `retry_after` is the wait that the receiver asked for, in seconds."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Receiver(ABC):
    """`name` is safe to show. `key` stands for the receiver in the store, and outlasts a restart."""

    def __init__(self, name: str, key: str, url: str) -> None:
        self.name, self.key, self.url = name, key, url

    def send(self, notification: Notification) -> None:
        """One attempt. Raises DeliveryError."""
        try:
            with _library_logs_muted():
                self._send(notification)
        except DeliveryError:
            raise
        except Exception as error:
            cause = next((text for kind, text in _CAUSES.items() if isinstance(error, kind)), None)
            broken = "the connection broke" if isinstance(error, HTTPError | OSError) else "it failed"
            raise DeliveryError(cause or f"{broken} ({type(error).__name__})") from None

    @abstractmethod
    def _send(self, notification: Notification) -> None: ...


class Webhook(Receiver):
    def __init__(self, name: str, key: str, url: str) -> None:
        super().__init__(name, key, url)
        try:
            parts = parse_url(url)
        except LocationParseError:
            parts = Url()
        if not parts.host:
            raise ConfigError(f"the URL of {name} is malformed: give one such as https://example.com/hook")
        self._address = parts._replace(auth=None).url
        self._headers = {"Content-Type": "application/json", "User-Agent": "scorewatch"}
        if login := basic_auth(parts):
            self._headers["Authorization"] = login

    def _send(self, notification: Notification) -> None:
        # Notifications are rare, so a connection that was kept would mostly be found dead.
        with connection_pool(proxy_for(self._address), retries=False, timeout=_TIMEOUT_SECONDS) as pool:
            reply = pool.urlopen(
                "POST",
                self._address,
                body=msgspec.json.encode(notification),
                headers=self._headers,
                redirect=False,
                preload_content=False,
            )
            reply.close()
        if reply.status >= 300:
            hint = "" if reply.status in (408, 429) or reply.status >= 500 else "; check its URL"
            wait = seconds_until(reply.headers.get("Retry-After", ""))
            raise DeliveryError(f"it answered {reply.status}{hint}", wait)


class AppriseReceiver(Receiver):
    """Any service that Apprise has a URL scheme for, such as pagerduty:// or mailto://."""

    def __init__(self, name: str, key: str, url: str) -> None:
        super().__init__(name, key, url)
        try:
            import apprise
        except ImportError:
            raise ConfigError(
                f"the URL of {name} is not http(s), so it needs the notify extra: "
                "in a clone, run `pip install '.[notify]'`"
            ) from None
        self._apprise = apprise.Apprise()
        with _library_logs_muted():
            if not self._apprise.add(url):
                raise ConfigError(f"Apprise cannot read the URL of {name}: check it against Apprise's manual")

    def _send(self, notification: Notification) -> None:
        level = {"firing": "failure", "worsened": "failure", "resolved": "success"}.get(notification.status)
        title = f"scorewatch: {notification.status}"
        # Apprise sends from threads of its own. It escapes text as each service needs.
        with _library_logs_muted(on_every_thread=True):
            result = self._apprise.notify(notification.plain_text, title, level or "info", body_format="text")
        if not result:
            raise DeliveryError("Apprise could not deliver it; check the URL and the service")


def receiver_of(place: int, settings: NotifySettings) -> Receiver:
    """For the n-th [[notify]], from 1. Raises ConfigError if its URL is missing or cannot be used."""
    name = printable(settings.url_env or f"notify.{place}")
    url = (settings.url or os.environ.get(settings.url_env or "", "")).strip()
    if not url:
        raise ConfigError(
            f"[[notify]] has url_env = {name!r}, and that variable is not set: set it to the URL"
        )
    if "://" not in url:
        raise ConfigError(f"the URL of {name} has no scheme: start it with https://")
    key = hashlib.sha256((settings.url_env or url).encode()).hexdigest()[:16]
    kind = Webhook if url.lower().startswith(("http://", "https://")) else AppriseReceiver
    return kind(name, key, url)


def receivers_of(settings: Sequence[NotifySettings]) -> list[Receiver]:
    found = [receiver_of(place, own) for place, own in enumerate(settings, 1)]
    return list({receiver.key: receiver for receiver in found}.values())


@contextmanager
def _library_logs_muted(*, on_every_thread: bool = False) -> Iterator[None]:
    thread = threading.get_ident()

    def is_allowed(record: logging.LogRecord) -> bool:
        return not on_every_thread and record.thread != thread

    loggers = [logging.getLogger(name) for name in _LOGGERS]
    # Each list is replaced, not changed, as another thread may be going through it.
    with _changing_filters:
        for logger in loggers:
            logger.filters = [*logger.filters, is_allowed]
    try:
        yield
    finally:
        with _changing_filters:
            for logger in loggers:
                logger.filters = [own for own in logger.filters if own is not is_allowed]
