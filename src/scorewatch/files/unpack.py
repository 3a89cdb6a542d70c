"""Turn what a user has (compressed, piped, in any encoding) into a scratch file of Parquet or UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import sys
import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from scorewatch.files import encoding as encodings
from scorewatch.files.findings import FileError, Findings

STDIN = "-"
_BLOCK = 1 << 18
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or an Excel workbook: unzip it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it in, as in `zstdcat FILE | scorewatch evaluate -`",
    b"ARROW1": "an Arrow file: save it as Parquet",
}

Opener = Callable[[], IO[bytes]]


@dataclass
class Unpacked:
    """`digest` is of the content, so it survives compression, re-encoding and a change of line ends."""

    name: str
    path: Path
    digest: str = ""
    is_parquet: bool = False
    # Spark writes a quote inside a cell as \" where others double it.
    escapes_quotes: bool = False
    # Numbers of the empty lines, which a reader passes over in silence.
    blank_lines: "array[int]" = field(default_factory=lambda: array("q"))


def unpack(source: str, target: Path, encoding: str | None, findings: Findings) -> Unpacked:
    name = "standard input" if source == STDIN else source.encode(errors="replace").decode()
    unpacked = Unpacked(name, target)
    try:
        path = _rereadable(source, target.with_suffix(".raw"))
        with path.open("rb") as raw:
            magic = raw.read(8)
        decompress = next((way for mark, way in _COMPRESSED.items() if magic.startswith(mark)), None)
        open_file: Callable[..., IO[bytes]] = decompress or Path.open
        opener = partial(open_file, path, "rb")
        with opener() as stream:
            head = stream.read(4096)
        if head.startswith(b"PAR1") and b"\x15" in head[4:6]:
            _place_parquet(opener, None if decompress else path, unpacked)
        else:
            _place_text(opener, head, encoding, unpacked, findings)
    except FileNotFoundError:
        raise FileError(f"{name} does not exist: check the path") from None
    except IsADirectoryError:
        raise FileError(f"{name} is a folder: give one file") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError):
        raise FileError(f"{name} is compressed, but cut short or damaged: copy it again") from None
    except OSError as error:
        raise FileError(f"{name} cannot be read into {target.parent}: {error.strerror or error}") from None
    return unpacked


def _rereadable(source: str, spool: Path) -> Path:
    """The file itself, or a copy of a pipe."""
    if source != STDIN and Path(source).is_file():
        return Path(source)
    if source == STDIN and sys.stdin.isatty():
        raise FileError("nothing is piped to standard input: give a file, or pipe one in")
    with spool.open("wb") as copy:
        if source == STDIN:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with Path(source).open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
    return spool


def _place_parquet(opener: Opener, plain: Path | None, unpacked: Unpacked) -> None:
    unpacked.is_parquet = True
    # Windows lets few users make links.
    if plain and sys.platform != "win32":
        unpacked.path.symlink_to(plain.resolve())
    else:
        with opener() as stream, unpacked.path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    digest = xxhash.xxh3_64()
    with unpacked.path.open("rb") as stream:
        while block := stream.read(_BLOCK):
            digest.update(block)
    unpacked.digest = digest.hexdigest()


def _place_text(
    opener: Opener, head: bytes, given: str | None, unpacked: Unpacked, findings: Findings
) -> None:
    name = unpacked.name
    for mark, what in _UNREADABLE.items():
        if head.startswith(mark):
            raise FileError(f"{name} is {what}")
    # A byte-order mark outranks the flag, which may be meant for the other of two files.
    encoding = encodings.declared(head) or (given and encodings.checked(given))
    if not encoding and len(re.findall(rb"[\x01-\x08\x0e-\x1a]", head)) > len(head) / 50:
        raise FileError(f"{name} is not text: give CSV, TSV, JSON, JSON Lines or Parquet")
    try:
        _copy_text(opener, encoding or "utf-8", "strict", unpacked)
        return
    except UnicodeError:
        if not encoding:
            encoding = encodings.guess(_unusual_lines(opener))
            if encoding != "utf-8":
                findings.note(f"{name} is not UTF-8 and was read as {encoding}. --encoding names another.")
    try:
        _copy_text(opener, encoding, "replace", unpacked)
    except UnicodeError as error:
        raise FileError(f"{name} is not {encoding} ({error}): name its encoding with --encoding") from None
    with unpacked.path.open("rb") as copy:
        damaged = next((n for n, line in enumerate(copy, 1) if "\ufffd".encode() in line), None)
    if damaged:
        findings.note(
            f"{name} has bytes that are not {encoding}, first in row {damaged}. They were read as U+FFFD. "
            "--encoding names another encoding."
        )


def _unusual_lines(opener: Opener) -> bytes:
    """Enough of the lines that are not ASCII to tell their encoding by."""
    sample = bytearray()
    with opener() as stream:
        for line in stream:
            if not line.isascii():
                sample += line[:_BLOCK]
                if len(sample) > 1 << 16:
                    break
    return bytes(sample)


def _copy_text(opener: Opener, encoding: str, errors: str, unpacked: Unpacked) -> None:
    digest = xxhash.xxh3_64()
    del unpacked.blank_lines[:]
    lines = 0
    with unpacked.path.open("wb") as copy:
        for block in _whole_lines(opener, encoding, errors):
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
            unpacked.blank_lines.extend((np.flatnonzero(np.diff(ends, prepend=-1) == 1) + lines + 1).tolist())
            lines += len(ends)
            if not unpacked.escapes_quotes and b"\\" in block:
                unpacked.escapes_quotes = bool(re.search(rb'\\"[^,;\t|\n"]', block))
            digest.update(block)
            copy.write(block)
    unpacked.digest = digest.hexdigest()


def _whole_lines(opener: Opener, encoding: str, errors: str) -> Iterator[bytes]:
    """Blocks of UTF-8 that end in a line feed, without byte-order marks or padding NULs."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
    with opener() as stream:
        held: list[bytes] = []
        while True:
            raw = stream.read(_BLOCK)
            text = decoder.decode(raw, final=not raw).replace("\ufeff", "")
            whole, line_feed, rest = text.replace("\0", "").encode().rpartition(b"\n")
            if line_feed:
                yield b"".join([*held, whole, line_feed])
                held = []
            held.append(rest)
            if not raw:
                break
    if any(held):
        yield b"".join([*held, b"\n"])
