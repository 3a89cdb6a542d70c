"""The built-in page. It is all one path, so that it works behind any prefix. Its queries are not an API."""

from difflib import get_close_matches

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from scorewatch.errors import InvalidQuery, UnknownModel
from scorewatch.events import shown
from scorewatch.events.queries import read_segments
from scorewatch.page import assets
from scorewatch.page.address import read_address
from scorewatch.page.fleet import fleet_page, problem_page
from scorewatch.page.kept_rows import kept_rows_panel
from scorewatch.page.live import model_page
from scorewatch.server.access import by_team, challenge, may_operate, readable
from scorewatch.server.queries import AudienceDep, ServiceDep
from scorewatch.server.replies import HUNG_UP, refusal
from scorewatch.service.investigation import Investigation

router = APIRouter(include_in_schema=False)

_PAGE_HEADERS = {
    "Cache-Control": "no-store",
    # Plotly sets styles inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/")
@readable
@by_team
def page(request: Request, service: ServiceDep, audience: AudienceDep) -> Response:
    asked = request.query_params
    if "asset" in asked:
        return _asset(asked["asset"], request)
    # A browser gives the same password until it is turned down.
    if "sign_in" in asked:
        if asked["sign_in"] == "operate" and not may_operate(request):
            return challenge(
                request.scope, "that token may only read, and this needs your team's or the full one"
            )
        return RedirectResponse("?", 303)
    try:
        address = read_address(asked.multi_items(), read_segments(asked.getlist("segment")))
        if address.model is not None and not audience.sees(address.model):
            raise UnknownModel
        if address.model is not None and address.panel is not None:
            if not may_operate(request):
                return _html(
                    problem_page("Not allowed", "Kept rows need a team's token, or the full one."), 403
                )
            kept = Investigation(service, address.model, request.scope.get(HUNG_UP))
            snapshot = service.snapshot(address.model)
            return _html(kept_rows_panel(address.panel, kept, snapshot, address))
        if address.model is not None:
            status = service.evaluator.evaluate(address.model)
            history = service.evaluator.alarm_log.events(status.snapshot)
            return _html(model_page(status, address, history, may_manage=may_operate(request)))
        # A browser sends credentials only where it was asked for them.
        has_token = "authorization" in request.headers
        statuses, history_of = service.statuses(audience), service.evaluator.alarm_log.events
        return _html(
            fleet_page(statuses, address.page_number or 1, has_token=has_token, history_of=history_of)
        )
    except UnknownModel:
        alike = get_close_matches(asked["model"], [*filter(audience.sees, service.names())], cutoff=0.5)
        detail = f"There is no model {shown(asked['model'])}. A model is made by its first prediction."
        return _html(problem_page("No such model", detail, alike), 404)
    except InvalidQuery as error:
        own = {asked.get("model", "")} & {*filter(audience.sees, service.names())}
        return _html(problem_page("This link is wrong", str(error), own), 400)


def _html(text: str, status: int = 200) -> Response:
    return HTMLResponse(text, status, _PAGE_HEADERS)


def _asset(name: str, request: Request) -> Response:
    if name not in assets.NAMES:
        return refusal(404, f"the page has no asset {shown(name)}: load the page again")
    found = assets.asset(name)
    # A replica of another release must not get its copy kept under this one's link.
    is_current = request.query_params.get("v") == found.digest
    headers = {
        "Cache-Control": "private, max-age=31536000, immutable" if is_current else "no-store",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(found.content, headers=headers, media_type=found.media_type)
    # Compressed here and once, as the middleware would do it on the event loop for each visitor.
    return Response(
        found.gzipped, headers=headers | {"Content-Encoding": "gzip"}, media_type=found.media_type
    )
