"""The parts of a URL that say which model, range and slice a question is about, and JSON bodies."""

from typing import Annotated, Any

from fastapi import Depends, Path, Request
from fastapi import Query as Parameter
from pydantic import BaseModel, ConfigDict, model_validator
from starlette.convertors import PathConvertor, register_url_convertor

from scorewatch.counts.scope import Query, read_query
from scorewatch.events import MAX_NAME_LENGTH, shown
from scorewatch.events.queries import read_segments
from scorewatch.server.replies import AUDIENCE
from scorewatch.service.audience import Audience
from scorewatch.service.base import Service


class _AnyText(PathConvertor):
    # A model's name may hold a slash or a newline.
    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())
MODEL_PATH = "/v1/models/{model:text}"

_TIME = "Epoch seconds or milliseconds, or ISO 8601."


async def _query(
    window: Annotated[str | None, Parameter(description="A duration, such as 24h.")] = None,
    start: Annotated[str | None, Parameter(description=_TIME)] = None,
    end: Annotated[str | None, Parameter(description=_TIME)] = None,
    version: Annotated[str | None, Parameter(description="Left out, the versions are pooled.")] = None,
    segment: Annotated[
        list[str] | None,
        Parameter(description="name:value, once for each segment. In a name, write a colon as `\\:`."),
    ] = None,
) -> Query:
    return read_query(window, start, end, version, read_segments(segment or []))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _audience(request: Request) -> Audience:
    audience: Audience = request.scope[AUDIENCE]
    return audience


AudienceDep = Annotated[Audience, Depends(_audience)]
QueryDep = Annotated[Query, Depends(_query)]
ServiceDep = Annotated[Service, Depends(_service)]
ModelName = Annotated[str, Path(min_length=1, max_length=MAX_NAME_LENGTH)]


class StrictBody(BaseModel):
    """The base of a route's JSON body."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        """At the first, where pydantic would make an error of each of a million."""
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {shown(key)}: use {', '.join(cls.model_fields)}")
        return given
