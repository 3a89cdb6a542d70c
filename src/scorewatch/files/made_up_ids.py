"""Ids for rows that have none. A row keeps its id as the file grows, so that it is counted once."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, islice

import numpy as np
import xxhash
from numpy.typing import NDArray

from scorewatch.files.staged import StagedFile

_BLOCK_ROWS = 100_000
# A time and an output with this many digits between them are no other prediction's.
_TELLING_DIGITS = 20
# Two files may well open alike, but not up to this many changes of output, or of class if they have no more.
_TELLING_CHANGES, _TELLING_CHANGES_OF_CLASS = 3, 32


class MadeUpIds:
    """A hash of a row's time and outputs if those tell it apart, and else of all the rows up to it.

    Labels are left out, as they may be filled in later. A change here makes servers count old files again.
    """

    def __init__(self, file: StagedFile) -> None:
        self._file = file

    def at(self, places: NDArray[np.int64]) -> list[str]:
        return [f"row-{number:016x}" for number in self._hashes[places].tolist()]

    def _rows(self) -> Iterator[tuple[bytes, bool]]:
        roles = self._file.roles
        texts = [f"coalesce({own.text}, '')" for own in (roles.timestamp, *roles.outputs) if own]
        row = f"concat_ws(chr(31), '', {', '.join(texts or ['NULL'])})"
        digits = f"length(regexp_replace({row}, '[^0-9]', '', 'g')) >= {_TELLING_DIGITS}"
        is_telling = f"{roles.timestamp.text} IS NOT NULL AND {digits}" if roles.timestamp else "false"
        for block in self._file.table.blocks(_BLOCK_ROWS):
            rows, telling = block.fetch(row, is_telling)
            yield from zip(map(str.encode, rows.tolist()), telling.tolist(), strict=True)

    @cached_property
    def _hashes(self) -> NDArray[np.uint64]:
        so_far, hashes = xxhash.xxh3_64(self._opening()), np.zeros(self._file.table.rows, np.uint64)
        for place, (row, is_telling) in enumerate(self._rows()):
            so_far.update(row)
            hashes[place] = xxhash.xxh3_64_intdigest(row) if is_telling else so_far.intdigest()
        # Equal rows are numbered.
        order = np.argsort(hashes, kind="stable")
        hashes[order] += (np.arange(len(order)) - hashes[order].searchsorted(hashes[order])).astype(np.uint64)
        return hashes

    def _opening(self) -> bytes:
        roles = self._file.roles
        changes = _TELLING_CHANGES_OF_CLASS if roles.outputs == [roles.predicted] else _TELLING_CHANGES
        # The last run's length is left out, as it may still grow.
        runs = [(row, sum(1 for _ in run)) for (row, _), run in islice(groupby(self._rows()), changes)]
        return repr([*runs[:-1], *(row for row, _ in runs[-1:])]).encode()
