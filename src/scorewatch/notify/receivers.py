"""From the [[notify]] settings to channels, each with a name to show and a key to store."""

import hashlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from scorewatch.config import NotifySettings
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


def receivers_in(place: int, settings: NotifySettings) -> list[Receiver]:
    """For the n-th [[notify]], from 1. Raises ConfigError if its URL is missing or cannot be used."""
    name = printable(settings.url_env or f"notify.{place}")
    url = (settings.url or os.environ.get(settings.url_env or "", "")).strip()
    if not url:
        raise ConfigError(
            f"[[notify]] has url_env = {name!r}, and that variable is not set: set it to the URL"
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
        )
        for number, channel in enumerate(channels, 1)
    ]


def receivers_of(settings: Sequence[NotifySettings]) -> list[Receiver]:
    found = [receiver for place, own in enumerate(settings, 1) for receiver in receivers_in(place, own)]
    return list({receiver.key: receiver for receiver in found}.values())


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
