"""Whose traffic a drift alarm follows, as one version takes over from another."""

from collections.abc import Mapping

import numpy as np

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.counts.tables import EVENTS
from scorewatch.counts.timeline import DAY


def cycle_of(history: ModelHistory) -> float:
    """The time in which all kinds of traffic come by: a day, where the longest window is a week or more."""
    return min(max(history.snapshot.settings.window_seconds.values()) / 7, DAY)


def serving_lately(history: ModelHistory, active: Mapping[str, bool]) -> list[str]:
    """The versions that may get a new alarm."""
    lasts = {version: history.serving[version].last for version, is_active in active.items() if is_active}
    return [version for version, last in lasts.items() if last >= max(lasts.values()) - 2 * cycle_of(history)]


class Line:
    """The traffic by which a version is judged: its own, and before and after it that of the busiest other.

    So what one version has learned, and an alarm that it has, carry on in the next.
    """

    def __init__(self, history: ModelHistory, version: str) -> None:
        snapshot, names = history.snapshot, history.snapshot.slices.version_names
        starts, ends, serving = history.ages.starts, history.ages.ends, history.serving
        events = snapshot.by_version(snapshot.buckets, EVENTS)
        sizes = events.by_row(len(starts), events.code, len(names)) * [
            name in history.versions for name in names
        ]
        first, last = (serving[version].first, serving[version].last) if version in serving else (0, 0)
        is_own = np.array(names) == version
        # A newer version soon takes over; an older one only once this one has clearly stopped.
        silence, cycle = ends[-1] - last, cycle_of(history)
        soon = min(cycle, *snapshot.settings.window_seconds.values())
        is_newer = [name in serving and serving[name].first > first for name in names]
        is_heir = silence > np.where(is_newer, soon, 2 * cycle)
        sizes *= np.where(
            (ends <= first)[:, None], ~is_own, np.where((starts <= last)[:, None], is_own, is_heir)
        )
        self.version = version
        # The buckets that have any of this traffic, each with the code of its version.
        self.rows = np.flatnonzero(sizes.any(axis=1))
        self.codes, self.predictions = sizes[self.rows].argmax(axis=1), sizes[self.rows].max(axis=1)
        self.starts, self.ends = starts[self.rows], ends[self.rows]
        self.is_own = is_own[self.codes]
        self.is_replaced = not self.is_own[-1:].any()
