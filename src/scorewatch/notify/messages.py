"""What a receiver is sent."""

import html
from datetime import datetime
from urllib.parse import urlencode

from msgspec import Struct

from scorewatch.events import iso, printable, shown
from scorewatch.results import Alarm, AlarmEvent

# Slack cuts a longer text into several messages.
_LONGEST_TEXT = 3000


class Notification(Struct, frozen=True, kw_only=True):
    """The JSON that a webhook gets. `id` is the same each time that one notification is sent."""

    id: str
    status: str
    time: datetime
    text: str
    alarm: Alarm | None
    link: str | None

    @property
    def plain_text(self) -> str:
        return html.unescape(self.text)


def notification_of(event: AlarmEvent, id: str, server_url: str | None) -> Notification:
    alarm = event.alarm
    link = server_url and f"{server_url}/?{urlencode({'model': alarm.model})}"
    lines = [describe(event)[:_LONGEST_TEXT], *filter(None, [link])]
    # Slack reads angle brackets in a model's name as a link or a mention, and shows these entities as text.
    text = html.escape("\n".join(lines), quote=False)
    return Notification(id=id, status=event.status, time=event.time, text=text, alarm=alarm, link=link)


def describe(event: AlarmEvent) -> str:
    """One line, for a message or a log."""
    alarm = event.alarm
    version = "" if alarm.version is None else f" version {shown(alarm.version)}"
    subject = f"{alarm.kind} of model {shown(alarm.model)}{version}"
    until = f" until {iso(event.until.timestamp())}" if event.until else ""
    what = {
        "firing": f"FIRING: {subject}.",
        "worsened": f"WORSENED: {subject}.",
        "acknowledged": f"ACKNOWLEDGED{until}: {subject}.",
        "accepted": f"ACCEPTED, not recovered: {subject}. It had fired as:",
        "resolved": f"RESOLVED: {subject}. It had fired as:",
    }[event.status]
    return printable(f"{what} {alarm.message}" + (f" Note: {event.note}" if event.note else ""))
