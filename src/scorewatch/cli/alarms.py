"""`scorewatch alarms`."""

import json
from typing import Annotated

import typer

from scorewatch.cli.options import ServerUrl


def alarms(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Default: every model.")] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Each firing, worsening, acknowledgement, acceptance and end.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")] = False,
    url: ServerUrl = None,
) -> None:
    """Print the alarms that fire, or their history, from a running server."""
    from rich.console import Console

    from scorewatch.cli.tables import print_alarms
    from scorewatch.events import iso
    from scorewatch.notify.messages import describe
    from scorewatch.sdk.client import Client

    with Client(url, timeout=60) as client:
        events = client.alarm_history(model) if history else []
        firing = [] if history else client.alarms(model)
    if as_json:
        print(json.dumps([x.to_dict() for x in events] + [x.to_dict() for x in firing], indent=2))
    elif history:
        lines = [
            f"{iso(event.time.timestamp())}  {describe(event)}"
            + "".join(f"\n    Not delivered to {name}, as {why}" for name, why in event.undelivered.items())
            for event in events
        ]
        print("\n".join(lines) or "No alarm has fired.")
    else:
        print_alarms(firing, Console())
