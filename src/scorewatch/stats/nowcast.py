"""How many labels of each outcome a range of predictions will yet get.

An unlabelled prediction is shared out among the outcomes that could still come at its age, and "never"
(Kaplan and Meier's redistribution to the right). That takes each outcome's delay curve and its rate. The rate
is history's, moved towards what the range's own labels say as far as such a move has held in the past
(Bühlmann's credibility), or as far as chance cannot explain it.
"""

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.backtest import USUAL_MOVE, Backtest
from scorewatch.stats.development import Development
from scorewatch.stats.mix import NewMix
from scorewatch.stats.readings import Reading, of_counts, of_sizes, size_ranks, tilted
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.triangle import EDGES, TINY, Triangle, recency

# A half-life is stretched until it holds this many labels of the outcome.
_LABELS_FOR_A_RATE = 300
# The half-life of a rate, in lengths of the range.
_RANGES_REMEMBERED = 3
# A rate that has surely shifted goes by a history this many times as short.
_NEARER = 6
_FEW_UNLABELLED = 0.1
# A deviation of more than this many variances is a real move, whatever history says.
_SURPRISE = 2.0
# It must be so even if labels come this many at a time, as for the lines of one invoice.
_CLUSTER = 4
# The decisions' mix has changed if it is off by this many variances. A rate may then have moved this far.
_NEW_MIX, _MOST_MOVE = 4.0, 0.35
# Where few get no label, those may be up to this share of the slowest outcome's.
_MOST_LOST = 0.2
# Labels later than all history may weigh this many times as much as the latest yet seen, as errors do.
_TAIL_WEIGHT = 4
# On average they are taken to be this many octaves later than those.
_TAIL_OCTAVES = 2
# Of the outcomes that a range cannot show yet, one that is twice as slow may be this much more common.
_TILT = 0.4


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


def _credibility(reading: Reading, spread: Array, early: Array, is_enough: Array) -> tuple[Array, Array]:
    """The weight of a reading, and the part of the move that it allows for which history gave no sign."""
    chance = 1 / reading.evidence
    surprise = (reading.deviation**2 - _SURPRISE * (early + _CLUSTER * chance + spread)).clip(0) * is_enough
    return (spread + surprise) / (spread + surprise + early + chance), surprise / (spread + surprise + TINY)


class Nowcast:
    """What the cohorts `rows` of `own` will yet get. `past`, which sets the usual rates, may be wider."""

    def __init__(
        self, own: Triangle, rows: slice, past: Triangle, development: Development, mix: NewMix
    ) -> None:
        self._own, self._rows, self._development = own, rows, development
        due, curves = development.due, development.curves
        youngest, oldest = float(own.youngest[rows].min()), float(own.oldest[rows].max())
        length = max(oldest - youngest, 1.0)
        self.seen = own.seen[rows].sum(axis=0)
        self._volume = own.exposed[rows] / np.maximum(own.exposed[rows].sum(axis=0), TINY)
        # By outcome, over the whole range.
        self.due = (self._volume * due[rows]).sum(axis=0)

        # By row: how far from the range it lies.
        self.distances = np.maximum(past.youngest - oldest, youngest - past.oldest).clip(0)
        outside = past.seen.copy()
        outside[rows] = 0.0
        weights, nearest = (
            recency(self.distances, outside, _RANGES_REMEMBERED * length / own, _LABELS_FOR_A_RATE // own)
            for own in (1, _NEARER)
        )
        # The range's own labels stand in for a history that it does not have.
        weights[rows] = nearest[rows] = 1e-7
        usual, lately = (
            (own * past.seen).sum(axis=0) / np.maximum((own * past.exposed * due).sum(0), TINY)
            for own in (weights, nearest)
        )
        self._shift = _sure_shift(usual, lately, outside, nearest)
        if past.size is not None:
            near = recency(self.distances, outside.sum(axis=1, keepdims=True), length / 2, _LABELS_FOR_A_RATE)
            near[rows] = 0.0
            sureness, resized = _sure_growth(past, due, weights.max(axis=1), near[:, 0])
            self._shift += sureness * (np.log(resized / np.maximum(usual, TINY) + TINY) - self._shift)
        usual *= np.exp(self._shift)
        backtest = Backtest(past, development, youngest, length)
        early, late = backtest.rhythm
        self.usually_seen = usual * early * (own.exposed[rows] * due[rows]).sum(axis=0)

        # Sources of error: the standard error of each, and by (source, outcome) what it does to a log rate.
        self._errors: list[tuple[Array, Array]] = []
        moves = self._moves_in_mix(past, weights, usual, backtest)
        rate, self._trust = self._credible(usual, (weights * outside).sum(axis=0), moves, backtest)
        # Outcomes that the range cannot show yet may have moved as far as those that it does show.
        moved = np.log(np.maximum(rate, TINY) / np.maximum(usual, TINY)).clip(-2, 2)
        self._moved = moved + self._shift
        self._unrest = float(np.sqrt(self.seen @ moved**2 / max(self.seen.sum(), 1)))

        # Where many get no label, they are what the rates leave. A small share would be lost in noise.
        never, left = past.never_labelled, (1 - rate @ own.members).clip(0)
        is_many = never**2 / (never**2 + _FEW_UNLABELLED**2)
        never = never + (left - never) * is_many
        lost = _MOST_LOST * curves.lateness * (1 - is_many)[own.decision]
        # Some of those that seem to get no label are only later than all history.
        likely, self._longest_tail = (
            tail * np.minimum(room / np.maximum(tail @ own.members, TINY), 1)[own.decision]
            for tail, room in (
                (rate * curves.tail(1, 0.7), never),
                (rate * np.maximum(curves.tail(2, 0.9), lost), _TAIL_WEIGHT * never),
            )
        )
        self._waiting = rate * late ** due[rows] * (1 - due[rows]) + likely
        self._waiting = np.maximum(
            self._waiting + _TAIL_OCTAVES * curves.trend(rate, likely), self._waiting / 2
        )
        self._never = (never - likely @ own.members).clip(0) + 1e-9
        self.coming = self.shared_out(np.ones((1, len(rate))))[0]
        self._errors.append(self._doubt_from(mix))

    def _doubt_from(self, mix: NewMix) -> tuple[Array, Array]:
        """The cases that moved may all be of one family, and older cohorts' labels say nothing of them."""
        own, rows = self._own, self._rows
        exposed, families = own.exposed[rows][mix.rows], compact(own.family)[1]
        due = (exposed * self._development.due[rows][mix.rows]).sum(axis=0) / np.maximum(
            exposed.sum(axis=0), 1
        )
        is_alike = (own.decision[:, None] == own.decision) & (families[:, None] == families)
        errors = np.log1p(mix.moved[own.decision] * (1 - due) / (self.coming @ is_alike + 1)) / 2
        members = np.eye(families.max() + 1)[families]
        return np.ones(members.shape[1]), members.T * np.minimum(errors, _MOST_MOVE)

    def _moves_in_mix(self, past: Triangle, weights: Array, usual: Array, backtest: Backtest) -> Array:
        """By outcome: a relative variance that its rate gets from an unusual change in the decisions' mix.

        That shows at once, long before the labels, and the cases that moved may all be of one outcome.
        """
        made, decision = self._own.predictions[self._rows].sum(axis=0), self._own.decision
        total = max(made.sum(), 1)
        before = (weights * past.exposed).sum(axis=0) / np.maximum(
            past.predictions.sum(axis=1) @ weights, TINY
        )
        chance = np.maximum(backtest.mix_variance()[decision], before * (1 - before) / total)
        moved = ((made[decision] / total - before) ** 2 - _NEW_MIX * chance).clip(0)
        return np.asarray(np.minimum(moved / np.maximum(usual * before, TINY) ** 2 / 2, _MOST_MOVE**2))

    def _credible(self, usual: Array, known: Array, moves: Array, backtest: Backtest) -> tuple[Array, Array]:
        """By outcome: its rate in the range, and the weight of the range's own labels in that.

        All outcomes move first, then those of each decision, of each family, and last each alone.
        """
        own, rate, expected = self._own, usual, self.usually_seen
        levels = [0 * own.decision, own.decision, own.family, np.arange(len(usual))]
        whole, families = np.full(len(usual), np.inf), len(np.unique(own.family))
        # Where far fewer labels are always in than the curve says, those few say little.
        unsure = np.log(np.minimum(backtest.rhythm[0], 1)) ** 2 / 4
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
            self._errors.append((np.sqrt(np.log1p(of_rate) + np.log1p(movement.late) + doubt), members.T))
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
        self._errors.append(
            (np.sqrt(variance) / (1 + np.abs(growth)), members.T * (ranks - middles[:, None]))
        )
        return rate * tilted(rate, members, ranks, growth), expected * reading.factors

    def shared_out(self, factors: Array, tails: Array | None = None) -> Array:
        """By (variant, outcome): the labels to come, had the outcomes these times their rates."""
        coming = np.zeros(factors.shape)
        tails = np.zeros(factors.shape) if tails is None else tails
        unlabelled = self._own.unlabelled[self._rows]
        for decision in np.flatnonzero(unlabelled.any(axis=0)).tolist():
            own = np.flatnonzero(self._own.decision == decision)
            waiting, tail = self._waiting[:, own], tails[:, own]
            each = unlabelled[:, decision] / (
                factors[:, own] @ waiting.T + tail.sum(axis=1)[:, None] + self._never[decision]
            )
            coming[:, own] = each @ waiting * factors[:, own] + each.sum(axis=1)[:, None] * tail
        return coming

    def replicates(self, shocks: Shocks) -> Array:
        """By (replicate, outcome): the labels to come."""
        development, rows, volume = self._development, self._rows, self._volume
        variance = development.curves.variance.T[EDGES[:-1].searchsorted(self._own.oldest[rows])]
        of_curve = (volume * development.due[rows] * np.sqrt(variance)).sum(axis=0) / np.maximum(
            self.due, TINY
        )
        of_change = ((volume * development.due_lately[rows]).sum(axis=0) - self.due) / np.maximum(
            self.due * (1 - self.due), 0.05
        )
        alone = np.minimum(self._trust * of_curve, 2) ** 2 + of_change**2 + 1 / (self.coming + 0.02)
        # Labels that come sooner also look like a higher rate, so those two doubts add up.
        alone += 2 * (of_change * self._moved).clip(0)
        logs = shocks.take(np.sqrt(alone)) + shocks.take(np.array([_TILT])) * self._slowness()
        logs += shocks.take(np.array([self._unrest])) * (1 - self._trust)
        # It may have gone further, or back.
        logs += shocks.take(np.ones(1)) * self._shift
        for errors, effects in reversed(self._errors):
            logs += shocks.take(errors) @ effects
        tails = np.abs(shocks.take(np.array([0.5]))) * self._longest_tail
        return self.shared_out(np.exp(logs), tails)

    def _slowness(self) -> Array:
        """By outcome: the octaves by which it is slower than both the range and the rest of its family."""
        families, curves = compact(self._own.family)[1], self._development.curves
        oldest = max(float(self._own.oldest[self._rows].max()), 1.0)
        octaves = np.log2(np.maximum(curves.quantiles(0.5) / oldest, 1))
        quickest = np.full(len(families), np.inf)
        np.minimum.at(quickest, families, octaves)
        slowness: Array = np.minimum(octaves - quickest[families], 4)
        return slowness
