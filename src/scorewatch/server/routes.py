"""The routes that read and manage models. Each runs on a worker thread, off the event loop."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi import Query as Parameter
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from scorewatch.analysis.reports.history import History, history_of
from scorewatch.analysis.reports.report import curves_of, full_report
from scorewatch.analysis.reports.summary import ModelSummary, summary_of
from scorewatch.config import duration_seconds
from scorewatch.results import Alarm, Curves, Report
from scorewatch.server.openapi import replies
from scorewatch.server.queries import FILTERS, MODEL_PATH, ModelName, QueryDep, ServiceDep, only_parameters
from scorewatch.server.replies import json_reply

router = APIRouter()
_FILTERS = only_parameters(*FILTERS)
_BACKUP_PIECE_BYTES = 2**20


class AcceptBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: str | None = Field(None, description="Left out, every version.")
    kind: str | None = Field(None, description="Left out, every kind of alarm.")
    retire: bool = Field(False, description="Stop watching the version, rather than accept its level.")


@router.get("/v1/models", responses=replies(list[ModelSummary]))
def list_models(service: ServiceDep) -> Response:
    """Every model that has had an event or is configured."""
    return json_reply([summary_of(snapshot) for snapshot in service.snapshots()])


@router.get("/v1/alarms", responses=replies(list[Alarm], 400, 404), dependencies=[only_parameters("model")])
def list_alarms(service: ServiceDep, model: str | None = None) -> Response:
    """The alarms that fire now."""
    return json_reply(service.alarms(model))


@router.get(f"{MODEL_PATH}/report", responses=replies(Report, 400, 404), dependencies=[_FILTERS])
def report(model: ModelName, query: QueryDep, service: ServiceDep) -> Response:
    """Counts and metrics on every basis. With no range, all that is retained."""
    return json_reply(full_report(service.snapshot(model), query))


@router.get(f"{MODEL_PATH}/curves", responses=replies(Curves, 400, 404), dependencies=[_FILTERS])
def curves(model: ModelName, query: QueryDep, service: ServiceDep) -> Response:
    """A binary model's ROC and precision-recall curves, with the confusion counts at each threshold."""
    return json_reply(curves_of(service.snapshot(model), query))


@router.get(
    f"{MODEL_PATH}/history",
    responses=replies(History, 400, 404),
    dependencies=[only_parameters(*FILTERS, "step")],
)
def history(
    model: ModelName,
    query: QueryDep,
    service: ServiceDep,
    step: Annotated[str | None, Parameter(description="The length of a point, such as 1d.")] = None,
) -> Response:
    """Metrics by prediction time, and the change points in the range."""
    status = service.evaluator.evaluate(model)
    found = history_of(status.snapshot, query, None if step is None else duration_seconds(step, "step"))
    found.change_points = [
        point
        for point in status.change_points
        if found.start <= point.time < found.end and query.version in (None, point.version)
    ]
    return json_reply(found)


@router.post(f"{MODEL_PATH}/alarms/accept", responses=replies(list[Alarm], 400, 404))
def accept_alarms(model: ModelName, service: ServiceDep, acceptance: AcceptBody | None = None) -> Response:
    """Take the present level as the reference, or retire a version. Returns the alarms that cleared."""
    asked = acceptance or AcceptBody(version=None, kind=None, retire=False)
    return json_reply(service.evaluator.accept(model, asked.version, asked.kind, asked.retire))


@router.delete(MODEL_PATH, status_code=204, responses=replies(None, 400, 404))
def remove_model(model: ModelName, service: ServiceDep) -> None:
    """Remove a model with all its events, counts and alarms. Its settings stay."""
    service.remove(model)


@router.get(
    "/v1/backup",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/vnd.sqlite3": {}}}} | replies(None, 400),
)
def backup(service: ServiceDep) -> Response:
    """A consistent copy of the store. Saved as scorewatch.db in an empty folder, it is a data folder."""
    stack = ExitStack()
    copy = stack.enter_context(service.backup())

    def pieces() -> Iterator[bytes]:
        with stack:
            while piece := copy.read(_BACKUP_PIECE_BYTES):
                yield piece

    length = {"Content-Length": str(os.fstat(copy.fileno()).st_size)}
    return StreamingResponse(pieces(), headers=length, media_type="application/vnd.sqlite3")
