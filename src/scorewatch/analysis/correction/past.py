"""What a model's whole history says of how its labels come."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from scorewatch.counts.cases import AUDIT, CENSORED, Cases, marked
from scorewatch.counts.delays.learned import FEWEST_LABELS, delays_of
from scorewatch.counts.horizon import HISTORY_WANTED, SHARE_WITHIN, history_seconds
from scorewatch.counts.reader import Entries
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import EVENTS, Table
from scorewatch.counts.timeline import DAY
from scorewatch.stats.arrays import Array, compact, divided, sum_by_key
from scorewatch.stats.development import Development
from scorewatch.stats.grid import DELAY_BINS
from scorewatch.stats.strata import even_cuts
from scorewatch.stats.triangle import Curves, Labels, Triangle
from scorewatch.tasks.base import Task

# The rarer decisions, and the rarer results of each, are pooled.
_MOST_DECISIONS, _MOST_OUTCOMES = 24, 64
# So few labels are strays. A decision surely gets none if it has no more where this many were expected.
STRAYS, _EXPECTED_OF_NONE = 2, 20
_LABELS_OF_ONE_CLASS = 30
SHORTEST_HISTORY = 30 * DAY
# Each segment has a triangle. They are kept up to about this many numbers a column.
_MOST_KEPT = 3_000_000


def past_of(snapshot: Snapshot, task: Task) -> "Past":
    return snapshot.derived(Past, lambda: Past(snapshot, task))


class Past:
    """An *outcome* is a decision with a result, and a *group* a decision. Rare ones of both are pooled."""

    def __init__(self, snapshot: Snapshot, task: Task) -> None:
        self.snapshot, self.tables, self.rules = snapshot, task.schema.cases, task.case_rules
        self._delay, self._delays = task.schema.delay, delays_of(snapshot, {})
        self._triangles: dict[bytes, Triangle] = {}
        self._developments: dict[bytes, Development] = {}
        self._everything = snapshot.slices.matching()
        buckets, pairs = snapshot.buckets, self.tables.pairs
        entries, events = (snapshot.by_version(buckets, table) for table in (pairs, EVENTS))
        # A bucket that was begun by a release with no such tables lacks some cases.
        self.is_whole = np.equal(*(own.by_row(len(buckets), 0, 1)[:, 0] for own in (entries, events)))
        self.marks = {
            mark for mark in (CENSORED, AUDIT) if any(marked(EVENTS, mark).name in b.runs for b in buckets)
        }

        entries = entries.where(self.is_whole[entries.row])
        labelled = entries.where(entries.place < pairs.size)
        self._pairs, counts = sum_by_key(labelled.place, labelled.amount)
        decisions, results = np.divmod(self._pairs, pairs.shape[1])
        self.labels = int(counts.sum())
        # By decision, and then by result.
        self._made = np.bincount(entries.place % pairs.size // pairs.shape[1], entries.amount, pairs.shape[0])
        self.unlabelled = int(self._made.sum()) - self.labels
        self._labelled = np.bincount(decisions, counts, pairs.shape[0])
        self._found = np.bincount(results, counts, pairs.shape[1])

        self.group_of = _commonest(np.where(self.blind_decisions, 0, self._made), _MOST_DECISIONS)
        self.group_of[self.blind_decisions] = _MOST_DECISIONS + 1
        self.group_of[self._made == 0] = self.group_of[self._made.argmax()]
        self.group_of = compact(self.group_of)[1]
        groups, families = (
            self.group_of[decisions],
            self.rules.families(Cases(decisions, results, 0 * results)),
        )
        places = _commonest(counts, _MOST_OUTCOMES)
        rare = _MOST_OUTCOMES + groups * (families.max(initial=0) + 1) + families
        self._outcomes = compact(np.where(places < _MOST_OUTCOMES, places, rare))[1]
        # By outcome.
        self.groups, self.families = np.zeros((2, self._outcomes.max(initial=-1) + 1), np.intp)
        self.groups[self._outcomes], self.families[self._outcomes] = groups, families
        sizes = self.rules.sizes(Cases(decisions, results, 0 * results))
        self.sizes = (
            None if sizes is None else np.bincount(self._outcomes, sizes) / np.bincount(self._outcomes)
        )

    def outcomes_of(self, pairs: Array) -> Array:
        """For the places in `tables.pairs` of labelled cases."""
        outcomes: Array = self._outcomes[self._pairs.searchsorted(pairs)]
        return outcomes

    @cached_property
    def never_labelled(self) -> Array:
        """A mask of the decisions that surely get no labels."""
        made, labelled = self._made, self._labelled
        expected = made * (labelled.sum() - labelled) / np.maximum(made.sum() - made, 1)
        never: Array = (labelled <= STRAYS) & (expected >= _EXPECTED_OF_NONE) & (made >= FEWEST_LABELS)
        return never

    @property
    def blind_decisions(self) -> Array:
        """A mask of the decisions of whose outcomes nothing is known."""
        if self.silent_class is None:
            return self.never_labelled
        # Silence may well be all that one gets. But that cannot be told before its labels have had time.
        has_none: Array = (self._labelled <= STRAYS) & (self._made >= FEWEST_LABELS)
        return has_none & (not self.silence_is_a_label or self.is_young)

    @cached_property
    def silent_class(self) -> int | None:
        """The class that silence stands for, or else the commonest that no label ever has."""
        classes = len(self.rules.classes)
        if self.rules.presumed is not None or not classes or self.labels < _LABELS_OF_ONE_CLASS:
            return self.rules.presumed
        made, labelled, found = self._made[:classes], self._labelled[:classes], self._found[:classes]
        others = (self.labels - labelled) / np.maximum(self._made.sum() - made, 1)
        is_silent = (found <= STRAYS) & (made >= FEWEST_LABELS) & (labelled < made * others / 2)
        if np.count_nonzero(found) == 1:
            is_silent |= (found == 0) & ((made > 0) | (classes == 2))
        return int((is_silent * (made + 1)).argmax()) if is_silent.any() else None

    @cached_property
    def history(self) -> float:
        return history_seconds(self.snapshot.buckets, self.snapshot.feed, self.snapshot.now)

    @property
    def silence_is_a_label(self) -> bool:
        horizon = self.snapshot.horizon
        return self.rules.presumed is not None and horizon.is_known and self.history >= horizon.seconds

    def tells_late_from_never(self, development: Development, *, is_uneven: Callable[[], bool]) -> bool:
        """Labels that are spread unevenly need more history than those that are only late."""
        settings, curves, history = self.snapshot.settings, development.curves, self._whole_history
        if settings.label_sampling:
            return True
        if not curves.counts.any():
            # With no delay to go by, only a labelled share that tails off shows that more are to come.
            if _tails_off(development.triangle):
                return False
            if not any(self.snapshot.feed.delay_counts):
                return True
        if settings.horizon is not None:
            # A decision may have a result that is slower than all history, or whose first labels are just in.
            has_all = np.bincount(self.groups, curves.counts > 0)[self.groups].min() > 1
            slowest = curves.quantiles(0.5)[curves.counts > 0].max(initial=curves.longest(SHARE_WITHIN))
            return history >= settings.horizon_seconds or bool(
                has_all and history >= HISTORY_WANTED * slowest
            )
        has_levelled_off = history >= HISTORY_WANTED * curves.longest(SHARE_WITHIN)
        return has_levelled_off and (history >= SHORTEST_HISTORY or not is_uneven())

    @cached_property
    def may_hide_slow_labels(self) -> bool:
        """Whether labels are surely late, and history too short to show if some outcomes' are later."""
        whole = self._whole
        return (
            (self.is_young or bool(whole.curves.counts.any()))
            and not self.tells_late_from_never(whole, is_uneven=lambda: False)
            and _tails_off(whole.triangle)
        )

    @property
    def is_young(self) -> bool:
        return self.snapshot.settings.horizon is None and self.history < SHORTEST_HISTORY

    def _unmarked(self, table: Table, mask: Array, marks: set[str]) -> Entries:
        snapshot = self.snapshot
        entries = snapshot.selected(snapshot.buckets, mask, table)
        for mark in marks & self.marks:
            less = snapshot.selected(snapshot.buckets, mask, marked(table, mark))
            entries = Entries(*map(np.append, entries, less._replace(amount=-less.amount)))
        return entries if self.is_whole.all() else entries.where(self.is_whole[entries.row])

    def triangle(self, mask: Array) -> Triangle:
        """Of the uncensored predictions. An audited one counts as unlabelled, which is why it was audited."""
        if (key := mask.tobytes()) not in self._triangles:
            if sum(len(own.labels.row) + 2 * own.seen.size for own in self._triangles.values()) > _MOST_KEPT:
                self._triangles, self._developments = {}, {}
            pairs, ages, width = self.tables.pairs, self._delays.ages, len(self.groups) * DELAY_BINS
            made = self._unmarked(pairs, mask, {CENSORED})
            groups = self.group_of[made.place % pairs.size // pairs.shape[1]]
            late = self._unmarked(self.tables.delays, mask, {CENSORED, AUDIT})
            cases, bins = divided(late.place, DELAY_BINS)
            found = self._pairs.searchsorted(cases).clip(max=len(self._pairs) - 1)
            keys = late.row * width + self._outcomes[found] * DELAY_BINS + bins
            keys, amounts = sum_by_key(keys, late.amount * (self._pairs[found] == cases))
            rows, places = divided(keys, width)
            self._triangles[key] = Triangle(
                ages.youngest,
                ages.oldest,
                made.by_row(len(ages.starts), groups, self.group_of.max() + 1),
                Labels(rows, *divided(places, DELAY_BINS), amounts),
                self.groups,
                self.families,
                self.sizes,
            )
        return self._triangles[key]

    def development(self, mask: Array | None = None) -> Development:
        """Of the whole model, or of some slices if they have labels enough to show delays of their own."""
        if mask is None or (key := mask.tobytes()) == self._everything.tobytes():
            return self._whole
        if key not in self._developments:
            own = self.triangle(mask)
            is_like = own.seen.sum() < FEWEST_LABELS or self._whole.suits(own)
            self._developments[key] = self._whole if is_like else self._developed(own)
        return self._developments[key]

    @cached_property
    def _whole(self) -> Development:
        return self._developed(self.triangle(self._everything))

    def _developed(self, triangle: Triangle) -> Development:
        return Development(triangle, self._delays.half_life, *self._delays.uploads.batches)

    @cached_property
    def old_delays_differ(self) -> bool:
        return self._old_curves.differ(np.arange(self._delay.shape[0]))

    @property
    def is_newly_upgraded(self) -> bool:
        """Whether the buckets that have cases are too few to show the slow labels that the others do."""
        return self.old_delays_differ and self._whole_history < HISTORY_WANTED * self._old_curves.longest(
            SHARE_WITHIN
        )

    @cached_property
    def _whole_history(self) -> float:
        """Up to the watermark, as the days since the last batch have shown no delay."""
        buckets = self.snapshot.buckets[int(self.is_whole.argmax()) :]
        return history_seconds(buckets, self.snapshot.feed, self._delays.ages.as_of)

    @cached_property
    def _old_curves(self) -> Curves:
        """By the delays that every release has counted."""
        ages, outcomes = self._delays.ages, np.arange(self._delay.shape[0])
        late = self.snapshot.by_version(self.snapshot.buckets, self._delay)
        labels = Labels(late.row, *np.divmod(late.place, DELAY_BINS), late.amount)
        nothing = np.zeros((len(ages.starts), 1))
        triangle = Triangle(ages.youngest, ages.oldest, nothing, labels, 0 * outcomes, outcomes)
        return Curves(triangle, np.inf, 0)

    def all_versions(self, segments: Mapping[str, str], mask: Array) -> Array:
        """A label's delay does not depend on who predicted it."""
        wider: Array = self.snapshot.pooled(segments) | mask
        return wider


def _tails_off(triangle: Triangle) -> bool:
    """Whether the newer cohorts surely have a smaller share of labels."""
    made, seen = triangle.predictions.sum(axis=1), triangle.seen.sum(axis=1)
    cuts = even_cuts(made, seen, is_sure=True)
    return bool(cuts and seen[cuts[0] :].sum() * made.sum() < made[cuts[0] :].sum() * seen.sum())


def _commonest(counts: Array, most: int) -> Array:
    """Each one's rank, or `most` for the rest."""
    ranks: Array = np.argsort(-counts, kind="stable").argsort()
    return np.where(counts > 0, np.minimum(ranks, most), most)
