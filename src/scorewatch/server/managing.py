"""The routes that answer alarms, delete, and reload the settings."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi import Query as Parameter
from msgspec import Struct
from pydantic import Field

from scorewatch.counts.scope import read_query
from scorewatch.results import Alarm
from scorewatch.server.access import operable
from scorewatch.server.openapi import replies
from scorewatch.server.queries import MODEL_PATH, ModelName, ServiceDep, StrictBody
from scorewatch.server.replies import json_reply

router = APIRouter()
_TIME = "Of the prediction. Epoch seconds or milliseconds, or ISO 8601."


class _AlarmFilter(StrictBody):
    id: str | None = Field(default=None, description="Of one alarm that fires.")
    version: str | None = Field(
        default=None, description="Left out, every version.", strict=False, coerce_numbers_to_str=True
    )
    kind: str | None = Field(default=None, description="Left out, every kind of alarm.")


class AcceptBody(_AlarmFilter):
    retire: bool = Field(
        default=False, description="Stop watching the version, rather than accept its level."
    )


class NotedBody(_AlarmFilter):
    note: str | None = Field(default=None, description="For the history.")


class AcknowledgeBody(_AlarmFilter):
    until: str | float | None = Field(default=None, description="A time, or a duration such as 4h.")
    note: str | None = Field(default=None, description="For the history.")


class CheckBody(StrictBody):
    files: dict[str, str] | None = Field(
        default=None, description="The text of each TOML file, by name. Left out, the server's own files."
    )


class Checked(Struct):
    """A reload would be taken. `warnings` says what it would discard."""

    warnings: list[str]


class Deleted(Struct):
    """The number of predictions that were deleted."""

    deleted: int


@router.post(f"{MODEL_PATH}/alarms/accept", responses=replies(list[Alarm], 404, 408, 413, 429))
@operable
def accept_alarms(model: ModelName, service: ServiceDep, body: AcceptBody | None = None) -> Response:
    """Take the present level as the reference, or retire a version. Returns the alarms that cleared."""
    body = body or AcceptBody()
    return json_reply(service.actions.accept(model, body.version, body.kind, body.retire, body.id))


@router.post(f"{MODEL_PATH}/alarms/acknowledge", responses=replies(list[Alarm], 404, 408, 413, 429))
@operable
def acknowledge(model: ModelName, service: ServiceDep, body: AcknowledgeBody | None = None) -> Response:
    """Stop the paging for alarms that fire, until they worsen. Returns those that were acknowledged."""
    body = body or AcknowledgeBody()
    return json_reply(
        service.actions.acknowledge(model, body.version, body.kind, body.until, body.note, body.id)
    )


@router.post(f"{MODEL_PATH}/alarms/unacknowledge", responses=replies(list[Alarm], 404, 408, 413, 429))
@operable
def unacknowledge(model: ModelName, service: ServiceDep, body: NotedBody | None = None) -> Response:
    """Undo acknowledgements. Returns the alarms that page again."""
    body = body or NotedBody()
    return json_reply(service.actions.unacknowledge(model, body.version, body.kind, body.note, body.id))


@router.delete(f"{MODEL_PATH}/events", responses=replies(Deleted, 404, 429))
def delete_events(
    model: ModelName,
    request: Request,
    service: ServiceDep,
    version: str | None = None,
    start: Annotated[str | None, Parameter(description=_TIME)] = None,
    end: Annotated[str | None, Parameter(description=_TIME)] = None,
) -> Response:
    """Delete a version, or a range of time, with its labels, counts and alarms. It needs a filter."""
    # The path is decoded by now, so a model whose own name ends like this route comes here too.
    if request.scope["raw_path"].lower().endswith(b"%2fevents") and not request.query_params:
        service.delete_model(f"{model}/events")
        return Response(status_code=204)
    return json_reply(Deleted(service.delete_events(model, read_query(None, start, end, version))))


@router.delete(MODEL_PATH, status_code=204, responses=replies(None, 404, 429))
def remove_model(model: ModelName, service: ServiceDep) -> None:
    """Remove a model with all its events, counts and alarms. Its settings stay."""
    service.delete_model(model)


@router.post("/v1/config/reload", responses=replies(dict[str, str]))
def reload_config(request: Request) -> Response:
    """Read the settings again, as SIGHUP does. With a mistake in them, nothing changes."""
    request.app.state.reloader.reload()
    return json_reply({"status": "reloaded"})


@router.post("/v1/config/check", responses=replies(Checked, 408, 413, 429))
def check_config(request: Request, body: CheckBody | None = None) -> Response:
    """Whether a reload with these settings would be taken. It changes nothing."""
    return json_reply(Checked(request.app.state.reloader.check(body.files if body else None)))
