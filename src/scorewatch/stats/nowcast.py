"""How many labels of each outcome a range of predictions will yet get.

An unlabelled prediction is shared out among the outcomes that could still come at its age, and "never"
(Kaplan and Meier's redistribution to the right). That takes each outcome's delay curve and its rate. The rate
is history's, moved towards what the range's own labels say as far as such a move has held in the past
(Bühlmann's credibility), or as far as chance cannot explain it.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array, compact
from scorewatch.stats.replicates import Shocks
from scorewatch.stats.triangle import EDGES, TINY, Curves, Triangle, recency

# A half-life is stretched until it holds this many labels of the outcome.
_LABELS_FOR_A_CURVE, _LABELS_FOR_A_RATE = 1500, 300
# The half-life of a rate, in lengths of the range.
_RANGES_REMEMBERED = 3
# A rate that has surely shifted goes by a history this many times as short.
_NEARER = 6
_PERIODS_TESTED = 26
_FEW_UNLABELLED = 0.1
# The standard errors by which the periods must agree on a rhythm.
_RHYTHM_ERRORS = 3.0
# Until history shows otherwise, a rate is taken to move by 15% between periods. That counts as two periods.
_USUAL_MOVE, _PERIODS_ASSUMED = 0.15, 2.0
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
# The standard errors by which a segment's delays must differ to get curves of their own.
_UNLIKE = 2.5


class Development:
    """How far along the labels of each cohort are."""

    def __init__(
        self, triangle: Triangle, half_life: float, batch: float = 0.0, batch_in: float = 1.0
    ) -> None:
        """Labels may come in a batch every `batch` seconds, of which the last has `batch_in` in."""
        self.triangle = triangle
        self.curves = Curves(triangle, half_life, _LABELS_FOR_A_CURVE)
        self._half_life = half_life
        self._batch, self._batch_in = batch, batch_in

    def _due(self, curves: Curves, batch_in: float) -> Array:
        batch, ages = self._batch, np.stack([self.triangle.youngest, self.triangle.oldest])
        # The learned delays include the wait for a batch, half a period on average, and now none is waiting.
        # Labels stamped with a date also belong to the predictions made later on that date.
        due = curves.due(*np.where(ages > -batch, (ages + batch * (batch_in - 0.5)).clip(0), ages))
        due[~self.triangle.is_timed] = 1.0
        return due

    @cached_property
    def due(self) -> Array:
        """By (row, outcome): the share of the labels that should be in."""
        return self._due(self.curves, self._batch_in)

    @cached_property
    def due_lately(self) -> Array:
        """The same by the newest cohorts alone, with the last batch all in. The gap is a doubt."""
        return self._due(Curves(self.triangle, self._half_life / 5, _LABELS_FOR_A_CURVE // 5), 1.0)

    @cached_property
    def _ranks(self) -> Array:
        return self.curves.ranks(self.triangle, self._half_life)[0]

    def suits(self, part: Triangle) -> bool:
        """Whether the delays of a part of the triangle look like those of the whole."""
        ranks, errors = self.curves.ranks(part, self._half_life)
        is_alike = (np.abs(ranks - self._ranks) <= _UNLIKE * errors).all()
        return bool(
            is_alike
            and (part.is_timed == self.triangle.is_timed) @ part.seen.sum(axis=1) >= 0.9 * part.seen.sum()
        )

    @cached_property
    def differs_by_outcome(self) -> bool:
        families = compact(self.triangle.family)[1]
        return self.curves.differ(families) or self.curves.differ(np.arange(len(families)))


def _deviation(seen: Array, expected: Array) -> Array:
    """The relative one, on a square-root scale, on which a cluster of labels stands out less."""
    found: Array = 2 * (np.sqrt(seen.clip(0) / expected) - 1)
    return found


def _steady_ratio(seen: Array, due: Array) -> Array:
    """Of the sums over periods, as far as the periods agree that it is not 1."""
    total = np.maximum(due.sum(axis=0), TINY)
    gap = seen.sum(axis=0) / total - 1
    periods = total**2 / np.maximum((due**2).sum(axis=0), TINY**2)
    scatter = ((seen - (1 + gap) * due) ** 2).sum(axis=0) / total**2 * periods / np.maximum(periods - 1, TINY)
    doubt = _RHYTHM_ERRORS**2 * np.maximum(scatter, 1 / total) / np.maximum(gap**2, TINY)
    ratio: Array = 1 + gap * (1 - doubt).clip(0) * (periods >= 3)
    return ratio.clip(0.02)


def _sure_shift(usual: Array, lately: Array, seen: Array, weights: Array) -> Array:
    """The logarithm of the ratio of two rates, as far as chance and their usual moves cannot explain it."""
    labels = (weights * seen).sum(axis=0) ** 2 / np.maximum((weights**2 * seen).sum(axis=0), TINY)
    gap = np.log(np.maximum(lately, TINY) / np.maximum(usual, TINY))
    doubt = _SURPRISE * (1 / np.maximum(labels, TINY) + _USUAL_MOVE**2 / 4) / np.maximum(gap**2, TINY)
    return np.asarray(gap * (1 - doubt).clip(0))


class _Movement(NamedTuple):
    """Relative variances between periods, beyond chance: of a rate, and of its early and its late labels."""

    level: Array
    early: Array
    late: Array


class _Backtest:
    """Earlier periods as long as a range, each split into the labels that it had at the range's age, and the
    rest. Arrays are by (period, outcome)."""

    def __init__(self, past: Triangle, curves: Curves, youngest: float, length: float) -> None:
        periods, within = np.divmod((past.youngest + past.oldest) / 2 - youngest, length)
        lived = np.minimum(past.bins_lived, curves.reach)
        cuts = np.minimum(EDGES.searchsorted(youngest + within), lived)
        chosen = (periods == np.arange(1, _PERIODS_TESTED + 1)[:, None]).astype(np.float64)
        self._predictions = chosen @ past.predictions
        shares, (row, _, bins, _) = curves.share.T, past.labels
        early, whole = (chosen @ past.by_row(bins < own[row]) for own in (cuts, lived))
        due_early, due = (chosen @ (past.exposed * shares[own] * (own > 0)[:, None]) for own in (cuts, lived))
        rate = whole.sum(axis=0) / np.maximum(due.sum(axis=0), TINY)
        sides = (early, due_early * rate), (whole - early, (due - due_early) * rate)
        # By outcome, for the early labels and the late: how they always stand to the curve at this point of a
        # period, as on the day before a weekly batch.
        self.rhythm = [_steady_ratio(*side) for side in sides]
        self._sides = [(seen, due * ratio) for (seen, due), ratio in zip(sides, self.rhythm, strict=True)]

    def mix_variance(self) -> Array:
        """By decision: how far its share of the predictions usually moves from period to period."""
        counts = self._predictions[self._predictions.any(axis=1)]
        if len(counts) < 3:
            return np.ones(counts.shape[1])
        moves = np.sort(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0) ** 2, axis=0)
        # The median square of the difference of two normal variables is 0.91 of their variance.
        variance: Array = moves[len(moves) // 2] / 0.91
        return variance

    def movement(self, members: Array, shares: Array) -> _Movement:
        """Of each group of outcomes, net of the groups of the last call, of which it has these shares."""
        sides = []
        for seen, due in self._sides:
            found, expected = seen @ members, np.maximum(due @ members, TINY)
            weights = expected / (expected + 1 / _USUAL_MOVE**2)
            sides.append((_deviation(found, expected), (1 - shares) / expected, weights))
            due[:] *= (found / expected) @ members.T
        (early, _, early_weight), (late, _, late_weight) = sides

        def mean(values: Array, weights: Array) -> Array:
            # A group's own move is partly taken out with that of the group that it belongs to.
            total = (values * weights).sum(axis=0) / np.maximum(1 - shares, 0.5)
            found: Array = (total + _PERIODS_ASSUMED * _USUAL_MOVE**2) / (weights.sum(0) + _PERIODS_ASSUMED)
            return found.clip(0)

        excess = [mean(own**2 - chance, weight**2) for own, chance, weight in sides]
        level = np.minimum(mean(early * late, early_weight * late_weight), np.minimum(*excess))
        return _Movement(level, excess[0] - level, excess[1] - level)


class Nowcast:
    """What the cohorts `rows` of `own` will yet get. `past`, which sets the usual rates, may be wider."""

    def __init__(self, own: Triangle, rows: slice, past: Triangle, development: Development) -> None:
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
        usual *= np.exp(self._shift)
        backtest = _Backtest(past, curves, youngest, length)
        early, late = backtest.rhythm
        self.usually_seen = usual * early * (own.exposed[rows] * due[rows]).sum(axis=0)

        # Groups of outcomes that err together, each with its relative standard error.
        self._errors: list[tuple[Array, Array]] = []
        moves = self._moves_in_mix(past, weights, usual, backtest)
        rate, self._trust = self._credible(usual, (weights * outside).sum(axis=0), moves, backtest)
        # Outcomes that the range cannot show yet may have moved as far as those that it does show.
        moved = np.log(np.maximum(rate, TINY) / np.maximum(usual, TINY)).clip(-2, 2)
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
        self._waiting = rate * late * (1 - due[rows]) + likely
        self._waiting = np.maximum(
            self._waiting + _TAIL_OCTAVES * curves.trend(rate, likely), self._waiting / 2
        )
        self._never = (never - likely @ own.members).clip(0) + 1e-9
        self.coming = self.shared_out(np.ones((1, len(rate))))[0]

    def _moves_in_mix(self, past: Triangle, weights: Array, usual: Array, backtest: _Backtest) -> Array:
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

    def _credible(self, usual: Array, known: Array, moves: Array, backtest: _Backtest) -> tuple[Array, Array]:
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
            movement, whole = backtest.movement(members, shares), (usual @ members)[groups]
            seen, due = self.seen @ members, np.maximum(expected @ members, TINY)
            parts = members * (usual / np.maximum(whole, TINY))[:, None]
            early = movement.early + unsure @ parts
            noise, spread = early + 1 / due, movement.level + 1 / (known @ members + 1e-3)
            spread += moves @ parts * (members.shape[1] == families)
            surprise = (_deviation(seen, due) ** 2 - _SURPRISE * (early + _CLUSTER / due + spread)).clip(0)
            surprise *= np.maximum(seen, due) > 3
            trust = (spread + surprise) / (spread + surprise + noise)
            factor = 1 + trust * (seen / due - 1)
            rate, expected = rate * factor[groups], expected * (seen / due)[groups]

            of_rate = trust * (early + 1 / (due * np.maximum(factor, 1e-3)))
            # A surprise may be a change in the delays, or a fall that the newest predictions have more of.
            share = np.minimum(self.due @ parts, 0.9)
            if_sooner = ((1 - share * seen / due) / (1 - share)).clip(0.3, 3)
            doubt = np.log(np.maximum(factor, 0.1) / if_sooner) ** 2 * surprise / (spread + surprise) / 4
            self._errors.append((groups, np.sqrt(np.log1p(of_rate) + np.log1p(movement.late) + doubt)))
        return rate, trust[groups]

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
        logs = shocks.take(np.sqrt(alone)) + shocks.take(np.array([_TILT])) * self._slowness()
        logs += shocks.take(np.array([self._unrest])) * (1 - self._trust)
        # It may have gone further, or back.
        logs += shocks.take(np.ones(1)) * self._shift
        for groups, errors in reversed(self._errors):
            logs += shocks.take(errors)[:, groups]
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
