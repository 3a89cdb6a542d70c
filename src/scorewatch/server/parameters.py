"""Refusing what a route would ignore. A misspelt filter must never read, accept or delete everything."""

from collections.abc import Mapping

from starlette.datastructures import QueryParams
from starlette.requests import Request

from scorewatch.errors import InvalidQuery
from scorewatch.events import shown


async def check_parameters(request: Request) -> None:
    """A dependency of every route. What a route takes is what the OpenAPI schema says of it."""
    route, headers = request.scope["route"], request.headers
    has_body = request.method != "GET" and (
        "transfer-encoding" in headers or int(headers.get("content-length", 0)) > 0
    )
    # The page is not in the schema: it shows which filters it applied, and links to it pick up trackers.
    if not route.include_in_schema or not (has_body or request.query_params):
        return
    operation = request.app.openapi()["paths"][route.path_format][request.method.lower()]
    if has_body and "requestBody" not in operation and (await request.body()).strip() not in (b"", b"{}"):
        raise InvalidQuery("this route takes no body: leave it out, and give any filter in the URL")
    declared = {
        parameter["name"]: any(
            shape.get("type") == "array" for shape in parameter["schema"].get("anyOf", [parameter["schema"]])
        )
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    }
    check_query(request.query_params, declared, takes_body="requestBody" in operation)


def check_query(given: QueryParams, declared: Mapping[str, bool], *, takes_body: bool) -> None:
    """`declared` has each of the route's parameters, and whether it may be repeated."""
    for name in given:
        if name not in declared:
            way_out = f"use {', '.join(declared)}" if declared else "this route takes none"
            raise InvalidQuery(
                f"unknown parameter {shown(name)}: {way_out}" + (", so put it in the body" * takes_body)
            )
        if not declared[name] and len(given.getlist(name)) > 1:
            raise InvalidQuery(f"parameter {shown(name)} is repeated: give it once")
