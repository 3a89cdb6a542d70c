"""Numbers, times and names as a page shows them."""

import math
import re
import unicodedata
from datetime import UTC, datetime

from scorewatch.analysis.alarms.kinds import alarm_titles
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.page.headlines import split_key
from scorewatch.results import Metric
from scorewatch.tasks.registry import TASKS
from scorewatch.tasks.specs import title_of

NOT_DEFINED = "—"

# After a space, which leaves out a quoted name that is a time.
_ISO_TIME = re.compile(r"(?<= )([0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2}:[0-9]{2}:[0-9]{2})Z")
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
    today = "" if now is None else moment(now)[:10]
    text = _ISO_TIME.sub(lambda found: f"{found[1]} {found[2]}".removeprefix(f"{today} "), text)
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
    return title if class_name is None else f"{title.partition(',')[0]} of {class_name}"


def alarm_rank(kind: str) -> int:
    return [*alarm_titles(), kind].index(kind)


def alarm_title(kind: str) -> str:
    return alarm_titles().get(kind, words(kind))


def _rounded(value: float, decimals: int, ends: tuple[int, int]) -> str:
    """With more decimals where it would otherwise pass for nothing or for perfect."""
    while decimals < 12 and value not in ends and round(value, decimals) in ends:
        decimals += 1
    return f"{value:,.{decimals}f}"


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return NOT_DEFINED
    # Sums of floats leave dust, which is not worth showing.
    if abs(value) >= 1e9 or 1e-15 < abs(value) < 1e-3:
        return f"{value:.3g}" if not 1e-6 <= abs(value) < 1 else f"{float(f'{value:.3g}'):.8f}".rstrip("0")
    return _rounded(round(value, 10) + 0.0, 3 if abs(value) < 100 else 0, (0, 1))


def logged(value: object) -> str:
    """An output, a label or a feature's value."""
    if isinstance(value, float):
        return f"{value:.{6 if abs(value) < 1e4 else 12}g}"
    return NOT_DEFINED if value is None else str(value)


def interval(metric: Metric) -> str:
    if metric.low is None or metric.high is None:
        return ""
    if metric.low >= 0 and 1e-3 <= metric.high < 100:
        return f"{metric.low:.3f}–{metric.high:.3f}"
    return f"{number(metric.low)}{' to ' if metric.low < 0 else '–'}{number(metric.high)}"


def change(value: float | None) -> str:
    if value is None:
        return NOT_DEFINED
    text = number(abs(value)) if abs(value) >= 100 or abs(value) < 1e-4 else f"{abs(value):.3f}"
    return text if text == "0.000" else f"{'−' if value < 0 else '+'}{text}"


def count(value: float | None) -> str:
    return NOT_DEFINED if value is None else f"{value:,.0f}"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def difference(after: Metric, before: Metric) -> str:
    return change(None if after.value is None or before.value is None else after.value - before.value)


def percent(part: float, whole: float) -> str:
    return _rounded(100 * part / whole, 0, (0, 100)) + "%" if whole else NOT_DEFINED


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
    """In UTC. Given `now`, today's date is left out."""
    seconds = epoch(time)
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
