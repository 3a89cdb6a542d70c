"""A long history of score histograms at a lower resolution, so that alarms can read it all at every step.

In an older bucket, a version's bins are merged into groups of about equal weight, each counted at its median.
A bin that outweighs a group stays as it is, and totals by outcome stay exact.
"""

from weakref import WeakKeyDictionary

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.reader import Entries, by_version, flattened
from scorewatch.counts.slices import Slices
from scorewatch.counts.snapshot import Snapshot
from scorewatch.counts.tables import PLANES, Run, Table, narrow_run
from scorewatch.stats.arrays import Array, compact, divided, run_starts, sum_by_key

# The newest buckets are read whole up to this many stored counts, and so is any with few.
_WHOLE_COUNTS, _FEW_COUNTS = 500_000, 2_000
_GROUPS = 128
_sketches: WeakKeyDictionary[Bucket, dict[Table, Run]] = WeakKeyDictionary()


def sketched(snapshot: Snapshot, table: Table) -> Entries:
    """Every bucket's counts by version. Only a large table of scores is sketched."""
    buckets, slices, scores = snapshot.buckets, snapshot.slices, snapshot.schema and snapshot.schema.scores
    if not scores or table != scores.table:
        return snapshot.by_version(buckets, table)
    sizes = snapshot.sizes(table)
    is_sketched = (sizes[::-1].cumsum()[::-1] > _WHOLE_COUNTS) & (sizes > _FEW_COUNTS)
    if not is_sketched.any():
        return snapshot.by_version(buckets, table)
    rows, others = np.flatnonzero(is_sketched), np.flatnonzero(~is_sketched)
    old = flattened(rows, [_sketch_of(buckets[row], slices, table) for row in rows], table)
    whole = by_version([buckets[row] for row in others], slices, table)
    entries = Entries(*map(np.append, old, whole._replace(row=others[whole.row])))
    return entries.where(entries.row.argsort(kind="stable"))


def _sketch_of(bucket: Bucket, slices: Slices, table: Table) -> Run:
    known = _sketches.setdefault(bucket, {})
    if table not in known:
        entries, span = by_version([bucket], slices, table), PLANES * table.size
        keys, counts = sum_by_key(entries.code * span + entries.place, entries.amount)
        cells, bins = divided(keys, table.shape[-1])
        versions = compact(keys // span)[1]
        # Each cell weighs the same, so that a rare outcome keeps its detail.
        weights = np.abs(counts) / np.bincount(of_cell := compact(cells)[1], np.abs(counts))[of_cell]
        known[table] = narrow_run(*sum_by_key(keys - bins + _medians(versions, bins, weights), counts))
    return known[table]


def _medians(versions: Array, bins: Array, weights: Array) -> Array:
    """For each count, the bin that stands for its group."""
    if not len(bins):
        return bins
    size = int(bins.max()) + 1
    points, of_count = compact(versions * size + bins)
    shares = np.bincount(of_count, weights / np.bincount(versions, weights)[versions]) * _GROUPS
    ends = shares.cumsum()
    is_first = run_starts(points // size) | run_starts(np.floor(ends - shares)) | (shares >= 1)
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(points)) - 1
    middles = ends.searchsorted((ends[firsts] - shares[firsts] + ends[lasts]) / 2).clip(firsts, lasts)
    medians: Array = (points[middles] % size)[is_first.cumsum() - 1][of_count]
    return medians
