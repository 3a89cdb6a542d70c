"""The options, and the few steps, that several commands share."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from scorewatch.events import DEFAULT_URL
from scorewatch.events.queries import read_segments

if TYPE_CHECKING:
    from scorewatch.sdk.client import Client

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
Model = Annotated[str, typer.Argument(metavar="MODEL")]
Window = Annotated[str | None, typer.Option(help="Such as 24h.")]
Moment = Annotated[str | None, typer.Option(help="ISO 8601, or epoch seconds.")]
Version = Annotated[str | None, typer.Option("--model-version", help="Default: all versions, pooled.")]
Segments = Annotated[
    list[str] | None, typer.Option("--segment", metavar="NAME:VALUE", help="May be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]


def client_of(url: str | None) -> "Client":
    from scorewatch.sdk.client import Client

    return Client(url, timeout=60)


def filters(
    window: str | None, start: str | None, end: str | None, segments: Iterable[str] | None
) -> dict[str, Any]:
    return {"window": window, "start": start, "end": end, "segments": read_segments([*(segments or ())])}


def print_json(value: object) -> None:
    # json escapes what the terminal may lack, and msgspec indents many times faster.
    print(msgspec.json.format(json.dumps(value)))


def start_logging() -> logging.Logger:
    """For a command that runs until it is stopped."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log = logging.getLogger("scorewatch")
    log.setLevel(logging.INFO)
    return log
