"""HTTP ingest, with durable replies, against a do-it-yourself service that keeps nothing on disk."""

import statistics
import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np

from benchmarks.servers import commands, processor_seconds
from benchmarks.workload import BATCH, COUNTRIES, as_rows, in_columns, request, send, stream
from scorewatch import Client
from tests.support.servers import SCOREWATCH, Server

PEER = [sys.executable, "-m", "benchmarks.do_it_yourself"]
ROUNDS = 3


def in_rows(kind, columns):
    return request(kind, as_rows(columns))


def in_peer_columns(kind, columns):
    return request(f"columns/{kind}", columns)


@contextmanager
def warm_server(command):
    """Ours loads some libraries only once it is serving, and that is no cost of ingest."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, command=command) as server:
        if command != PEER:
            ids = list(range(1000))
            server.post("warm-up", "predictions", {"columns": {"id": ids, "score": [0.2, 0.7] * 500}})
            server.post("warm-up", "labels", {"columns": {"id": ids, "label": [0, 1, 1, 0] * 250}})
            server.report("warm-up")
        yield server


def events_a_second(command, requests, predictions, connections):
    with warm_server(command) as server:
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


def with_segments(sizes):
    """An encoder that gives predictions one segment of each size."""
    random = np.random.default_rng(0)

    def encode(kind, columns):
        if kind == "predictions":
            drawn = (random.choice(COUNTRIES[:size], len(columns["id"])).tolist() for size in sizes)
            columns = columns | {"segments": {f"segment-{place}": own for place, own in enumerate(drawn)}}
        return in_columns(kind, columns)

    return encode


def microseconds_an_event(command, requests, predictions):
    """Of the server's processor time. The report makes it count all that it has put off."""
    with warm_server(command) as server:
        before = processor_seconds(server)
        send(server.port, requests, 1)
        assert server.get("/v1/models" if command != PEER else "/readyz").status == 200
        return (processor_seconds(server) - before) / (2 * predictions) * 1e6


def processor_costs(predictions=300_000):
    """One connection, with each batch of predictions followed by a batch of labels."""
    peer = microseconds_an_event(PEER, stream(0, predictions, in_rows, lag=BATCH), predictions)
    print(f"Processor time an event, on one connection. The peer, on rows: {peer:.1f} µs", flush=True)
    for sizes in ([20], [5] * 5, [10] * 5):
        requests = stream(0, predictions, with_segments(sizes), lag=BATCH)
        for title, command in commands().items():
            own = microseconds_an_event(command, requests, predictions)
            print(
                f"  Segments of {sizes} values, {title}: {own:.2f} µs, 1/{peer / own:.1f} of that", flush=True
            )


def as_arrays(kind, columns):
    return kind, {name: np.array(own) if name in ("score", "label") else own for name, own in columns.items()}


def through_client(predictions=300_000):
    """Client's own work counts against us. The peer's requests are ready made."""
    calls, requests = (stream(0, predictions, encode, lag=BATCH) for encode in (as_arrays, in_rows))

    def log(server):
        with Client(server.url, timeout=120) as client:
            for kind, columns in calls:
                if kind == "labels":
                    client.log_labels("m", columns["id"], columns["label"])
                else:
                    client.log_predictions(
                        "m", columns["id"], score=columns["score"], segments=columns["segments"]
                    )
            assert client.flush(600)

    def seconds(command, feed):
        with warm_server(command) as server:

            def clocks():
                return time.perf_counter(), processor_seconds(server), time.process_time()

            before = clocks()
            feed(server)
            spent = np.subtract(clocks(), before)
            assert server.report("m")["counts"]["labelled"] == predictions
            return spent

    rounds = []
    for _ in range(ROUNDS):
        peer = seconds(PEER, lambda server: send(server.port, requests, 1))
        own = (seconds(command, log) for command in commands().values())
        rounds.append(
            [
                (peer[0] / clock, peer[1] / server, peer[1] / (server + client))
                for clock, server, client in own
            ]
        )
    for title, (clock, server, both) in zip(commands(), np.median(rounds, axis=0), strict=True):
        print(
            f"Through Client to {title}: {clock:.1f} times the peer's pace; by processor time {server:.1f}, "
            f"or {both:.1f} with the client's"
        )


def main():
    compare(f"{BATCH:,} a request, one connection, in turn", 500_000, 1, in_columns, in_rows, lag=BATCH)
    through_client()
    processor_costs()
    compare(f"{BATCH:,} a request, our columns against its rows", 500_000, 4, in_columns, in_rows)
    compare(f"{BATCH:,} a request, columns to both", 500_000, 4, in_columns, in_peer_columns)
    compare(f"{BATCH:,} a request, rows to both", 300_000, 4, in_rows, in_rows)
    compare("One a request, 32 connections", 10_000, 32, in_rows, in_rows, size=1, lag=2_000)
