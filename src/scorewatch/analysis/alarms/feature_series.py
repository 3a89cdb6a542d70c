"""One version's features through time, each in about ten bins, for the alarms on them."""

from typing import NamedTuple

import numpy as np

from scorewatch.analysis.alarms.lines import Line
from scorewatch.analysis.features import is_like_an_id
from scorewatch.analysis.spellings import is_spelled_beyond_recall, readings
from scorewatch.counts.features import FeatureBucket, FeatureCounts, serials, summed
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.timeline import DAY, HOUR
from scorewatch.stats.arrays import Array
from scorewatch.stats.binning import Binning, binning_of
from scorewatch.stats.drift import DECILES
from scorewatch.stats.histogram_arrays import Readings, respelled
from scorewatch.stats.histograms import EMPTY
from scorewatch.stats.precision import shared_grid

# For the categories past the commonest. The alarms allow for the noise that each bin adds.
_TAIL_BINS = 100
_STEPS = (8 * DAY, DAY, HOUR)


class FeatureSeries(NamedTuple):
    """It has the rows of a line."""

    # By feature, the count of each bin in each row.
    counts: dict[str, Array]
    # Likewise, the sum of the scores.
    score_sums: dict[str, Array]
    # Of each row's predictions that had any feature: their count, and the sums of scores and of squares.
    totals: Array
    # The feature counts behind each row, if it has any.
    buckets: list[FeatureBucket | None]

    def buckets_in(self, rows: Array) -> list[FeatureBucket]:
        return [bucket for row in np.flatnonzero(rows).tolist() if (bucket := self.buckets[row])]


def feature_series(snapshot: Snapshot, line: Line, first_alarm: float, slot: int) -> FeatureSeries | None:
    """None without features. The bins suit the baseline span before any alarm, and a configured reference.

    Binned rows are kept under `slot`, which differs for the lines of one step, and is used again by the next.
    """
    by_row, names = (
        {(own.start, own.version): own for own in snapshot.features},
        snapshot.slices.version_names,
    )
    keys = zip(line.starts.tolist(), line.codes.tolist(), strict=True)
    buckets = [by_row.get((int(start), names[code] or "")) for start, code in keys]
    if not (filled := list(filter(None, buckets))):
        return None
    period = snapshot.settings.reference
    recent = min(first_alarm, filled[-1].start - max(snapshot.settings.window_seconds.values()))
    edge = (recent - snapshot.baseline_span) // _STEPS[0] * _STEPS[0]
    basis = [
        own
        for own in filled
        if own.end > edge or (period and period.start < own.end and own.start < period.end)
    ]
    binnings, spellings = _binnings(basis, slot)
    table = np.zeros((len(buckets), 2, sum(binning.size for binning in binnings.values())))
    table[[bucket is not None for bucket in buckets]] = _binned(filled, binnings, spellings, slot)
    bounds = np.cumsum([binning.size for binning in binnings.values()])
    counts, sums = (
        dict(zip(binnings, np.split(table[:, plane], bounds[:-1], axis=1), strict=False)) for plane in (0, 1)
    )
    whole = (own.counts if own else FeatureCounts() for own in buckets)
    totals = np.array([(own.predictions, own.score_sum, own.score_squares) for own in whole], float)
    return FeatureSeries(counts, sums, totals, buckets)


def _binnings(buckets: list[FeatureBucket], slot: int) -> tuple[dict[str, Binning], dict[str, Readings]]:
    """They suit the buckets before the last round time, so they seldom change and can be kept."""
    age, recent = buckets[-1].start - buckets[0].start, buckets[-1].start - _STEPS[0]
    # A feature that is new should not wait long for its bins.
    known = next((own.counts.histograms for own in buckets[::-1] if own.start < recent), {})
    steps = _STEPS if buckets[-1].counts.histograms.keys() <= known.keys() else _STEPS[1:]
    step = next((step for step in steps if age >= 2 * step), None)
    edge = np.inf if step is None else buckets[-1].start // step * step
    older = [bucket for bucket in buckets if bucket.start < edge]
    basis = older[0].cached(("basis", slot), serials(older), lambda: summed(older))
    sides = basis, summed(buckets[len(older) :])
    spellings = {
        name: readings(name, sides)
        for name, own in basis.histograms.items()
        if not (is_like_an_id(own) or is_spelled_beyond_recall(name, sides))
    }
    both = {
        name: [respelled(side.histograms.get(name, EMPTY), own) for side in sides]
        for name, own in spellings.items()
    }
    coarsest = {name: (shared_grid(own), any(one.is_hashed for one in own)) for name, own in both.items()}
    binnings = older[0].cached(
        ("binnings", slot),
        (serials(older), tuple(coarsest.items()), tuple(tuple(own.items()) for own in spellings.values())),
        lambda: {
            name: binning_of(both[name][:1], DECILES, _TAIL_BINS, *own) for name, own in coarsest.items()
        },
    )
    return binnings, spellings


def _binned(
    buckets: list[FeatureBucket], binnings: dict[str, Binning], spellings: dict[str, Readings], slot: int
) -> Array:
    """A row for each bucket, with every feature's bins side by side. A bucket keeps its row."""
    # Buckets widen every day, which changes the basis and seldom the bins.
    name, inputs = (
        ("binned", slot),
        hash(
            tuple(
                (
                    feature,
                    own.cuts.tobytes(),
                    own.grid,
                    own.is_hashed,
                    *own.categories.items(),
                    *spellings[feature].items(),
                )
                for feature, own in binnings.items()
            )
        ),
    )
    stale = [bucket for bucket in buckets if not bucket.has_cached(name, inputs)]
    parts = [
        binning.counted(
            [respelled(own.counts.histograms.get(feature, EMPTY), spellings[feature]) for own in stale]
        )
        for feature, binning in binnings.items()
        if stale
    ]
    fresh = dict(zip(stale, np.dstack([np.zeros((len(stale), 2, 0)), *parts]), strict=True))
    return np.array([bucket.cached(name, inputs, fresh.get(bucket, np.zeros(0)).copy) for bucket in buckets])
