"""`scorewatch report`."""

from typing import Annotated

import typer

from scorewatch.cli import options
from scorewatch.cli.options import AsJson, Model, Moment, Segments, ServerUrl, Version


def report(
    model: Model,
    window: Annotated[str | None, typer.Option(help="Such as 24h. Default: all that is retained.")] = None,
    start: Moment = None,
    end: Moment = None,
    version: Version = None,
    segments: Segments = None,
    by: Annotated[str | None, typer.Option(metavar="SEGMENT", help="Also compare its values.")] = None,
    as_json: AsJson = False,
    url: ServerUrl = None,
) -> None:
    """Print a model's report and its firing alarms, from a running server."""
    from rich.console import Console

    from scorewatch.cli.tables import print_report

    with options.client_of(url) as client:
        found = client.report(model, version=version, by=by, **options.filters(window, start, end, segments))
        if as_json:
            options.print_json(found.to_dict())
        else:
            alarms = [
                own for own in client.alarms(model) if version is None or own.version in (None, version)
            ]
            print_report(found, Console(), alarms)
