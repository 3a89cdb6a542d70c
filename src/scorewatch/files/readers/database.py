"""The DuckDB database that reads the files, and the SQL that all formats share."""

import glob
from pathlib import Path

import duckdb

from scorewatch.events.features import NO_VALUE

Database = duckdb.DuckDBPyConnection

_MEGABYTES = 160
_MEGABYTES_A_COLUMN = 2
_MEGABYTES_A_KILOBYTE = 100


def connect(folder: Path) -> Database:
    """A database that spills into `folder`, so that memory does not grow with the file."""
    database = duckdb.connect(
        config={
            "temp_directory": str(folder / "spill"),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{_MEGABYTES}MB",
            "threads": 2,
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    # The tables live for seconds: compressing them would cost more than it saves.
    database.execute("SET force_compression = 'uncompressed'")
    # Every reader relies on the order of rows. This turns a long IN list into a join, which may lose it.
    database.execute("SET disabled_optimizers = 'in_clause'")
    return database


def make_room(database: Database, *, columns: int = 0, row_bytes: float = 0) -> None:
    """DuckDB keeps a few blocks in memory for each column that it writes, and parses 2,048 rows at once."""
    more = _MEGABYTES_A_COLUMN * columns + round(_MEGABYTES_A_KILOBYTE * row_bytes / 1000)
    database.execute(f"SET VARIABLE megabytes = coalesce(getvariable('megabytes'), {_MEGABYTES}) + {more}")
    database.execute("SET memory_limit = getvariable('megabytes') || 'MB'")


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def path_literal(path: Path) -> str:
    return literal(glob.escape(str(path)))


def trimmed(text: str) -> str:
    return f"nullif(trim({text}), '')"


def is_no_value(text: str | None) -> bool:
    return text is None or text.strip().casefold() in NO_VALUE


def is_gap(text: str) -> str:
    """SQL for whether a cell is one of the words for no value."""
    return f"(strlen({text}) < 5 AND lower({text}) IN ({', '.join(map(literal, sorted(NO_VALUE)))}))"


def in_ascii(text: str) -> str:
    """SQL for text without the full-width digits, special spaces and minus signs of locales."""
    odd, plain = (
        "０１２３４５６７８９．，：／％（）－\u2212’\xa0\u2009\u202f\n\t",
        "0123456789.,:/%()--'     ",
    )
    return f"translate({text}, {literal(odd)}, {literal(plain)})"


def let(name: str, value: str, body: str) -> str:
    """SQL for `body`, in which `name` stands for a value that is worked out once."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def plain_id(text: str) -> str:
    """SQL for an id. A whole number that passed through a float comes out as 42.0, 1e+05 or 1.0E7."""
    whole = rf"regexp_replace({text}, '^(-?(?:0|[1-9]\d*))\.0+$', '\1')"
    number = f"try_cast({text} AS DOUBLE)"
    is_exponent = rf"regexp_full_match({text}, '\d(\.\d+)?e\+\d\d|\d\.\d+E\d\d?') AND {number} < 1e15"
    plain = f"CASE WHEN {is_exponent} AND {number} % 1 = 0 THEN {number}::BIGINT::VARCHAR ELSE {whole} END"
    return f"CASE WHEN {may_be_float(text)} THEN {plain} ELSE {text} END"


def may_be_float(text: str) -> str:
    return f"(contains({text}, '.') OR contains({text}, '+'))"


def id_hash(text: str) -> str:
    return f"CASE WHEN {text} IS NOT NULL THEN hash({plain_id(text)}) END"
