"""`scorewatch demo`."""

import math
import signal
from contextlib import suppress
from types import FrameType
from typing import Annotated

import typer

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Default: 8790, or a free one if that is taken. 0 picks one."),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Stop after this long. Default: run until Ctrl-C."),
    ] = None,
) -> None:
    """Run a server with three live models, and watch one's recall fall. It keeps no data."""
    if duration is not None and math.isnan(duration):
        raise typer.BadParameter("give a number of seconds", param_hint="--duration")
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    with suppress(KeyboardInterrupt):
        from rich.console import Console

        from scorewatch.demo.run import run_demo

        run_demo(port, duration, Console(highlight=False, soft_wrap=True))
    print("The demo has stopped, and its data is removed.")


def _stop(_: int, __: FrameType | None) -> None:
    # A second Ctrl-C must not cut short the removal of the temporary folder.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
