"""A query's rows, fetched a batch at a time into Parquet parts, which are then read as any file is.

So a column is judged whole before a row is sent, and a query that fails half way sends nothing. The
database's URL is a secret: no message quotes it.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy
from sqlalchemy.exc import NoSuchModuleError, OperationalError

from scorewatch.errors import ScorewatchError
from scorewatch.events import shown

SINCE = re.compile(r"(?<![:\w]):since\b")
_MOST_ROWS, _MOST_CELLS = 20_000, 500_000
_LONGEST_CAUSE = 300
_WORD = re.compile(r"[^\W_]+")
# A time with no zone is read as UTC, so the database must compare one with :since in the same way.
_IN_UTC = {"postgresql": "SET LOCAL TIME ZONE 'UTC'"} | dict.fromkeys(
    ["mysql", "mariadb"], "SET time_zone = '+00:00'"
)


class DatabaseError(ScorewatchError):
    """A database cannot be reached, or its query failed."""


@contextmanager
def query_result(query: str, variable: str, since: datetime) -> Iterator[Path | None]:
    """A folder of parts, or None if there are no rows. `variable` names the one that has the URL."""
    with TemporaryDirectory(prefix="scorewatch-") as scratch:
        (folder := Path(scratch, "the query")).mkdir()
        for number, batch in enumerate(_batches(query, variable, since)):
            try:
                pq.write_table(batch, folder / f"{number:09}.parquet")
            except OSError as error:
                raise DatabaseError(
                    f"the query's rows cannot be kept in {scratch} ({error.strerror or error}): "
                    "set TMPDIR to a folder with room for them, or give a shorter --lookback"
                ) from None
        yield folder if any(folder.iterdir()) else None


def _batches(query: str, variable: str, since: datetime) -> Iterator[pa.Table]:
    address = _address(variable)
    engine = _engine(address, variable)
    fetched, is_connected = 0, False
    # Drivers raise errors of their own, past SQLAlchemy's.
    try:
        # Nothing is committed.
        with engine.connect() as connection:
            is_connected = True
            if setting := _IN_UTC.get(engine.dialect.name):
                connection.exec_driver_sql(setting)
            result = connection.execution_options(stream_results=True).execute(_statement(query, since))
            names = list(result.keys())
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise DatabaseError(
                    f"the query has two columns named {shown(repeated[0])}: rename one with AS"
                )
            for rows in result.partitions(max(min(_MOST_ROWS, _MOST_CELLS // len(names)), 1)):
                fetched += len(rows)
                yield pa.table(list(map(_column, zip(*rows, strict=True))), names)
    except DatabaseError:
        raise
    except Exception as error:
        if not is_connected:
            # A driver quotes the host and the user, and a password with an @ in it spills into those.
            cause = _cause(error, address.partition("://")[2])
            raise DatabaseError(
                f"cannot connect to the database in {variable} ({cause}): check its URL, and that it is up"
            ) from None
        cause = _cause(error, engine.url.password or "")
        if getattr(error, "connection_invalidated", False) or (
            fetched and isinstance(error, OperationalError)
        ):
            raise DatabaseError(
                f"the database in {variable} failed after {fetched:,} rows ({cause}). Nothing was sent: "
                "run this again"
            ) from None
        raise DatabaseError(f"the database in {variable} refused the query ({cause}): mend --sql") from None


def _address(variable: str) -> str:
    if not re.fullmatch(r"\w+", variable):
        raise DatabaseError("--database-env is the name of a variable: put the URL itself in that")
    if not (address := os.environ.get(variable, "").strip()):
        raise DatabaseError(
            f"{variable} is not set: set it to a URL such as postgresql://USER:PASSWORD@HOST/NAME"
        )
    # PostgreSQL's own tools take both spellings, and SQLAlchemy 2.0 would look for another driver.
    return re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", address)


def _engine(address: str, variable: str) -> sqlalchemy.Engine:
    # They log each failure again, with its traceback and the host.
    for name in ("sqlalchemy", "psycopg"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    try:
        return sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
    except NoSuchModuleError:
        way_out = "SQLAlchemy has no dialect for it: check its start, or install the dialect's package"
    except ImportError as error:
        way_out = f"its driver is missing: install the package that has {shown(error.name or 'it')}"
    except Exception:
        way_out = "give one such as postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded"
    raise DatabaseError(f"the URL in {variable} cannot be used; {way_out}")


def _statement(query: str, since: datetime) -> sqlalchemy.TextClause:
    """Any other colon is the database's own, as in a cast or a JSON path."""
    parts = [part.replace(":", "\\:") for part in SINCE.split(query.strip().rstrip(";"))]
    statement = sqlalchemy.text(":since".join(parts))
    if len(parts) == 1:
        return statement
    return statement.bindparams(sqlalchemy.bindparam("since", since, sqlalchemy.DateTime(timezone=True)))


def _column(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds & {dict, list}:
        return pa.array([None if own is None else msgspec.json.encode(own).decode() for own in values])
    try:
        if UUID not in kinds:
            return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):  # In SQLite, one column may hold several types.
        pass
    return pa.array([None if own is None else str(own) for own in values])


def _cause(error: Exception, secret: str) -> str:
    """The driver's first line, with each word of the secret masked."""
    original = getattr(error, "orig", None) or error
    line = str(original).strip().partition("\n")[0] or type(original).__name__
    hidden = set(_WORD.findall(f"{secret} {unquote(secret)}".lower()))
    return _WORD.sub(lambda word: "…" if word[0].lower() in hidden else word[0], line)[:_LONGEST_CAUSE]
