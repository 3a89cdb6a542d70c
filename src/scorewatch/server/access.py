"""Who may do what: the tokens and their rights, and protection from cross-site requests.

Access is denied by default. A route needs the full token unless it is marked `@readable`.
"""

import base64
import hashlib
import hmac
import logging
import os
from collections.abc import Callable, Mapping
from enum import Flag, auto
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scorewatch.errors import ConfigError
from scorewatch.server.replies import Forbidden, refusal

log = logging.getLogger("scorewatch")

PROBES = ("/healthz", "/readyz")
_SHORT_TOKEN = 16
_Endpoint = TypeVar("_Endpoint", bound=Callable[..., object])


class Right(Flag):
    READ = auto()
    WRITE = auto()
    MANAGE = auto()


_ALL = Right.READ | Right.WRITE | Right.MANAGE
_VARIABLES = {
    "SCOREWATCH_TOKEN": _ALL,
    "SCOREWATCH_READ_TOKEN": Right.READ,
    "SCOREWATCH_WRITE_TOKEN": Right.WRITE,
}
_WAY_OUT = {
    Right.READ: "this token may only send events: to read, use SCOREWATCH_READ_TOKEN or SCOREWATCH_TOKEN",
    Right.WRITE: "this token may only read: to send events, use SCOREWATCH_WRITE_TOKEN or SCOREWATCH_TOKEN",
    Right.MANAGE: "this needs the token with every right: use SCOREWATCH_TOKEN",
}
_readable: set[object] = set()


def readable(endpoint: _Endpoint) -> _Endpoint:
    """Opens a GET route to the read token. It must give away no id and no event."""
    _readable.add(endpoint)
    return endpoint


def may_manage(request: Request) -> bool:
    """Whether the request's token has every right, or the server asks for none."""
    return Right.MANAGE in request.scope["rights"]


async def check_right(request: Request) -> None:
    """A dependency of every route. `Guard` has checked the token by then, but cannot know the route."""
    if request.scope["endpoint"] not in _readable and not may_manage(request):
        raise Forbidden(_WAY_OUT[Right.MANAGE])


class Guard:
    """Checks each request's token: a bearer token, or from a browser the password of basic auth.

    `variables` has the tokens, as the environment does. With none, every request has every right.
    """

    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        # Digests are of one length, so a comparison does not give away a token's.
        self._tokens = [
            (hashlib.sha256(token.encode()).digest(), rights)
            for name, rights in _VARIABLES.items()
            for token in _listed_tokens(name, variables.get(name, ""))
        ]
        if self._tokens and not any(rights == _ALL for _, rights in self._tokens):
            log.warning("SCOREWATCH_TOKEN is not set, so no one can acknowledge, accept, delete or back up")

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens)

    def around(self, app: ASGIApp) -> ASGIApp:
        """Guards an app that takes no events: a GET needs the right to read, and the rest every right."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            scope["rights"], refused = Right(0), None
            if scope["type"] == "http" and scope["path"] not in PROBES:
                needed = Right.READ if scope["method"] in ("GET", "HEAD") else Right.MANAGE
                refused = self.refusal(scope, dict(scope["headers"]), needed)
            await (refused or app)(scope, receive, send)

        return guarded

    def refusal(self, scope: Scope, headers: dict[bytes, bytes], needed: Right) -> Response | None:
        """The reply to a request that lacks a right. It notes the request's rights in `scope`."""
        # Any web page can make its visitor's browser post to localhost, or reuse a saved password.
        if scope["method"] != "GET" and _is_from_another_site(headers):
            return refusal(403, "another site's page may not change anything here: send this from a server")
        scope["rights"] = rights = self._rights(headers.get(b"authorization", b""))
        if rights:
            return None if needed in rights else refusal(403, _WAY_OUT[needed])
        return refusal(
            401,
            "the token is missing or wrong: send SCOREWATCH_TOKEN as `Authorization: Bearer TOKEN`, "
            "or in a browser as the password, with any user name",
            {"WWW-Authenticate": 'Basic realm="scorewatch: the token is the password", charset="UTF-8"'},
        )

    def _rights(self, authorization: bytes) -> Right:
        if not self._tokens:
            return _ALL
        offered, found = hashlib.sha256(_credential(authorization)).digest(), Right(0)
        for digest, rights in self._tokens:
            if hmac.compare_digest(offered, digest):
                found |= rights
        return found


def _is_from_another_site(headers: dict[bytes, bytes]) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site in (b"cross-site", b"same-site")
    # Over plain HTTP, a browser sends only an Origin, which a proxy may keep from matching the Host. But it
    # sends JSON to another site only if that site allows it, and this server never does.
    is_json = headers.get(b"content-type", b"").startswith(b"application/json")
    return (
        b"origin" in headers
        and not is_json
        and headers[b"origin"].partition(b"://")[2] != headers.get(b"host")
    )


def _listed_tokens(name: str, text: str) -> set[str]:
    """Each of a list with commas. The whole text counts too, as a client may be given the same variable."""
    if not (text := text.strip()).isprintable():
        raise ConfigError(f"{name} has a control character, which no header can carry: remove it")
    parts = {part.strip() for part in text.split(",")} - {""}
    if "," in text and min(map(len, parts), default=0) < _SHORT_TOKEN:
        log.warning("%s is read as a list, as it has a comma, and one of its tokens is short", name)
    return parts | {text} if text else set()


def _credential(header: bytes) -> bytes:
    scheme, _, value = header.strip().partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
