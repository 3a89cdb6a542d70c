"""100 million predictions over 400 days in 1 GB: the pace, memory and disk, late labels, and a restart.

MILLIONS sets another size. With BASELINE, the first tenth also goes to that checkout, a million each in turn.
"""

import os
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.servers import commands, processor_seconds
from benchmarks.workload import BATCH, COUNTRIES, is_positive, request, scores_of, send
from tests.support.clock import DAY, HOUR
from tests.support.servers import Server

MILLION = 1_000_000
MILLIONS = int(os.environ.get("MILLIONS", 100))
TOTAL = MILLIONS * MILLION
# A label comes this many predictions after its own. One prediction in ten is left for the late labels.
LAG, LATE_SHARE = 100_000, 10
START = time.time() - 399 * DAY


def time_of(number):
    return START + (399 * DAY - HOUR) * number / TOTAL


def labels(numbers, **more):
    return request(
        "labels",
        {"columns": {"id": numbers.tolist(), "label": is_positive(numbers).astype(int).tolist(), **more}},
    )


@cache
def outputs(number):
    """As JSON. They come round again only after some days, so that making them takes no time."""
    random = np.random.default_rng(number)
    columns = {
        "score": scores_of(np.arange(BATCH), random).tolist(),
        "segments": {"country": random.choice(COUNTRIES, BATCH).tolist()},
    }
    return {name: msgspec.Raw(msgspec.json.encode(own)) for name, own in columns.items()}


def requests_of(million, random):
    """With how many events they have."""
    first, requests, events = np.arange(BATCH), [], 0
    for start in range(million * MILLION, (million + 1) * MILLION, BATCH):
        if start % LAG == 0:
            behind = random.permutation(np.arange(start - 2 * LAG, start - LAG))
        shared = outputs(start % MILLION)
        requests.append(
            request(
                "predictions",
                {"columns": {"id": (first + start).tolist(), "timestamp": time_of(start), **shared}},
            )
        )
        own = behind[start % LAG :][:BATCH]
        if len(own := own[(own >= 0) & (own // 10 % LATE_SHARE != 0)]):
            requests.append(labels(own, timestamp=time_of(start)))
        events += BATCH + len(own)
    return requests, events


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def disk_bytes(server):
    return sum(path.stat().st_size for path in server.data_dir.rglob("*") if path.is_file())


def load(servers, random):
    """By title: for each million, its events, its seconds and the server's seconds on the processor."""
    paces, slowest = {title: [] for title in servers}, 0
    for million in range(MILLIONS):
        requests, events = requests_of(million, random)
        for title, server in servers.items():
            if title == "this checkout" or million < MILLIONS / 10:
                before = processor_seconds(server)
                timing = send(server.port, requests, 1)
                paces[title].append((events, timing.seconds, processor_seconds(server) - before))
                slowest = max(slowest, *timing.replies) if title == "this checkout" else slowest
            elif server.process.poll() is None:
                server.kill()
    return {title: np.array(own) for title, own in paces.items()}, slowest


def rate(pace, column=1):
    return pace[:, 0].sum() / pace[:, column].sum()


def late_labels(server, random):
    waiting = random.choice(TOTAL // 100, min(201_000, TOTAL // 100), replace=False) * 100
    before = server.report("m")["counts"]["labelled"]
    alone = send(server.port, [labels(waiting[at : at + 1]) for at in range(1_000)], 1).replies
    many = waiting[1_000:]
    timing = send(server.port, [labels(many[at : at + BATCH]) for at in range(0, len(many), BATCH)], 1)
    assert server.report("m")["counts"]["labelled"] == before + len(waiting)
    print(f"Labels for predictions of any age: {len(many) / timing.seconds:,.0f} a second in batches")
    print("One alone, in ms, median, 99% and slowest:", (1000 * np.quantile(alone, [0.5, 0.99, 1])).round(1))


def main():
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        servers = {
            title: stack.enter_context(
                Server(
                    Path(folder, title), '[limits]\nmemory = "1GB"\n' * (title != "baseline"), command=command
                )
            )
            for title, command in commands().items()
        }
        paces, slowest = load(servers, random)
        server, tenths = servers["this checkout"], np.array_split(paces["this checkout"], min(10, MILLIONS))
        print("Thousand events/s in each tenth:", ", ".join(f"{rate(own) / 1000:.0f}" for own in tenths))
        print(f"The last against the first: {rate(tenths[-1]) / rate(tenths[0]):.2f}")
        print(f"Slowest reply: {slowest:.2f} s")
        if (other := paces.get("baseline")) is not None:
            wall, processor = (
                rate(paces["this checkout"][: len(other)], own) / rate(other, own) for own in (1, 2)
            )
            print(f"Against the baseline: {wall:.2f}; by processor time {processor:.2f}")
        late_labels(server, random)
        print(f"Peak memory: {peak_bytes(server) / 1e6:.0f} MB")
        print(f"Disk: {disk_bytes(server) / TOTAL:.1f} bytes a prediction")
        for place, (how, end) in enumerate((("SIGKILL", server.kill), ("SIGTERM", server.stop))):
            end()
            started = time.perf_counter()
            server.start()
            assert server.post("m", "labels", {"id": 1 + place, "label": 1}).json()["duplicates"] == 0
            print(f"Restart after {how}, to the first old label: {time.perf_counter() - started:.1f} s")
