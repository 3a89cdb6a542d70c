"""A firing alarm in words: what fell, from what to what, since when and where."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from scorewatch.analysis.alarms import stalls
from scorewatch.analysis.alarms.kinds import (
    PREDICTIONS_STALLED,
)
from scorewatch.analysis.alarms.state import Announcement, Firing, Segment, SegmentFall, Subject
from scorewatch.counts.scope import as_datetime
from scorewatch.counts.timeline import DAY, HOUR, MINUTE
from scorewatch.events import iso, shown
from scorewatch.results import Alarm
from scorewatch.tasks.measures import Measure

_MOST_PLACES_NAMED = 5


def _alarm(model: str, firing: Firing, message: str, place: SegmentFall | None = None) -> Alarm:
    return Alarm(
        model=model,
        version=firing.subject.version,
        kind=firing.subject.kind,
        since=as_datetime(firing.since),
        value=(place or firing).value,
        reference=(place or firing).reference,
        message=message,
        segment=dict([place.segment]) if place else None,
        class_name=firing.subject.class_name,
    )


def _owner(model: str, subject: Subject) -> str:
    return f"model {shown(model)}" + ("" if subject.version is None else f" version {shown(subject.version)}")


def _segment(segment: Segment) -> str:
    name, value = segment
    return f"{shown(name)} = {shown(value)}"


def _step(reference: float, value: float, between: str = "") -> str:
    if not (0 <= min(reference, value) <= max(reference, value) <= 1 and max(reference, value) >= 0.01):
        before, after = (f"{float(f'{own:.4g}'):,.12g}" for own in (reference, value))
        return f"from {before}{between} to {after}"
    digits = 2 if abs(reference - value) >= 0.05 else 3
    return f"from {reference:.{digits}f}{between} to {value:.{digits}f}"


def fall_alarm(
    model: str,
    title: str,
    measure: Measure,
    firing: Firing,
    places: Sequence[SegmentFall],
    latest: Announcement | None,
) -> Alarm:
    """`places` are the segments that the fall lies in, the clearest first."""
    metric = measure.to_metric
    verb = "fell" if metric(0.0) < metric(1.0) else "rose"
    alarm = _first_fall(model, title, verb, metric, firing, places)
    if firing.reference_from is not None:
        start, end = firing.reference_from, firing.reference_to or firing.since
        message = f"{alarm.message} The reference is {iso(start)} to {iso(end)}."
        alarm = replace(
            alarm, message=message, reference_start=as_datetime(start), reference_end=as_datetime(end)
        )
    if latest and latest.escalations:
        where = f" in segment {_segment(latest.subject.segment)}" if latest.subject.segment else ""
        step = _step(metric(latest.before), metric(latest.value))
        further = f"It {verb} further{where}, {step}, since {iso(latest.since)}."
        # It may have recovered since, or corrected labels may have taken it back.
        is_over = latest.subject == firing.subject and firing.value > latest.before - measure.min_drop
        message = alarm.message if is_over else f"{alarm.message} {further}"
        alarm = replace(alarm, message=message, escalations=latest.escalations)
    return alarm


def _first_fall(
    model: str,
    title: str,
    verb: str,
    metric: Callable[[float], float],
    firing: Firing,
    places: Sequence[SegmentFall],
) -> Alarm:
    firing = replace(firing, value=metric(firing.value), reference=metric(firing.reference))
    places = [SegmentFall(own.segment, metric(own.value), metric(own.reference)) for own in places]
    subject, since = firing.subject, iso(firing.since)
    if subject.class_name is not None:
        title += f" of class {shown(subject.class_name)}"
    opening = (
        f"{title} of {_owner(model, subject)}"
        if subject.class_name is None
        else f"{title} in {_owner(model, subject)}"
    )
    source = "" if firing.compared_with is None else f" (version {shown(firing.compared_with)})"
    overall = _step(firing.reference, firing.value, source)
    if not places:
        where = "" if subject.class_name is not None else " overall"
        return _alarm(model, firing, f"{opening} {verb}{where} {overall} since {since}.")
    first, *others = places
    fall = _step(first.reference, first.value, source)
    message = f"{opening} {verb} {fall} in segment {_segment(first.segment)} since {since}."
    if others:
        named = [
            f"{_segment(place.segment)} {_step(place.reference, place.value)}"
            for place in others[: _MOST_PLACES_NAMED - 1]
        ]
        more = [f"{len(others) - len(named)} more"] if len(others) > len(named) else []
        message += f" It also {verb} in {'; '.join(named + more)}."
    if subject.segment is None:
        message += f" Overall it went {_step(firing.reference, firing.value)}."
    return _alarm(model, firing, message, first)


def stall_alarm(model: str, firing: Firing, now: float) -> Alarm:
    kind, owner, since = firing.subject.kind, _owner(model, firing.subject), iso(firing.since)
    firing = stalls.with_silence(firing, now)
    if firing.last_received is None:
        message = (
            f"No prediction that {owner} has made since {since} has a label, though labels still arrive. "
            "Check that the two use the same ids."
        )
    else:
        event = "prediction" if kind == PREDICTIONS_STALLED else "label"
        message = (
            f"No {event} has arrived for {owner} since {since}, "
            f"{_duration(firing.value)} ago. The longest silence allowed is {_duration(firing.reference)}; "
            "alarms.stall_after sets it."
        )
    return _alarm(model, firing, message)


def _duration(seconds: float) -> str:
    units = {"days": DAY, "hours": HOUR, "minutes": MINUTE}
    name = next((name for name, size in units.items() if seconds >= 2 * size), "seconds")
    return f"{seconds / units.get(name, 1):.0f} {name}"
