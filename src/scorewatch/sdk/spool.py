"""Batches on disk until the server has them. Each client writes its own folder, and takes over dead ones'."""

import os
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from scorewatch.errors import StorageError
from scorewatch.sdk import spool_format
from scorewatch.sdk.batch import Batch, leading, merged
from scorewatch.sdk.outbox import DropCount, EventQueue, Outbox
from scorewatch.sdk.spool_format import FOLDER_NAME, FORMAT, EventsFile, Heading, Record

_FILE_BYTES = 8 * 2**20


def prepare(root: Path) -> None:
    """Find out at start-up, not during an outage, that the folder is of no use."""
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        raise StorageError(
            f"spool_dir {root} cannot be written ({error.strerror}): choose a folder that this user may write"
        ) from None


class _Folder:
    """One client's folder. Its lock is taken before it is made, and let go after it is removed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.queues: list[EventQueue] = []
        self._lock_path = path.with_name(f"{path.name}.lock")
        self._lock = FileLock(self._lock_path, thread_local=False)
        self._lock.acquire(blocking=False)

    def leave(self, *, remove: bool) -> None:
        with suppress(OSError):
            if remove:
                for path in self.path.glob(f"{spool_format.DROPPED}*"):
                    path.unlink()
                self.path.rmdir()
        self._lock.release()
        with suppress(OSError):
            if not self.path.exists():
                self._lock_path.unlink()


class Spool:
    """The writer's thread calls `save` and `close`; the sender's calls the rest."""

    def __init__(self, root: Path, max_bytes: int, client_id: str, outbox: Outbox) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._own_path = root / f"v{FORMAT}-{client_id}"
        self._outbox = outbox
        self._lock = threading.Lock()
        self._own: _Folder | None = None
        self._inherited: dict[Path, _Folder] = {}
        self._files: defaultdict[EventQueue, deque[EventsFile]] = defaultdict(deque)
        self._being_sent: dict[EventQueue, list[Record]] = {}
        self._unsaved: set[EventQueue] = set()
        self._file_numbers = count()
        self._saved_losses: dict[str, int] = {}
        self._used_bytes = 0
        # Other processes write too, so the folder is measured again after each small share of the bound.
        self._bytes_until_measuring = 0
        self._closed = False

    def save(self) -> bool:
        """Move what is due from memory to disk. What does not fit stays. Returns whether there was any."""
        found = False
        queues = self._outbox.queues()
        # Each queue in turn, and only what was due at the start, so that none is starved.
        due = {queue: queue.due for queue in queues if queue.batches}
        while due:
            found = True
            due = {queue: end for queue, end in due.items() if self._save_some(queue) and queue.taken < end}
        self._save_losses(queues)
        return found

    def next_batch(self, queue: EventQueue) -> tuple[Batch, bool] | None:
        """The queue's oldest events, and whether they are on disk. If so, `delivered` must follow."""
        with self._lock:
            while self._files.get(queue) and not self._closed:
                if batch := self._read(queue):
                    return batch, True
            if queue in self._unsaved and (batch := self._outbox.take(queue)):
                return batch, False
            return None

    def delivered(self, queue: EventQueue) -> None:
        with self._lock:
            if not self._closed:
                self._pass(queue, self._being_sent.pop(queue))

    def inherit(self) -> None:
        """Take over the folders of clients that have ended, and remove those that are now delivered."""
        with self._lock:
            for folder in list(self._inherited.values()):
                if self._is_delivered(folder.queues):
                    self._inherited.pop(folder.path).leave(remove=True)
                    self._outbox.disinherit(folder.queues)
        for path in self._folders():
            if path != self._own_path and path not in self._inherited and not self._closed:
                try:
                    self._inherit(path)
                except Timeout:  # Its owner is alive.
                    continue
                except OSError as error:
                    self._outbox.notices.add("inherit", f"cannot take over the spool folder {path}: {error}")

    def close(self) -> None:
        self.save()
        self._outbox.drop_unsent()
        queues = self._outbox.queues()
        self._save_losses(queues)
        with self._lock:
            self._closed = True
            for folder in self._inherited.values():
                folder.leave(remove=self._is_delivered(folder.queues))
            if self._own:
                self._own.leave(remove=self._is_delivered([x for x in queues if not x.losses.client_id]))

    def _save_some(self, queue: EventQueue) -> bool:
        with self._lock:
            # Several batches a write, as a busy process may make this thread wait after every system call.
            batches: list[Batch] = []
            size = 0
            while size < min(_FILE_BYTES, self._max_bytes // 64) and (batch := self._outbox.take(queue)):
                batches.append(batch)
                size += len(batch.body)
            if not batches:
                return False
            try:
                self._check_room(size)
                self._write(queue, batches)
            except OSError as error:
                self._outbox.put_back(queue, batches)
                self._unsaved.add(queue)
                self._outbox.notices.add(
                    "spool", f"cannot add to the spool {self._root} ({error}), so new events wait in memory"
                )
                return False
            self._unsaved.discard(queue)
            for batch in batches:
                self._outbox.free(queue, batch, spooled=True)
            return True

    def _check_room(self, size: int) -> None:
        if self._bytes_until_measuring <= 0:
            self._used_bytes = sum(self._sizes())
            self._bytes_until_measuring = self._max_bytes // 64
        if self._used_bytes + size > self._max_bytes:
            self._bytes_until_measuring = 0
            raise OSError("it has reached spool_max_bytes")

    def _write(self, queue: EventQueue, batches: list[Batch]) -> None:
        files = self._files[queue]
        # Space comes back a file at a time, so a small spool has small files.
        if files and files[-1].end < min(_FILE_BYTES, self._max_bytes // 16) and files[-1].path.exists():
            file = files[-1]
        else:
            file = EventsFile(self._own_folder() / f"{next(self._file_numbers):012d}.events")
        written = file.append(Heading(queue.model, queue.kind), batches)
        if not files or file is not files[-1]:
            files.append(file)
        self._used_bytes += written
        self._bytes_until_measuring -= written

    def _own_folder(self) -> Path:
        if self._own and not self._own_path.exists():  # Someone cleared the spool under us.
            self._own.leave(remove=False)
            self._own = None
        if self._own is None:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = _Folder(self._own_path)
            try:
                self._own_path.mkdir(mode=0o700, exist_ok=True)
            except OSError:
                folder.leave(remove=False)
                raise
            spool_format.sync_folder(self._root)
            self._own = folder
        return self._own_path

    def _save_losses(self, queues: list[EventQueue]) -> None:
        own = {queue.model: queue.losses for queue in queues if not queue.losses.client_id}
        totals = {model: losses.total for model, losses in own.items() if losses.total > losses.reported}
        if totals != self._saved_losses:
            with self._lock, suppress(OSError):
                spool_format.write_dropped(self._own_folder(), totals)
                self._saved_losses = totals

    def _read(self, queue: EventQueue) -> Batch | None:
        """The next request's worth of the queue's oldest file; None after passing over damage."""
        file = self._files[queue][0]
        records: list[Record] = []

        def batches(waiting: Iterator[Record]) -> Iterator[Batch]:
            for record in takewhile(lambda _: not records or records[-1].batch, waiting):
                records.append(record)
                if record.batch:
                    yield record.batch

        parts = []
        with suppress(FileNotFoundError), closing(file.waiting()) as waiting:
            parts = leading(batches(waiting), self._outbox.batch_size)
        if parts:
            self._being_sent[queue] = records[: len(parts)]
            return merged(parts)
        # With no line left, whatever the file should still have held is gone.
        damaged = records[0] if records else Record(file.start, file.end, file.events, None)
        if records and not damaged.events:
            self._outbox.notices.add("damage", f"passed over an unreadable line of {file.path}")
        damaged = damaged._replace(events=min(damaged.events, file.events))
        self._outbox.settle(queue, spooled=True, damaged=self._pass(queue, [damaged]) + damaged.events)
        return None

    def _pass(self, queue: EventQueue, records: list[Record]) -> int:
        """Move past these lines. Returns how many events the file turned out to lack, if it ends here."""
        file = self._files[queue][0]
        file.start = records[-1].end
        file.events -= sum(record.events for record in records)
        with suppress(OSError):
            if file.start < file.end or (file.events and records[-1].batch):
                file.mark_delivered(records)
            else:
                self._files[queue].popleft()
                self._used_bytes -= file.end
                file.path.unlink()
        return file.events if file not in self._files[queue] else 0

    def _folders(self) -> list[Path]:
        try:
            return sorted(path for path in self._root.iterdir() if FOLDER_NAME.fullmatch(path.name))
        except OSError:
            return []

    def _sizes(self) -> Iterator[int]:
        for folder in self._folders():
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    with suppress(OSError):
                        yield entry.stat().st_size

    def _inherit(self, path: Path) -> None:
        version, client_id = path.name[1:].split("-")
        if int(version) != FORMAT:
            text = f"left {path} alone, as it has spool format {version}: upgrade scorewatch to deliver it"
            self._outbox.notices.add("format", text)
            return
        folder = _Folder(path)
        try:
            files = self._read_folder(folder, client_id)
        except OSError:
            folder.leave(remove=False)
            raise
        with self._lock:
            if self._closed or (self._is_delivered(folder.queues) and not any(files.values())):
                folder.leave(remove=not self._closed)
                return
            self._inherited[path] = folder
            self._files.update(files)
            self._outbox.inherit(folder.queues)

    def _read_folder(self, folder: _Folder, client_id: str) -> dict[EventQueue, deque[EventsFile]]:
        dropped = spool_format.read_dropped(folder.path)
        by_heading: dict[Heading, deque[EventsFile]] = {
            Heading(model, "labels"): deque() for model in dropped
        }
        for path in sorted(folder.path.glob("*.events")):
            heading, file = spool_format.read_events_file(path)
            if heading:
                by_heading.setdefault(heading, deque()).append(file)
                continue
            if file.events:
                self._outbox.drop(None, file.events, "a spool file is damaged where it names their model")
            path.unlink()
        losses = {x.model: DropCount(dropped.get(x.model, 0), client_id=client_id) for x in by_heading}
        files = {}
        for heading, waiting in by_heading.items():
            queue = EventQueue(heading.model, heading.kind, losses[heading.model])
            queue.entered = queue.due = queue.taken = queue.spooled_events = sum(x.events for x in waiting)
            folder.queues.append(queue)
            files[queue] = waiting
        return files

    def _is_delivered(self, queues: list[EventQueue]) -> bool:
        return not any(self._files.get(x) or x.losses.total > x.losses.reported for x in queues)
