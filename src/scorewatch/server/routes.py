"""The routes that read models. Each runs on a worker thread, off the event loop."""

from typing import Annotated

from fastapi import APIRouter, Response
from fastapi import Query as Parameter
from fastapi.responses import StreamingResponse

from scorewatch.analysis.reports.groups import report_by
from scorewatch.analysis.reports.report import curves_of
from scorewatch.analysis.reports.summary import summary_of
from scorewatch.results import Alarm, AlarmEvent, Curves, History, ModelSummary, Report
from scorewatch.server.access import by_team, readable
from scorewatch.server.openapi import replies
from scorewatch.server.queries import MODEL_PATH, AudienceDep, ModelName, QueryDep, ServiceDep
from scorewatch.server.replies import FileReply, json_reply

router = APIRouter()


@router.get("/v1/models", responses=replies(list[ModelSummary]))
@readable
@by_team
def list_models(service: ServiceDep, audience: AudienceDep) -> Response:
    """Every model that has had an event or is configured."""
    return json_reply([summary_of(snapshot) for snapshot in service.snapshots(audience)])


@router.get("/v1/alarms", responses=replies(list[Alarm], 404))
@readable
@by_team
def list_alarms(service: ServiceDep, audience: AudienceDep, model: str | None = None) -> Response:
    """The alarms that fire now."""
    return json_reply(service.alarms(model, audience))


@router.get("/v1/alarms/history", responses=replies(list[AlarmEvent], 404))
@readable
@by_team
def alarm_history(service: ServiceDep, audience: AudienceDep, model: str | None = None) -> Response:
    """Each firing, worsening, acknowledgement, acceptance and end, the oldest first."""
    return json_reply(service.alarm_history(model, audience))


@router.get(f"{MODEL_PATH}/report", responses=replies(Report, 404))
@readable
def report(
    model: ModelName,
    query: QueryDep,
    service: ServiceDep,
    by: Annotated[str | None, Parameter(description="A segment, whose values are compared.")] = None,
) -> Response:
    """Counts and metrics on every basis. With no range, all that is retained."""
    return json_reply(report_by(service.snapshot(model), query, by))


@router.get(f"{MODEL_PATH}/curves", responses=replies(Curves, 404))
@readable
def curves(model: ModelName, query: QueryDep, service: ServiceDep) -> Response:
    """A binary model's ROC and precision-recall curves, with the confusion counts at each threshold."""
    return json_reply(curves_of(service.snapshot(model), query))


@router.get(f"{MODEL_PATH}/history", responses=replies(History, 404))
@readable
def history(
    model: ModelName,
    query: QueryDep,
    service: ServiceDep,
    step: Annotated[str | None, Parameter(description="The length of a point, such as 1d.")] = None,
) -> Response:
    """Metrics by prediction time, and the change points in the range."""
    return json_reply(service.history(model, query, step))


@router.get(
    "/v1/backup",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/vnd.sqlite3": {}}}} | replies(None),
)
def backup(service: ServiceDep) -> Response:
    """A consistent copy of the store. Saved as scorewatch.db in an empty folder, it is a data folder."""
    return FileReply(service.backup(), "application/vnd.sqlite3")
