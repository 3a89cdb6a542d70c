"""Synchronous HTTP to one server, for the Client and the command line."""

# A socket would import this on first use, and a fork in the middle of an import can hang the child.
import encodings.idna  # noqa: F401
import os
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ProtocolError

from scorewatch import events
from scorewatch.errors import ConfigError, InvalidQuery, Rejection, ServerError, UnknownModel
from scorewatch.events import Kind
from scorewatch.events.buffers import MEDIA_TYPE, has_buffers
from scorewatch.sdk.batch import Batch, halves
from scorewatch.sdk.proxies import connection_pool, proxy_for

Query = Sequence[tuple[str, str]]

_HEADERS = {"Content-Type": "application/json", "User-Agent": "scorewatch-python"}
_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 5.0
_LONGEST_RETRY_AFTER = 60.0
# The module's own generator belongs to the user, who may have seeded it.
_jitter = random.SystemRandom()


class IngestReply(msgspec.Struct):
    """The server's reply to a batch. `accepted` includes the duplicates."""

    accepted: int
    rejected: list[Rejection]
    duplicates: int | None = None


class ErrorReply(ServerError):
    """A reply other than success. `detail` is None when it came from something else, such as a proxy."""

    def __init__(
        self, message: str, status: int | None = None, detail: str | None = None, retry_after: float = 0.0
    ) -> None:
        super().__init__(message, status)
        self.detail = detail
        self.retry_after = retry_after


def is_temporary(error: ServerError) -> bool:
    """Whether the same request may succeed later without anyone changing a setting."""
    return error.status is None or error.status in (408, 429) or error.status >= 500


def backoff(failures: int) -> float:
    """Seconds to wait after so many failures in a row, spread so that clients do not return together."""
    return min(_FIRST_BACKOFF * 2.0 ** min(failures - 1, 16), _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)


def retry_after(error: ServerError) -> float:
    return error.retry_after if isinstance(error, ErrorReply) else 0.0


def model_path(model: object, route: str) -> str:
    return f"/v1/models/{quote(events.model_name(model), safe='')}/{route}"


class Tokens(NamedTuple):
    """The token that goes with events, and the one for every other request. Empty for none."""

    events: str
    other: str

    @classmethod
    def given(cls, token: str | None) -> "Tokens":
        """Left out, it is SCOREWATCH_TOKEN, or else the write token for events and the read token."""
        if token is None and not (token := os.environ.get("SCOREWATCH_TOKEN", "").strip()):
            write, read = (
                os.environ.get(name, "").partition(",")[0].strip()
                for name in ("SCOREWATCH_WRITE_TOKEN", "SCOREWATCH_READ_TOKEN")
            )
            # With the wrong one, the server says which is needed.
            tokens = cls(write or read, read or write)
        else:
            tokens = cls(token.strip(), token.strip())
        if not "".join(tokens).isprintable():
            raise ConfigError("the token has a line break or a control character inside it: remove that")
        return tokens


def _authorization(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}".encode().decode("latin-1")} if token else {}


class Transport:
    """An HTTP client. Threads may share it. It follows no redirect, which could leak the token."""

    def __init__(
        self, url: str | None = None, token: str | Tokens | None = None, *, timeout: float = 10.0
    ) -> None:
        self.url = (url or os.environ.get("SCOREWATCH_URL") or events.DEFAULT_URL).strip().rstrip("/")
        self.tokens = token if isinstance(token, Tokens) else Tokens.given(token)
        _check_url(self.url)
        self._timeout = timeout
        self._proxy = proxy_for(self.url)
        # What the server's last receipt said. None before the first.
        self.takes_buffers: bool | None = None
        # By process, as a forked child must not speak on its parent's connections.
        self._pools: dict[int, urllib3.PoolManager] = {}

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Query = (),
        body: object = None,
        shape: Any = Any,
        min_timeout: float = 0,
    ) -> Any:
        """The JSON reply, as `shape`. Raises UnknownModel for 404, InvalidQuery for 400, else ServerError."""
        encoded = None if body is None else msgspec.json.encode(body)
        response = self._open(method, path, query, encoded, min_timeout=min_timeout)
        if response.status < 300:
            return self._decode(response, shape) if response.status != 204 else None
        raise self._refusal(response)

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> Exception:
        refusal = self._error_reply(response)
        # "Not Found" is the framework's word for a route it lacks, which means a wrong URL.
        if refusal.status == 404 and refusal.detail not in (None, "Not Found"):
            return UnknownModel(refusal.detail)
        if refusal.status == 400 and refusal.detail:
            return InvalidQuery(refusal.detail)
        return refusal

    def post(
        self, model: str, kind: Kind, batch: Batch, headers: Mapping[str, str] | None = None
    ) -> IngestReply:
        """One try at storing a batch. Raises ServerError unless the reply accounts for every event."""
        headers = {**_authorization(self.tokens.events), **(headers or {})}
        if has_buffers(batch.body):
            headers["Content-Type"] = MEDIA_TYPE
        response = self._open("POST", model_path(model, kind), (), batch.body, headers)
        if response.status == 200 or (response.status == 422 and _detail(response.data) is None):
            receipt: IngestReply = self._decode(response, IngestReply)
            if receipt.accepted + len(receipt.rejected) != batch.events:
                raise self._foreign_reply(response)
            self.takes_buffers = MEDIA_TYPE in response.headers.get("Accept-Post", "")
            return receipt
        raise self._error_reply(response)

    def send(self, model: str, kind: Kind, batch: Batch, *, patience: float = 60.0) -> IngestReply:
        """Store a batch, trying again for `patience` seconds and halving it while it is too large."""
        deadline = time.monotonic() + patience
        failures = 0
        while True:
            try:
                return self.post(model, kind, batch)
            except ServerError as error:
                if error.status == 413 and batch.events == 1:
                    return IngestReply(0, [Rejection(index=0, reason=str(error))], 0)
                if error.status == 413 and batch.events:
                    break
                failures += 1
                pause = retry_after(error) + backoff(failures)
                if not is_temporary(error) or time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)
        first, second = (self.send(model, kind, half, patience=patience) for half in halves(batch))
        offset = first.accepted + len(first.rejected)
        later = [Rejection(index=each["index"] + offset, reason=each["reason"]) for each in second.rejected]
        duplicates = None
        if first.duplicates is not None and second.duplicates is not None:
            duplicates = first.duplicates + second.duplicates
        return IngestReply(first.accepted + second.accepted, first.rejected + later, duplicates)

    def stream(self, path: str, *, query: Query = (), min_timeout: float = 0) -> Iterator[bytes]:
        """The body of a GET, in pieces. Raises as `request` does, and ServerError if it is cut short."""
        response = self._open("GET", path, query, None, preload=False, min_timeout=min_timeout)
        try:
            if response.status != 200:
                raise self._refusal(response)
            yield from response.stream(2**20)
        except (HTTPError, OSError) as error:
            raise ServerError(f"the download from {self.url} was cut short: try again") from error
        finally:
            response.close()

    def close(self) -> None:
        """Let go of the connections. A later request opens a new one."""
        self._pool().clear()

    def _pool(self) -> urllib3.PoolManager:
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = connection_pool(self._proxy, maxsize=8, retries=False)
        return self._pools[process]

    def _open(
        self,
        method: str,
        path: str,
        query: Query,
        body: bytes | None,
        headers: Mapping[str, str] | None = None,
        *,
        preload: bool = True,
        min_timeout: float = 0,
    ) -> urllib3.BaseHTTPResponse:
        timeout = max(self._timeout, min_timeout)

        def attempt() -> urllib3.BaseHTTPResponse:
            return self._pool().urlopen(
                method,
                self.url + path + (f"?{urlencode(query)}" if query else ""),
                body=body,
                headers={**_HEADERS, **_authorization(self.tokens.other), **(headers or {})},
                redirect=False,
                timeout=timeout,
                preload_content=preload,
            )

        try:
            if method == "GET":
                # The server may close an idle connection just as it is used again.
                with suppress(ProtocolError):
                    return attempt()
            return attempt()
        except (HTTPError, OSError) as error:
            if isinstance(error, NewConnectionError):
                cause = self._safe(str(error.__cause__ or error))
            elif isinstance(error, urllib3.exceptions.TimeoutError):
                cause = f"no reply in {timeout:g} s"
            else:
                cause = self._safe(str(error))
            raise ServerError(
                f"cannot reach {self.url} ({cause}): check the URL, and that `scorewatch serve` is running"
                + self._proxy_hint()
            ) from None

    def _proxy_hint(self) -> str:
        if self._proxy is None:
            return ""
        return f". The request went to the proxy {self._proxy.netloc}: to go direct, add the host to NO_PROXY"

    def _decode(self, response: urllib3.BaseHTTPResponse, shape: Any) -> Any:
        try:
            return msgspec.json.decode(response.data, type=shape)
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign_reply(response) from None

    def _foreign_reply(self, response: urllib3.BaseHTTPResponse) -> ServerError:
        return ServerError(f"{self.url} did not answer as scorewatch does: check the URL", response.status)

    def _error_reply(self, response: urllib3.BaseHTTPResponse) -> ErrorReply:
        status = response.status
        detail = _detail(response.data)
        detail = detail and self._safe(detail)
        if status == 401:
            problem = "the token is wrong" if any(self.tokens) else "it needs a token"
            reason = f"{problem}; set SCOREWATCH_TOKEN to the server's"
        elif 300 <= status < 400:
            reason = f"set the URL to where it redirects, {self._safe(response.headers.get('Location', ''))}"
        elif status == 404 and detail in (None, "Not Found"):
            reason = "it has no such route; check the URL"
        else:
            reason = detail or self._safe(response.reason or "no reason given")
        reason += "" if detail else self._proxy_hint()
        wait = seconds_until(response.headers.get("Retry-After", ""))
        return ErrorReply(f"{self.url} answered {status}: {reason}", status, detail, wait)

    def _safe(self, text: str) -> str:
        """Text from the network, fit for a log. A proxy's error may quote the request's headers."""
        for token in filter(None, self.tokens):
            text = text.replace(token, "<token>")
        return events.printable(text[:1000])


def _check_url(url: str) -> None:
    # The URL is not quoted back, as a mistaken one may be a token or hold a password.
    try:
        parts = urllib3.util.parse_url(url)
    except LocationParseError:
        parts = urllib3.util.Url()
    if parts.auth:
        raise ConfigError("the server's URL holds a user or password: remove it, and set SCOREWATCH_TOKEN")
    if parts.scheme not in ("http", "https") or not parts.host or "?" in url or "#" in url:
        raise ConfigError(f"the server's URL is not usable: give one such as {events.DEFAULT_URL}")


def _detail(body: bytes) -> str | None:
    try:
        return str(msgspec.json.decode(body)["detail"])
    except (msgspec.DecodeError, UnicodeError, LookupError, TypeError):
        return None


def seconds_until(header: str) -> float:
    """Retry-After holds seconds or a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return 0.0
    return min(seconds, _LONGEST_RETRY_AFTER) if seconds > 0 else 0.0
