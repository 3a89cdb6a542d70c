"""A full disk, little memory, overload, and a backup under load, on a real server."""

import gzip
import json
import resource
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from scorewatch import InvalidEvent, Monitor
from scorewatch.events import MAX_BODY_BYTES
from scorewatch.server.bodies import MAX_BYTES_IN_FLIGHT
from tests.faults import stream
from tests.support.servers import Server, run_command, values_of, wait_for

only_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="another process's limits can be set only on Linux"
)


def limit(server, kind, size):
    resource.prlimit(server.process.pid, kind, (size, resource.RLIM_INFINITY))


@only_linux
def test_a_full_disk_gives_503_and_recovers_when_there_is_room(tmp_path):
    with Server(tmp_path, stream.CONFIG) as server:
        # No file may grow past this, which a write meets just as it meets a full disk.
        limit(server, resource.RLIMIT_FSIZE, 1_000_000)
        stored = next(number for number in range(500) if stream.post(server, number).status != 200)
        reply = stream.post(server, stored)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
        assert "free some disk space" in reply.json()["detail"]
        assert stream.found(server.report) == stream.expected(stored)
        assert values_of(server.scrape(), "scorewatch_storage_failures_total")[0] >= 2

        limit(server, resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)
        assert {stream.post(server, number).status for number in range(stored + 10)} == {200}
        server.kill()
        assert stream.found(server.start().report) == stream.expected(stored + 10)


@only_linux
@pytest.mark.ci
def test_the_largest_bodies_are_refused_or_stored_under_a_cap_on_memory(tmp_path):
    def repeated(piece, head=b"[", tail=b"0]"):
        return gzip.compress(head + piece * ((MAX_BODY_BYTES - 100) // len(piece)) + tail, 1)

    def columns(**given):
        return json.dumps({"columns": {"id": list(range(100_000)), **given}}).encode()

    many_classes = dict.fromkeys(map(str, range(16_000)), 0)
    bodies = [
        (413, gzip.compress(bytes(MAX_BODY_BYTES), 1) * 40),
        (413, repeated(b"[],")),
        (413, repeated(b"0.5,")),
        (413, repeated(b"\n", b"{", b"")),
        (413, repeated(b"[")),
        (413, columns(scores=many_classes)),
        (413, columns(ranking=list(range(10_000)))),
        (422, repeated(b"x", b'{"score": 0.5, "id": "', b'"}')),
        (200, columns(score=0.5, segments={"user": list(range(100_000)), "visit": list(range(100_000))})),
        (200, json.dumps([{"id": id, "score": 0.5, "segments": {id: id}} for id in range(100_000)]).encode()),
    ]
    with Server(tmp_path, stream.CONFIG, fresh=True) as server:
        assert stream.post(server, 0).status == 200
        server.scrape()
        limit(
            server, resource.RLIMIT_DATA, psutil.Process(server.process.pid).memory_info().data + 700 * 2**20
        )
        statuses = [
            server.post(f"m{place}", "predictions", body).status for place, (_, body) in enumerate(bodies)
        ]
        assert statuses == [status for status, _ in bodies]
        assert stream.post(server, 1).status == 200
        assert stream.found(server.report) == stream.expected(2)


@only_linux
@pytest.mark.ci
def test_a_backfill_of_sparse_features_is_stored_or_refused_and_the_server_starts_in_the_same_memory(
    tmp_path,
):
    def backfill(model, days, versions, features):
        count, now = days * versions, int(time.time())
        columns = {
            "id": list(range(count)),
            "score": 0.5,
            "timestamp": [now - number % days * 86_400 for number in range(count)],
            "version": [f"v{number // days}" for number in range(count)],
            "features": {f"f{name}": 1 for name in range(features)},
        }
        return server.post(model, "predictions", {"columns": columns})

    with Server(tmp_path, fresh=True) as server:
        assert backfill("first", 1, 1, 1).status == 200
        server.scrape()
        cap = psutil.Process(server.process.pid).memory_info().data + 350 * 2**20
        limit(server, resource.RLIMIT_DATA, cap)
        # At 900 bytes a value, this would need a gigabyte.
        assert backfill("fits", 365, 6, 500).status == 200
        reply = backfill("too large", 365, 60, 500)
        assert (reply.status, "MB of memory" in reply.json()["detail"]) == (413, True)
        assert "16,000,000" in backfill("past the limit", 365, 100, 500).json()["detail"]
        server.kill()
        server.command = ["prlimit", f"--data={cap}", *server.command]
        server.start()
        assert [own["model"] for own in server.get("/v1/models").json()] == ["first", "fits"]
        assert len(server.report("fits")["features"]) == 500


def test_overload_gives_429_with_retry_after_and_passes(tmp_path):
    with Server(tmp_path, stream.CONFIG) as server:
        with ExitStack() as uploads:
            # Uploads that stall one byte short of their end fill the room for bodies exactly.
            size = MAX_BYTES_IN_FLIGHT // 8

            def stall():
                upload = uploads.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
                head = f"POST /v1/models/m/labels HTTP/1.1\r\nContent-Length: {size + 1}\r\n\r\n"
                with suppress(ConnectionError):
                    upload.sendall(head.encode() + bytes(size))

            for _ in range(8):
                stall()
            # A probe's own bytes may crowd out the end of an upload, so another takes its place.
            wait_for(lambda: server.post("m", "labels", []).status == 429 or stall(), "overload", pause=0.5)
            assert server.post("m", "labels", []).headers["Retry-After"] == "1"
            assert server.get("/healthz").status == 200
        wait_for(lambda: server.post("m", "labels", []).status == 200, "room")


def test_a_backup_under_load_restores_whole(tmp_path):
    acknowledged, stop = [], threading.Event()

    def send():
        for number in range(20_000):
            if stop.wait(0.005):
                return
            assert stream.post(server, number).status == 200
            acknowledged.append(number)

    with Server(tmp_path / "live", stream.CONFIG, token="secret") as server:
        # A stop leaves a checkpoint, so that the backup has both that and a journal.
        assert {stream.post(server, number).status for number in range(6)} == {200}
        server.stop()
        server.start()
        (sender := threading.Thread(target=send)).start()
        try:
            before = wait_for(lambda: len(acknowledged) > 30 and len(acknowledged), "some batches")
            arguments = ["backup", tmp_path / "copy", "--url", server.url]
            assert run_command(*arguments, SCOREWATCH_TOKEN="secret").returncode == 0
        finally:
            stop.set()
            sender.join()
        assert "not an empty folder" in run_command(*arguments, SCOREWATCH_TOKEN="secret").stderr
        wait_for(lambda: not list(server.data_dir.glob("backup*")), "the server to remove its copy")

    with Monitor(server.folder / "scorewatch.toml", tmp_path / "copy") as restored:
        found = stream.found(lambda model: restored.report(model).to_dict())
        batches = sum(predictions + labelled for predictions, labelled, _ in found.values()) // stream.SIZE
        assert before <= batches <= len(acknowledged)
        assert found == stream.expected(batches)
        with pytest.raises(InvalidEvent, match="have another prediction"):
            restored.log_prediction("binary", "0-0", score=0.1)
        assert restored.report("binary").counts["predictions"] == found["binary"][0]
