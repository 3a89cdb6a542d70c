"""From the [[notify]] settings to channels, each with a name to show and a key to store."""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from scorewatch.config import Config, NotifySettings
from scorewatch.errors import ConfigError
from scorewatch.events import printable
from scorewatch.notify.attempts import without_library_logs
from scorewatch.notify.channels import Channel, Webhook


class Receiver(NamedTuple):
    """One channel of a [[notify]]. `name` is safe to show.

    `key` stands for it in the store: a digest of the setting, a slash, and a digest of the channel's address.
    """

    name: str
    key: str
    channel: Channel
    # The teams whose alarms it gets. None stands for the top level, which gets all.
    teams: frozenset[str | None]


def notify_settings(config: Config) -> Iterator[tuple[str | None, int, NotifySettings]]:
    """Each with its team, and its place from 1."""
    lists = [(None, config.notify), *((name, team.notify) for name, team in config.teams.items())]
    return ((team, place, own) for team, listed in lists for place, own in enumerate(listed, 1))


def receivers_in(team: str | None, place: int, settings: NotifySettings) -> list[Receiver]:
    """Raises ConfigError if its URL is missing or cannot be used."""
    table = "notify" if team is None else f"teams.{team}.notify"
    name = printable(settings.url_env or f"{table}.{place}")
    url = (settings.url or os.environ.get(settings.url_env or "", "")).strip()
    if not url:
        raise ConfigError(
            f"[[{table}]] has url_env = {name!r}, and that variable is not set: set it to the URL"
        )
    if "://" not in url:
        raise ConfigError(f"the URL of {name} has no scheme: start it with https://")
    is_webhook = url.lower().startswith(("http://", "https://"))
    channels = [Webhook(name, url)] if is_webhook else _apprise_channels(name, url)
    return [
        Receiver(
            name if len(channels) == 1 else f"{name}#{number}",
            f"{_digest(settings.url_env or url)[:16]}/{_digest(channel.address)[:8]}",
            channel,
            frozenset([team]),
        )
        for number, channel in enumerate(channels, 1)
    ]


def receivers_of(config: Config) -> list[Receiver]:
    """One that is listed several times gets each alarm once."""
    found: dict[str, Receiver] = {}
    for listed in notify_settings(config):
        for receiver in receivers_in(*listed):
            first = found.get(receiver.key, receiver)
            found[receiver.key] = first._replace(teams=first.teams | receiver.teams)
    return list(found.values())


def _apprise_channels(name: str, url: str) -> list[Channel]:
    try:
        from scorewatch.notify.services import channels_of
    except ImportError:
        raise ConfigError(
            f"the URL of {name} is not http(s), so it needs the notify extra: "
            "in a clone, run `pip install '.[notify]'`"
        ) from None
    return without_library_logs(lambda: channels_of(name, url))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
