"""Which encoding a text file is in."""

import codecs
import re

from scorewatch.events import shown
from scorewatch.files import names
from scorewatch.files.findings import FileError

# UTF-32 comes first, as its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# What spreadsheets save in, the likeliest first.
_LEGACY = ["gb18030", "cp932", "cp949", "big5", "cp1251", "cp1252"]


def checked(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise FileError(
            f"--encoding {shown(encoding)} is not a text encoding: give one such as utf-8, cp1252 or gb18030"
        ) from None
    return encoding


def declared(head: bytes) -> str | None:
    """The encoding that a file's first bytes give away."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each digit and separator.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def guess(sample: bytes) -> str:
    """The likeliest encoding of lines that are not all valid UTF-8."""
    text = sample.decode(errors="replace")
    if len(re.findall("[^\x00-\x7f\ufffd]", text)) > 2 * text.count("\ufffd"):
        return "utf-8"
    from charset_normalizer import from_bytes

    # A log has too few words for a detector to be sure, so a header that makes sense comes first.
    for encoding in _LEGACY:
        words = re.findall(r"[^\x00-\x7f]{2,}", sample[:4096].decode(encoding, errors="replace"))
        if names.KNOWN.intersection(map(names.key, words)):
            return encoding
    # Western text has an accent here and there; other scripts come in runs.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(len(run) for run in runs if len(run) == 1) >= sum(map(len, runs)) / 3:
        return "cp1252"
    matches = from_bytes(sample, cp_isolation=_LEGACY, preemptive_behaviour=False)
    ranked = sorted(
        (round(match.chaos, 2), -round(match.coherence, 1), _LEGACY.index(encoding))
        for match in matches
        for encoding in match.could_be_from_charset
        if encoding in _LEGACY
    )
    return _LEGACY[ranked[0][2]] if ranked else "cp1252"
