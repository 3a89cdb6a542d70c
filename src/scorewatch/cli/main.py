"""The `scorewatch` command."""

import io
import sys
from importlib.metadata import version as installed_version
from typing import Annotated

import typer

from scorewatch.cli.alarms import accept, acknowledge, alarms, unacknowledge
from scorewatch.cli.backup import backup
from scorewatch.cli.check import check_config, test_notify
from scorewatch.cli.demo import demo
from scorewatch.cli.evaluate import evaluate
from scorewatch.cli.investigate import compare, erase, explain, export
from scorewatch.cli.replay import replay
from scorewatch.cli.report import report
from scorewatch.cli.send import send
from scorewatch.cli.serve import serve
from scorewatch.cli.worker import worker
from scorewatch.errors import ScorewatchError
from scorewatch.events import BadValue, printable

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo,
    serve,
    evaluate,
    replay,
    send,
    report,
    alarms,
    acknowledge,
    unacknowledge,
    accept,
    explain,
    compare,
    export,
    erase,
    check_config,
    test_notify,
    backup,
    worker,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"scorewatch {installed_version('scorewatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A streaming monitor for deployed models whose labels arrive late."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name may be outside the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    try:
        app(prog_name="scorewatch")
    except (ScorewatchError, BadValue) as error:
        sys.exit("scorewatch: " + "\n".join(map(printable, str(error).split("\n"))))
