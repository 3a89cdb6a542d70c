"""How long labels take: the share of a cohort's eventual labels that is in at each age.

A cohort is the predictions of one time bucket. A young cohort has shown only its quick labels, so a plain
histogram of delays would be too optimistic. The estimate here (Lynden-Bell's, or the actuaries' chain ladder)
learns each delay only from the cohorts old enough to have shown it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorewatch.stats.arrays import Array

# A half-life is stretched until it holds this many labels.
_LABELS_A_HALF_LIFE = 1500
# Cohorts must disagree by this many standard errors before it counts as more than chance.
_OVERDISPERSION_ERRORS = 3.0
_OVERDISPERSION_STRIDE = 3
# Much of the overdispersion of batched labels is the wait for the batch, which is known.
_OVERDISPERSION_LEFT_AFTER_BATCH = 0.5
# Two curves this close, beyond their sampling error, are taken to come from one labelling process.
_ALIKE_WITHIN = 0.03
# The wait for a batch is taken out in so many steps a period. More iterations would fit the noise.
_STEPS, _PERIODS, _ITERATIONS = 14, 8, 30
_SEEN_STEPS, _TRUE_STEPS = np.arange(_STEPS * _PERIODS + 1), np.arange(-_STEPS, _STEPS * _PERIODS + 1)
# By (delay with the wait, delay without): its chance. The first row is all up to 0, and the last the rest.
_WAITS = np.diff(((_SEEN_STEPS[:, None] - _TRUE_STEPS) / _STEPS).clip(0, 1), axis=0, prepend=0, append=1)


class Due(NamedTuple):
    """For each cohort, the share of its eventual labels that should be in, with two standard deviations.

    `error` is the curve's own standard error. `overdispersion` is how far one cohort strays from the curve
    beyond chance, as when labels come in batches.
    """

    share: Array
    error: Array
    overdispersion: Array


@dataclass(frozen=True)
class DelayCurve:
    """The cumulative share of labels, and its standard deviations, at each of `ages` (seconds)."""

    ages: Array
    share: Array
    error: Array
    overdispersion: Array
    labels: float

    def due(self, youngest: Array, oldest: Array) -> Due:
        """What is due from cohorts whose predictions are spread evenly between these two ages."""
        return Due(*of_cohorts(self.ages, [self.share, self.error, self.overdispersion], youngest, oldest))

    def quantile(self, share: float) -> float:
        """The first age by which this share of the labels is in."""
        return float(self.ages[min(int(np.searchsorted(self.share, share)), len(self.ages) - 1)])

    def after_batch(self, period: float, share_in: float, history: float) -> "DelayCurve":
        """The curve as it stands just after a batch: see `without_wait`. `history` is the oldest age."""
        ages, (share,), (unsure,) = without_wait(self.ages, [self.share], period, share_in)
        error, overdispersion = _at(
            (ages + period / 2).clip(self.ages[1]), self.ages, [self.error, self.overdispersion]
        )
        # While the oldest cohorts still get labels with each batch, the curve's shape is in doubt.
        unplaced = 1 - np.interp(history - period, ages, share)
        error = np.hypot(error, share * unplaced / 2)
        overdispersion = np.hypot(overdispersion * _OVERDISPERSION_LEFT_AFTER_BATCH, unsure)
        return DelayCurve(ages, share, error, overdispersion, self.labels)

    def resembles(self, other: "DelayCurve") -> bool:
        allowed = _ALIKE_WITHIN + 3 * np.hypot(self.error, other.error)
        return bool(np.all(np.abs(self.share - other.share) <= allowed))


def _at(wanted: Array, ages: Array, curves: Iterable[Array]) -> Array:
    return np.array([np.interp(wanted, ages, own, left=0.0) for own in curves])


def of_cohorts(ages: Array, curves: Iterable[Array], youngest: Array, oldest: Array) -> Array:
    """By (curve, cohort): its mean between two ages."""
    # Five points are exact enough, as a bucket is narrow beside its age or beside the delays.
    points = youngest[:, None] + (oldest - youngest)[:, None] * np.linspace(0.1, 0.9, 5)
    return np.asarray(_at(points, ages, curves).mean(axis=2))


def half_wait(period: float, share_in: float) -> float:
    """What to add to the cohorts' ages at a batch, to learn from them as if labels came steadily.

    Without it, each would be at risk up to the delay of its last batch, and that batch would not count.
    """
    return period * (share_in - 0.5)


def without_wait(
    edges: Array, curves: Iterable[Array], period: float, share_in: float
) -> tuple[Array, Array, Array]:
    """For labels that come in a batch every `period` seconds: the shares that are in just after one.

    A learned delay includes a wait of up to a period, and now none is waiting. So the curves are deconvolved,
    by Turnbull's estimator. Labels stamped with their date are the same, except that they also belong to
    predictions made later on that date, whose ages are negative. Only `share_in` of the last batch may be in.

    Returns some ages, each curve's shares at them, and the standard deviations that a part batch adds.
    """
    curves, step = list(curves), period / _STEPS
    seen = np.diff(_at((_SEEN_STEPS * step).clip(edges[1]), edges, curves), prepend=0, append=1)
    masses = seen / _WAITS.sum(axis=1) @ _WAITS
    for _ in range(_ITERATIONS):
        masses *= seen / np.maximum(masses @ _WAITS.T, 1e-12) @ _WAITS
    # A step's mass is spread about it, except where labels that take no time would be.
    places = np.sort(np.append(np.arange(len(_TRUE_STEPS) - _STEPS), [0, _STEPS - 1, _STEPS]))
    ages = np.sort(np.append((_TRUE_STEPS[:-_STEPS] + 0.5) * step, [-period, -1e-3, 0]))
    # Later the bins are about as wide as the wait, and it is enough to take off its mean.
    later = edges[edges > ages[-1] + period / 2]
    ages = np.append(ages, later - period / 2)
    whole = np.hstack([masses.cumsum(axis=1)[:, places], _at(later, edges, curves)])
    whole = np.maximum.accumulate(whole.clip(0, 1), axis=1)
    of_last = whole - _at(ages - period, ages, whole)
    # Today's predictions are only partly made too, so between `share_in` and all of their labels are in.
    progress = np.where(ages < 0, np.sqrt(share_in), share_in)
    return ages, whole - (1 - progress) * of_last, of_last * progress * (1 - progress)


def labels_to_trust_tail(total: Array | float) -> Array:
    """How many of `total` labels must come from the oldest cohorts."""
    return np.asarray(np.minimum(20, total / 5))


def learn_delay(labels: Array, youngest: Array, edges: Array, half_life: float = np.inf) -> DelayCurve:
    """The curve behind `labels[cohort, bin]`, where bin k holds the delays from `edges[k]` to `edges[k + 1]`.

    Cohorts come oldest first, and `youngest` is the age of each one's newest prediction. The curve reaches 1
    at the greatest age lived through, so it is the whole story only if that is past the longest delay.
    A cohort's weight halves with each `half_life` of its age, or more slowly where labels are few.
    """
    totals = labels.sum(axis=1)
    labels, youngest, totals = labels[totals > 0], youngest[totals > 0], totals[totals > 0]
    # An age that only a handful of labels have lived through would add noise to every share before it.
    backed = totals.cumsum() >= labels_to_trust_tail(totals.sum())
    bins_lived = edges[1:].searchsorted(np.minimum(youngest, youngest[backed].max(initial=0)), side="right")
    enough = youngest[totals[::-1].cumsum()[::-1] >= min(_LABELS_A_HALF_LIFE, totals.sum())].min()
    weights = 0.5 ** (youngest / max(half_life, enough)).clip(0, 100)
    so_far = labels.cumsum(axis=1)
    lived_through = so_far[np.arange(len(labels)), bins_lived - 1] * (bins_lived > 0)
    share, error = _chain_ladder(labels, so_far, bins_lived, weights)
    overdispersion = np.hypot(_between_cohorts(so_far, lived_through, bins_lived, share), _inside_bins(share))

    # Labels that come with their prediction are due at once, not evenly over the first bin.
    next_octave = np.interp(2 * edges[1], edges, share) - share[1]
    share[0] = max(share[1] - 2 * next_octave, 0.0)
    error[0], overdispersion[0] = error[1], overdispersion[1]
    return DelayCurve(edges, share, error, overdispersion, float(lived_through.sum()))


def _chain_ladder(labels: Array, so_far: Array, bins_lived: Array, weights: Array) -> tuple[Array, Array]:
    """The cumulative share at each edge, and its standard error."""
    lived = np.arange(labels.shape[1]) < bins_lived[:, None]
    at_risk, at_risk_squared = np.stack([weights, weights**2]) @ (so_far * lived)
    # To the number of unweighted labels that would be as precise.
    scale = at_risk / np.maximum(at_risk_squared, 1e-300)
    new, at_risk = weights @ (labels * lived) * scale, at_risk * scale
    # The half keeps one late label in a tiny cohort from declaring every earlier share zero.
    earlier = at_risk - new + 0.5
    share = np.append(np.cumprod((earlier / (at_risk + 0.5))[::-1])[::-1], 1.0)
    relative_variance = np.append(np.cumsum((new / (earlier * (at_risk + 0.5)))[::-1])[::-1], 0.0)
    return share, share * np.sqrt(relative_variance)


def _is_part_way(share: Array) -> Array:
    return (share > 0.002) & (share < 0.998)


def _between_cohorts(so_far: Array, size: Array, bins_lived: Array, share: Array) -> Array:
    """The spread of cohorts about the curve, beyond what chance gives (a one-way analysis of variance)."""
    # It changes slowly with age, so a few of the edges where labels are part way in will do.
    edges = np.flatnonzero(_is_part_way(share))[::_OVERDISPERSION_STRIDE]
    edges = edges[edges > 0]
    if len(edges) == 0:
        return np.zeros(len(share))
    several = size >= 2
    so_far, size, bins_lived = so_far[:, edges - 1][several], size[several, None], bins_lived[several, None]
    lived = edges <= bins_lived
    expected = np.minimum(share[edges] / share[bins_lived], 1.0)
    chance = lived * expected * (1 - expected)
    excess = (lived * (so_far - size * expected) ** 2 / size - chance).sum(axis=0)
    noise = np.sqrt((2 * chance**2 + chance * (1 - 6 * chance) / size).clip(0).sum(axis=0))
    room = ((size - 1) * chance).sum(axis=0)
    correlation = np.clip((excess - _OVERDISPERSION_ERRORS * noise) / np.maximum(room, 1e-12), 0.0, 1.0)
    overdispersion: Array = np.sqrt(
        np.interp(np.arange(len(share)), edges, correlation) * share * (1 - share)
    )
    return overdispersion


def _inside_bins(share: Array) -> Array:
    """A bin that towers over its neighbours hides a fixed delay, and interpolation cannot say where in it."""
    mass = np.diff(share)
    padded = np.pad(mass, 1)
    tower = np.maximum(mass - padded[:-2] - padded[2:], 0.0) / 2
    tower[0] = 0.0
    spread: Array = np.maximum(np.append(tower, 0.0), np.append(0.0, tower))
    return spread
