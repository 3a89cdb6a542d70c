"""The server is stopped in mid-stream: nothing acknowledged is lost, and nothing resent counts twice."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3

from scorewatch import Client
from tests.faults import stream
from tests.support.servers import SCOREWATCH, Server, environment, wait_for


class Sender(threading.Thread):
    """Posts batches in order until one gets no reply. `acknowledged` is the number of that one."""

    def __init__(self, server, start):
        super().__init__(daemon=True)
        self.server, self.acknowledged, self.statuses = server, start, set()
        self.start()

    def run(self):
        with suppress(urllib3.exceptions.HTTPError):
            for number in range(self.acknowledged, self.acknowledged + 2_000):
                self.statuses.add(stream.post(self.server, number).status)
                self.acknowledged = number + 1


@pytest.mark.parametrize(
    "work", ["checkpoint", *(pytest.param(own, marks=pytest.mark.ci) for own in ("move", "merge"))]
)
@pytest.mark.parametrize("kills", [6, pytest.param(50, marks=pytest.mark.slow)])
def test_sigkill_at_seeded_moments(tmp_path, work, kills):
    config = stream.CONFIG + '[limits]\nmemory = "200kB"\n' * (work != "checkpoint")
    server, mark, chance = Server(tmp_path, config), tmp_path / "at-work", random.Random(1)
    script = [sys.executable, Path(__file__).with_name("forking_server.py"), mark, work]
    with server.log_file.open("wb") as log:
        server.process = parent = subprocess.Popen(
            [*script, *server.command[len(SCOREWATCH) :]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment(),
        )
    acknowledged = kills_at_work = 0
    with parent:
        for moment in range(kills + 1):
            print(file=parent.stdin, flush=True)
            child = int(parent.stdout.readline())
            try:
                wait_for(server.is_ready, "the server", pause=0.01)
                # The batch that was under way is there whole, or not at all.
                assert stream.found(server.report) in (
                    stream.expected(acknowledged),
                    stream.expected(acknowledged + 1),
                )
                if moment == kills:
                    # Every id is still known.
                    assert {stream.post(server, own).json()["duplicates"] for own in range(acknowledged)} == {
                        stream.SIZE
                    }
                    break
                sender = Sender(server, max(acknowledged - 2, 0))
                wait_for(
                    lambda sender=sender, before=acknowledged: sender.acknowledged > before,
                    "a batch",
                    pause=0.001,
                )
                if moment % 2:
                    wait_for(mark.exists, f"a {work}", pause=0)
                if moment % 4 != 1:
                    time.sleep(chance.uniform(0, 0.003 if moment % 2 else 0.03))
            finally:
                os.kill(child, signal.SIGKILL)
                parent.stdout.readline()
            sender.join()
            assert sender.statuses == {200}
            acknowledged = sender.acknowledged
            kills_at_work += mark.exists()
            mark.unlink(missing_ok=True)
            server.http.clear()
    print(f"{acknowledged} batches; {kills_at_work} of the kills fell in a {work}")
    assert kills_at_work >= kills // 10


def test_sigterm_answers_what_it_has_and_exits_with_0(tmp_path):
    with Server(tmp_path, stream.CONFIG, fresh=True) as server:
        sender = Sender(server, 0)
        wait_for(lambda: sender.acknowledged > 20, "some batches")
        assert server.stop() == 0
        sender.join()
        assert sender.statuses == {200}
        assert not (server.data_dir / "scorewatch.db-wal").exists()
        assert stream.found(server.start().report) == stream.expected(sender.acknowledged)


@pytest.mark.ci
def test_a_client_rides_out_a_kill(tmp_path):
    with Server(tmp_path, stream.CONFIG) as server, Client(server.url) as client:
        for number in range(120):
            model, kind, columns = stream.batch(number)
            if kind == "labels":
                client.log_labels(model, columns["id"], columns["label"])
            else:
                client.log_predictions(model, columns.pop("id"), **columns)
            if number == 30:
                assert client.flush(60)
            if number == 60:
                server.kill()
        server.start()
        assert client.flush(120)
        assert stream.found(server.report) == stream.expected(120)
