"""`scorewatch send --sql` from PostgreSQL, against `scorewatch send` on a Parquet file of the same labels.

Each side is a fresh process that sends to a fresh server, timed from start to exit.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from benchmarks.evaluate_file import OURS, run
from tests.support.postgres import Postgres
from tests.support.servers import Server

# Both databases read it, and make the same rows of it.
LABELS = """
    SELECT md5(i::TEXT) AS id, (i % 7 = 0)::INT AS label,
        date_trunc('day', now() - INTERVAL '3 days') + i * INTERVAL '20 milliseconds' AS timestamp
    FROM generate_series(1, {rows}) AS series(i)
"""


def send(folder: Path, rows: int, *arguments: object):
    with Server(folder) as server:
        own = run(OURS, "send", "--model", "m", "--url", server.url, *arguments)
        if (stored := server.get("/v1/models").json()[0]["labels"]) != rows:
            raise SystemExit(f"{stored:,} of {rows:,} labels were stored")
    return own


def main(rows: int = 5_000_000) -> None:
    with TemporaryDirectory() as scratch, Postgres() as postgres:
        folder, os.environ["WAREHOUSE_URL"] = Path(scratch), postgres.url
        # In a process of its own, as a child's peak memory starts from its parent's.
        run(
            "import duckdb, sys; duckdb.execute(sys.argv[1])",
            f"COPY ({LABELS.format(rows=rows)}) TO '{folder}/labels.parquet'",
        )
        with psycopg.connect(postgres.url) as connection:
            connection.execute(f"CREATE UNLOGGED TABLE labels AS {LABELS.format(rows=rows)}")
        query = ["--database-env", "WAREHOUSE_URL", "--sql"]
        every = "SELECT * FROM labels WHERE timestamp > :since"
        peer = send(folder / "file", rows, folder / "labels.parquet")
        ours = send(folder / "query", rows, *query, every)
        fifth = send(folder / "fifth", rows // 5, *query, f"{every} LIMIT {rows // 5}")
    print(f"{rows:,} labels")
    for name, own in (("PostgreSQL", ours), ("Parquet", peer), ("PostgreSQL, a fifth", fifth)):
        print(f"  {name:24}{own.seconds:6.1f} s {own.cpu_seconds:6.1f} s of CPU {own.megabytes:6.0f} MB")
    pace = peer.seconds / ours.seconds
    print(f"  {'pace to Parquet':24}{pace:6.2f}   target 0.5: {'met' if pace >= 0.5 else 'MISSED'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    main(parser.parse_args().rows)
