"""The channels that go through Apprise: chat, mail and incident tools. It needs the notify extra."""

import inspect
import logging
import re
from typing import Any

import requests
from apprise import Apprise, NotifyFormat, NotifyType
from apprise.plugins import url_to_dict
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from apprise.utils.parse import parse_list, parse_urls

from scorewatch.errors import ConfigError
from scorewatch.notify.attempts import DeliveryError, apprise_log, failure_of, refusal
from scorewatch.notify.channels import Channel
from scorewatch.notify.messages import Notification

Options = dict[str, Any]

# What the plugins of incident tools call the key that ties an incident's events together.
_KEY_OPTIONS = ("alias", "entity_id", "external_id", "thirdparty", "dedup")
# These speak Opsgenie's Alert API. By region, the address of their alerts.
_ALERT_APIS = {"opsgenie": OPSGENIE_API_LOOKUP, "jira": JIRA_API_LOOKUP}
# Each message to these opens an incident, and Apprise has no way to end one.
_ONLY_OPEN = ("spike", "xmatters")
_LEVELS = {"firing": NotifyType.FAILURE, "worsened": NotifyType.FAILURE, "resolved": NotifyType.SUCCESS}
# A service with a limit under this is one for short messages, which splits a longer text itself.
_SHORT_MESSAGE = 1000
_STATUS = re.compile(r"(?:error=|failed: )([2-5]\d\d)\b")
_PASSING_FAULT = re.compile("rate.?limit|internal|fatal|unavailable|timeout", re.IGNORECASE)


def _failure(secrets: str) -> DeliveryError:
    status, reply, error = 0, "", None
    for line in apprise_log():
        error = line.error or error
        if line.message.startswith("Response Details:"):
            reply = re.sub(r"^b?['\"]|['\"]$", "", line.message.partition(":")[2].strip())
        elif line.level >= logging.WARNING and (found := _STATUS.search(line.message)):
            status = int(found[1])
    # Slack and others refuse with 200 and a reason, be it a missing channel or a fault of their own.
    if status >= 300 or (status and reply):
        refused = refusal(status, reply, secrets)
        refused.is_permanent &= status >= 300 or not _PASSING_FAULT.search(reply)
        return refused
    if error:
        return failure_of(error, secrets)
    return DeliveryError("Apprise could not deliver it; check the URL and the service")


class _Service(Channel):
    def __init__(self, url: str, options: Options, target: str = "") -> None:
        super().__init__(url, target)
        self._options = options

    def _send(self, notification: Notification) -> None:
        title = f"scorewatch: {notification.status}"
        self._notify(notification.plain_text, title, _LEVELS.get(notification.status, NotifyType.INFO))

    def _notify(self, body: str, title: str, level: NotifyType, **options: object) -> None:
        """With a new plugin each time, as an attempt that was cut off may still hold the last."""
        plugin = _plugin(self._options | options)
        overflow = "truncate" if plugin.body_maxlen >= _SHORT_MESSAGE else "upstream"
        if not plugin.notify(
            body=body,
            title=title,
            notify_type=level,
            body_format=NotifyFormat.TEXT,
            overflow=self._options.get("overflow", overflow),
        ):
            raise _failure(self.secrets)


class _OpeningTool(_Service):
    """An alarm's end is not sent, as it would open a second incident."""

    def _send(self, notification: Notification) -> None:
        if not notification.is_end:
            self._notify(notification.plain_text, notification.headline, NotifyType.FAILURE)


class _IncidentTool(_Service):
    """An alarm is one incident, whose key is the alarm's id. A test opens one and ends it."""

    def _send(self, notification: Notification) -> None:
        plugin = _plugin(self._options)
        key = notification.alarm.id if notification.alarm else notification.id
        # SIGNL4's `status` would override the action.
        options = {str(_key_option(plugin)): key, "status": None}
        if notification.link and not self._options.get("click"):
            options["click"] = notification.link
        # Without a field for it, Apprise would put the title before the text that already has it.
        title = notification.headline if plugin.title_maxlen else ""
        if not notification.is_end:
            self._notify(notification.plain_text, title, NotifyType.FAILURE, action="map", **options)
        if notification.alarm and not notification.is_end:
            return
        if self._options["schema"] in _ALERT_APIS:
            self._close_alert(plugin, key, notification.plain_text)
        else:
            action = "resolve" if "resolve" in plugin.template_args["action"]["values"] else "close"
            self._notify(notification.plain_text, title, NotifyType.SUCCESS, action=action, **options)

    def _close_alert(self, plugin: Any, alias: str, note: str) -> None:
        """Apprise closes by the id of the request that made the alert, and only while it remembers that."""
        reply = requests.post(
            f"{_ALERT_APIS[self._options['schema']][plugin.region_name]}/{alias}/close",
            params={"identifierType": "alias"},
            json={"source": "scorewatch", "note": note} | ({"user": plugin.user} if plugin.user else {}),
            headers={"Authorization": f"GenieKey {plugin.apikey}"},
            verify=plugin.verify_certificate,
            timeout=plugin.request_timeout,
            allow_redirects=False,
        )
        if reply.status_code >= 300:
            raise refusal(reply.status_code, reply.text, self.secrets)


def _plugin(options: Options) -> Any:
    """None if Apprise cannot use the options. It changes what it is given."""
    return Apprise.instantiate(dict(options))


def _key_option(plugin: Any) -> str | None:
    if "map" not in plugin.template_args.get("action", {}).get("values", ()):
        return None
    taken = inspect.signature(type(plugin)).parameters
    return next((name for name in _KEY_OPTIONS if name in taken), None)


def _targets(options: Options) -> list[str]:
    """The chats or addresses of a URL that sends to each in turn. Empty if it sends once."""
    given, sends = options.get("targets") or [], len(_plugin(options))
    # An entry may itself be a list. Commas part it, and so do spaces unless it has a name with an address.
    entries = ",".join(map(str, given)) if isinstance(given, list | tuple | set) else str(given)
    for targets in ([own.strip() for own in entries.split(",")], parse_list(entries)):
        plugins = [_plugin(options | {"targets": [target]}) for target in targets]
        if len(targets) == sends > 1 and all(own is not None and len(own) == 1 for own in plugins):
            return list(targets)
    return []


def channels_of(name: str, urls: str) -> list[Channel]:
    """One for each URL in the text, and for each target of a URL."""
    channels: list[Channel] = []
    for url in parse_urls(urls):
        options = url_to_dict(url)
        if not options or (plugin := _plugin(options)) is None:
            raise ConfigError(f"Apprise cannot read the URL of {name}: check it against Apprise's manual")
        kind = _IncidentTool if _key_option(plugin) else _Service
        if options["schema"] in _ONLY_OPEN or getattr(plugin, "mode", None) == "incident":
            kind = _OpeningTool
        if options["schema"] in _ALERT_APIS:
            # A second request with the same alias is a repeat, whose responders would be ignored.
            options["batch"] = True
        each = [kind(url, options | {"targets": [target]}, target) for target in _targets(options)]
        channels += each or [kind(url, options)]
    return channels
