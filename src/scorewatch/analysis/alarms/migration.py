"""Brings the alarm state of an older format up to date, when a model is first judged after opening."""

from msgspec.structs import replace

from scorewatch.analysis.alarms.kinds import FEATURE_KINDS, GENERAL_KINDS, RULE_KINDS
from scorewatch.analysis.alarms.state import AlarmState, Announcement


def migrated(state: AlarmState) -> AlarmState:
    """Format 1 stored no announcements. Each of its falls was announced as it began."""
    known = {own.subject.listed_as for own in state.announcements}
    missing = {
        own.subject.listed_as: Announcement(own.subject, own.since, own.since, own.reference, own.value)
        for own in reversed(state.firing)
        if own.subject.kind not in (*RULE_KINDS, *GENERAL_KINDS, *FEATURE_KINDS)
        and own.subject.listed_as not in known
    }
    return replace(state, announcements=[*state.announcements, *missing.values()]) if missing else state
