"""Reading what an operator gives with an acknowledgement."""

from contextlib import suppress

from scorewatch.config import duration_seconds
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue, epoch_milliseconds, iso, name_text, shown

_LONGEST_NOTE = 1000


def read_until(until: object, now: float) -> float | None:
    """Epoch seconds, from a time or from a duration that starts now."""
    if until is None:
        return None
    with suppress(BadValue):
        if not isinstance(until, int | float):
            return now + duration_seconds(until, "until")
    try:
        end = epoch_milliseconds(until, "until") / 1000
    except BadValue:
        raise InvalidQuery(
            f"until is {shown(until)}: give a duration such as 4h, or a time in ISO 8601"
        ) from None
    if end <= now:
        raise InvalidQuery(
            f"until is {iso(end)}, which has passed: give a later time, or a duration such as 4h"
        )
    return end


def read_note(note: object) -> str | None:
    try:
        return None if note in (None, "") else name_text(note, "note", _LONGEST_NOTE)
    except BadValue as error:
        raise InvalidQuery(str(error)) from None
