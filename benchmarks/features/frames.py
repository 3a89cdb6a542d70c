"""Predictions with 50 features, from a data frame through Client to the server's disk."""

import statistics
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks import workload
from benchmarks.features.costs import features_of
from benchmarks.servers import call, checkouts, commands, processor_seconds
from scorewatch import Client
from tests.support.servers import Server

COUNT, A_CALL, ROUNDS = 200_000, 20_000, 3


def frame_of(kind):
    random = np.random.default_rng(0)
    if kind == "mixed":
        return pd.DataFrame(features_of(COUNT, random))
    return pd.DataFrame(random.lognormal(0, 1, (COUNT, 50))).add_prefix("real")


def log(url, kind):
    """Prints the processor time and the time on the clock."""
    frame, numbers = frame_of(kind), np.arange(COUNT)
    ids, scores = workload.ids_of(numbers), workload.scores_of(numbers, np.random.default_rng(1))
    with Client(url, timeout=120) as client:
        started = time.process_time(), time.perf_counter()
        for start in range(0, COUNT, A_CALL):
            own = slice(start, start + A_CALL)
            client.log_predictions("m", ids[own], score=scores[own], features=frame.iloc[own])
        assert client.flush(600)
        print(time.process_time() - started[0], time.perf_counter() - started[1])


def microseconds(title, kind):
    """For each prediction: of the client's processor time, of the server's, and on the clock."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, command=commands()[title]) as server:
        before = processor_seconds(server)
        client, clock = map(float, call(checkouts()[title], log, server.url, kind).split())
        assert server.get("/v1/models").json()[0]["predictions"] == COUNT
        return [own / COUNT * 1e6 for own in (client, processor_seconds(server) - before, clock)]


def main():
    for kind in ("mixed", "real"):
        rounds = [{title: microseconds(title, kind) for title in checkouts()} for _ in range(ROUNDS)]
        for title in checkouts():
            client, server, clock = map(statistics.median, zip(*(own[title] for own in rounds), strict=True))
            print(
                f"A frame of {kind} features, {title}: {client:.1f} µs a prediction in the client, "
                f"{server:.1f} in the server, {clock:.1f} on the clock"
            )
