"""The routes on kept rows. They give away ids, so the read token opens none."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi import Query as Parameter
from fastapi.responses import StreamingResponse
from msgspec import Struct
from pydantic import Field

from scorewatch.events import MAX_BATCH_EVENTS
from scorewatch.events.queries import listed_ids
from scorewatch.results import Comparison, Explanation, KeptRow
from scorewatch.server.access import operable
from scorewatch.server.openapi import replies
from scorewatch.server.queries import MODEL_PATH, ModelName, QueryDep, ServiceDep, StrictBody
from scorewatch.server.replies import HUNG_UP, FileReply, json_reply
from scorewatch.service.investigation import Investigation

router = APIRouter()
Outcome = Annotated[str | None, Parameter(description="Such as fn, fp or unlabelled. Left out, every row.")]
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


async def _investigation(model: ModelName, service: ServiceDep, request: Request) -> Investigation:
    return Investigation(service, model, request.scope.get(HUNG_UP))


Kept = Annotated[Investigation, Depends(_investigation)]


class EraseBody(StrictBody):
    ids: list[str | int] = Field(max_length=MAX_BATCH_EVENTS, fail_fast=True)


class Erased(Struct):
    erased: int


@router.get(f"{MODEL_PATH}/rows", responses=replies(list[KeptRow], 404, 429))
@operable
def rows(kept: Kept, query: QueryDep, outcome: Outcome = None, limit: int = 1000) -> Response:
    """The newest kept predictions, with their features and labels."""
    return json_reply(kept.rows(query, outcome, limit))


@router.get(
    f"{MODEL_PATH}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}}
    | replies(None, 404, 429),
)
@operable
def export(
    kept: Kept, query: QueryDep, outcome: Outcome = None, format: Literal["csv", "parquet"] = "csv"
) -> Response:
    """All the chosen rows, as a file."""
    return FileReply(kept.exported(query, outcome, format), _MEDIA_TYPES[format])


@router.get(f"{MODEL_PATH}/explain", responses=replies(Explanation, 404, 429))
@operable
def explain(kept: Kept, query: QueryDep) -> Response:
    """The likeliest cause, and where the extra errors lie. With no range, since the alarm began."""
    return json_reply(kept.explain(query))


@router.get(f"{MODEL_PATH}/compare", responses=replies(Comparison, 404, 429))
@operable
def compare(kept: Kept, a: str, b: str, query: QueryDep) -> Response:
    """Version b less version a, on the ids that both scored."""
    return json_reply(kept.compare(query, a, b))


@router.post(f"{MODEL_PATH}/erase", responses=replies(Erased, 404, 408, 413, 429))
def erase(kept: Kept, body: EraseBody) -> Response:
    """Remove these ids' rows from the disk. The counts stay."""
    return json_reply(Erased(kept.erase(listed_ids(body.ids))))
