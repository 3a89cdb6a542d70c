"""`scorewatch serve`."""

import time
from typing import Annotated

import typer

from scorewatch.cli.options import DEFAULT_DATA_DIR, ConfigFile, DataDir, start_logging


def serve(
    config: ConfigFile = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs SCOREWATCH_TOKEN or --no-auth.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8790,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Allow any address without a token.")] = False,
) -> None:
    """Run the server. With SCOREWATCH_TOKEN set, every route but the probes needs that token."""
    from scorewatch.config import load_config
    from scorewatch.server.run import bind, run_until_stopped, token_from_environment, url_of
    from scorewatch.service.local import LocalService

    log = start_logging()
    settings, token = load_config(config), token_from_environment()
    with bind(host, port, is_open=token is None and not no_auth) as listener:
        service = LocalService(settings, data_dir, time.time)
        log.info("serving on %s, with the data in %s", url_of(listener), data_dir.resolve())
        run_until_stopped(service, token, listener)
