"""Turn a file (compressed, piped, a workbook, in any encoding) into a scratch file of Parquet or UTF-8."""

import bz2
import csv
import gzip
import lzma
import math
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scorewatch.events import shown
from scorewatch.files import names
from scorewatch.files.findings import FileError, Findings

STDIN = "-"
_BLOCK = 1 << 18
_SAMPLE_BYTES = 1 << 13
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UNREADABLE = {
    b"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it in, as in `zstdcat FILE | scorewatch evaluate -`",
    b"ARROW1": "an Arrow file: save it as Parquet",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 gb18030 cp932 cp949 big5 cp1251"


class Unpacked(NamedTuple):
    name: str
    path: Path
    parquet_parts: tuple[Path, ...] = ()
    has_blank_lines: bool = False
    # Spark writes a quote inside a cell as \" where others double it.
    escapes_quotes: bool = False


def names_of(sources: list[Any]) -> list[str]:
    """What to call a log and its labels. Reports are passed around, so a name has no folder."""

    def name_of(source: str) -> str:
        return "standard input" if source == STDIN else Path(os.path.abspath(source)).name  # noqa: PTH100

    found = [name_of(source) if isinstance(source, str) else "the frame" for source in sources]
    found[1:] = [f"{name} (labels)" if name == found[0] else name for name in found[1:]]
    return [name.encode(errors="replace").decode() for name in found]


def unpack(
    source: str, name: str, target: Path, encoding: str | None, sheet: str | None, findings: Findings
) -> Unpacked:
    try:
        if source != STDIN and Path(source).is_dir():
            return _join_parts(name, Path(source), target, encoding, findings)
        path = _decompressed(_rereadable(source, target.with_suffix(".piped")), target.with_suffix(".raw"))
        head = _head(path)
        if head.startswith(b"PAR1") and b"\x15" in head[4:6]:
            return _link_parquet(name, path, target)
        if head.startswith(_WORKBOOKS):
            path, encoding = _sheet_as_csv(name, path, target.with_suffix(".sheet"), sheet), "utf_8"
        for mark, what in _UNREADABLE.items():
            if head.startswith(mark):
                raise FileError(f"{name} is {what}")
        file = _copy_text(name, path, target, _encoding_of(name, path, encoding, findings), findings)
        target.with_suffix(".raw").unlink(missing_ok=True)
        return file
    except FileNotFoundError:
        raise FileError(f"{source} does not exist: check the path") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError):
        raise FileError(f"{name} is compressed, but cut short or damaged: copy it again") from None
    except OSError as error:
        raise FileError(f"{name} cannot be read into {target.parent}: {error.strerror or error}") from None
    except (LookupError, UnicodeError):
        raise FileError(
            f"--encoding {shown(encoding)} is not a text encoding that {name} can be in: give one such as "
            "utf-8, utf-16-le, cp1252 or gb18030"
        ) from None


def _join_parts(name: str, folder: Path, target: Path, encoding: str | None, findings: Findings) -> Unpacked:
    """A folder as Spark writes it, where a name that starts with "_" or "." is not data."""
    if any((folder / log).exists() for log in ("_delta_log", ".hoodie", "metadata/version-hint.text")):
        raise FileError(f"{name} is a versioned table, which keeps deleted rows too: export it as Parquet")
    found = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    paths = [path for path in found if not any(part[0] in "_." for part in path.relative_to(folder).parts)]
    if not paths:
        raise FileError(f"{name} is a folder with no parts in it: give a file, or check the export")
    parts, first, scratch = [], None, target.with_name(f"{target.name}-part")
    with target.open("wb") as whole:
        for path in paths:
            own = f"{name}/{path.relative_to(folder).as_posix()}"
            parts.append(unpack(str(path), own, scratch, encoding, None, findings))
            with scratch.open("rb") as stream:
                line = b"PAR1" if parts[-1].parquet_parts else stream.readline()
                header = (first or b"") if not line.strip() else b"" if line.startswith(b"{") else line
                if first not in (None, header):
                    raise FileError(
                        f"{path} does not start as {paths[0]} does: give a folder whose parts all have one "
                        "format and one header, or give one file"
                    )
                if header != b"PAR1":
                    whole.write(b"" if first else line)
                    shutil.copyfileobj(stream, whole)
            first = header if line.strip() else first
            scratch.unlink()
    if first != b"PAR1" and "=" in str(paths[0].parent.relative_to(folder)):
        findings.note(f"{name}: the names of its subfolders were not read, as they are for Parquet parts.")
    quirks = any(part.has_blank_lines for part in parts), any(part.escapes_quotes for part in parts)
    return Unpacked(name, target, tuple(paths) if first == b"PAR1" else (), *quirks)


def _rereadable(source: str, spool: Path) -> Path:
    """The file itself, or a copy of a pipe."""
    if source != STDIN and Path(source).is_file():
        return Path(source)
    if source == STDIN and sys.stdin.isatty():
        raise FileError("nothing is piped to standard input: give a file, or pipe one in")
    with nullcontext(sys.stdin.buffer) if source == STDIN else Path(source).open("rb") as pipe:
        return _saved(pipe, spool)


def _decompressed(path: Path, spool: Path) -> Path:
    for mark, decompress in _COMPRESSED.items():
        if _head(path).startswith(mark):
            with decompress(path) as stream:
                return _saved(stream, spool)
    return path


def _saved(stream: Any, path: Path) -> Path:
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_SAMPLE_BYTES)


def _blocks(path: Path, mode: str = "rb", **how: Any) -> Iterator[Any]:
    """The file in blocks of whole lines."""
    with path.open(mode, **how) as stream:
        while block := stream.read(_BLOCK):
            yield block + stream.readline()


def _link_parquet(name: str, path: Path, target: Path) -> Unpacked:
    # Windows lets few users make links.
    if sys.platform == "win32":
        shutil.copyfile(path, target)
    else:
        target.symlink_to(path.resolve())
    return Unpacked(name, target, (target,))


def _sheet_as_csv(name: str, path: Path, spool: Path, wanted: str | None) -> Path:
    """A sheet is laid out by hand, with titles and totals, so it is read as the text file of it would be."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        sheets = {
            own: book.get_sheet_by_name(own, load_merged_cells=False)
            for own in book.sheet_names
            if own == wanted or not wanted
        }
    except CalamineError:
        raise FileError(
            f"{name} is a zip archive or a damaged workbook: unzip it, or save the sheet as CSV"
        ) from None
    filled = [own for own, sheet in sheets.items() if sheet.height and (wanted or own in visible)]
    if len(filled) != 1:
        problem = f"no sheet {shown(wanted)} with rows" if wanted else f"{len(filled)} sheets with rows"
        choices = " or ".join(f"--sheet {shown(own)}" for own in filled or book.sheet_names)
        raise FileError(f"{name} has {problem}: pass {choices}. A second --sheet is for --labels")
    with spool.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(
            map(_cell, row) for row in sheets[filled[0]].to_python(skip_empty_area=False)
        )
    return spool


def _cell(value: Any) -> Any:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    # A spreadsheet keeps 15 digits, so a longer number is left in the form that shows it was rounded.
    if isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < 1e15 else f"{value:.15e}"
    # With a fourth decimal, 1.125 cannot pass for a thousand.
    return (
        f"{value}0"
        if isinstance(value, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value))
        else value
    )


def _sample(path: Path) -> bytes:
    """What tells a file's encoding: the start of UTF-16, else the header and non-ASCII lines."""
    if b"\0" in (head := _head(path)):
        return head
    header, sample = head[: head.find(b"\n") + 1], b""
    for block in _blocks(path):
        for line in () if block.isascii() else block.splitlines(keepends=True):
            sample += b"" if line.isascii() else line
            if len(sample) > _SAMPLE_BYTES:
                return header + sample
    return sample and header + sample


def _encoding_of(name: str, path: Path, given: str | None, findings: Findings) -> str:
    if not (sample := _sample(path)):
        return given or "utf_8"
    from charset_normalizer import from_bytes

    # A log is no prose, so every reading is kept, however odd, and the names of columns count for most.
    readings = from_bytes(sample, cp_isolation=_ENCODINGS.split(), threshold=math.inf)
    best = max(
        readings,
        key=lambda each: (
            each.bom,
            names.count_known(re.findall(r"\w\w+", str(each))),
            each.encoding == "utf_8",
        ),
        default=None,
    )
    # A byte-order mark outranks the flag, which may be meant for the other of two files.
    if given and not (best and best.bom):
        return given
    if best and not best.encoding.startswith("utf"):
        findings.note(f"{name} is not UTF-8 and was read as {best.encoding}. --encoding names another.")
    return best.encoding if best else "utf_8"


def _copy_text(name: str, path: Path, target: Path, encoding: str, findings: Findings) -> Unpacked:
    """Write UTF-8 with a line feed after each line, and without byte-order marks or padding NULs."""
    lines, has_blank_lines, escapes_quotes, is_damaged = 0, False, False, False
    with target.open("wb") as copy:
        for text in _blocks(path, "r", encoding=encoding, errors="replace"):
            if not lines and len(re.findall("[\x01-\x08\x0e-\x1a]", text[:4096])) > len(text[:4096]) / 50:
                raise FileError(f"{name} is not text: give CSV, TSV, JSON, JSON Lines or Parquet")
            if not is_damaged and (is_damaged := "\ufffd" in text):
                row = lines + text.count("\n", 0, text.index("\ufffd")) + 1
                findings.note(
                    f"{name} has bytes that are not {encoding}, first in row {row}. They were read as "
                    "U+FFFD. --encoding names another encoding."
                )
            block = text.replace("\ufeff", "").replace("\0", "").encode()
            block += b"\n" if block and not block.endswith(b"\n") else b""
            ends = np.frombuffer(block, np.uint8) == ord("\n")
            lines += int(np.count_nonzero(ends))
            has_blank_lines |= block.startswith(b"\n") or bool((ends[1:] & ends[:-1]).any())
            escapes_quotes |= b"\\" in block and bool(re.search(rb'\\"[^,;\t|\n"]', block))
            copy.write(block)
    return Unpacked(name, target, (), has_blank_lines, escapes_quotes)
