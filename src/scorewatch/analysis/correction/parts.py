"""A range in the parts whose labels come differently, each with its own nowcast and fill."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from scorewatch.analysis.correction.additions import Additions
from scorewatch.analysis.correction.fill import Fill
from scorewatch.analysis.correction.past import SHORTEST_HISTORY, STRAYS, Past
from scorewatch.analysis.correction.stock import Stock
from scorewatch.counts.delays.learned import FEWEST_LABELS
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import EVENTS, LABELLED
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array
from scorewatch.stats.mix import NewMix, newest_change
from scorewatch.stats.nowcast import Nowcast
from scorewatch.stats.pieces import PiecewiseNowcast
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.strata import differ_in_share, even_runs
from scorewatch.stats.triangle import TINY

_MOST_SEGMENTS, _MOST_PARTS = 2, 4
# History is read until it has this many labels of each outcome of which the range has fewer.
_PLENTY = 200
# A family of outcomes with less than this share of its labels due, and not even one, would only echo history.
_SMALLEST_SHARE, _FEWEST_LABELS_DUE = 0.05, 1
# What needs such a family is found by making it this many times as common, and as rare.
_PROBE = 3.0
_FINISHED, _ALL_DUE = 0.95, 0.99
# Labels are overdue if this many more are missing than twice the usual, which is under this share.
_FEWEST_OVERDUE, _FEW_UNLABELLED = 20, 0.1


class Part:
    def __init__(self, past: Past, scope: Scope, totals: Totals, wide: Array) -> None:
        """`wide` is the mask of the same segments in all versions."""
        self._past, self._scope, self._wide = past, scope, wide
        snapshot = scope.snapshot
        self._rows = slice(snapshot.rows_before(scope.start), snapshot.rows_before(scope.end))
        whole = np.flatnonzero(past.is_whole[self._rows])
        self._totals = (
            totals if len(whole) == len(scope.buckets) else self._sum(whole + self._rows.start, scope.mask)
        )
        self.development = past.development(wide)

    def _sum(self, rows: Array, mask: Array) -> Totals:
        snapshot = self._scope.snapshot
        return snapshot.sums(tuple(snapshot.buckets[row] for row in rows.tolist()), mask).totals()

    @cached_property
    def _usual(self) -> Array:
        """The slices whose history stands for the range: its own version's, once that has some."""
        seen = self._past.triangle(self._scope.mask).seen
        return self._scope.mask if seen.sum() - seen[self._rows].sum() >= FEWEST_LABELS else self._wide

    @cached_property
    def _pieces(self) -> PiecewiseNowcast:
        own, usual = map(self._past.triangle, (self._scope.mask, self._usual))
        return PiecewiseNowcast(own, self._rows, usual, self.development, self.new_mix)

    @property
    def nowcast(self) -> Nowcast:
        return self._pieces.whole

    @cached_property
    def new_mix(self) -> NewMix:
        own, usual = map(self._past.triangle, (self._scope.mask, self._usual))
        return newest_change(own, self._rows, usual, self.development.batch)

    @cached_property
    def own_stock(self) -> Stock:
        return Stock(self._past, self._totals, None)

    def _history(self, *, stands_in: bool) -> Array:
        """The nearest rows outside the range, finished ones first. `stands_in`: many never get a label."""
        nowcast, seen = self.nowcast, self._past.triangle(self._usual).seen
        is_outside = self._past.is_whole.copy()
        is_outside[self._rows] = False
        rows = np.flatnonzero(is_outside)
        usual = seen.sum(axis=0)
        is_open = self.development.due[rows] @ usual < _FINISHED * usual.sum()
        rows = rows[np.lexsort((nowcast.rates.distances[rows], is_open))]
        if len(rows) == 0:
            return rows
        so_far = seen[rows][:, (nowcast.rates.seen < _PLENTY) & (stands_in | (nowcast.coming > 0.02))].cumsum(
            axis=0
        )
        count = (so_far >= np.minimum(_PLENTY, so_far[-1])).argmax(axis=0).max(initial=-1) + 1
        if self._past.marks or (self._past.tables.split and self.development.differs_by_outcome):
            predictions = self._past.triangle(self._usual).predictions.sum(axis=1)
            wanted = max(2 * predictions[self._rows].sum(), _PLENTY)
            count = max(count, predictions[rows].cumsum().searchsorted(wanted) + 1)
        return np.sort(rows[:count])

    @cached_property
    def too_early(self) -> Array:
        """A mask of the outcomes of which the labels so far say next to nothing."""
        nowcast, families = self.nowcast, self._past.families
        due, coming = (
            np.bincount(families, own)[families]
            for own in (np.maximum(nowcast.rates.seen, nowcast.rates.usually_seen), nowcast.coming)
        )
        early: Array = (due < _FEWEST_LABELS_DUE) & (due < _SMALLEST_SHARE * coming) & (coming > 0.5)
        return early

    @cached_property
    def overdue(self) -> Array:
        """By decision: the labels that the range's finished cohorts lack, though last month's have them.

        They may have stopped, or be held up in a way that their timestamps do not show.
        """
        triangle, due = self._past.triangle(self._scope.mask), self.development.due
        settings = self._scope.snapshot.settings
        if settings.horizon is not None or settings.label_sampling:
            return np.zeros(triangle.predictions.shape[1])
        is_common = self.development.curves.counts > STRAYS
        is_finished = (due[:, is_common] >= _ALL_DUE).all(axis=1) & self._past.is_whole
        months = triangle.youngest // SHORTEST_HISTORY
        is_new = np.zeros(len(due), bool)
        is_new[self._rows] = months[self._rows] == 0
        is_new, is_old = is_new & is_finished, (months == 1) & is_finished
        usual = (is_old @ triangle.unlabelled + 1) / (is_old @ triangle.predictions + 1)
        expected = usual * (is_new @ triangle.predictions)
        expected += (is_new @ (triangle.seen * (1 - due))) @ triangle.members
        missing = is_new @ triangle.unlabelled
        return np.asarray(missing * (usual < _FEW_UNLABELLED) * (missing > 2 * expected + _FEWEST_OVERDUE))

    @cached_property
    def _earlier(self) -> tuple[Stock, Totals | None, Array]:
        """The stock with history, the totals of that, and by outcome the share of its labels that is in."""
        past, coming = self._past, self.nowcast.coming.sum()
        waiting = past.triangle(self._scope.mask).unlabelled[self._rows].sum()
        rows = self._history(stands_in=past.silent_class is None and coming < waiting / 2)
        history = self._sum(rows, self._usual) if len(rows) else None
        exposed = past.triangle(self._usual).exposed[rows]
        due = (exposed * self.development.due[rows]).sum(axis=0) / np.maximum(exposed.sum(axis=0), 1)
        return Stock(past, self._totals, history) if history else self.own_stock, history, due

    def _level_shift(self, stock: Stock) -> tuple[Array, Array] | None:
        """By level: the labels to come, and those that they are estimated from. Neither needs a label.

        Only where errors have sizes. Elsewhere a new score need not mean a new outcome.
        """
        table, triangle = self._past.tables.levels, self._past.triangle(self._scope.mask)
        if self._past.sizes is None or not self._past.is_whole[self._rows].all():
            return None
        entries = self._scope.snapshot.selected(self._scope.buckets, self._scope.mask, table)
        levels, made = entries.place % table.shape[2], triangle.predictions[self._rows].sum(axis=1).clip(1)
        *by_row, of_history = self._pieces.sources()
        coming, sources = (
            np.bincount(levels, entries.amount * (own / made)[entries.row], table.shape[2]) for own in by_row
        )
        earlier = np.bincount(
            stock.cases.level.clip(0), stock.past_labelled + stock.past_waiting, len(coming)
        )
        earlier = earlier if earlier.any() else coming
        return coming, sources + of_history * earlier / max(earlier.sum(), TINY)

    def fill(self, is_blind: Array, shocks: Shocks, probed: Array) -> tuple[Fill, Additions]:
        """Its variants are the estimate, the replicates, and two probes for each family that is `probed`."""
        nowcast, (stock, history, due) = self._pieces, self._earlier
        is_probed = self.too_early & (self._past.families == probed[:, None])
        probes = nowcast.shared_out(np.vstack([_PROBE**is_probed, (1 / _PROBE) ** is_probed]))
        made = self._past.triangle(self._scope.mask).predictions[self._rows].sum(axis=0)
        unresolved = self._past.triangle(self._usual).never_labelled * made
        unresolved = np.maximum(unresolved, self.overdue)
        fill = Fill(
            self._past, stock, (self._totals, history), self._past.silent_class, self._level_shift(stock)
        )
        fill.weigh(np.vstack([nowcast.replicates(shocks), probes]), due, unresolved, is_blind, shocks)
        return fill, fill.additions(shocks, delay_matters=self.development.differs_by_outcome)

    @cached_property
    def looks_censored(self) -> bool:
        """A short range shows little, so its history is asked too."""
        (stock, _, past_due), groups = self._earlier, self._past.groups

        def due_of(shares: Array) -> Array:
            found = np.ones(self._past.group_of.max() + 1)
            np.minimum.at(found, groups, shares)
            return found[stock.group]

        own = (stock.plain + stock.waiting) * due_of(self.nowcast.rates.due)
        earlier = (stock.past_plain + stock.past_waiting) * due_of(past_due)
        check = self._past.rules.looks_censored
        return check(stock.cases, stock.plain, own) or (
            stock.plain.sum() < _PLENTY and check(stock.cases, stock.plain + stock.past_plain, own + earlier)
        )


def parts_of(past: Past, scope: Scope, totals: Totals, *, by_segment: bool) -> list[Part]:
    """Split by the segments that the labelled share surely depends on."""
    slices, wide = scope.snapshot.slices, past.all_versions(scope.query.segments, scope.mask)
    masks = [np.ones(len(slices), bool)]
    names = [name for name in slices.segment_names if by_segment and name not in scope.query.segments]
    # Past limits.slices, only sums over one segment are exact.
    for _ in range(_MOST_SEGMENTS if not slices.is_marginal.any() else int(not scope.query.segments)):
        finer = [own for mask in masks for own in _split(scope, mask, names)]
        if len(finer) == len(masks):
            break
        masks = finer
    if len(masks) == 1:
        return [Part(past, scope, totals, wide)]
    scopes = [replace(scope, mask=scope.mask & mask) for mask in masks]
    return [Part(past, own, own.totals, wide & mask) for own, mask in zip(scopes, masks, strict=True)]


def _split(scope: Scope, mask: Array, names: list[str]) -> list[Array]:
    """By the segment that parts the labelled from the rest best, into runs of values with a like share."""
    best, best_spread = [mask], 0.0
    for name in names:
        values, groups = scope.snapshot.slices.by_segment(name)
        # Those with no value are one more.
        groups = groups % (len(values) + 1)
        sums = scope.snapshot.sums(
            scope.buckets, np.where(scope.mask & mask, groups, -1), group_count=len(values) + 1
        )
        counts = sums.dense(EVENTS)[0, :, :, 0]
        cases, labelled = counts.sum(axis=1), counts[:, LABELLED]
        if not differ_in_share(cases, labelled):
            continue
        runs = even_runs(cases, labelled, _MOST_PARTS)
        spread = sum(labelled[run].sum() ** 2 / cases[run].sum() for run in runs)
        if len(runs) > 1 and spread > best_spread:
            best, best_spread = [mask & np.isin(groups, run) for run in runs], spread
    return best
