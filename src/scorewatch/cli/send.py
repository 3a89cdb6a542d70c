"""`scorewatch send`."""

from contextlib import closing
from typing import Annotated

import typer

from scorewatch.cli.file_options import File, LabelFile, narrated, with_file_options
from scorewatch.cli.options import ServerUrl
from scorewatch.events import model_name, printable, shown
from scorewatch.files.findings import counted
from scorewatch.files.options import FileOptions


@with_file_options
def send(
    options: FileOptions,
    file: File,
    model: Annotated[str, typer.Option("--model", metavar="NAME", help="The model that the events are of.")],
    labels: LabelFile = None,
    url: ServerUrl = None,
) -> None:
    """Send a log file of predictions, labels or both to a server.

    Columns are found by their usual names. A flag names another, and '' names none.
    """
    from scorewatch.files.send import send_files
    from scorewatch.sdk.transport import Transport

    model = model_name(model)
    with (
        closing(Transport(url, timeout=60)) as transport,
        narrated(with_warnings=True) as (findings, progress),
    ):
        sent = send_files(
            [file, *filter(None, [labels])], options, findings, progress, model=model, transport=transport
        )
    parts = [
        counted(tally.new, f"new {noun}") + (f" ({tally.known:,} already known)" if tally.known else "")
        for noun, tally in (("prediction", sent.predictions), ("label", sent.labels))
    ]
    refused = f"; {counted(findings.refused, 'row')} refused" if findings.refused else ""
    print(printable(f"Sent to {shown(model)} at {transport.url}: {' and '.join(parts)}{refused}."))
