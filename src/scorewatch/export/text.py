"""Prometheus's text format, in pieces that can be kept until they change.

The format wants all the lines of one family together. So a model's text is one piece for each family, and a
scrape joins the pieces family by family.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from prometheus_client.utils import floatToGoString

from scorewatch.export.catalogue import Series
from scorewatch.export.samples import Samples

Text = Mapping[Series, bytes]

# Pieces are compressed in blocks of this many. One alone is too short to compress well.
_PIECES_A_BLOCK = 32
# Deflate, with no name and no time.
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_DEFLATE_BLOCK = b"\x03\0"


def text_of(samples: Samples) -> Text:
    """The same lines as prometheus-client writes, in a third of its time."""
    return {
        series: "".join(
            [
                f"{name}{_braced(labels)} {floatToGoString(value)}\n"  # type: ignore[no-untyped-call]
                for name, labels, value in own
            ]
        ).encode()
        for series, own in samples.by_series.items()
    }


def _braced(labels: Mapping[str, str]) -> str:
    return f"{{{','.join(map(_label, sorted(labels.items())))}}}" if labels else ""


@lru_cache(maxsize=4096)
def _label(pair: tuple[str, str]) -> str:
    value = pair[1].replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{pair[0]}="{value}"'


def _blocks(texts: Iterable[Text]) -> Iterator[tuple[bytes, ...]]:
    # By name: two tasks may have the same metric with different labels, and it is still one family.
    families: dict[str, tuple[Series, list[bytes]]] = {}
    for text in texts:
        for series, piece in text.items():
            families.setdefault(series.name, (series, []))[1].append(piece)
    for series, pieces in families.values():
        help = series.help.replace("\\", r"\\").replace("\n", r"\n")
        pieces.insert(0, f"# HELP {series.name} {help}\n# TYPE {series.name} {series.type}\n".encode())
        for start in range(0, len(pieces), _PIECES_A_BLOCK):
            yield tuple(pieces[start : start + _PIECES_A_BLOCK])


class Exposition:
    """Joins pieces into a scrape. It keeps the last one's compressed blocks, and reuses those that stand."""

    def __init__(self) -> None:
        self._deflated: dict[tuple[bytes, ...], bytes] = {}

    def plain(self, texts: Iterable[Text], ending: bytes) -> bytes:
        return b"".join([*(piece for block in _blocks(texts) for piece in block), ending])

    def gzipped(self, texts: Iterable[Text], ending: bytes) -> bytes:
        """One gzip member, as some clients stop after the first. A full flush makes a block stand alone."""
        compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        before, deflated, parts, checksum, size = self._deflated, {}, [_GZIP_HEADER], 0, 0
        for block in (*_blocks(texts), (ending,)):
            data = b"".join(block)
            checksum, size = zlib.crc32(data, checksum), size + len(data)
            deflated[block] = before.get(block) or compressor.compress(data) + compressor.flush(
                zlib.Z_FULL_FLUSH
            )
            parts.append(deflated[block])
        self._deflated = deflated
        return b"".join([*parts, _LAST_DEFLATE_BLOCK, struct.pack("<II", checksum, size % 2**32)])
