"""`scorewatch report`."""

import json
from typing import Annotated

import typer

from scorewatch.cli.options import ServerUrl

_TIME = "ISO 8601, or epoch seconds."


def report(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    window: Annotated[str | None, typer.Option(help="Such as 24h. Default: all that is retained.")] = None,
    start: Annotated[str | None, typer.Option(help=_TIME)] = None,
    end: Annotated[str | None, typer.Option(help=_TIME)] = None,
    model_version: Annotated[str | None, typer.Option(help="Default: all versions, pooled.")] = None,
    segment: Annotated[list[str] | None, typer.Option(metavar="NAME:VALUE", help="May be repeated.")] = None,
    by: Annotated[str | None, typer.Option(metavar="SEGMENT", help="Also compare its values.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    url: ServerUrl = None,
) -> None:
    """Print a model's report and its firing alarms, from a running server."""
    from rich.console import Console

    from scorewatch.cli.tables import print_report
    from scorewatch.results import Alarm, Report
    from scorewatch.sdk.transport import Transport, model_path

    given = [("window", window), ("start", start), ("end", end), ("version", model_version), ("by", by)]
    query = [(name, value) for name, value in given if value is not None]
    query += [("segment", pair) for pair in segment or ()]
    server = Transport(url, timeout=60)
    found: Report = server.request("GET", model_path(model, "report"), query=query, shape=Report)
    if as_json:
        print(json.dumps(found.to_dict(), indent=2))
        return
    firing = server.request("GET", "/v1/alarms", query=[("model", model)], shape=list[Alarm])
    alarms = [own for own in firing if model_version is None or own.version in (None, model_version)]
    print_report(found, Console(), alarms)
