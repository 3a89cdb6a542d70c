"""Who may do what: the tokens and their rights, and protection from cross-site requests.

Access is denied by default. A route needs the full token unless it is marked `@readable` or `@operable`. A
team may use a marked route only for a model of its own, which the path names, unless it is also `@by_team`.
"""

import base64
import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from enum import Flag, auto
from typing import NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scorewatch.config import Config
from scorewatch.errors import ConfigError, UnknownModel
from scorewatch.events import shown
from scorewatch.server.replies import AUDIENCE, Forbidden, refusal
from scorewatch.service.audience import EVERY_MODEL, Audience

log = logging.getLogger("scorewatch")

PROBES = ("/healthz", "/readyz")
_SHORT_TOKEN = 16
_Endpoint = TypeVar("_Endpoint", bound=Callable[..., object])


class Right(Flag):
    READ = auto()
    WRITE = auto()
    # Acknowledge, accept, and read kept rows.
    OPERATE = auto()
    MANAGE = auto()


class Grant(NamedTuple):
    """What a token may do, and to whose models."""

    rights: Right
    audience: Audience = EVERY_MODEL


_TEAM = Right.READ | Right.WRITE | Right.OPERATE
_ALL = _TEAM | Right.MANAGE
_VARIABLES = {
    "SCOREWATCH_TOKEN": Grant(_ALL),
    "SCOREWATCH_READ_TOKEN": Grant(Right.READ),
    "SCOREWATCH_WRITE_TOKEN": Grant(Right.WRITE),
}
_WAY_OUT = {
    Right.READ: "this token may only send events: to read, use SCOREWATCH_READ_TOKEN, your team's token or "
    "SCOREWATCH_TOKEN",
    Right.WRITE: "this token may only read: to send events, use SCOREWATCH_WRITE_TOKEN or SCOREWATCH_TOKEN",
    Right.OPERATE: "this token may not do that: use your team's token or SCOREWATCH_TOKEN",
    Right.MANAGE: "this needs the token with every right: use SCOREWATCH_TOKEN",
}
_NO_TOKEN = (
    "the token is missing or wrong: send SCOREWATCH_TOKEN as `Authorization: Bearer TOKEN`, "
    "or in a browser as the password, with any user name"
)
_needs: dict[object, Right] = {}
_by_team: set[object] = set()


def readable(endpoint: _Endpoint) -> _Endpoint:
    """Opens a GET route to the read token. It must give away no id and no event."""
    _needs[endpoint] = Right.READ
    return endpoint


def operable(endpoint: _Endpoint) -> _Endpoint:
    """Opens a route to the token of the model's team."""
    _needs[endpoint] = Right.OPERATE
    return endpoint


def by_team(endpoint: _Endpoint) -> _Endpoint:
    """For a route with no model in its path, which itself leaves out what its audience does not see."""
    _by_team.add(endpoint)
    return endpoint


def may_operate(request: Request) -> bool:
    return Right.OPERATE in request.scope["rights"]


def no_such_model(audience: Audience, model: str) -> UnknownModel:
    """For a team. It is the same for another's model as for one that does not exist."""
    assert audience.settings is not None
    return UnknownModel(
        f"team {shown(audience.team)} has no model {shown(model)}: it owns the names "
        f"{shown(list(audience.settings.models))}, and a model is made by its first prediction"
    )


def model_asked(request: Request) -> str | None:
    return request.path_params.get("model", request.query_params.get("model"))


async def check_right(request: Request) -> None:
    """A dependency of every route. `Guard` has checked the token by then, but cannot know the route."""
    if request.scope["path"] in PROBES:
        return
    endpoint, audience = request.scope["endpoint"], request.scope[AUDIENCE]
    needed = _needs.get(endpoint, Right.MANAGE)
    if audience.team is not None and "model" not in request.path_params and endpoint not in _by_team:
        needed = Right.MANAGE
    if needed not in request.scope["rights"]:
        raise Forbidden(_WAY_OUT[needed])
    # The page answers in HTML, so it checks for itself.
    model = (
        model_asked(request) if request.scope["route"].include_in_schema else request.path_params.get("model")
    )
    if model is not None and not audience.sees(model):
        raise no_such_model(audience, model)


def check_writable(audience: Audience, model: str) -> None:
    if audience.settings and not audience.sees(model):
        raise Forbidden(
            f"this token is team {shown(audience.team)}'s, which owns the names "
            f"{shown(list(audience.settings.models))}: use one of those, or have {shown(model)} added to them"
        )


class Guard:
    """Checks each request's token: a bearer token, or from a browser the password of basic auth.

    `variables` has the tokens, as the environment does. With none, every request has every right.
    """

    def __init__(self, variables: Mapping[str, str] = os.environ, config: Config | None = None) -> None:
        self._variables = variables
        self.has_tokens = False
        self.set_grants(self.grants_under(config or Config()))

    def grants_under(self, config: Config) -> dict[bytes, Grant]:
        """By the token's digest. Raises ConfigError for a team's token that is missing or not its own."""
        listed = list(_VARIABLES.items())
        for name, team in config.teams.items():
            for variable, rights in ((team.token_env, _TEAM), (team.write_token_env, Right.WRITE)):
                if variable and not self._variables.get(variable, "").strip():
                    raise ConfigError(
                        f"teams.{name} takes a token from {variable}, and that variable is not set: "
                        "start the server with it"
                    )
                listed += [(variable, Grant(rights, Audience(name, team)))] if variable else []
        grants: dict[bytes, Grant] = {}
        found_in: dict[bytes, str] = {}
        for variable, (rights, audience) in listed:
            place = variable if audience.team is None else f"{variable} of teams.{audience.team}"
            for token in _listed_tokens(variable, self._variables.get(variable, "")):
                # A lookup by digest takes a time that tells nothing of the token.
                digest = hashlib.sha256(token.encode()).digest()
                first = grants.get(digest, Grant(rights, audience))
                if first.audience != audience:
                    raise ConfigError(
                        f"{found_in[digest]} and {place} have the same token: give each team one of its own"
                    )
                grants[digest], found_in[digest] = Grant(first.rights | rights, audience), place
        return grants

    def set_grants(self, grants: dict[bytes, Grant]) -> None:
        self._grants = grants
        # A reload that takes away the last token must not open the server to everyone.
        self.has_tokens |= bool(grants)
        if grants and not any(grant.rights == _ALL for grant in grants.values()):
            log.warning("SCOREWATCH_TOKEN is not set, so no token has every right, as to delete or back up")

    def around(self, app: ASGIApp) -> ASGIApp:
        """Guards an app that takes no events: a GET needs the right to read, and the rest to operate."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            scope["rights"], scope[AUDIENCE], refused = Right(0), EVERY_MODEL, None
            if scope["type"] == "http" and scope["path"] not in PROBES:
                needed = Right.READ if scope["method"] in ("GET", "HEAD") else Right.OPERATE
                refused = self.refusal(scope, dict(scope["headers"]), needed)
            await (refused or app)(scope, receive, send)

        return guarded

    def refusal(self, scope: Scope, headers: dict[bytes, bytes], needed: Right) -> Response | None:
        """The reply to a request that lacks a right. It notes the request's grant in `scope`."""
        # Any web page can make its visitor's browser post to localhost, or reuse a saved password.
        if scope["method"] != "GET" and _is_from_another_site(headers):
            return refusal(403, "another site's page may not change anything here: send this from a server")
        rights, scope[AUDIENCE] = self._grant(headers.get(b"authorization", b""))
        scope["rights"] = rights
        if needed in rights:
            return None
        if not rights:
            return challenge(scope, _NO_TOKEN)
        if scope["path"] == "/" and scope["query_string"].startswith(b"sign_in"):
            return challenge(scope, _WAY_OUT[needed])
        return _refusal(scope, 403, _WAY_OUT[needed])

    def _grant(self, authorization: bytes) -> Grant:
        if not self.has_tokens:
            return Grant(_ALL)
        return self._grants.get(hashlib.sha256(_credential(authorization)).digest(), Grant(Right(0)))


def challenge(scope: Scope, detail: str) -> Response:
    """It makes a browser ask for a token."""
    asks = {"WWW-Authenticate": 'Basic realm="scorewatch: the token is the password", charset="UTF-8"'}
    return _refusal(scope, 401, detail, asks)


def _refusal(scope: Scope, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """A person who has opened the page gets a page."""
    if scope["path"] == "/" and b"text/html" in dict(scope["headers"]).get(b"accept", b""):
        from scorewatch.page.fleet import refusal_page  # A start does not wait for the page's modules.

        return HTMLResponse(refusal_page(detail), status, headers)
    return refusal(status, detail, headers)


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
