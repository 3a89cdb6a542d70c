"""The alarms on feeds that have fallen silent for longer than is usual for them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import LABELS_STALLED, PREDICTIONS_STALLED
from scorewatch.analysis.alarms.scheduled import Runs, runs_of
from scorewatch.analysis.alarms.state import Firing, Silence, Subject, WorkingState
from scorewatch.counts.arrivals import hour_of
from scorewatch.counts.feed import KindFeed
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED
from scorewatch.counts.timeline import DAY
from scorewatch.events import Kind
from scorewatch.stats.arrays import Array

# A silence counts once this many events are missing from it. By chance that happens once in 500 million.
_EVENTS_MISSING = 20
_TIMES_USUAL_GAP = 1.5
_SHORTEST_SECONDS = 30
_FEWEST_EVENTS = 50
_SILENCES_KEPT = 30
# For a job with no lookback whose schedule is not known yet: long enough for a weekly one.
_FIRST_WAIT = 8 * DAY
# Runs keep a schedule once this many gaps in a row are about equal. Trials by hand seldom are.
_EQUAL_GAPS, _GAP_SPREAD = 3, 1.25


def usual_gap(starts: Array, ends: Array) -> float:
    """The longest habitual gap between periods that had events, sorted by start. They may overlap."""
    reached = np.maximum.accumulate(ends)
    gaps, widths = np.maximum(starts[1:] - reached[:-1], 0.0), ends - starts
    # The real gap also takes in some of the periods on either side.
    gaps = np.sort(gaps + np.minimum(widths[1:] + widths[:-1], gaps / 2))
    second, longest = np.append([0.0, 0.0], gaps)[-2:]
    # A gap that has had time to come again, and has not, was an outage.
    return float(second if reached[-1] - starts[0] > 8 * longest else longest)


def usual_wait(silences: Sequence[Silence], last_received: float) -> float:
    """The habitual wait for an upload, if the feed has lately been silent for most of the time, else 0."""
    starts, ends = [], [last_received]
    for silence in reversed(silences):
        if silence.end is None:
            continue
        if ends[-1] - silence.end > silence.end - silence.start:
            break
        starts.append(silence.end)
        ends.append(silence.start)
    # One is an outage.
    if len(starts) < 2:
        return 0.0
    return usual_gap(np.array([ends[-1], *starts[::-1]]), np.array(ends[::-1]))


def wait_between_runs(runs: Runs, feed: KindFeed) -> float:
    """The silence that a scheduled job explains. None, if the feed has gone on without it."""
    if not runs.times:
        return 0.0
    last_hour = hour_of(runs.times[-1])
    if sum(own.accepted for hour, own in feed.hours.items() if hour > last_hour) >= _FEWEST_EVENTS:
        return 0.0
    # A longer wait than the lookback loses events, so no schedule has one.
    longest, times = runs.lookback or _FIRST_WAIT, np.array(runs.times)
    gaps = np.diff(times)[-_EQUAL_GAPS:]
    is_regular = len(gaps) == _EQUAL_GAPS and _SHORTEST_SECONDS < gaps.max() <= _GAP_SPREAD * gaps.min()
    if is_regular or times[-1] - times[0] > longest:
        return _TIMES_USUAL_GAP * usual_gap(times, times)
    return longest


class StallDetector:
    def __init__(self, state: WorkingState, history: ModelHistory) -> None:
        self._state = state
        self._history = history
        self._snapshot = history.snapshot
        settings = self._snapshot.settings
        self._configured = settings.alarms.stall_after_seconds
        self._shortest = max(min(settings.window_seconds.values()) / 4, _SHORTEST_SECONDS)
        # Before this time, no stall can begin unless events come.
        self.quiet_until = np.inf

    def _has_lasted(self, last: float, seconds: float) -> bool:
        """Whether the silence since `last` is longer than this."""
        if not (is_longer := self._snapshot.now - last > seconds):
            self.quiet_until = min(self.quiet_until, last + seconds)
        return is_longer

    def _keeps_firing(self, subject: Subject, last_received: float | None) -> bool:
        """A silence ends only with an event, or with a `stall_after` that allows it."""
        firing = self._state.firing.get(subject)
        if firing and firing.last_received is not None:
            allowed, silence = self._configured, self._snapshot.now - firing.since
            if firing.last_received != last_received or (allowed and silence <= allowed):
                del self._state.firing[subject]
            elif allowed:
                self._state.firing[subject] = replace(firing, reference=round(allowed))
        return subject in self._state.firing

    def end_silences(self) -> None:
        feed = self._snapshot.feed
        for kind, own in ((PREDICTIONS_STALLED, feed.predictions), (LABELS_STALLED, feed.labels)):
            known, last = self._state.silences.get(kind), own.last_received
            if known and known[-1].end is None and last is not None and last > known[-1].start:
                self._state.silences[kind] = (*known[:-1], Silence(known[-1].start, last))

    def _allowing_for_uploads(self, kind: str, last: float, by_timestamps: float) -> float:
        """Timestamps do not show the wait for an upload, so the silences that outlast them are remembered."""
        known = self._state.silences.get(kind, ())
        if self._has_lasted(last, by_timestamps) and not (known and known[-1].end is None):
            self._state.silences[kind] = (*known, Silence(last))[-_SILENCES_KEPT:]
        events: Kind = "labels" if kind == LABELS_STALLED else "predictions"
        scheduled = wait_between_runs(runs_of(self._snapshot, events), getattr(self._snapshot.feed, events))
        return max(by_timestamps + scheduled, _TIMES_USUAL_GAP * usual_wait(known, last))

    def _fire(
        self, subject: Subject, since: float, allowed_silence: float, last_received: float | None
    ) -> None:
        self._state.firing[subject] = Firing(
            subject=subject,
            since=since,
            value=0,
            reference=round(allowed_silence),
            last_received=last_received,
        )

    def step_predictions(self) -> None:
        subject, last = Subject(PREDICTIONS_STALLED, None), self._snapshot.feed.predictions.last_received
        if self._keeps_firing(subject, last) or last is None:
            return
        if self._has_lasted(last, self._configured or self._shortest):
            allowed_silence = self._configured or self._allowing_for_uploads(
                PREDICTIONS_STALLED, last, self._allowed_silence_for_predictions()
            )
            if self._has_lasted(last, allowed_silence):
                self._fire(subject, last, allowed_silence, last)

    def _allowed_silence_for_predictions(self) -> float:
        snapshot, ages = self._snapshot, self._history.ages
        counts = snapshot.by_version(snapshot.buckets, EVENTS).by_row(len(ages.starts), 0, 1)[:, 0]
        later = counts[::-1].cumsum()[::-1] - counts
        recent = (ages.ends > ages.ends.max(initial=0) - snapshot.baseline_span) | (later < 1000)
        starts, ends, count = ages.starts[recent], ages.ends[recent], counts[recent].sum()
        # One batch sets no rhythm.
        if count < _FEWEST_EVENTS or ages.oldest[0] - ages.youngest[-1] < _SHORTEST_SECONDS:
            return np.inf
        spacing = (ends[-1] - starts[0]) / count
        # Gaps inside a bucket cannot be seen.
        hidden = ends[-1] - starts[-1]
        return float(
            max(
                self._shortest,
                _EVENTS_MISSING * spacing,
                _TIMES_USUAL_GAP * max(usual_gap(starts, ends), hidden),
            )
        )

    def step_labels(self, version: str, may_fire: bool) -> None:
        subject, last = Subject(LABELS_STALLED, version), self._snapshot.feed.labels.last_received
        events, ages = self._history.cohorts(version).events, self._history.ages
        if self._keeps_firing(subject, last):
            firing = self._state.firing[subject]
            if firing.last_received is None and events[ages.starts >= firing.since, LABELLED].any():
                del self._state.firing[subject]
            return
        if not may_fire or last is None or not events[~ages.is_settled, UNLABELLED].any():
            return
        silence, soonest = self._snapshot.now - last, self._configured or self._shortest
        if not (self._has_lasted(last, soonest) and self._has_lasted(last, self._allowed_silence_for_labels)):
            self._look_for_unmet(subject, events)
        elif (
            self._configured
            or self._labels_due(events, silence) - self._labels_due(events, 0) >= _EVENTS_MISSING
        ):
            self._fire(subject, last, self._allowed_silence_for_labels, last)
        else:
            # More labels fall due with every second.
            self.quiet_until = self._snapshot.now

    def _look_for_unmet(self, subject: Subject, events: Array) -> None:
        """Labels may go on arriving and meet none of a version's predictions, as when its ids change form."""
        ages = self._history.ages
        is_unmet = events[::-1, LABELLED].cumsum()[::-1] == 0
        is_unmet &= (events[:, UNLABELLED] > 0) & (ages.starts >= self._state.watched_from(subject))
        if not is_unmet.any() or ages.oldest[is_unmet][0] <= self._shortest:
            return
        allowed_silence = self._allowed_silence_for_labels
        # Old labels are history that is still being loaded.
        is_live = self._snapshot.now - ages.as_of <= allowed_silence < np.inf
        if is_live and self._labels_due(events * is_unmet[:, None], -allowed_silence) >= 2 * _EVENTS_MISSING:
            self._fire(subject, float(ages.starts[is_unmet][0]), allowed_silence, None)

    def _labels_due(self, events: Array, later_by: float) -> float:
        """How many labels these predictions should have, some seconds after the newest label's time."""
        delays, ages = self._history.delays, self._history.ages
        if delays.pooled is None:
            return 0.0
        shares = delays.pooled.due(ages.youngest, ages.oldest).share
        coverage = delays.events[:, LABELLED].sum() / max(delays.events.sum(axis=1) @ shares[delays.rows], 1)
        due = delays.pooled.due(ages.youngest + later_by, ages.oldest + later_by).share
        return float(min(coverage, 1.0) * (events.sum(axis=1) @ due))

    @cached_property
    def _allowed_silence_for_labels(self) -> float:
        last = self._snapshot.feed.labels.last_received or self._snapshot.now
        return self._configured or self._allowing_for_uploads(
            LABELS_STALLED, last, self._allowed_by_label_times()
        )

    def _allowed_by_label_times(self) -> float:
        """From when labels came. The quickest quarter show that best, as their bins are narrow."""
        delays = self._history.delays
        if delays.pooled is None or delays.pooled.labels < _FEWEST_EVENTS:
            return np.inf
        quick = max(int(delays.edges.searchsorted(delays.pooled.quantile(0.25))), 1)
        starts, ends, _ = delays.uploads.lots(quick)
        if len(starts) == 0:
            return np.inf
        order = starts.argsort()
        hidden = (ends - starts)[order[-1]]
        return float(
            max(self._shortest, _TIMES_USUAL_GAP * max(usual_gap(starts[order], ends[order]), hidden))
        )


def with_silence(firing: Firing, now: float) -> Firing:
    """The length of a silence is worked out when it is shown, so that the stored state stands still."""
    return replace(firing, value=round(now - firing.since))
