"""What a model's history says of its label delays, and so how far along each bucket's labels are."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from scorewatch.counts.delays.ages import Ages
from scorewatch.counts.delays.cases import CaseDelays
from scorewatch.counts.delays.clusters import design_effect
from scorewatch.counts.delays.schedule import Schedule, Timing
from scorewatch.counts.delays.uploads import Uploads
from scorewatch.counts.delays.watermark import watermark_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS, LABELLED, UNLABELLED
from scorewatch.counts.timeline import DAY
from scorewatch.stats.arrays import Array, divided
from scorewatch.stats.batches import Wait, own_batches
from scorewatch.stats.delay import DelayCurve, Due, half_wait, learn_delay
from scorewatch.stats.grid import DELAY_BINS, DELAY_EDGES, UNTIMED_BIN
from scorewatch.stats.triangle import Labels, Triangle

FEWEST_LABELS = 100
# History reaches back past its usual span until it has this many labels.
_LABELS_WANTED = 20_000
_BACKFILL_LABELS = 20
# A curve that rests on under this share of the labels is belied by the rest, which came too lately to teach.
_SHARE_TO_TEACH = 0.4
# While a batch is arriving, the buckets that get this share of their labels from it wait.
_SHARE_OF_A_BATCH = 0.02
# Missing labels are waited for this many weeks, or shorter horizons, beyond their median delay.
_PATIENCE = 1.5


def delays_of(snapshot: Snapshot, segments: Mapping[str, str]) -> "LabelDelays":
    """Of all versions together, since a label's delay does not depend on who predicted it."""
    return snapshot.derived(
        (LabelDelays, frozenset(segments.items())),
        lambda: LabelDelays(snapshot, ages_of(snapshot), snapshot.pooled(segments)),
    )


def delays_for(snapshot: Snapshot, segments: Mapping[str, str]) -> "LabelDelays":
    """One country's labels may be slower than another's, so a segment with labels enough has its own."""
    own = delays_of(snapshot, segments)
    return own if own.totals.sum() >= FEWEST_LABELS else delays_of(snapshot, {})


def ages_of(snapshot: Snapshot) -> Ages:
    """A steady source looks like strays just after another's batch, and only history tells them apart."""

    def chosen() -> Ages:
        ages = Ages(snapshot, watermark_of(snapshot))
        if not ages.watermark.strays or snapshot.schema is None:
            return ages
        newest = watermark_of(snapshot, most_strays=0)
        is_usual = LabelDelays(snapshot, ages, snapshot.pooled({})).uploads.are_strays_usual(newest.time)
        return Ages(snapshot, newest) if is_usual else ages

    return snapshot.derived(Ages, chosen)


class LabelDelays:
    """The delay curve of each of a task's outcomes, learned from the slices in a mask."""

    def __init__(self, snapshot: Snapshot, ages: Ages, mask: Array) -> None:
        assert snapshot.schema is not None
        horizon, table = ages.reach, snapshot.schema.delay
        self._snapshot, self.cases = snapshot, snapshot.schema.cases
        self.ages = ages
        self.mask = mask
        self.outcomes = table.size // DELAY_BINS
        self.edges = np.append(DELAY_EDGES[horizon > DELAY_EDGES], horizon)

        buckets = snapshot.buckets
        events = snapshot.selected(buckets, mask, EVENTS).dense(len(buckets), EVENTS)[..., 0]
        is_recent = ages.youngest < horizon + snapshot.baseline_span
        later_labels = events[::-1, LABELLED].cumsum()[::-1] - events[:, LABELLED]
        first = int((~is_recent & (later_labels >= _LABELS_WANTED)).sum())
        entries = snapshot.selected(buckets[first:], mask, table)
        outcomes, bins = divided(entries.place, DELAY_BINS)
        # In time, too late, or with no time.
        kinds = np.searchsorted([len(self.edges) - 1, UNTIMED_BIN], np.arange(DELAY_BINS), side="right")
        by_kind = entries.by_row(len(buckets) - first, 3 * outcomes + kinds[bins], 3 * self.outcomes)
        totals, too_late, untimed = by_kind.reshape(-1, self.outcomes, 3).transpose(2, 0, 1)
        skipped = _backfilled_rows(too_late.sum(axis=1), totals.sum(axis=1), ages.ends[first:], horizon)
        self.rows, self._entries, self._skipped = slice(first + skipped, len(buckets)), entries, skipped
        # By (row of `rows`, outcome), and by (row, plane).
        self.totals: Array = totals[skipped:]
        self.events: Array = events[self.rows]
        self._seen: Array = (totals + too_late + untimed)[skipped:]
        self._by_case: CaseDelays | None = None
        # Delays drift, so a bucket counts half as much towards them with each such stretch of its age.
        self.half_life = max(
            2 * max(snapshot.settings.window_seconds.values()), snapshot.settings.horizon_seconds / 4
        )

    @cached_property
    def _labels(self) -> Array:
        """Those that came in time, by (row of `rows`, outcome, delay bin)."""
        entries, rows = self._entries, self._skipped + len(self.events)
        labels = entries.by_row(rows, entries.place, self.outcomes * DELAY_BINS)
        return labels.reshape(rows, self.outcomes, DELAY_BINS)[self._skipped :, :, : len(self.edges) - 1]

    @cached_property
    def _pooled_labels(self) -> Array:
        pooled: Array = self._labels.sum(axis=1)
        return pooled

    @cached_property
    def occurring(self) -> Array:
        """A mask of the outcomes that get labels. One or two labels of an outcome are strays."""
        occurring: Array = self.totals.sum(axis=0) > 2
        return occurring

    @cached_property
    def pooled(self) -> DelayCurve | None:
        """Of all outcomes together. None when no label has taught a delay."""
        return self._learned(self._pooled_labels, Wait(*self.uploads.batches), _SHARE_TO_TEACH)

    @cached_property
    def curves(self) -> list[DelayCurve] | None:
        """By outcome. One that has had next to no label takes the pooled curve."""
        if (pooled := self.pooled) is None:
            return None
        return [
            (self._learned(self._labels[:, outcome], self._waits[outcome]) if occurs else None) or pooled
            for outcome, occurs in enumerate(self.occurring)
        ]

    def _learned(self, labels: Array, wait: Wait, least_share: float = 0.0) -> DelayCurve | None:
        if not labels.any():
            return None
        lived = self.ages.youngest[self.rows] - wait.lag + half_wait(wait.period, wait.share_in)
        curve = learn_delay(labels, lived, self.edges, self.half_life)
        return curve if curve.labels > least_share * labels.sum() else None

    @cached_property
    def due(self) -> Due:
        """By (bucket, outcome). Only what is settled is known to be in when no delay has been learned."""
        ages = self.ages
        due = Due(*np.zeros((3, len(ages.starts), self.outcomes)))
        due.share[ages.is_settled] = 1.0
        is_open = ~ages.is_settled
        is_arriving, is_mid_batch = np.zeros_like(is_open), bool(self.curves) and self.uploads.is_mid_batch()
        for outcome, curve in enumerate(self.curves or []):
            period, share_in, lag = self._waits[outcome]
            if period:
                curve = curve.after_batch(period, share_in, ages.oldest[self.rows][0] - lag)
            youngest, oldest = ages.youngest[is_open] - lag, ages.oldest[is_open] - lag
            for whole, part in zip(due, curve.due(youngest, oldest), strict=True):
                whole[is_open, outcome] = part * (oldest > 0) if lag else part
            if is_mid_batch and lag < self.uploads.batches[0] / 2:
                before = curve.due(youngest - period, oldest - period).share
                is_arriving[is_open] |= due.share[is_open, outcome] - before > _SHARE_OF_A_BATCH
        due.share[is_arriving] = 0.0
        return due

    @cached_property
    def design_effect(self) -> float:
        """Whole days differ for other reasons than clusters, so only the shorter buckets are read."""
        return design_effect(self._seen[(self.ages.ends - self.ages.starts)[self.rows] < DAY])

    @cached_property
    def timings(self) -> list[Timing]:
        """By outcome: whether the newest rows' labels are coming as usual."""
        snapshot, pairs, rows = self._snapshot, self.cases.pairs, len(self.ages.starts)
        timings = [Timing(rows)] * self.outcomes
        if not self.events[:, UNLABELLED].any() or self.curves is None:
            return timings
        made = self.events.sum(axis=1, keepdims=True)
        assert snapshot.schema is not None
        if (decisions := pairs.shape[0] if self.cases.are_own else snapshot.schema.decisions) > 1:
            entries = snapshot.selected(snapshot.buckets, self.mask, pairs)
            chosen = np.minimum(entries.place % pairs.size // pairs.shape[1], decisions - 1)
            made = entries.by_row(rows, chosen, decisions)[self.rows]
        shape = len(made), made.shape[1], -1
        seen, due = self._seen.reshape(shape), Due(*(own[self.rows].reshape(shape) for own in self.due))
        schedule = Schedule(self.ages.youngest[self.rows], made, seen, due, self.design_effect)
        for outcome in np.flatnonzero(self.occurring).tolist():
            median, slow = (self.curves[outcome].quantile(share) for share in (0.5, 0.95))
            patience = _PATIENCE * min(snapshot.settings.horizon_seconds, 7 * DAY) + median
            cell, longest = divmod(outcome, seen.shape[2]), max(patience, snapshot.baseline_span / 2)
            found = schedule.timing(cell, patience, longest, slow - median)
            timings[outcome] = found._replace(first_row=self.rows.start + found.first_row)
        return timings

    def by_case(self, outcome_of: Callable[[Array], Array]) -> CaseDelays:
        """`outcome_of` is the task's, and so always the same."""
        if self._by_case is None:
            snapshot = self._snapshot
            late = snapshot.selected(snapshot.buckets[self.rows], self.mask, self.cases.delays)
            late = late._replace(row=late.row + self.rows.start)
            ages = self.ages.youngest, self.ages.oldest
            self._by_case = CaseDelays(late, outcome_of, ages, self.half_life, self._waits)
        return self._by_case

    @cached_property
    def uploads(self) -> Uploads:
        starts, ends = self.ages.starts[self.rows], self.ages.ends[self.rows]
        return Uploads(self._pooled_labels, starts, ends, self.edges, self.ages.watermark)

    @cached_property
    def _waits(self) -> list[Wait]:
        """By outcome, as some may have a batch of their own."""
        waits, each = [Wait(*self.uploads.batches)] * self.outcomes, np.zeros(self.outcomes, int)
        (rows, outcomes, bins), ages = np.nonzero(self._labels), self.ages
        labels = Labels(rows, outcomes, bins, self._labels[rows, outcomes, bins])
        triangle = Triangle(ages.youngest[self.rows], ages.oldest[self.rows], self.events, labels, each, each)
        for period, lag, members in own_batches(triangle, self.uploads.batches[0]):
            waits = [
                Wait(period, 1.0, lag) if own else wait for own, wait in zip(members, waits, strict=True)
            ]
        return waits

    def are_alike(self, first: int, second: int) -> bool:
        """Whether one process seems to label two outcomes, so that they run early or late together."""
        if self.curves is None or self._waits[first] != self._waits[second]:
            return False
        return self.curves[first].resembles(self.curves[second])


def _backfilled_rows(too_late: Array, in_time: Array, ends: Array, horizon: float) -> int:
    """How many rows came before a load of history whose labels were all stamped with the time of the load.

    Its older labels give it away, by delays past the horizon. Its newer ones look real, but are as false.
    """
    lead = (too_late - in_time).cumsum()
    if lead.max(initial=0) < _BACKFILL_LABELS:
        return 0
    # A tenth more, for the width of the delay bin that holds the horizon.
    return int(ends.searchsorted(ends[lead.argmax()] + 1.1 * horizon, side="right"))
