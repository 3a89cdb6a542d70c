"""Metrics, times and names as a page shows them."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

from scorewatch.analysis.alarms.kinds import RULE_KINDS, alarm_titles
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.events import iso, shown
from scorewatch.page.figures import NOT_DEFINED, Format, format_for
from scorewatch.page.headlines import is_by_amount, split_key
from scorewatch.results import Alarm, Metric
from scorewatch.tasks.registry import TASKS, alarm_measures
from scorewatch.tasks.specs import MetricSpec, spec_of, title_of

_ISO = r"([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z)"
# After a space, which leaves out a quoted name that is a time.
_ISO_TIMES = re.compile(f"(?<= ){_ISO}(?: to {_ISO})?")
_DRIFT_NAMES = {"psi": "PSI", "ks": "Kolmogorov–Smirnov", "jensen_shannon": "Jensen–Shannon"}
# Controls, line breaks, halves of a surrogate pair, and what turns the direction of text.
_UNSAFE = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069\\ud800-\\udfff]")
_ESCAPE = re.compile(r"\\(?:\\|x([0-9a-f]{2})|u([0-9a-f]{4}))")


def visible(text: str) -> str:
    """With control characters spelled out. Spaces and joiners of any script stay as they are."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def with_spaces(message: str) -> str:
    """A message quotes names as Python does, which spells out any space but the plain one."""

    def restored(found: re.Match[str]) -> str:
        character = chr(int(found[1] or found[2] or "0", 16))
        return character if unicodedata.category(character) == "Zs" else found[0]

    return _ESCAPE.sub(restored, message)


def sentence(text: str, now: float | None = None) -> str:
    """A note or an alarm's message, with its times as the page writes them."""

    def written(found: re.Match[str]) -> str:
        try:
            start, *end = (datetime.fromisoformat(own) for own in found.groups() if own)
        except ValueError:  # A part of a name, which only looks like a time.
            return found[0]
        return period(start, end[0]) if end else moment(start, now or 0)

    text = _ISO_TIMES.sub(written, text)
    return text if "_" in text.partition(" ")[0] else text[:1].upper() + text[1:]


def words(key: str) -> str:
    return key.replace("_", " ").capitalize()


def metric_name(key: str, task: str | None = None) -> str:
    """With no task, of a measure of drift."""
    if task is None:
        return _DRIFT_NAMES.get(key, words(key))
    metric, class_name = split_key(key)
    title = title_of(TASKS[task].metrics, metric)
    # What follows a comma says how the classes are averaged.
    if class_name is not None:
        return f"{title.partition(',')[0]} of {class_name}"
    return f"{title}{',' * (',' in title)} by amount" if is_by_amount(key) else title


def metric_spec(key: str, task: str | None) -> MetricSpec | None:
    return spec_of(TASKS[task].metrics, split_key(key)[0]) if task else None


def format_of(
    key: str,
    task: str | None,
    values: Iterable[Metric | float | None],
    changes: Iterable[Metric | float | None] = (),
) -> Format:
    """For these values of one metric."""
    return format_for(values, metric_spec(key, task), changes)


def meaning(metric: Metric, key: str, task: str | None) -> str:
    """What the sign of a metric such as bias says, if it is sure."""
    spec, low, high = metric_spec(key, task), metric.low, metric.high
    if not (spec and spec.signs) or low is None or high is None or low <= 0 <= high:
        return ""
    return spec.signs[low > 0]


def alarm_rank(kind: str) -> int:
    return [*alarm_titles(), kind].index(kind)


def alarm_title(kind: str) -> str:
    return alarm_titles().get(kind, words(kind))


def alarm_headline(alarm: Alarm) -> str:
    if alarm.rule is not None:
        return f"Rule {shown(alarm.rule)} is broken"
    title, ends = alarm_title(alarm.kind), (alarm.reference, alarm.value)
    if alarm.reference is None or alarm.value is None or alarm.kind not in alarm_measures():
        return title
    format = format_for(ends, changes=[alarm.value - alarm.reference])
    # As the alarm's message has it.
    if format.is_rate and abs(alarm.value - alarm.reference) >= 0.05:
        format = Format(2, is_rate=True)
    return f"{title} from {' to '.join(map(format.number, ends))}"


def alarm_said(alarm: Alarm) -> str:
    """The message, less its model and version, which a page gives elsewhere."""
    version = "" if alarm.version is None else f" version {shown(alarm.version)}"
    return with_spaces(
        re.sub(f" (of|in|for) model {re.escape(shown(alarm.model) + version)}", "", alarm.message)
    )


def alarm_detail(alarm: Alarm) -> str:
    """As `alarm_said`, less what only repeats the headline, and with the reference's dates last."""
    message, since = alarm_said(alarm), f" since {iso(alarm.since.timestamp())}."
    if alarm.kind in RULE_KINDS:
        return message.removeprefix(with_spaces(f"{alarm_headline(alarm)}. ")).replace(f",{since}", ".")
    first, _, rest = message.partition(f"{since} ")
    if not rest or alarm.kind not in alarm_measures() or "(version " in first:
        return message
    return re.sub(f"(The reference is {_ISO} to {_ISO}[.]) (?P<after>.+)", r"\g<after> \1", rest)


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOT_DEFINED
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if seconds >= 2 * size or seconds == size:
            amount = seconds / size
            return f"{round(amount, 1 if amount < 10 else 0):,g} {unit}"
    return f"{max(seconds, 0):.0f} s"


def epoch(time: datetime | float) -> float:
    return time.timestamp() if isinstance(time, datetime) else time


def moment(time: datetime | float, now: float | None = None) -> str:
    """In UTC. Given `now`, today's date is left out, and so is the time of a midnight."""
    seconds = epoch(time)
    if now is not None and seconds % DAY == 0:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"
    is_today = now is not None and seconds // DAY == now // DAY
    return f"{datetime.fromtimestamp(seconds, UTC):{'%H:%M:%S' if is_today else '%Y-%m-%d %H:%M:%S'}}"


def period(start: datetime | float, end: datetime | float) -> str:
    first, last = moment(start), moment(end, epoch(start))
    if epoch(start) % DAY == epoch(end) % DAY == 0:
        first, last = first[:10], moment(epoch(end) - 1)[:10]
        return first if first == last else f"{first} to {last}"
    return f"{first} to {last}"


def ago(time: datetime | float | None, now: float) -> str:
    if time is None:
        return "never"
    return "just now" if now - epoch(time) < 2 else f"{duration(now - epoch(time))} ago"
