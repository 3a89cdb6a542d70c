"""One version's features through time, each in about ten bins, for the alarms on them."""

from typing import NamedTuple

import numpy as np

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.features import is_like_an_id
from scorewatch.analysis.spellings import is_spelled_beyond_recall, readings
from scorewatch.counts.features import FeatureBucket, serials, summed
from scorewatch.counts.timeline import DAY, HOUR
from scorewatch.stats.arrays import Array
from scorewatch.stats.binning import Binning, binning_of
from scorewatch.stats.drift import DECILES
from scorewatch.stats.histogram_arrays import Readings, respelled
from scorewatch.stats.histograms import EMPTY
from scorewatch.stats.precision import shared_grid

# For the categories past the commonest. The alarms allow for the noise that each bin adds.
_TAIL_BINS = 100


class FeatureSeries(NamedTuple):
    """A row for each time bucket with predictions. The first rows may be those of the version before."""

    starts: Array
    ends: Array
    # Including those that had no feature at all.
    predictions: Array
    # By feature, the count of each bin in each row.
    counts: dict[str, Array]
    # The feature counts behind each row, if it has any.
    buckets: list[FeatureBucket | None]
    first_own_row: int

    def buckets_in(self, rows: Array) -> list[FeatureBucket]:
        return [bucket for row in np.flatnonzero(rows).tolist() if (bucket := self.buckets[row])]


def feature_series(history: ModelHistory, version: str, reach_before: float) -> FeatureSeries | None:
    """It has a full baseline before `reach_before`, and any configured reference. None without features."""
    snapshot, starts, ends = history.snapshot, history.ages.starts, history.ages.ends
    by_row = {(bucket.start, bucket.version): bucket for bucket in snapshot.features}
    own_starts = [start for start, own in by_row if own == version]
    if not own_starts:
        return None
    owners = np.where(starts >= own_starts[0], version, "").astype(object)
    for earlier in history.predecessors(version):
        if had := [start for start, own in by_row if own == earlier and start < own_starts[0]]:
            owners[(owners == "") & (starts >= had[0])] = earlier
            break
    wanted = starts >= (reach_before - snapshot.baseline_span) // DAY * DAY
    if period := snapshot.settings.reference:
        inside = (ends > period.start) & (starts < period.end)
        wanted |= inside
        # Training data may have been sent under any version.
        if not any(
            period.start < own.end and own.start < period.end
            for own in by_row.values()
            if own.version == version
        ):
            for start, own in by_row:
                owners[inside & (starts == start)] = own
    predictions = np.zeros(len(starts))
    for owner in set(owners[wanted]) & set(history.versions):
        predictions += history.cohorts(owner).events.sum(axis=1) * (owners == owner)
    rows = np.flatnonzero(wanted & (predictions > 0))
    buckets = [by_row.get((int(starts[row]), owners[row])) for row in rows.tolist()]
    if not any(buckets):
        return None
    has_counts = np.array([bucket is not None for bucket in buckets])
    filled = list(filter(None, buckets))
    binnings, spellings = _binnings(filled)
    table = np.zeros((len(rows), sum(binning.size for binning in binnings.values())))
    table[has_counts] = _binned(filled, binnings, spellings)
    bounds = np.cumsum([binning.size for binning in binnings.values()])
    counts = dict(zip(binnings, np.split(table, bounds[:-1], axis=1), strict=False))
    first_own_row = int(starts[rows].searchsorted(own_starts[0]))
    return FeatureSeries(starts[rows], ends[rows], predictions[rows], counts, buckets, first_own_row)


def _binnings(buckets: list[FeatureBucket]) -> tuple[dict[str, Binning], dict[str, Readings]]:
    """They suit the buckets before today, or before this hour, so they seldom change and can be kept."""
    age = buckets[-1].start - buckets[0].start
    step = next((step for step in (DAY, HOUR) if age >= 2 * step), None)
    edge = np.inf if step is None else buckets[-1].start // step * step
    older = [bucket for bucket in buckets if bucket.start < edge]
    basis = older[0].cached(("basis", buckets[-1].version), serials(older), lambda: summed(older))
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
        ("binnings", buckets[-1].version),
        (serials(older), tuple(coarsest.items()), tuple(tuple(own.items()) for own in spellings.values())),
        lambda: {
            name: binning_of(both[name][:1], DECILES, _TAIL_BINS, *own) for name, own in coarsest.items()
        },
    )
    return binnings, spellings


def _binned(
    buckets: list[FeatureBucket], binnings: dict[str, Binning], spellings: dict[str, Readings]
) -> Array:
    """A row for each bucket, with every feature's bins side by side. A bucket keeps its row."""
    name, inputs = ("binned", buckets[-1].version), next(iter(binnings.values()), 0)
    stale = [bucket for bucket in buckets if not bucket.has_cached(name, inputs)]
    parts = [
        binning.counted(
            [respelled(own.counts.histograms.get(feature, EMPTY), spellings[feature]) for own in stale]
        )[:, 0]
        for feature, binning in binnings.items()
        if stale
    ]
    fresh = dict(zip(stale, np.hstack([np.zeros((len(stale), 0)), *parts]), strict=True))
    return np.array([bucket.cached(name, inputs, fresh.get(bucket, np.zeros(0)).copy) for bucket in buckets])
