"""One server on its way to 10 million held predictions: rate, memory, slowest reply, and restart."""

import tempfile
import time

import numpy as np
import psutil

from benchmarks.servers import commands, processor_seconds
from benchmarks.workload import ids_of, in_columns, predictions, send, stream
from tests.support.servers import Server, values_of, wait_for

MILLION = 1_000_000
MILLIONS = 10


def resident_bytes(server):
    return psutil.Process(server.process.pid).memory_info().rss


def load_river(server):
    """The search for change points loads it sooner or later, and that is no cost of holding events."""
    numbers = np.arange(4_000)
    events = {"id": numbers.tolist(), "timestamp": (time.time() - 10 * numbers).tolist()}
    server.post(
        "warm-up",
        "predictions",
        {"columns": events | {"score": np.where(numbers < 2_000, 0.9, 0.1).tolist()}},
    )
    wait_for(
        lambda: any(values_of(server.scrape(), "scorewatch_change_points_total")), "a change point", pause=1
    )


def seconds_to_first_join(server, number):
    started = time.perf_counter()
    server.start()
    assert (
        server.post("m", "labels", {"id": ids_of(np.array([number]))[0], "label": 1}).json()["accepted"] == 1
    )
    seconds = time.perf_counter() - started, processor_seconds(server)
    assert server.report("m")["counts"]["labelled"] == number + 1
    return seconds


def measure(command):
    total = MILLIONS * MILLION
    with tempfile.TemporaryDirectory() as folder, Server(folder, command=command) as server:
        load_river(server)
        server.post(
            "m",
            "predictions",
            {"columns": predictions(np.arange(total, total + 2), np.random.default_rng(0))},
        )
        server.scrape()
        empty = resident_bytes(server)
        timings, sizes = [], []
        for million in range(MILLIONS):
            timings.append(send(server.port, stream(million * MILLION, MILLION, in_columns), 2))
            sizes.append((resident_bytes(server) - empty) / (million + 1) / MILLION)
        time.sleep(3)
        at_rest = (resident_bytes(server) - empty) / total
        disk = sum(path.stat().st_size for path in server.data_dir.rglob("*") if path.is_file())
        server.kill()
        after_kill = seconds_to_first_join(server, total)
        server.stop()
        after_stop = seconds_to_first_join(server, total + 1)

    rates = [2 * MILLION / timing.seconds for timing in timings]
    replies = np.concatenate([timing.replies for timing in timings]) * 1000
    ingest = sum(timing.seconds for timing in timings)
    print("Thousand events/s in each million:", ", ".join(f"{rate / 1000:.0f}" for rate in rates))
    print(f"The last against the first: {rates[-1] / rates[0]:.2f}; the second: {rates[-1] / rates[1]:.2f}")
    print(f"RAM a held prediction with its label: {at_rest:.1f} bytes ({sizes[-1]:.1f} as the load ends)")
    print(f"The empty server: {empty / 1e6:.0f} MB. Disk: {disk / total:.0f} bytes a prediction")
    print("Replies in ms, median, 99% and slowest:", np.quantile(replies, [0.5, 0.99, 1]).round())
    for how, (seconds, processor) in (("SIGKILL", after_kill), ("SIGTERM", after_stop)):
        print(
            f"Restart after {how}: {seconds:.2f} s ({processor:.2f} s of processor time), "
            f"{seconds / ingest:.2f} of the {ingest:.1f} s of ingest"
        )


def main():
    for title, command in commands().items():
        print(title, flush=True)
        measure(command)
