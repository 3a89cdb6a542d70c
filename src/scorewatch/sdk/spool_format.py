"""The spool's files, format 1. Every later release must go on reading them.

    v1-<client id>.lock            held while the client that owns the folder lives
    v1-<client id>/dropped.json    model to its number of lost events, for the server to be told
    v1-<client id>/<n>.events      one model's predictions or labels; read in the order of n

An events file has one JSON line that names its model and kind, then a line for each batch:

    <+ waiting, - delivered><CRC-32 of the rest, 8 hex digits> <number of events> <request body>

JSON holds no raw line break, so damage spoils the lines that it touches and no others.
"""

import os
import re
import zlib
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from scorewatch.events import Kind
from scorewatch.sdk.batch import Batch

FORMAT = 1
FOLDER_NAME = re.compile(r"v([0-9]+)-([0-9a-f]{32})")
DROPPED = "dropped.json"

_LINE_START = re.compile(rb"\+([0-9a-f]{8}) ([0-9]{1,6}) ")


class Heading(msgspec.Struct, frozen=True):
    model: str
    kind: Kind


class Record(NamedTuple):
    """A waiting line. `batch` is None if it is damaged, and then `events` is 0 if even that is unreadable."""

    start: int
    end: int
    events: int
    batch: Batch | None


@dataclass(eq=False)
class EventsFile:
    path: Path
    # The lines from `start` to `end` are still to be delivered, and hold so many events.
    start: int = 0
    end: int = 0
    events: int = 0

    def append(self, heading: Heading, batches: Sequence[Batch]) -> int:
        """Returns the bytes written, once they are on disk. After an OSError the file is as it was."""
        first = b"" if self.end else msgspec.json.encode(heading) + b"\n"
        data = b"".join([first, *map(_line, batches)])
        try:
            with self.path.open("r+b" if self.end else "wb") as file:
                file.seek(self.end)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(self.path, self.end) if self.end else self.path.unlink()
            raise
        if first:
            sync_folder(self.path.parent)
        self.start += len(first)
        self.end += len(data)
        self.events += sum(batch.events for batch in batches)
        return len(data)

    def waiting(self) -> Generator[Record, None, None]:
        with self.path.open("rb", buffering=2**20) as file:
            file.seek(position := self.start)
            while position < self.end and (line := file.readline()):
                if not line.startswith(b"-"):
                    yield _record(line, position)
                position += len(line)

    def mark_delivered(self, records: Sequence[Record]) -> None:
        """Not synced: a mark that is lost only makes the server see a duplicate."""
        with self.path.open("r+b", buffering=0) as file:
            for record in records:
                file.seek(record.start)
                file.write(b"-")


def read_events_file(path: Path) -> tuple[Heading | None, EventsFile]:
    """A file that another client left. Its heading is None if that is damaged."""
    with path.open("rb") as file:
        first = file.readline()
    found = EventsFile(path, len(first), path.stat().st_size)
    found.events = sum(record.events for record in found.waiting())
    try:
        return msgspec.json.decode(first, type=Heading), found
    except (msgspec.DecodeError, UnicodeError):
        return None, found


def read_dropped(folder: Path) -> dict[str, int]:
    try:
        return msgspec.json.decode((folder / DROPPED).read_bytes(), type=dict[str, int])
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
        return {}


def write_dropped(folder: Path, totals: dict[str, int]) -> None:
    draft = folder / f"{DROPPED}.new"
    draft.write_bytes(msgspec.json.encode(totals))
    draft.replace(folder / DROPPED)


def sync_folder(folder: Path) -> None:
    """Make a new name outlive a power cut, on the systems that let a folder be opened."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _line(batch: Batch) -> bytes:
    rest = b"%d %b\n" % (batch.events, batch.body)
    return b"+%08x %b" % (zlib.crc32(rest), rest)


def _record(line: bytes, start: int) -> Record:
    match = _LINE_START.match(line)
    if not match:
        return Record(start, start + len(line), 0, None)
    whole = zlib.crc32(memoryview(line)[match.start(2) :]) == int(match[1], 16)
    batch = Batch(int(match[2]), line[match.end() : -1]) if whole else None
    return Record(start, start + len(line), int(match[2]), batch)
