"""What a receiver is sent."""

import hashlib
import html
import re
from datetime import datetime
from urllib.parse import urlencode

from msgspec import Struct

from scorewatch.events import iso, printable, shown
from scorewatch.results import Alarm, AlarmEvent

# Slack cuts a longer text into several messages.
_LONGEST_TEXT = 3000
# Chat services share no way to escape, so a mark that any of them reads as markup gets a look-alike.
_MARKS = str.maketrans("*~`|[]\\", "\u2217\u223c\u02cb\u2223\uff3b\uff3d\u2216")
_ANGLES = str.maketrans("<>", "\u2039\u203a")
# One underscore inside a word is text everywhere.
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
# The start of a mention, channel, formula, entity, link or emoji. A zero-width space after it breaks it.
_PREFIX = re.compile(r"[@\uff20#$]|&(?=\w+;)|:(?=//)|\bwww(?=\.)|(?<!\d):(?=[\w+-]+:)")
ENDS = ("resolved", "accepted")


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
        """For a service that may not read HTML entities."""
        return html.unescape(self.text).translate(_ANGLES)

    @property
    def headline(self) -> str:
        return self.plain_text.partition("\n")[0][:120]

    @property
    def is_end(self) -> bool:
        return self.status in ENDS


def notification_of(event: AlarmEvent, server_url: str | None) -> Notification:
    alarm = event.alarm
    query = re.sub(
        f"~|{_EMPHASIS.pattern}",
        lambda mark: f"%{ord(mark[0]):X}",
        urlencode({"model": alarm.model, "alarm": alarm.id}),
    )
    link = server_url and f"{server_url}/?{query}"
    lines = [_without_markup(describe(event)[:_LONGEST_TEXT]), *filter(None, [link])]
    # Slack reads angle brackets in a model's name as a link or a mention, and shows these entities as text.
    text = html.escape("\n".join(lines), quote=False)
    id = notification_id(event)
    return Notification(id=id, status=event.status, time=event.time, text=text, alarm=alarm, link=link)


def notification_id(event: AlarmEvent) -> str:
    parts = (event.alarm.id, event.status, event.alarm.escalations, event.time.timestamp())
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _without_markup(text: str) -> str:
    """Our own words have no markup, so only users' text changes."""
    return _PREFIX.sub("\\g<0>\u200b", _EMPHASIS.sub("\uff3f", text.translate(_MARKS)))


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
