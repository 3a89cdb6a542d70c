"""Options that several commands share."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from scorewatch.events import DEFAULT_URL

DEFAULT_DATA_DIR = Path("scorewatch-data")

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="SCOREWATCH_CONFIG",
        metavar="PATH",
        help="A TOML file of settings, or a folder of them.",
    ),
]
DataDir = Annotated[
    Path,
    typer.Option("--data-dir", envvar="SCOREWATCH_DATA_DIR", metavar="DIR", help="Where the data is kept."),
]
ServerUrl = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help=f"The server. Default: SCOREWATCH_URL, or {DEFAULT_URL}."),
]


def start_logging() -> logging.Logger:
    """For a command that runs until it is stopped."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log = logging.getLogger("scorewatch")
    log.setLevel(logging.INFO)
    return log
