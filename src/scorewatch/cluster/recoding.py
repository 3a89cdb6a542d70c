"""Translates one shard's slice and class codes to those of the merged model."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.tables import CLASS_AXIS, PLANES, Run, Table, narrow_run
from scorewatch.stats.arrays import Array, sum_by_key


@dataclass(eq=False)
class Recoding:
    """One shard's translation. It is replaced by a new object when an existing code changes its meaning."""

    # By the shard's code, the merged one; LEFT_OUT for a code that is free.
    slices: Array
    classes: Array

    def grows_to(self, slices: Array, classes: Array) -> bool:
        """Take on new codes, unless they change the meaning of old ones."""
        if not (_extends(self.slices, slices) and _extends(self.classes, classes)):
            return False
        self.slices, self.classes = slices, classes
        return True

    def recoded(self, keys: Array, table: Table) -> Array:
        cells, index = np.divmod(keys, table.size)
        if table.class_axes:
            axes = list(np.unravel_index(index, table.shape))
            for axis in table.class_axes:
                first = table.shape[axis] - CLASS_AXIS
                axes[axis] = np.append(np.arange(first), self.classes + first)[axes[axis]]
            index = np.ravel_multi_index(tuple(axes), table.shape)
        merged: Array = (self.slices[cells // PLANES] * PLANES + cells % PLANES) * table.size + index
        return merged


def _extends(old: Array, new: Array) -> bool:
    return len(new) >= len(old) and bool(((old == new[: len(old)]) | (old == LEFT_OUT)).all())


SourceBuckets = set[tuple[Recoding, Bucket]]


def difference(added: SourceBuckets, removed: SourceBuckets, tables: Iterable[Table]) -> dict[str, Run]:
    """The counts of `added` less those of `removed`, by table, in merged codes. Shared runs are skipped."""
    changes = {}
    for table in tables:
        signs: dict[Recoding, Counter[Run]] = defaultdict(Counter)
        for sign, members in ((1, added), (-1, removed)):
            for recoding, bucket in members:
                for run in bucket.runs.get(table.name, ()):
                    signs[recoding][run] += sign
        keys, counts = [], []
        for recoding, own in signs.items():
            if runs := [run for run, sign in own.items() if sign]:
                keys.append(
                    recoding.recoded(np.concatenate([run.keys for run in runs], dtype=np.int64), table)
                )
                counts += [run.counts * np.int64(own[run]) for run in runs]
        if keys and len(run := narrow_run(*sum_by_key(np.concatenate(keys), np.concatenate(counts)))):
            changes[table.name] = run
    return changes
