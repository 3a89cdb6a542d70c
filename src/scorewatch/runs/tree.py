"""Rows by key. Each batch becomes a run, and runs of like size are merged, so that there are only a few.

Where a row lies never changes what is found. So merges and moves to disk need no record in a journal.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

import numpy as np

from scorewatch.errors import StorageError
from scorewatch.runs.columns import NO_ROWS, Identity, Rows, in_key_order, joined, select
from scorewatch.runs.run import Keys, Run, merged
from scorewatch.runs.space import RunSpace
from scorewatch.stats.arrays import Array

log = logging.getLogger("scorewatch")

# A run is merged with the newer ones once they have this many times its rows, or while all are tiny.
_GROWTH, _TINY_ROWS = 3, 1024
# A larger merge goes to a thread.
_INLINE_BYTES = 4 * 2**20
# While that thread is busy, somewhat larger ones do not wait for it, as every batch would search their runs.
_INLINE_FACTOR_IF_BUSY = 3
# A run is written again without its expired rows once they are about this share of it.
_EXPIRED_SHARE = 0.25
_RETRY_SECONDS = 60
_YOUNG_BYTES = 256 * 2**20


class _Merge:
    """Works on a thread of its own. The tree takes the result when it is next used."""

    def __init__(self, sources: list[Run], work: Callable[[], Run | None], turn: threading.Lock) -> None:
        self.sources, self.process, self.is_cancelled = sources, os.getpid(), False
        self.result: Future[Run | None] = Future()
        self.thread = threading.Thread(
            target=self._run, args=[work, turn], name="scorewatch-merge", daemon=True
        )

    def _run(self, work: Callable[[], Run | None], turn: threading.Lock) -> None:
        # It waits its turn in short steps, so that it can be cancelled.
        while not self.is_cancelled:
            if turn.acquire(timeout=0.05):
                try:
                    self.result.set_result(work())
                except Exception as error:
                    # Its traceback would keep the runs alive.
                    self.result.set_exception(error.with_traceback(None))
                finally:
                    turn.release()
                return


def _like_sized(runs: list[Run], most_bytes: float) -> list[Run]:
    """The newest of these, as far back as they are due for a merge."""
    start, rows, size = len(runs), 0, 0
    for place in reversed(range(len(runs))):
        own = runs[place].summary
        if (size := size + own.size) > most_bytes:
            break
        if rows and (own.count * _GROWTH <= rows or own.count + rows <= _TINY_ROWS):
            start = place
        rows += own.count
    return runs[start:]


class RunTree:
    """Not safe across threads."""

    def __init__(self, space: RunSpace, identity: Identity | None = None, runs: Sequence[Run] = ()) -> None:
        """With an `identity`, a row's `time` must be no earlier than that of any row that it replaces."""
        self._space, self._identity = space, identity
        # The oldest first.
        self.runs = list(runs)
        self._expired_before = 0
        self._merge: _Merge | None = None
        self._retry_at = 0.0

    def add(self, rows: Rows, order: Array | None = None) -> None:
        """`order` may say how they sort, if no two have one key."""
        if len(rows["key"]):
            ordered = in_key_order(rows, self._identity) if order is None else select(rows, order)
            self.runs.append(self._space.new_run(ordered))
            self.tidy()

    def find(self, wanted: Keys, since: Array | int, last_by: Array | None = None) -> Rows:
        """The rows with these keys, in key order. `since` is the earliest time of interest, for all or each.

        With `last_by`, a time for each, nothing before a key's last row up to that time is of interest
        either. Rows of earlier times may be among those found, and are not to be trusted.
        """
        since = np.full(len(wanted.keys), since)
        earliest, latest, parts = int(since.min()), int(since.max()), []
        for run in reversed(self.runs):
            if (newest := run.summary.newest) < earliest:
                continue
            if run.wants_filter(wanted):
                self._space.load_filter(run)
            found = run.find(wanted, None if newest >= latest else since <= newest)
            if len(found["key"]):
                parts.append(found)
                if last_by is not None:
                    owners = wanted.places_of(found["key"])
                    is_by = (found["time"] <= last_by[owners]) & (found["low"] == wanted.lows[owners])
                    np.maximum.at(since, owners[is_by], found["time"][is_by])
                    earliest, latest = int(since.min()), int(since.max())
        if len(parts) <= 1:
            return parts[0] if parts else NO_ROWS
        return in_key_order(joined(parts[::-1]), self._identity, are_runs=True)

    def scan(self, since: int = 0, before: float = np.inf) -> Iterator[Rows]:
        """In pieces, the rows in a range of time. A tree with an identity takes no `before`."""
        since = max(since, self._expired_before)
        runs = [run for run in self.runs if run.summary.newest >= since and run.summary.oldest < before]
        for rows in merged(runs, self._identity) if runs else ():
            yield select(rows, (rows["time"] >= since) & (rows["time"] < before))

    def remove(self, goes: Callable[[Rows], Array], since: int = 0, before: float = np.inf) -> None:
        """Write the runs again without the rows in a mask, which all lie in a range of time."""
        self.stop()
        runs: list[Run] = []
        for run in self.runs:
            overlaps = run.summary.newest >= since and run.summary.oldest < before
            if overlaps and any(goes(rows).any() for rows in merged([run], None)):
                runs += filter(None, [self._without(run, goes)])
            else:
                runs.append(run)
        self.runs = runs
        self._space.make_room()

    def _without(self, run: Run, goes: Callable[[Rows], Array]) -> Run | None:
        def rest() -> Iterator[Rows]:
            return (select(rows, ~goes(rows)) for rows in merged([run], None))

        try:
            return self._space.run_of(rest(), [run])
        except OSError:
            # A full disk must not stop a deletion, nor its replay at a start.
            rows = joined(list(rest()))
            return self._space.new_run(rows) if len(rows["key"]) else None

    def expire(self, before: int) -> None:
        """Rows of earlier times may go."""
        self._expired_before = before
        self._take_merge()
        busy = self._merge.sources if self._merge else []
        if gone := [run for run in self.runs if run.summary.newest < before and run not in busy]:
            self._space.has_stale_files |= any(run.file for run in gone)
            self.runs = [run for run in self.runs if run not in gone]
        self.tidy()

    def tidy(self) -> None:
        self._take_merge()
        while (sources := self._to_merge()) and self._merged(sources):
            pass
        self._space.make_room()

    @property
    def _inline_bytes(self) -> int:
        return _INLINE_BYTES * (_INLINE_FACTOR_IF_BUSY if self._merge else 1)

    def _to_merge(self) -> list[Run]:
        first = self.runs.index(self._merge.sources[-1]) + 1 if self._merge else 0
        may_be_long = self._merge is None and time.monotonic() >= self._retry_at
        most_bytes = self._space.largest_run if may_be_long else self._inline_bytes
        # The newest rows are the likeliest to get labels, so they are not merged into a file.
        young = max(self._first_young(), first)
        if sources := _like_sized(self.runs[young:], min(most_bytes, self._space.largest_in_memory)):
            return sources
        if sources := _like_sized(self.runs[first:young], most_bytes):
            return sources
        for run in self.runs[first:]:
            own = run.summary
            is_stale = self._expired_before - own.oldest > _EXPIRED_SHARE * (own.newest - own.oldest)
            if is_stale and (may_be_long or own.size <= _INLINE_BYTES):
                return [run]
        return []

    def _first_young(self) -> int:
        """The place from which on the runs are all in memory, and not too many."""
        place, size = len(self.runs), 0
        while place and (run := self.runs[place - 1]).rows is not None:
            if (size := size + run.summary.size) > _YOUNG_BYTES:
                break
            place -= 1
        return place

    def _merged(self, sources: list[Run]) -> bool:
        """Returns whether it is done already."""
        space, identity, since = self._space, self._identity, self._expired_before

        def chunks() -> Iterator[Rows]:
            for rows in merged(sources, identity):
                if merge and merge.is_cancelled:
                    raise InterruptedError
                yield select(rows, rows["time"] >= since)

        merge = None
        if sum(run.summary.size for run in sources) > self._inline_bytes:
            merge = self._merge = _Merge(sources, lambda: space.run_of(chunks(), sources), space.merging)
            merge.thread.start()
            return False
        try:
            self._replace(sources, space.run_of(chunks(), sources))
        except (OSError, StorageError) as error:
            self._put_off(error)
            return False
        return True

    def _take_merge(self) -> None:
        if (merge := self._merge) is None:
            return
        if merge.result.done():
            self._merge = None
            if error := merge.result.exception():
                self._put_off(error)
            else:
                self._replace(merge.sources, merge.result.result())
        elif merge.process != os.getpid():
            self._merge, self._space.merging = None, threading.Lock()

    def _put_off(self, error: BaseException) -> None:
        if time.monotonic() >= self._retry_at:
            log.warning(
                "old predictions could not be merged; nothing is lost, and it is tried again: %s", error
            )
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    def _replace(self, sources: list[Run], result: Run | None) -> None:
        first = self.runs.index(sources[0])
        self.runs[first : first + len(sources)] = [result] if result else []
        self._space.has_stale_files |= any(run.file and run.summary.size > _INLINE_BYTES for run in sources)

    def stop(self) -> None:
        """Give up a merge that is under way."""
        self._take_merge()
        if merge := self._merge:
            self._merge, merge.is_cancelled = None, True
            merge.thread.join()
