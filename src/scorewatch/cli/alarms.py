"""`scorewatch alarms`, and the commands that answer one."""

from typing import Annotated, Any

import typer

from scorewatch.cli.options import AsJson, Model, ServerUrl, client_of, print_json
from scorewatch.events import iso, printable

Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="One alarm. Default: all that fire.")]
Version = Annotated[str | None, typer.Option(metavar="NAME", help="Only this version's alarms.")]
Kind = Annotated[str | None, typer.Option(metavar="NAME", help="Only this kind, such as recall_drop.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="For the history.")]


def alarms(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Default: every model.")] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Each firing, worsening, acknowledgement, acceptance and end.")
    ] = False,
    as_json: AsJson = False,
    url: ServerUrl = None,
) -> None:
    """Print the alarms that fire, or their history, from a running server."""
    from rich.console import Console

    from scorewatch.cli.tables import print_alarms
    from scorewatch.notify.messages import describe

    with client_of(url) as client:
        events = client.alarm_history(model) if history else []
        firing = [] if history else client.alarms(model)
    if as_json:
        print_json([x.to_dict() for x in events] + [x.to_dict() for x in firing])
    elif history:
        lines = [
            f"{iso(event.time.timestamp())}  {describe(event)}"
            + "".join(f"\n    Not delivered to {name}, as {why}" for name, why in event.undelivered.items())
            for event in events
        ]
        print("\n".join(lines) or "No alarm has fired.")
    else:
        print_alarms(firing, Console())


def acknowledge(
    model: Model,
    id: Id = None,
    version: Version = None,
    kind: Kind = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="A time, or such as 4h.")] = None,
    note: Note = None,
    url: ServerUrl = None,
) -> None:
    """Stop the paging for alarms, until they worsen. Run it again to extend that."""
    _answer(
        url, "acknowledge", "Acknowledged", model, id=id, version=version, kind=kind, until=until, note=note
    )


def unacknowledge(
    model: Model,
    id: Id = None,
    version: Version = None,
    kind: Kind = None,
    note: Note = None,
    url: ServerUrl = None,
) -> None:
    """Let acknowledged alarms page again."""
    _answer(url, "unacknowledge", "Paging again", model, id=id, version=version, kind=kind, note=note)


def accept(
    model: Model,
    id: Id = None,
    version: Version = None,
    kind: Kind = None,
    retire: Annotated[bool, typer.Option("--retire", help="Stop watching --version instead.")] = False,
    url: ServerUrl = None,
) -> None:
    """End alarms, and take the present level as the reference."""
    _answer(url, "accept_alarms", "Ended", model, id=id, version=version, kind=kind, retire=retire)


def _answer(url: str | None, call: str, done: str, model: str, **options: Any) -> None:
    with client_of(url) as client:
        changed = getattr(client, call)(model, **options)
    lines = [printable(f"{done}: {alarm.kind} {alarm.id}. {alarm.message}") for alarm in changed]
    print("\n".join(lines) or "No alarm was changed.")
