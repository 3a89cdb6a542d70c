"""Predictions with 50 features, from a data frame through Client to the server's disk."""

import statistics
import tempfile
import time

import numpy as np
import pandas as pd
import psutil

from benchmarks import workload
from benchmarks.features.costs import features_of
from benchmarks.servers import call, checkouts, commands
from scorewatch import Client
from tests.support.servers import Server

COUNT, A_CALL, ROUNDS = 200_000, 20_000, 3


def frame_of(kind):
    random = np.random.default_rng(0)
    if kind == "mixed":
        return pd.DataFrame(features_of(COUNT, random))
    return pd.DataFrame(random.lognormal(0, 1, (COUNT, 50))).add_prefix("real")


def log(url, server_pid, kind):
    """Prints the client's processor time, the server's, and the time on the clock."""
    frame, numbers = frame_of(kind), np.arange(COUNT)
    ids, scores = workload.ids_of(numbers), workload.scores_of(numbers, np.random.default_rng(1))
    with Client(url, timeout=120) as client:

        def clocks():
            return time.process_time(), sum(psutil.Process(server_pid).cpu_times()[:2]), time.perf_counter()

        def feed(starts):
            for own in (slice(start, start + A_CALL) for start in starts):
                client.log_predictions("m", ids[own], score=scores[own], features=frame.iloc[own])
            assert client.flush(600)
            # These make the server count and judge all that it has put off.
            client.alarms()
            assert client.models()[0].predictions == starts[-1] + A_CALL

        # The first call only warms the server up. A report loads the last of its libraries.
        feed([0])
        client.report("m")
        before = clocks()
        feed(range(A_CALL, COUNT, A_CALL))
        print(*np.subtract(clocks(), before))


def microseconds(title, kind):
    with tempfile.TemporaryDirectory() as folder, Server(folder, command=commands()[title]) as server:
        seconds = call(checkouts()[title], log, server.url, server.process.pid, kind).split()
        return [float(own) / (COUNT - A_CALL) * 1e6 for own in seconds]


def main():
    for kind in ("mixed", "real"):
        rounds = [{title: microseconds(title, kind) for title in checkouts()} for _ in range(ROUNDS)]
        for title in checkouts():
            client, server, clock = map(statistics.median, zip(*(own[title] for own in rounds), strict=True))
            print(
                f"A frame of {kind} features, {title}: {client:.1f} µs a prediction in the client, "
                f"{server:.1f} in the server, {clock:.1f} on the clock"
            )
        if "baseline" in checkouts():
            own, other = (np.array([each[title] for each in rounds]) for title in checkouts())
            both = np.median(other[:, :2].sum(axis=1) / own[:, :2].sum(axis=1))
            clock = np.median(other[:, 2] / own[:, 2])
            print(f"Times as fast: {both:.1f} by processor time, {clock:.1f} on the clock")
