"""`scorewatch check-config` and `scorewatch test-notify`. Neither needs a server or touches its data."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from scorewatch.errors import ConfigError

File = Annotated[
    Path, typer.Argument(metavar="FILE", envvar="SCOREWATCH_CONFIG", help="A TOML file of settings.")
]


def check_config(file: File) -> None:
    """Check a file of settings. Whether it fits the stored counts is known only to a start or a reload."""
    from scorewatch.config import load_config
    from scorewatch.engine.core import configure_record
    from scorewatch.notify.receivers import receivers_in

    config = load_config(file)
    configure_record(config)
    if config.kafka:
        from scorewatch.cluster.settings import cluster_of

        cluster_of(config, "localhost:9092", creates_topics=True)
    for place, settings in enumerate(config.notify, 1):
        if settings.url_env and not os.environ.get(settings.url_env):
            # A review or a CI job rarely has the secrets.
            print(f"{settings.url_env} is not set here, so its URL was not checked. The server needs it.")
        else:
            receivers_in(place, settings)
    print(f"{file} is valid. Models: {len(config.models)}. Receivers: {len(config.notify)}.")


def test_notify(file: File) -> None:
    """Send a test message to each [[notify]] receiver in a file of settings."""
    from scorewatch.config import load_config
    from scorewatch.notify.attempts import DeliveryError
    from scorewatch.notify.history import as_time
    from scorewatch.notify.messages import Notification
    from scorewatch.notify.receivers import receivers_of

    if not (receivers := receivers_of(load_config(file).notify)):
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
