"""The one reader of packed counts. It unpacks a table into flat columns, an element for each stored count."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.slices import LEFT_OUT, Slices
from scorewatch.counts.tables import CLASS_AXIS, FIXED_POINT, PLANES, PackedRun, Run, Table, narrow_run
from scorewatch.stats.arrays import Array, divided, spread, sum_by_key

_TOO_SHORT_TO_ROLL_UP = 64
_MOST_INDEXED = 600_000


class Entries(NamedTuple):
    """Stored counts, as parallel columns."""

    row: Array  # the bucket's position
    code: Array  # of the slice, or of the version
    place: Array  # in the flattened table, after all the labelled ones if it is unlabelled
    amount: Array

    def where(self, chosen: Array | slice) -> "Entries":
        return Entries(*(column[chosen] for column in self))

    def by_row(self, rows: int, columns: Array | int, width: int, weights: Array | None = None) -> Array:
        """The counts summed into an array of shape (rows, width)."""
        counts = self.amount if weights is None else self.amount * weights
        sums = np.bincount(self.row * width + columns, counts, rows * width)
        return sums.astype(np.float64, copy=False).reshape(rows, width)

    def dense(self, rows: int, table: Table) -> Array:
        """A small table as an array of shape (rows, PLANES, *table.shape)."""
        return self.by_row(rows, self.place, PLANES * table.size).reshape(rows, PLANES, *table.shape)


def by_version(buckets: Sequence[Bucket], slices: Slices, table: Table) -> Entries:
    """Every count, under its version's code. The sums over a version's slices are kept for the next call."""
    rows, runs = _runs_of(buckets, table)
    if len(slices) < 2 * len(slices.version_names):
        entries = flattened(rows, runs, table)
        return entries._replace(code=slices.version_codes[entries.code])
    is_short = [run.length <= _TOO_SHORT_TO_ROLL_UP for run in runs]
    if not all(is_short):
        runs = [
            run if short else rolled_up(run, table, slices) for run, short in zip(runs, is_short, strict=True)
        ]
    entries = flattened(rows, runs, table)
    if any(is_short):
        own = slice(None) if all(is_short) else np.repeat(is_short, [run.length for run in runs])
        entries.code[own] = slices.version_codes[entries.code[own]]
    return entries


def by_slice(buckets: Sequence[Bucket], table: Table) -> Entries:
    """Every count, under its slice's code."""
    return flattened(*_runs_of(buckets, table), table)


class SliceIndex(NamedTuple):
    """A table's counts in the order of their slices, for reading one segment after another."""

    # Where each slice's counts start.
    starts: Array
    rows: Array
    places: Array
    amounts: Array

    def of(self, mask: Array, table: Table) -> Entries:
        codes = np.flatnonzero(mask)
        owners, offsets = spread(self.starts[codes + 1] - self.starts[codes])
        chosen = self.starts[codes][owners] + offsets
        if len(codes) > 1:
            order = self.rows[chosen].argsort(kind="stable")
            chosen, owners = chosen[order], owners[order]
        rows, places, amounts = (own[chosen].astype(np.int64) for own in self[1:])
        return Entries(rows, codes[owners], places, amounts / FIXED_POINT if table.is_real else amounts)


def slice_index(buckets: Sequence[Bucket], slices: Slices, table: Table) -> SliceIndex | None:
    """None for a table that is too large to keep."""
    rows, runs = _runs_of(buckets, table)
    lengths = [run.length for run in runs]
    if not 0 < sum(lengths) <= _MOST_INDEXED:
        return None
    codes, places = divided(np.concatenate([run.keys for run in runs], dtype=np.int64), PLANES * table.size)
    order = codes.astype(np.min_scalar_type(len(slices))).argsort(kind="stable")
    return SliceIndex(
        np.append(0, np.bincount(codes, minlength=len(slices)).cumsum()),
        rows.astype(np.min_scalar_type(len(buckets))).repeat(lengths)[order],
        places.astype(np.min_scalar_type(PLANES * table.size))[order],
        np.concatenate([run.counts for run in runs])[order],
    )


def _runs_of(buckets: Sequence[Bucket], table: Table) -> tuple[Array, list[Run]]:
    """A table's runs, with each one's bucket. This is most of the work on a small model, so it is terse."""
    name = table.name
    by_bucket = [bucket.runs.get(name, ()) for bucket in buckets]
    rows = np.arange(len(buckets)).repeat(np.fromiter(map(len, by_bucket), np.intp, len(buckets)))
    return rows, list(chain.from_iterable(by_bucket))


def sizes_of(buckets: Sequence[Bucket], table: Table, are_rolled_up: bool) -> Array:
    """At most how many entries `by_version`, or else `by_slice`, gives for each bucket."""
    rows, runs = _runs_of(buckets, table)
    lengths = [
        run.by_version.length if are_rolled_up and run.by_version is not None else run.length for run in runs
    ]
    return np.bincount(rows, lengths, len(buckets)).astype(np.int64)


def of_slices(buckets: Sequence[Bucket], mask: Array, table: Table) -> Entries:
    """The counts of a few slices, without copying those of the rest."""
    span, codes = PLANES * table.size, np.flatnonzero(mask)
    rows, runs = [], []
    if len(codes):
        bounds = np.array([codes[0], codes[-1] + 1]) * span
        # In the keys' own type, or each search would first convert the whole run.
        narrow = bounds.astype(np.uint32) if bounds[1] < 2**32 else bounds
        has_gaps = codes[-1] - codes[0] >= len(codes)
        for row, bucket in enumerate(buckets):
            for run in bucket.runs.get(table.name, ()):
                keys = run.keys
                part = slice(*keys.searchsorted(narrow).tolist())
                keys, counts = keys[part], run.counts[part]
                if has_gaps:
                    kept = mask[keys.astype(np.int64) // span]
                    keys, counts = keys[kept], counts[kept]
                elif isinstance(run, PackedRun):  # A view would keep all that was unpacked.
                    keys, counts = keys.copy(), counts.copy()
                rows.append(row)
                runs.append(Run(keys, counts))
    return flattened(np.array(rows, np.int64), runs, table)


def placed(run: Run, table: Table, starts: Array) -> Iterator[tuple[Array, Array]]:
    """A long run's counts, with each (code, plane)'s moved to one of `starts`, or left out for LEFT_OUT."""
    if len(kept := np.flatnonzero(starts != LEFT_OUT)) == 0:
        return
    starts, bounds = starts[kept[0] : kept[-1] + 1], np.arange(kept[0], kept[-1] + 2) * table.size
    keys = run.keys
    edges = keys.searchsorted(bounds)
    part, lengths = slice(edges[0], edges[-1]), np.diff(edges)
    moved, counts = (starts - bounds[:-1]).repeat(lengths), run.counts[part]
    moved += keys[part]
    if lengths[starts == LEFT_OUT].any():
        is_kept = (starts != LEFT_OUT).repeat(lengths)
        moved, counts = moved[is_kept], counts[is_kept]
    yield moved, counts / FIXED_POINT if table.is_real else counts


def can_roll_up(run: Run, table: Table) -> bool:
    """For the scores of many classes, the sums would take as much room as all the counts do."""
    return not (table.class_axes and isinstance(run, PackedRun) and table.shape[-1] != CLASS_AXIS)


def rolled_up(run: Run, table: Table, slices: Slices) -> Run:
    """The same counts with a version's code in place of each slice's. It is worked out once a run."""
    if run.by_version is not None:
        return run.by_version
    span, keys = PLANES * table.size, run.keys.astype(np.int64, copy=False)
    codes = keys // span
    keys = keys + (slices.version_codes[codes] - codes) * span
    if not can_roll_up(run, table):
        return Run(keys, run.counts)
    run.by_version = narrow_run(*sum_by_key(keys, run.counts.astype(np.int64)))
    return run.by_version


def flattened(rows: Array, runs: list[Run], table: Table) -> Entries:
    # Real sums over a cluster's year could pass int64.
    amount_type = np.float64 if table.is_real else np.int64
    if not runs:
        nothing = np.zeros(0, np.int64)
        return Entries(nothing, nothing, nothing, np.zeros(0, amount_type))
    index = np.concatenate([run.keys for run in runs], dtype=np.int64)
    counts = np.concatenate([run.counts for run in runs], dtype=amount_type)
    rows = rows.repeat([run.length for run in runs])
    codes = index // (PLANES * table.size)
    index -= codes * (PLANES * table.size)
    return Entries(rows, codes, index, counts / FIXED_POINT if table.is_real else counts)
