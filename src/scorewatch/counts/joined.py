"""A small table's counts in all of a model's buckets, end to end, and brought up to date by splicing.

A model has hundreds of buckets, and gathering their short runs takes longer than any sum over them.
"""

from collections.abc import Sequence
from itertools import compress, count
from operator import is_not
from typing import NamedTuple

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.memo import Kept
from scorewatch.counts.reader import Entries, by_slice, by_version, sizes_of
from scorewatch.counts.slices import Slices
from scorewatch.counts.tables import PLANES, Table
from scorewatch.stats.arrays import Array, divided, sum_by_key

_MOST_COUNTS = 150_000


class Joined(NamedTuple):
    """As `Entries`, in narrow types."""

    # By bucket.
    lengths: Array
    code: Array
    place: Array
    amount: Array

    def entries(self) -> Entries:
        """They are to be shared, and so are read-only."""
        rows = np.arange(len(self.lengths)).repeat(self.lengths)
        columns = rows, *(own.astype(np.promote_types(own.dtype, np.int64)) for own in self[1:])
        for column in columns:
            column.flags.writeable = False
        return Entries(*columns)


def joined(
    buckets: Sequence[Bucket], table: Table, versions: Slices | None, earlier: Kept | None
) -> Joined | None:
    """By version if there are `versions`, and else by slice. None for a table that is too large."""
    old_buckets, old = earlier if earlier and earlier.value else ((), None)
    same = next(compress(count(), map(is_not, old_buckets, buckets)), min(len(old_buckets), len(buckets)))
    old_rows = dict(zip(old_buckets[same:], count(same)))
    changed = [bucket for bucket in buckets[same:] if bucket not in old_rows]
    if sizes_of(changed, table, are_rolled_up=versions is not None).sum() > _MOST_COUNTS:
        return None
    new = _gathered(changed, table, versions)
    if old is None:
        return new
    # Of rows in a row from one source: whether that is `new`, the first, and the one after the last.
    stretches, new_rows = [[False, 0, same]], count()
    for bucket in buckets[same:]:
        is_new, row = (False, old_rows[bucket]) if bucket in old_rows else (True, next(new_rows))
        if stretches[-1][::2] != [is_new, row]:
            stretches.append([is_new, row, row])
        stretches[-1][2] += 1
    edges, pieces = [np.concatenate([[0], own.lengths.cumsum()]) for own in (old, new)], []
    for source, first, stop in stretches:
        lengths, *columns = (old, new)[source]
        part = slice(edges[source][first], edges[source][stop])
        pieces.append([lengths[first:stop], *(column[part] for column in columns)])
    found = Joined(*map(np.concatenate, zip(*pieces, strict=True)))
    return found if len(found.place) <= _MOST_COUNTS else None


def _gathered(buckets: Sequence[Bucket], table: Table, versions: Slices | None) -> Joined:
    span = PLANES * table.size
    if versions is None:
        rows, codes, places, amounts = by_slice(buckets, table)
    else:
        rows, codes, places, amounts = by_version(buckets, versions, table)
        width = len(versions.version_names) or 1
        keys, amounts = sum_by_key((rows * width + codes) * span + places, amounts, presorted=True)
        cells, places = divided(keys, span)
        rows, codes = divided(cells, width)
    lengths = np.bincount(rows, minlength=len(buckets))
    return Joined(lengths, _narrow(codes), _narrow(places), amounts if table.is_real else _narrow(amounts))


def _narrow(column: Array) -> Array:
    return column.astype(np.min_scalar_type(-int(np.abs(column).max(initial=0)) - 1))
