"""HTTP ingest, with durable replies, against a do-it-yourself service that keeps nothing on disk."""

import statistics
import sys
import tempfile

from benchmarks.workload import BATCH, as_rows, in_columns, request, send, stream
from tests.support.servers import SCOREWATCH, Server

PEER = [sys.executable, "-m", "benchmarks.do_it_yourself"]
ROUNDS = 3


def in_rows(kind, columns):
    return request(kind, as_rows(columns))


def in_peer_columns(kind, columns):
    return request(f"columns/{kind}", columns)


def events_a_second(command, requests, predictions, connections):
    with tempfile.TemporaryDirectory() as folder, Server(folder, command=command) as server:
        seconds = send(server.port, requests, connections).seconds
        assert server.report("m")["counts"]["labelled"] == predictions, command
    return 2 * predictions / seconds


def compare(title, predictions, connections, ours, theirs, **shape):
    requests = {encode: stream(0, predictions, encode, **shape) for encode in {ours, theirs}}
    pairs = [
        [
            events_a_second(command, requests[encode], predictions, connections)
            for command, encode in ((SCOREWATCH, ours), (PEER, theirs))
        ]
        for _ in range(ROUNDS)
    ]
    own, peer = (statistics.median(rates) for rates in zip(*pairs, strict=True))
    ratios = ", ".join(f"{own / peer:.2f}" for own, peer in pairs)
    print(f"{title}: {own:,.0f} events/s against {peer:,.0f}: {own / peer:.2f} times (rounds: {ratios})")


def main():
    compare(f"{BATCH:,} a request, our columns against its rows", 500_000, 4, in_columns, in_rows)
    compare(f"{BATCH:,} a request, columns to both", 500_000, 4, in_columns, in_peer_columns)
    compare(f"{BATCH:,} a request, rows to both", 300_000, 4, in_rows, in_rows)
    compare("One a request, 32 connections", 10_000, 32, in_rows, in_rows, size=1, lag=2_000)
