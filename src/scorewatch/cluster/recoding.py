"""From one shard's slice and class codes to those of the merged model."""

from dataclasses import dataclass

import numpy as np

from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.tables import PLANES, Run, Table, narrow_run
from scorewatch.stats.arrays import Array, sum_by_key


@dataclass(eq=False)
class Recoding:
    """Its identity lasts for as long as what it has recoded stays right."""

    # By the shard's code, the merged one; LEFT_OUT for a code that is free.
    slices: Array
    classes: Array

    def grows_to(self, slices: Array, classes: Array) -> bool:
        """Take on new codes, unless they change the meaning of old ones."""
        if not (_extends(self.slices, slices) and _extends(self.classes, classes)):
            return False
        self.slices, self.classes = slices, classes
        return True

    def keys_of(self, run: Run, table: Table) -> Array:
        """No longer sorted."""
        cells, index = np.divmod(run.keys.astype(np.int64), table.size)
        if table.class_axes:
            axes = list(np.unravel_index(index, table.shape))
            for axis in table.class_axes:
                axes[axis] = self.classes[axes[axis]]
            index = np.ravel_multi_index(tuple(axes), table.shape)
        keys: Array = (self.slices[cells // PLANES] * PLANES + cells % PLANES) * table.size + index
        return keys


def _extends(old: Array, new: Array) -> bool:
    return len(new) >= len(old) and bool(((old == new[: len(old)]) | (old == LEFT_OUT)).all())


def summed(runs: list[tuple[Recoding, Run]], table: Table) -> Run:
    keys = np.concatenate([recoding.keys_of(run, table) for recoding, run in runs])
    return narrow_run(*sum_by_key(keys, np.concatenate([run.counts for _, run in runs], dtype=np.int64)))
