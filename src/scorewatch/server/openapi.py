"""The OpenAPI schema. Replies are msgspec types and events skip FastAPI, so both are described here."""

from typing import Any, get_args

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import Struct

from scorewatch.events import MAX_BATCH_EVENTS, MAX_NAME_LENGTH, Kind
from scorewatch.events.fields import EVENTS, FORMS, Feature, Form, Id, Name, Truth
from scorewatch.server.access import PROBES
from scorewatch.server.writer import IngestResponse

_REFERENCE = "#/components/schemas/{name}"
_ERRORS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The token lacks the right, or a browser sent this from another site's page.",
    404: "There is no such model.",
    408: "The body stalled. Nothing was stored.",
    413: "The request passes a size limit. Nothing was stored.",
    429: "There is no room now. Send it again after `Retry-After`.",
    503: "The store cannot be used now. Send it again after `Retry-After`.",
}
# How a column of each form is written. Any other is a list of the field's values, or one value for all.
_COLUMNS: dict[Form, Any] = {
    "id": list[Id],
    "scores": list[dict[str, float] | list[float] | None] | dict[str, float] | None,
    "ranking": list[list[Id] | None] | None,
    "segments": dict[str, list[Name | None] | Name | None] | None,
    "features": dict[str, list[Feature] | Feature] | None,
    "truth": list[Truth] | Name | dict[str, float],
}


def _columns(kind: Kind) -> type[Struct]:
    columns: list[Any] = []
    description = "Lists of one length. A single value stands for a whole column."
    for field in msgspec.structs.fields(EVENTS[kind]):
        form, value = FORMS[field.name], get_args(field.type)[0]
        columns.append((field.name, _COLUMNS.get(form) or list[value] | value, field.default))  # type: ignore[valid-type]
        if form == "scores":
            columns.append(("classes", list[Name] | None, None))
            description += f" `classes` heads rows of `{field.name}`."
    name = f"{EVENTS[kind].__name__}Columns"
    return msgspec.defstruct(name, columns, namespace={"__doc__": description}, forbid_unknown_fields=True)


class Problem(Struct):
    detail: str


_components: dict[str, Any] = {}


def _schema(shape: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([shape], ref_template=_REFERENCE)
    _components.update(components)
    return schema


def _json(description: str, shape: Any) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": _schema(shape)}}}


def replies(shape: Any, *errors: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    problems: dict[int | str, dict[str, Any]] = {
        status: _json(_ERRORS[status], Problem) for status in sorted({*errors, 400, 401, 403, 503})
    }
    return {**({} if shape is None else {200: _json("The answer.", shape)}), **problems}


def _ingest_operation(kind: Kind) -> dict[str, Any]:
    event, columns = EVENTS[kind], _columns(kind)
    bodies = [
        _schema(event),
        {"type": "array", "items": _schema(event), "maxItems": MAX_BATCH_EVENTS},
        {
            "type": "object",
            "properties": {"columns": _schema(columns)},
            "required": ["columns"],
            "additionalProperties": False,
        },
    ]
    responses = replies(None, 408, 413, 429) | {
        200: _json("The accepted events are on disk. Any others are in `rejected`.", IngestResponse),
        422: _json("Every event was refused.", IngestResponse),
    }
    name = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}
    return {
        "summary": f"Log {kind.title()}",
        "description": "The body may be gzipped. Sending it again is safe.",
        "operationId": f"log_{kind}",
        "parameters": [{"name": "model", "in": "path", "required": True, "schema": name}],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"anyOf": bodies}},
                "application/x-ndjson": {"schema": {"type": "string", "description": "One event a line."}},
            },
        },
        "responses": {str(status): responses[status] for status in sorted(responses)},
    }


def openapi_of(app: FastAPI, has_token: bool) -> dict[str, Any]:
    schema = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            # FastAPI's own validation errors are sent as 400, like every other malformed request.
            operation["responses"].pop("422", None)
            if path in PROBES:
                operation["security"] = []
    schema["paths"] = {
        **{f"/v1/models/{{model}}/{kind}": {"post": _ingest_operation(kind)} for kind in EVENTS},
        **schema["paths"],
    }
    own = {
        name: part for name, part in schema["components"]["schemas"].items() if "ValidationError" not in name
    }
    schema["components"]["schemas"] = own | _components
    if has_token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return schema
