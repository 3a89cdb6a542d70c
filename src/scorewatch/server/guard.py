"""Authentication by token, and protection from cross-site requests."""

import base64
import hashlib
import hmac

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scorewatch.server.replies import refusal

PROBES = ("/healthz", "/readyz")


class Guard:
    """Checks each request's token: a bearer token, or from a browser the password of basic auth."""

    def __init__(self, token: str | None) -> None:
        # Digests are of one length, so the comparison does not give away the token's.
        self._digest = None if token is None else hashlib.sha256(token.encode()).digest()

    def around(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            is_guarded = scope["type"] == "http" and scope["path"] not in PROBES
            refused = self.refusal(scope["method"], dict(scope["headers"])) if is_guarded else None
            await (refused or app)(scope, receive, send)

        return guarded

    def refusal(self, method: str, headers: dict[bytes, bytes]) -> Response | None:
        # Any web page can make its visitor's browser post to localhost, or reuse a saved password.
        if method != "GET" and headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            return refusal(403, "another site's page may not change anything here: send this from a server")
        if self._digest is None:
            return None
        offered = hashlib.sha256(_credential(headers.get(b"authorization", b""))).digest()
        if hmac.compare_digest(offered, self._digest):
            return None
        return refusal(
            401,
            "the token is missing or wrong: send SCOREWATCH_TOKEN as `Authorization: Bearer TOKEN`, "
            "or in a browser as the password, with any user name",
            {"WWW-Authenticate": 'Basic realm="scorewatch: the token is the password", charset="UTF-8"'},
        )


def _credential(header: bytes) -> bytes:
    scheme, _, value = header.strip().partition(b" ")
    if scheme.lower() == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
