"""Costly reads take turns: abandoned ones are dropped, equal ones shared, and ingest goes first."""

import asyncio
import socket

import pytest

from scorewatch.server.read_queue import ReadQueue
from scorewatch.service import pacing
from scorewatch.service.pacing import BusyTime, Pacer
from tests.support.clock import Clock
from tests.support.servers import Server, values_of


class SlowApp:
    """Answers with the number of the computation, once it is let go."""

    def __init__(self):
        self.computed, self.may_answer = [], asyncio.Event()
        self.queue = ReadQueue(self, lambda scope: True, Pacer(BusyTime(), 1))

    async def __call__(self, scope, receive, send):
        self.computed.append(scope["path"])
        number = len(self.computed)
        await self.may_answer.wait()
        if scope["path"] == "/broken":
            raise ZeroDivisionError
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": number})

    async def get(self, path, token=b"a"):
        """A task that gives the body, and a function that hangs up."""
        incoming, sent = asyncio.Queue(), []
        headers = [(b"authorization", token)]
        scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}

        async def send(message):
            sent.append(message)

        async def run():
            await self.queue(scope, incoming.get, send)
            return sent[-1]["body"] if sent else None

        task = asyncio.create_task(run())
        for _ in range(5):
            await asyncio.sleep(0)
        return task, lambda: incoming.put_nowait({"type": "http.disconnect"})


def test_equal_requests_share_only_work_that_begins_after_they_came():
    async def run():
        app = SlowApp()
        asked = [await app.get("/report") for _ in range(6)] + [await app.get("/report", token=b"other")]
        app.may_answer.set()
        return [await task for task, _ in asked]

    assert asyncio.run(run()) == [1, 2, 2, 2, 2, 2, 3]


def test_abandoned_requests_are_dropped_and_a_failure_reaches_only_its_own():
    async def run():
        app = SlowApp()
        broken, _ = await app.get("/broken")
        abandoned = [await app.get(f"/report/{number}") for number in range(45)]
        shared, _ = await app.get("/report/7")
        for task, hang_up in abandoned:
            hang_up()
            assert await task is None
        app.may_answer.set()
        with pytest.raises(ZeroDivisionError):
            await broken
        return await shared, app.computed

    assert asyncio.run(run()) == (2, ["/broken", "/report/7"])


def test_a_reader_pauses_in_proportion_to_how_long_ingest_was_busy_beside_it(monkeypatch):
    monkeypatch.setattr(pacing, "monotonic", clock := Clock(0))
    pacer = Pacer(ingest := BusyTime(), 3)
    with pacer.working():
        clock.now += 10
    assert pacer.take_pause() == 0
    with ingest.working():
        clock.now += 10
        with pacer.working():
            clock.now += 0.5
    assert (pacer.take_pause(), pacer.take_pause()) == (1.5, 0)


def test_after_45_abandoned_scrapes_a_server_answers_as_usual(tmp_path):
    with Server(tmp_path) as server:
        server.post("m", "predictions", [{"id": 1, "score": 0.5}])
        for path in ["/metrics", "/v1/models/m/report"] * 45:
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        server.post("m", "labels", [{"id": 1, "label": 1}])
        assert values_of(server.scrape(), "scorewatch_recall", window="1h", basis="observed") == [1]
        reply = server.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        assert reply.headers["Content-Encoding"] == "gzip" and b"scorewatch_recall{" in reply.data
        assert "Traceback" not in server.log
