"""Arguments of a question that `Client`, `Monitor`, the server and the commands all read alike."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scorewatch.errors import InvalidQuery
from scorewatch.events.containers import exact_ids, is_column, listed
from scorewatch.events.protocol import MAX_BATCH_EVENTS
from scorewatch.events.values import BadValue, id_text, shown

_SEGMENT = re.compile(r"((?:[^:\\]|\\.)+):(.*)", re.DOTALL)


@contextmanager
def asking() -> Iterator[None]:
    """Raises InvalidQuery for a bad value."""
    try:
        yield
    except BadValue as error:
        raise InvalidQuery(str(error)) from None


def read_segments(pairs: list[str]) -> dict[str, str]:
    segments: dict[str, str] = {}
    for pair in pairs:
        if not (match := _SEGMENT.fullmatch(pair)):
            raise InvalidQuery(f"segment is {shown(pair)}: give a name and a value, such as country:DE")
        name = re.sub(r"\\(.)", r"\1", match[1], flags=re.DOTALL)
        if segments.setdefault(name, match[2]) != match[2]:
            raise InvalidQuery(f"segment {shown(name)} is given two values: ask for one at a time")
    return segments


def listed_ids(ids: Any) -> list[str]:
    """From one id or a column of them."""
    given = (listed(exact_ids(ids)) or []) if is_column(ids) else [ids]
    if len(given) > MAX_BATCH_EVENTS:
        raise InvalidQuery(f"there are {len(given):,} ids: erase at most {MAX_BATCH_EVENTS:,} in one call")
    with asking():
        return list(map(id_text, given))


def export_format(path: str | os.PathLike[str]) -> str:
    if (ending := Path(path).suffix.lower()) not in (".csv", ".parquet"):
        raise InvalidQuery(f"the file is {shown(Path(path).name)}: end its name in .csv or .parquet")
    return ending[1:]
