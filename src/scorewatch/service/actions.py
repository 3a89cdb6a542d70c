"""What an operator does to alarms: accepting, retiring and acknowledging."""

import logging
from contextlib import suppress

from scorewatch.analysis.alarms.accept import accept, check_filter
from scorewatch.analysis.alarms.kinds import PREDICTIONS_STALLED
from scorewatch.analysis.status import ModelStatus
from scorewatch.config import duration_seconds
from scorewatch.errors import InvalidQuery
from scorewatch.events import BadValue, epoch_milliseconds, iso, name_text, shown
from scorewatch.notify.history import Ending
from scorewatch.results import Alarm
from scorewatch.service.evaluator import Evaluator

log = logging.getLogger("scorewatch")

_LONGEST_NOTE = 1000


class Actions:
    """Its methods raise UnknownModel, InvalidQuery, or StorageError if the action cannot be stored."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def accept(
        self, model: str, version: str | None, kind: str | None, retire: bool, id: str | None
    ) -> list[Alarm]:
        """Take the present level as the reference, or stop watching a version. Returns what that cleared."""
        note = "Its version was retired." if retire else "Its level was accepted."
        with self._evaluator.changing(model, Ending("accepted", note)) as (status, alarms, store):
            if retire and id is not None:
                raise InvalidQuery("retire clears every alarm of a version: give version, and leave id out")
            check_filter(status.snapshot, alarms, version, kind, retire)
            chosen = [own for own in _matching(status, version, kind, id) if own.version or not retire]
            store(accept(status.snapshot, alarms, chosen, version if retire else None))
        done = "retired" if retire else "accepted"
        log.info("%s model %r, version %r, kind %r, alarm %r", done, model, version, kind, id)
        return chosen

    def acknowledge(
        self, model: str, version: str | None, kind: str | None, until: object, note: object, id: str | None
    ) -> list[Alarm]:
        """Stop the paging for what fires now, and change nothing of how it is judged."""
        with self._evaluator.changing(model) as (status, alarms, _):
            check_filter(status.snapshot, alarms, version, kind)
            end, chosen = _read_until(until, status.snapshot.now), _matching(status, version, kind, id)
            return self._evaluator.alarm_log.acknowledge(status.snapshot, chosen, end, _read_note(note))

    def unacknowledge(
        self, model: str, version: str | None, kind: str | None, note: object, id: str | None
    ) -> list[Alarm]:
        with self._evaluator.changing(model) as (status, alarms, _):
            check_filter(status.snapshot, alarms, version, kind)
            chosen = _matching(status, version, kind, id)
            return self._evaluator.alarm_log.unacknowledge(status.snapshot, chosen, _read_note(note))


def _matching(status: ModelStatus, version: str | None, kind: str | None, id: str | None) -> list[Alarm]:
    found = [own for own in status.firing if _concerns(own, version, status) and kind in (None, own.kind)]
    if id is not None and not (found := [own for own in found if own.id == id]):
        narrowed = " with that version and kind" * ((version, kind) != (None, None))
        raise InvalidQuery(
            f"model {shown(status.snapshot.model)} has no firing alarm {shown(id)}{narrowed}: it may have "
            "ended, so list the alarms again"
        )
    return found


def _concerns(alarm: Alarm, version: str | None, status: ModelStatus) -> bool:
    """The model's alarm concerns each version that has served since it began."""
    if version in (None, alarm.version, alarm.first_version):
        return True
    feed = status.snapshot.feed.versions.get(version or "")
    is_shared = alarm.version is None and alarm.kind != PREDICTIONS_STALLED
    return is_shared and feed is not None and (feed.last_time or 0) >= alarm.since.timestamp()


def _read_until(until: object, now: float) -> float | None:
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


def _read_note(note: object) -> str | None:
    try:
        return None if note in (None, "") else name_text(note, "note", _LONGEST_NOTE)
    except BadValue as error:
        raise InvalidQuery(str(error)) from None
