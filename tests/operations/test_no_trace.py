"""What is deleted is gone from the data folder, and the read token never sees an id."""

import lzma
import os
import random
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest

from scorewatch import Monitor
from tests.formats.write_store import CONFIG, KEPT, answers
from tests.support.clock import HOUR, Clock
from tests.support.servers import Server, wait_for

KEEP = '[defaults]\nkeep_rows = "30d"\n'


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize(("defaults", "seed"), [({}, 0), ({"keep_rows": "30d"}, 1)], ids=["counts", "rows"])
@pytest.mark.thinned(2)
def test_a_deleted_model_or_version_leaves_no_trace(tmp_path, defaults, seed):
    chance, clock, data = random.Random(seed), Clock(), tmp_path / "data"
    owners = [("gone", "v1"), ("mixed", "bad"), ("mixed", "good"), ("other", "v1")]
    counts = dict.fromkeys(owners, 0)
    for checkpoint in range(4):
        monitor = Monitor({"defaults": defaults}, data, clock)
        for _ in range(40):
            model, version = owner = chance.choice(owners)
            numbers = range(counts[owner], counts[owner] + int(10 ** chance.uniform(0, 3)))
            counts[owner] += len(numbers)
            texts = [f"{model}:{version}:{number}" for number in numbers]
            times = [clock.now - chance.randrange(20) * HOUR for _ in numbers]
            monitor.log_predictions(
                model, texts, score=0.5, version=version, timestamp=times, features={"mail": texts}
            )
        if checkpoint < 3:
            monitor.close()
    assert files_with(data, "gone:") and files_with(data, "mixed:bad:")
    with monitor:
        monitor.delete_model("gone")
        assert not files_with(data, "gone:")
        assert monitor.delete_events("mixed", version="bad") == counts["mixed", "bad"]
        assert not files_with(data, "mixed:bad:")
        shutil.copytree(data, tmp_path / "killed")
    with Monitor({"defaults": defaults}, tmp_path / "killed", clock) as monitor:
        for model, version in owners[2:]:
            assert monitor.report(model).counts["predictions"] == counts[model, version]


def test_a_scrub_that_a_kill_cut_short_is_finished_at_the_next_start(tmp_path):
    with Server(tmp_path, KEEP) as server:
        server.post("m", "predictions", {"id": "secret", "score": 0.5, "version": "bad"})
        server.post("m", "predictions", {"id": "public", "score": 0.5, "version": "good"})
        # Another program that reads the store keeps its log from being emptied.
        reader = sqlite3.connect(server.data_dir / "scorewatch.db")
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM checkpoint").fetchall()
        reply = server.request("DELETE", "/v1/models/m/events?version=bad")
        assert reply.status == 503
        assert "the store has traces" in reply.json()["detail"]
        server.kill()
        shutil.copytree(server.data_dir, tmp_path / "killed")
        reader.close()
    assert files_with(tmp_path / "killed", "secret")
    with Monitor(tmp_path / "scorewatch.toml", tmp_path / "killed") as monitor:
        assert not files_with(tmp_path / "killed", "secret")
        assert [row["id"] for row in monitor.rows("m")] == ["public"]


@pytest.mark.parametrize("version", [1, 2])
def test_what_an_earlier_release_deleted_is_gone_once_its_store_is_opened(tmp_path, version):
    (tmp_path / "scorewatch.db").write_bytes(lzma.decompress((KEPT / f"format-{version}.db.xz").read_bytes()))
    assert files_with(tmp_path, "typo")
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        assert not files_with(tmp_path, "typo")
        before = answers(monitor, ["fraud"])
        monitor.delete_model("animals")
        assert not files_with(tmp_path, "eel")
    with Monitor(CONFIG, tmp_path, Clock()) as monitor:
        assert answers(monitor, ["fraud"]) == before


def test_a_backup_whose_client_hangs_up_leaves_no_copy(tmp_path):
    def open_copies():
        links = Path(f"/proc/{server.process.pid}/fd").glob("*")
        return [link for link in links if "backup-" in os.path.realpath(link)]

    with Server(tmp_path, KEEP) as server:
        features = {f"f{name}": list(range(20_000)) for name in range(50)}
        ids = [f"user-{number}" for number in range(20_000)]
        server.post("m", "predictions", {"columns": {"id": ids, "score": 0.5, "features": features}})
        with socket.create_connection(("127.0.0.1", server.port), 60) as client:
            client.sendall(b"GET /v1/backup HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"
            assert server.post("m", "erase", {"ids": ["user-12345"]}).status == 200
            assert not files_with(server.data_dir, "user-12345")
        wait_for(lambda: not open_copies(), "the copy's room to be freed", 20)


def test_the_read_token_sees_no_id(tmp_path):
    with Server(tmp_path, KEEP, token="f" * 20, variables={"SCOREWATCH_READ_TOKEN": "r" * 20}) as server:
        for model, kind, body in [
            ("m", "predictions", {"columns": {"id": [f"alice{own}@x" for own in range(50)], "score": 0.5}}),
            ("m", "labels", {"columns": {"id": [f"ALICE{own}@x" for own in range(50)], "label": 1}}),
            ("m", "labels", [["alice@x", 1]] * 50),
            ("m", "predictions", [{"id": ["alice@x"], "score": 0.5}] * 50),
            ("keyed", "labels", [{"alice@x": 1}] * 50),
        ]:
            server.post(model, kind, body)
        server.token = "r" * 20
        assert {own["code"] for own in server.report("m")["warnings"]} == {
            "unmatched_labels",
            "refused_events",
        }
        for path in (
            "/v1/models/m/report",
            "/v1/models/keyed/report",
            "/v1/models",
            "/?model=m",
            "/",
            "/metrics",
        ):
            reply = server.get(path)
            assert reply.status == 200
            assert b"alice" not in reply.data.lower(), path
        assert "alice" not in server.log.lower()
