"""A channel is one place that notifications go to. Its URL is a secret, so no error or log line quotes it."""

from abc import ABC, abstractmethod
from contextlib import suppress

import msgspec
from urllib3.exceptions import HTTPError, LocationParseError
from urllib3.util import Url, parse_url

from scorewatch.errors import ConfigError
from scorewatch.notify.attempts import DEADLINE_SECONDS, attempt, refusal
from scorewatch.notify.messages import Notification
from scorewatch.sdk.proxies import basic_auth, connection_pool, proxy_for
from scorewatch.sdk.transport import seconds_until

_REPLY_BYTES_READ = 2000


class Channel(ABC):
    """`address` tells a receiver's channels apart."""

    def __init__(self, url: str, target: str = "") -> None:
        self.address = self.secrets = f"{url} {target}"

    def send(self, notification: Notification) -> None:
        """One attempt. Raises DeliveryError."""
        attempt(lambda: self._send(notification), self.secrets)

    @abstractmethod
    def _send(self, notification: Notification) -> None: ...


class Webhook(Channel):
    def __init__(self, name: str, url: str) -> None:
        super().__init__(url)
        try:
            parts = parse_url(url)
        except LocationParseError:
            parts = Url()
        if not parts.host:
            raise ConfigError(f"the URL of {name} is malformed: give one such as https://example.com/hook")
        self._url = parts._replace(auth=None).url
        self._headers = {"Content-Type": "application/json", "User-Agent": "scorewatch"}
        if login := basic_auth(parts):
            self._headers["Authorization"] = login
            self.secrets += f" {login}"

    def _send(self, notification: Notification) -> None:
        # Notifications are rare, so a connection that was kept would mostly be found dead.
        with connection_pool(proxy_for(self._url), retries=False, timeout=DEADLINE_SECONDS) as pool:
            reply = pool.urlopen(
                "POST",
                self._url,
                body=msgspec.json.encode(notification),
                headers=self._headers,
                redirect=False,
                preload_content=False,
            )
            with reply:
                if reply.status < 300:
                    return
                said = b""
                with suppress(HTTPError):
                    said = reply.read(_REPLY_BYTES_READ)
        wait = seconds_until(reply.headers.get("Retry-After", ""))
        raise refusal(reply.status, said.decode(errors="replace"), self.secrets, wait)
