"""Ingest on one connection, alone and beside six readers that ask again as soon as they have an answer."""

import tempfile
import threading
from itertools import count

from benchmarks.servers import commands
from benchmarks.workload import in_columns, send, stream
from tests.support.servers import Server

PREDICTIONS = 200_000
PATHS = (
    "/metrics",
    "/",
    "/?model=m",
    "/v1/alarms",
    "/v1/models/m/report?window=7d",
    "/v1/models/m/curves",
)


def measure(server):
    firsts, stop, answers = count(0, PREDICTIONS), threading.Event(), []

    def rate():
        requests = stream(next(firsts), PREDICTIONS, in_columns, lag=5_000)
        return 2 * PREDICTIONS / send(server.port, requests, 1).seconds

    def read(path):
        while not stop.is_set():
            answers.append(server.get(path).status)

    rate()
    for path in PATHS:
        server.get(path)
    before = rate()
    readers = [threading.Thread(target=read, args=[path]) for path in PATHS]
    for reader in readers:
        reader.start()
    beside = (rate() + rate()) / 2
    stop.set()
    for reader in readers:
        reader.join()
    assert set(answers) == {200}
    alone = (before + rate()) / 2
    return f"{alone:,.0f} events/s alone; {beside / alone:.2f} of that beside {len(answers)} reads"


def main():
    for title, command in commands().items():
        with tempfile.TemporaryDirectory() as folder, Server(folder, command=command) as server:
            print(f"{title}: {measure(server)}", flush=True)
