"""Counts for a range's unlabelled predictions, made of those of labelled cases like them.

Within a band of scores, some of the unlabelled will yet get a label, and the rest never will. The first are
like the labels of the outcomes that the nowcast expects. The rest are like the audits, if there are any;
else of the silent class, if there is one; else like the band's eventual labels. The censored are like all
the band's uncensored.

A *cell* is an outcome in a band. Weights are by (variant, cell), where variant 0 is the estimate.
"""

from functools import cached_property, partial

import numpy as np

from scorewatch.analysis.correction.additions import PRIOR_LABELS, TO_COME, Additions
from scorewatch.analysis.correction.past import STRAYS, Past
from scorewatch.analysis.correction.stock import Stock
from scorewatch.counts.cases import FAMILIES, Cases
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array, compact, run_starts, shares_by, sums_by
from scorewatch.stats.backtest import USUAL_MOVE
from scorewatch.stats.readings import of_sizes, size_ranks
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.triangle import TINY

_MISFIT_BY_CHANCE = 2
# Of each outcome, added to the audits, which may not have met a rare one yet.
_PRIOR_AUDITS = 0.25
_FEWEST_HELD_OUT = 5
_FITTING_ROUNDS = 8
# The relative standard error of how much slower one band is than another, in logarithms.
_LATENESS_ERROR = 0.3
# Likewise, of what a shift in the levels does to the outcomes.
_SHIFT_ERROR = 0.5


def _capped(counts: Array, groups: Array, most: float = PRIOR_LABELS) -> Array:
    """Scaled down to at most so many in each group."""
    return np.minimum(counts, most * shares_by(counts, groups))


def _shock(shocks: Shocks, variants: int, errors: Array | float) -> Array:
    """By (variant, source of error). Only the replicates have any."""
    taken = shocks.take(np.atleast_1d(errors))
    return np.vstack([taken, np.zeros((variants - len(taken), taken.shape[1]))])


def _shaken(shocks: Shocks, variants: int, counts: Array, labels: Array) -> Array:
    """By (variant, count): each as uncertain in the replicates as if it came from so many labels."""
    return np.asarray(counts * np.exp(_shock(shocks, variants, np.maximum(labels, 0.05) ** -0.5)))


class Fill:
    def __init__(
        self,
        past: Past,
        stock: Stock,
        totals: tuple[Totals, Totals | None],
        silent: int | None,
        shift: tuple[Array, Array] | None,
    ) -> None:
        """`totals` are those of the range and of the history that the stock was read from.

        `shift` has by level the labels to come, and those that the nowcast estimated them from.
        """
        self._past, self._stock, self._totals, self._silent = past, stock, totals, silent
        strata, self._band = stock.bands(is_sampled=silent is None)
        first = np.flatnonzero(run_starts(self._band))
        # By band.
        self._group, self._stratum, self._bands = stock.group[first], strata[first], len(first)
        self._waiting, self._censored = self._by_band(stock.waiting), self._by_band(stock.censored)
        self._uncensored_before = self._by_band(stock.past_plain + stock.past_audited + stock.past_waiting)
        # How many times as common the band is among the labels to come, and the share of them that has moved.
        self._shift: tuple[Array, float] | None = None
        if shift and (stock.cases.level >= 0).all():
            is_first = run_starts(stock.cases.level)
            coming, sources = (self._by_band(own[stock.cases.level] * is_first) + 1 for own in shift)
            gaps = np.abs(coming - sources) - np.sqrt(coming)
            self._shift = coming / sources, float(gaps.clip(0).sum() / coming.sum() / 2)

        self._donors = np.flatnonzero(stock.labelled + stock.past_labelled)
        outcomes, count = past.outcomes_of(stock.pairs[self._donors]), len(past.groups)
        cells, self._cell = compact(self._band[self._donors] * count + outcomes)
        # By cell.
        self._home, self._outcome = np.divmod(cells, count)
        self._plain = self._by_cell(stock.plain)
        self._shape = self._plain + _capped(self._by_cell(stock.past_plain), self._outcome)
        self._mass = stock.labelled[self._donors] + _capped(stock.past_labelled[self._donors], outcomes)

    def _by_band(self, counts: Array) -> Array:
        return sums_by(counts, self._band, self._bands)

    def _by_cell(self, counts: Array) -> Array:
        return sums_by(counts[self._donors], self._cell, len(self._home))

    def _in_bands(self, weights: Array) -> Array:
        return sums_by(weights, self._home, self._bands)

    @staticmethod
    def _pooled(values: Array, groups: Array) -> Array:
        """For each band, the sum over its group or stratum."""
        return sums_by(values, groups, groups.max() + 1)[..., groups]

    def weigh(
        self, expected: Array, past_due: Array, unresolved: Array, is_blind: Array, shocks: Shocks
    ) -> None:
        """Work out the weights.

        `expected` is the labels to come, by (variant, outcome), and `past_due` the share of history's that is
        in. By group, `unresolved` is how many outlast all history, and `is_blind` that it gets no labels.
        """
        stock, home = self._stock, self._home
        shaken = partial(_shaken, shocks, len(expected))
        plain, audited = self._plain, self._by_cell(stock.audited)
        earlier = self._by_cell(stock.past_plain) / np.maximum(past_due, 0.05)[self._outcome]
        coming, rest = self._labels_to_come(expected, self._in_bands(earlier), shocks)
        prior, prior_cases = self._prior(earlier, coming[0], rest[0])
        moved = prior * self._moves(prior, shocks, len(expected))
        audits, has_audits = self._audits(audited)
        stand_ins = np.where(has_audits[home], audits, plain + coming + moved)

        labels = self._pooled(
            self._in_bands(np.where(has_audits[home], audits, plain + coming[0])), self._stratum
        )
        is_sample = (labels > STRAYS) | (
            100 * labels >= np.maximum(self._pooled(self._waiting, self._stratum), 1)
        )
        is_seen = ~is_blind[self._group]
        is_silent = ~has_audits & is_seen & (self._silent is not None)
        is_like = has_audits | (is_sample & ~is_silent & ~has_audits.any())
        is_like &= is_seen & (self._in_bands(stand_ins[0]) > 0)
        # There is chance in the sample, and again in the cases that it stands for.
        worth = stand_ins[0] * (rest[0] / np.maximum(rest[0] + self._in_bands(stand_ins[0]), TINY))[home]
        weights = coming + (rest * is_like)[:, home] * shares_by(shaken(stand_ins, worth), home)
        silent = rest * is_silent

        held_out = shaken(plain + audited + weights + moved, plain + audited + coming[0] + prior)
        quiet = silent + (prior_cases - self._in_bands(prior)) * is_silent
        size = self._in_bands(held_out) + (quiet := shaken(quiet, quiet[0]))
        is_held_out = (size[0] >= np.minimum(_FEWEST_HELD_OUT, self._censored)) & (is_like | is_silent)
        each = self._censored * is_held_out / np.maximum(size, TINY)
        weights = np.hstack([weights + held_out * each[:, home], silent, quiet * each])

        self._is_held_out = is_held_out
        self._note_unknown(rest[0], unresolved, stand_ins[0], is_like, is_silent)
        never = rest[0] / np.maximum(self._waiting, TINY)
        resolved = coming[0] * ((1 - self._unresolved) / np.maximum(1 - never, TINY))[home]
        resampled = np.tile(weights[0], (shocks.replicates, 1))
        # None is taken away, as a cell's donors may be history's.
        chance = shocks.take(np.sqrt(np.append(self._by_cell(stock.labelled), silent[0])))[1:]
        resampled[:, : chance.shape[1]] += chance + np.abs(chance)
        self._weights = np.vstack([weights, resampled, np.zeros((2, weights.shape[1]))])
        self._weights[TO_COME:, : len(home)] = coming[0], resolved

    def _labels_to_come(self, expected: Array, earlier_cases: Array, shocks: Shocks) -> tuple[Array, Array]:
        """By (variant, cell); and the rest of the unlabelled, by (variant, band)."""
        wanted = expected[:, self._outcome]
        where = _shaken(shocks, len(expected), self._shape, self._shape)
        if self._silent is None:
            powers = 1 + _shock(shocks, len(expected), _LATENESS_ERROR)
            where *= self._lateness(wanted[0], earlier_cases)[self._home] ** powers
        return self._shifted_fit(wanted * shares_by(where, self._outcome), shocks)

    def _shifted_fit(self, coming: Array, shocks: Shocks) -> tuple[Array, Array]:
        """The nowcast's totals hold for the levels that it has seen. Each band then gets its real size.

        The labels may not have followed the predictions, as when a feature breaks. So a shift may have raised
        the errors whichever way it went, and one that would lower them only widens the interval.
        """
        home, sizes, unshifted = self._home, self._past.sizes, self._waiting
        if sizes is not None and self._shift is not None:
            shift, moved = self._shift
            gaps = sizes[self._outcome] - coming[0] @ sizes[self._outcome] / max(coming[0].sum(), TINY)
            raises = (coming[0] * gaps) @ shift[home] > 0
            unshifted = unshifted / shift ** (raises + _shock(shocks, len(coming), _SHIFT_ERROR))
            unshifted = self._waiting.sum() * shares_by(unshifted, self._group)
        coming = self._in_proportion(coming, unshifted)
        coming *= (self._waiting / np.maximum(unshifted, TINY))[..., home]
        if self._ranks is not None and self._shift is not None:
            grown = coming * np.exp(_shock(shocks, len(coming), moved) * self._ranks)
            coming = self._in_bands(coming)[:, home] * shares_by(grown, home)
        return coming, (self._waiting - self._in_bands(coming)).clip(0)

    def _prior(self, earlier: Array, coming: Array, rest: Array) -> tuple[Array, Array]:
        """What history counts for beside the range: its labels by cell, and its cases by band."""
        earlier_cases, own = self._in_bands(earlier), self._plain + coming
        cases = self._in_bands(own)
        if self._silent is not None:
            earlier_cases, cases = np.maximum(earlier_cases, self._uncensored_before), cases + rest
        scale = np.minimum(PRIOR_LABELS / np.maximum(earlier_cases, TINY), 1)
        scale *= self._agreement(own, cases, earlier, earlier_cases)
        return earlier * scale[self._home], earlier_cases * scale

    def _moves(self, prior: Array, shocks: Shocks, variants: int) -> Array:
        """By (variant, cell). However many labels history has, its families and sizes may have moved."""
        moves = _shock(shocks, variants, np.full(FAMILIES + 1, USUAL_MOVE))
        logs = moves[:, self._past.families[self._outcome]]
        if self._ranks is not None:
            logs += moves[:, -1:] * (self._ranks - prior @ self._ranks / max(prior.sum(), TINY))
        return np.asarray(np.exp(logs))

    @cached_property
    def _ranks(self) -> Array | None:
        """By cell: that of its size within its band, where errors have sizes."""
        if self._past.sizes is None:
            return None
        sizes, ranks = self._past.sizes[self._outcome], np.zeros(len(self._home))
        for own in np.split(np.arange(len(ranks)), np.flatnonzero(run_starts(self._home))[1:]):
            counts = self._shape[own] + TINY
            ranks[own] = size_ranks(sizes[own], counts, counts, np.ones((len(own), 1)))
        return ranks

    def _audits(self, audited: Array) -> tuple[Array, Array]:
        """By cell, with some of history's; and a mask of the bands whose stratum has any."""
        earlier = self._by_cell(self._stock.past_audited)
        agreement = self._agreement(audited, self._in_bands(audited), earlier, self._in_bands(earlier))
        audits = audited + _capped(earlier, self._home) * agreement[self._home]
        has_audits = self._pooled(self._in_bands(audits), self._stratum) > 0
        return audits + _PRIOR_AUDITS * shares_by(self._shape + audits, self._outcome), has_audits

    def _note_unknown(
        self, rest: Array, unresolved: Array, stand_ins: Array, is_like: Array, is_silent: Array
    ) -> None:
        """By band, two shares of the unlabelled: those that seem never to get a label or may only be later
        than all history, and those that nothing stands for."""
        never = rest / np.maximum(self._waiting, TINY)
        outlast = unresolved[self._group] / np.maximum(self._pooled(self._waiting, self._group), TINY)
        self._unresolved = np.maximum(never, np.minimum(outlast, 1))
        # A sample with one result only may have missed another, in up to about three cases for each label.
        has_one = np.bincount(self._past.groups[compact(self._outcome)[0]], minlength=len(unresolved)) == 1
        missed = np.minimum(3 / np.maximum(self._pooled(self._in_bands(stand_ins), self._group), 1), 1)
        missed *= is_like * has_one[self._group] * bool(self._past.rules.classes)
        self._unseen = never * (~(is_like | is_silent) + missed)

    def _agreement(self, own: Array, cases: Array, earlier: Array, earlier_cases: Array) -> Array:
        """By band: the share of its weight that history keeps, so that it does not hide a change.

        The labels are compared with history's in the same bands, by family, by each decision's outcomes and
        by size. The weight falls with the chi-square for each degree of freedom.
        """
        past, home = self._past, self._home
        own = own * (earlier_cases > 0)[home]
        expected = earlier * (cases / np.maximum(earlier_cases, TINY))[home]
        chance = (own + expected) / 2 * (1 + cases / np.maximum(earlier_cases, 1))[home]
        misfit = np.ones(self._bands)
        for groups, kinds in ((0 * self._group, past.families[self._outcome]), (self._group, self._outcome)):
            keys, count = groups[home] * (width := kinds.max(initial=0) + 1) + kinds, groups.max() + 1
            gaps, variances = (
                sums_by(each, keys, count * width).reshape(count, width) for each in (own - expected, chance)
            )
            freedom = np.maximum((variances / (variances + 1)).sum(axis=1) - 1, 1)
            misfit = np.maximum(misfit, ((gaps**2 / (variances + 1)).sum(axis=1) / freedom)[groups])
        if self._ranks is not None:
            growth, evidence, _ = of_sizes(own, expected, np.ones((len(own), 1)), self._ranks)
            misfit = np.maximum(
                misfit, growth**2 * evidence / (1 + cases.sum() / max(earlier_cases.sum(), 1))
            )
        return np.asarray(1 / np.clip(misfit - _MISFIT_BY_CHANCE, 1, PRIOR_LABELS / 2))

    def _lateness(self, wanted: Array, earlier: Array) -> Array:
        """By band: a factor on its labels to come, as a delay may depend on the score and not on the outcome.

        A slow band lacks more of the share that its history got in the end. James and Stein's shrinkage
        leaves the factors at 1 where chance explains the gaps.
        """
        stock, group, factors = self._stock, self._group, np.ones(self._bands)

        def shared_out() -> Array:
            return self._in_bands(wanted * shares_by(self._shape * factors[self._home], self._outcome))

        coming = shared_out()
        labels = self._by_band(stock.plain)
        cases = labels + self._by_band(stock.audited) + self._waiting
        before = self._uncensored_before
        share = np.minimum((earlier + 0.5) / (before + 1), 1)
        # The decision as a whole may get more labels than it did, or fewer.
        eventual = self._pooled(labels + coming, group) * shares_by(cases * share, group)
        gaps = (eventual - labels - coming) * (before > 0)
        chance = cases * share * (1 - share) * (1 + cases / np.maximum(before, 1)) + coming + 1
        misfit = np.maximum(self._pooled(gaps**2 / chance, group), TINY)
        trust = (1 - self._pooled(np.ones(self._bands), group) / misfit).clip(0)
        target = np.maximum(coming + trust * gaps, 0.05 * coming)
        for _ in range(_FITTING_ROUNDS if trust.any() else 0):
            factors *= (target + 0.01) / (shared_out() + 0.01)
        return factors

    def _in_proportion(self, coming: Array, waiting: Array) -> Array:
        """The labels to come by cell, fitted to the unlabelled of each band."""
        in_bands, outcomes = self._in_bands(coming), len(self._past.groups)
        never = self._pooled(waiting - in_bands, self._group).clip(0) + 1e-9
        rest = np.maximum(waiting - in_bands, 0.02 * waiting)
        totals = sums_by(coming, self._outcome, outcomes)[:, self._outcome]
        # Iterative proportional fitting, to the outcomes' totals and to the bands'.
        for _ in range(_FITTING_ROUNDS):
            coming, rest = totals * shares_by(coming, self._outcome), never * shares_by(rest, self._group)
            scale = waiting / np.maximum(self._in_bands(coming) + rest, TINY)
            coming, rest = coming * scale[:, self._home], rest * scale
        return coming

    def unknown(self, *, may_be_late: bool) -> tuple[Cases, Array]:
        """The cases that could turn out any way, and how many of each. With `may_be_late`, all that may
        be later than all history are among them."""
        stock, band = self._stock, self._band
        counts = stock.waiting * (self._unresolved if may_be_late else self._unseen)[band]
        counts += stock.censored * ~self._is_held_out[band]
        return stock.cases.where(counts > 1e-6), counts[counts > 1e-6]

    def additions(self, shocks: Shocks, *, delay_matters: bool) -> Additions:
        stock, cells = self._stock, len(self._home)
        parts = [(stock.cases.where(self._donors), self._cell, shares_by(self._mass, self._cell))]
        for place, counts in enumerate((stock.waiting, stock.censored) if self._silent is not None else ()):
            own = np.flatnonzero(counts)
            cases = stock.cases.where(own)._replace(result=np.full(len(own), self._silent))
            band = self._band[own]
            parts.append((cases, cells + place * self._bands + band, shares_by(counts[own], band)))
        tilts = delay_matters + _shock(shocks, len(self._weights), 0.4)[:, 0]
        return Additions(self._past, stock, self._totals, parts, self._weights, tilts)
