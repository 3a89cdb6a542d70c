"""`scorewatch send`."""

import json
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from scorewatch.cli.file_options import LabelFile, narrated, with_file_options
from scorewatch.cli.options import ServerUrl
from scorewatch.events import epoch_milliseconds, iso, model_name, printable, shown
from scorewatch.files.findings import counted
from scorewatch.files.options import FileOptions

_DAY = 86_400


@with_file_options
def send(
    options: FileOptions,
    model: Annotated[str, typer.Option("--model", metavar="NAME", help="The model that the events are of.")],
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Any that evaluate reads, or - for stdin.")
    ] = None,
    labels: LabelFile = None,
    sql: Annotated[
        str | None, typer.Option("--sql", metavar="QUERY", help="Send this query's rows in place of a file.")
    ] = None,
    database_env: Annotated[
        str | None,
        typer.Option("--database-env", metavar="NAME", help="The variable that has the database's URL."),
    ] = None,
    lookback: Annotated[
        str | None,
        typer.Option(
            "--lookback",
            metavar="DURATION",
            help="The query's :since is now less this. Default: all history.",
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            "--reference",
            metavar="DAY",
            help="Send training data, filed under this past day, to compare drift with.",
        ),
    ] = None,
    url: ServerUrl = None,
) -> None:
    """Send predictions, labels or both to a server, from a log file or a database.

    Columns are found by their usual names. A flag names another, and '' names none.
    """
    from scorewatch.config import duration_seconds
    from scorewatch.files.send import Destination, send_files
    from scorewatch.files.send_query import send_query
    from scorewatch.sdk.transport import Transport

    if file is not None and (sql, database_env, lookback) == (None, None, None):
        send_rows = partial(send_files, [file, *filter(None, [labels])])
    elif sql and database_env and (file, labels) == (None, None):
        seconds = None if lookback is None else duration_seconds(lookback, "--lookback")
        send_rows = partial(send_query, sql, database_env, seconds)
    else:
        raise typer.BadParameter(
            "give either FILE and perhaps --labels, or --sql and --database-env and perhaps --lookback"
        )
    model = model_name(model)
    day = None if reference is None else epoch_milliseconds(reference, "--reference") // 1000 // _DAY * _DAY
    with closing(Transport(url, timeout=60)) as transport, narrated(with_warnings=True) as findings:
        sent = send_rows(
            options, findings, Destination(transport, model, None if day is None else day * 1000)
        )
    parts = [
        counted(tally.new, f"new {kind[:-1]}") + (f" ({tally.known:,} already known)" if tally.known else "")
        for kind, tally in sent.items()
    ]
    refused = f"; {counted(findings.refused, 'row')} refused" if findings.refused else ""
    print(printable(f"Sent to {shown(model)} at {transport.url}: {' and '.join(parts)}{refused}."))
    if day is not None:
        print("To compare drift with it, add this to the server's configuration, and reload:\n")
        print(f"[models.{json.dumps(model, ensure_ascii=False)}]")
        print(f"reference = {{ start = {iso(day)[:10]}, end = {iso(day + _DAY)[:10]} }}")
