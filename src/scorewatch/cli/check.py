"""`scorewatch check-config` and `scorewatch test-notify`. Neither changes a server's data."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from scorewatch.errors import ConfigError

File = Annotated[
    Path,
    typer.Argument(
        metavar="PATH", envvar="SCOREWATCH_CONFIG", help="A TOML file of settings, or a folder of them."
    ),
]


def check_config(
    file: File,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Ask this server, with the token in SCOREWATCH_TOKEN."),
    ] = None,
) -> None:
    """Check the settings. With --url, ask a running server whether it would take them on a reload."""
    from scorewatch.config import parse_config
    from scorewatch.config_files import read_config
    from scorewatch.engine.core import configure_record
    from scorewatch.notify.receivers import notify_settings, receivers_in

    config = parse_config(texts := read_config(file))
    configure_record(config)
    if config.kafka:
        from scorewatch.cluster.settings import cluster_of

        cluster_of(config, "localhost:9092", creates_topics=True)
    if url is not None:
        _ask_server(url, file, texts)
        return
    receivers = list(notify_settings(config))
    for team, place, settings in receivers:
        if settings.url_env and not os.environ.get(settings.url_env):
            # A review or a CI job rarely has the secrets.
            print(f"{settings.url_env} is not set here, so its URL was not checked. The server needs it.")
        else:
            receivers_in(team, place, settings)
    teams = f" Teams: {len(config.teams)}." if config.teams else ""
    print(f"{file} is valid. Models: {len(config.models)}. Receivers: {len(receivers)}.{teams}")


def _ask_server(url: str, file: Path, texts: dict[str, str]) -> None:
    from scorewatch.errors import InvalidQuery
    from scorewatch.events import printable
    from scorewatch.sdk.transport import Transport

    server = Transport(url, timeout=60)
    try:
        reply = server.request("POST", "/v1/config/check", body={"files": texts}, shape=dict[str, list[str]])
    except InvalidQuery as error:
        raise ConfigError(f"{server.url} would refuse {file}: {error}") from None
    for warning in reply["warnings"]:
        print(f"On the reload, {printable(warning)}.")
    print(f"{server.url} would take {file} on a reload.")


def test_notify(file: File) -> None:
    """Send a test message to each receiver in the settings, the teams' too."""
    from scorewatch.config import load_config
    from scorewatch.notify.attempts import DeliveryError
    from scorewatch.notify.history import as_time
    from scorewatch.notify.messages import Notification
    from scorewatch.notify.receivers import receivers_of

    if not (receivers := receivers_of(load_config(file))):
        raise ConfigError(f"{file} has no receiver: add a [[notify]] table with url or url_env")
    text, now = "A test from scorewatch. Its alarms will come here.", time.time()
    message = Notification(
        id=f"test-{now:.0f}", status="test", time=as_time(now), text=text, alarm=None, link=None
    )
    has_failed = False
    for receiver in receivers:
        try:
            receiver.channel.send(message)
            print(f"{receiver.name}: sent")
        except DeliveryError as error:
            print(f"{receiver.name}: failed, as {error}")
            has_failed = True
    raise typer.Exit(int(has_failed))
