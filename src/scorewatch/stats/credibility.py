"""How common each outcome is in a range of predictions whose labels are not all in.

The rate is history's, moved towards what the range's own labels say as far as such a move has held in the
past (Bühlmann's credibility), or as far as chance cannot explain it.
"""

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.backtest import USUAL_MOVE, Backtest, step_between
from scorewatch.stats.development import Development
from scorewatch.stats.mix import MOST_MOVE
from scorewatch.stats.readings import Reading, of_counts, of_sizes, size_ranks, tilted
from scorewatch.stats.triangle import TINY, Triangle, recency

# A half-life is stretched until it holds this many labels of the outcome.
_LABELS_FOR_A_RATE = 300
# The half-life of a rate, in lengths of the range.
_RANGES_REMEMBERED = 3
# A rate that has surely shifted goes by a history this many times as short.
_NEARER = 6
# A deviation of more than this many variances is a real move, whatever history says.
_SURPRISE = 2.0
# It must be so even if labels come this many at a time, as for the lines of one invoice.
_CLUSTER = 4
# The decisions' mix has changed if it is off by this many variances.
_NEW_MIX = 4.0
# What a decision's rates may add up to by chance.
_MOST_RATES = 1.2
_HARDLY_DUE = 1e-4


def _sure_shift(usual: Array, lately: Array, seen: Array, weights: Array) -> Array:
    """The logarithm of the ratio of two rates, as far as chance and their usual moves cannot explain it."""
    labels = (weights * seen).sum(axis=0) ** 2 / np.maximum((weights**2 * seen).sum(axis=0), TINY)
    gap = np.log(np.maximum(lately, TINY) / np.maximum(usual, TINY))
    doubt = _SURPRISE * (1 / np.maximum(labels, TINY) + USUAL_MOVE**2 / 4) / np.maximum(gap**2, TINY)
    return np.asarray(gap * (1 - doubt).clip(0))


def _sure_growth(past: Triangle, due: Array, far: Array, near: Array) -> tuple[float, Array]:
    """How sure it is that the nearest cohorts have other sizes than the farther ones, and their rates if so.

    Large errors are rare and slow, so their own rates would take long to show it.
    """
    assert past.size is not None
    seen, exposure, everything = near @ past.seen, near @ (past.exposed * due), np.ones((len(past.size), 1))
    rates = far @ past.seen / np.maximum(far @ (past.exposed * due), TINY)
    ranks = size_ranks(past.size, rates, rates * exposure, everything)
    growth, evidence, _ = of_sizes(seen, rates * exposure, everything, ranks)
    rates = np.maximum(rates * tilted(rates, everything, ranks, growth), TINY)
    doubt = _SURPRISE * (_CLUSTER / evidence + USUAL_MOVE**2 / 4) / np.maximum(growth**2, TINY)
    prior = 1 / USUAL_MOVE**2
    return float((1 - doubt).clip(0)[0]), (seen + prior) / (exposure + prior / rates)


def _moves_in_mix(made: Array, past: Triangle, weights: Array, usual: Array, backtest: Backtest) -> Array:
    """By outcome: a relative variance of its rate, as history says less after a change in the decisions."""
    total, decision = max(made.sum(), 1), past.decision
    before = (weights * past.exposed).sum(axis=0) / np.maximum(past.predictions.sum(axis=1) @ weights, TINY)
    chance = np.maximum(backtest.mix_variance()[decision], before * (1 - before) / total)
    moved = ((made[decision] / total - before) ** 2 - _NEW_MIX * chance).clip(0)
    return np.asarray(np.minimum(moved / np.maximum(usual * before, TINY) ** 2 / 2, MOST_MOVE**2))


def _possible(rate: Array, usual: Array, due: Array, members: Array) -> Array:
    """If a decision's rates add up to well over 1, labels are coming sooner, which lifts the slowest most."""
    if ((rate @ members) <= _MOST_RATES).all():
        return rate
    trials = np.maximum(rate * due.clip(0.01) ** np.linspace(0, 1, 21)[:, None], np.minimum(rate, usual))
    best = (trials @ members > _MOST_RATES).sum(axis=0).clip(max=len(trials) - 1)
    return np.asarray(trials[best[members.argmax(axis=1)], np.arange(len(rate))])


def _credibility(reading: Reading, spread: Array, early: Array, is_enough: Array) -> tuple[Array, Array]:
    """The weight of a reading, and the part of the move that it allows for which history gave no sign."""
    chance = 1 / reading.evidence
    surprise = (reading.deviation**2 - _SURPRISE * (early + _CLUSTER * chance + spread)).clip(0) * is_enough
    return (spread + surprise) / (spread + surprise + early + chance), surprise / (spread + surprise + TINY)


class Rates:
    """Of the cohorts `rows` of `own`, by outcome. `past`, which sets the usual rates, may be wider."""

    def __init__(
        self, own: Triangle, rows: slice, past: Triangle, development: Development, period: float
    ) -> None:
        """`period` is the length of the whole range, which the cohorts may be a part of."""
        self._own, due, exposed = own, development.due, own.exposed[rows]
        (youngest, length), made = own.span(rows), np.maximum(exposed.sum(axis=0), TINY)
        self.seen, self.due = (
            development.is_reached[rows] @ own.seen[rows],
            (exposed * due[rows]).sum(axis=0) / made,
        )
        # By row: how far from the range it lies.
        self.distances = np.maximum(past.youngest - youngest - length, youngest - past.oldest).clip(0)
        usual, known, weights = self._usual(past, rows, development, period)
        backtest = Backtest(past, development, youngest, length, step_between(period, development.batch))
        early, self.late_rhythm = backtest.rhythm
        self.usually_seen = usual * early * made * self.due

        # Sources of error: the standard error of each, and by (source, outcome) what it does to a log rate.
        self.errors: list[tuple[Array, Array]] = []
        moves = _moves_in_mix(own.predictions[rows].sum(axis=0), past, weights, usual, backtest)
        # Where far fewer labels are always in than the curve says, or the curve is steep, they say little.
        least, most = ((exposed * own[rows]).sum(axis=0) / made for own in development.due_bounds)
        steepness = np.log((most + _HARDLY_DUE) / (least + _HARDLY_DUE)) / 2
        unsure = (np.log(np.minimum(early, 1)) ** 2 + steepness**2) / 4
        rate, self.trust = self._credible(usual, known, moves, unsure, backtest)
        self.rate = _possible(rate, usual, self.due, own.members)
        # The logarithm of the move from history's rate.
        self.move = np.log(np.maximum(self.rate, TINY) / np.maximum(usual, TINY)).clip(-2, 2)

    def _usual(
        self, past: Triangle, rows: slice, development: Development, length: float
    ) -> tuple[Array, Array, Array]:
        """History's rates, how many labels each rests on, and the weights of its cohorts."""
        due, seen = development.due, past.seen * development.is_reached[:, None]
        outside = seen.copy()
        outside[rows] = 0.0
        weights, nearest = (
            recency(self.distances, outside, _RANGES_REMEMBERED * length / own, _LABELS_FOR_A_RATE // own)
            for own in (1, _NEARER)
        )
        # The range's own labels stand in for a history that it does not have.
        weights[rows] = nearest[rows] = 1e-7
        usual, lately = (
            (own * seen).sum(axis=0) / np.maximum((own * past.exposed * due).sum(0), TINY)
            for own in (weights, nearest)
        )
        # The logarithm of what history's nearest part has changed in them.
        self.shift = _sure_shift(usual, lately, outside, nearest)
        if past.size is not None:
            near = recency(self.distances, outside.sum(axis=1, keepdims=True), length / 2, _LABELS_FOR_A_RATE)
            near[rows] = near[~development.is_reached] = 0.0
            sureness, resized = _sure_growth(past, due, weights.max(axis=1), near[:, 0])
            self.shift += sureness * (np.log(resized / np.maximum(usual, TINY) + TINY) - self.shift)
        return usual * np.exp(self.shift), (weights * outside).sum(axis=0), weights

    def _credible(
        self, usual: Array, known: Array, moves: Array, unsure: Array, backtest: Backtest
    ) -> tuple[Array, Array]:
        """By outcome: its rate in the range, and the weight of the range's own labels in that.

        All outcomes move first, then those of each decision, of each family, and last each alone.
        """
        own, rate, expected = self._own, usual, self.usually_seen
        levels = [0 * own.decision, own.decision, own.family, np.arange(len(usual))]
        whole, families = np.full(len(usual), np.inf), len(np.unique(own.family))
        for groups in {len(distinct): places for distinct, places in map(compact, levels)}.values():
            members = np.eye(groups.max() + 1)[groups]
            shares = ((usual / np.maximum(whole, TINY)) @ members).clip(0, 1)
            movement = backtest.movement([of_counts(*side, members) for side in backtest.sides], shares)
            reading, whole = of_counts(self.seen, expected, members), (usual @ members)[groups]
            seen, due = self.seen @ members, reading.evidence
            parts = members * (usual / np.maximum(whole, TINY))[:, None]
            early = movement.early + unsure @ parts
            spread = movement.level + 1 / (known @ members + 1e-3)
            spread += moves @ parts * (members.shape[1] == families)
            trust, surprise = _credibility(reading, spread, early, np.maximum(seen, due) > 3)
            factor = 1 + trust * (seen / due - 1)
            rate, expected = rate * factor[groups], expected * reading.factors

            of_rate = trust * (early + 1 / (due * np.maximum(factor, 1e-3)))
            # A surprise may be a change in the delays, or a fall that the newest predictions have more of.
            share = np.minimum(self.due @ parts, 0.9)
            if_sooner = ((1 - share * seen / due) / (1 - share)).clip(0.3, 3)
            doubt = np.log(np.maximum(factor, 0.1) / if_sooner) ** 2 * surprise / 4
            self.errors.append((np.sqrt(np.log1p(of_rate) + np.log1p(movement.late) + doubt), members.T))
            if own.size is not None and members.shape[1] < len(usual):
                rate, expected = self._resized(
                    rate, expected, members, size_ranks(own.size, usual, expected, members), backtest
                )
        return rate, trust[groups]

    def _resized(
        self, rate: Array, expected: Array, members: Array, ranks: Array, backtest: Backtest
    ) -> tuple[Array, Array]:
        """Errors that grow do so at all sizes, so the quick small ones tell of the slow large ones."""
        shares = (rate @ members) / max(rate.sum(), TINY) * (members.shape[1] > 1)
        movement = backtest.movement([of_sizes(*side, members, ranks) for side in backtest.sides], shares)
        reading = of_sizes(self.seen, expected, members, ranks)
        trust, surprise = _credibility(reading, movement.level, movement.early, reading.evidence > 3)
        growth = trust * reading.deviation
        variance = (1 - trust) * movement.level + surprise * trust * (movement.early + 1 / reading.evidence)
        variance += movement.late + growth**2 * surprise / 4
        middles = (rate * ranks) @ members / np.maximum(rate @ members, TINY)
        self.errors.append((np.sqrt(variance) / (1 + np.abs(growth)), members.T * (ranks - middles[:, None])))
        return rate * tilted(rate, members, ranks, growth), expected * reading.factors
