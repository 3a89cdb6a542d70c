"""A fault in one model's rows stays in that model, and what is deleted leaves nothing behind."""

import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from scorewatch import Client, Monitor, Overloaded, StorageError
from scorewatch.rows.table import open_table
from tests.rows.disk import files_of, files_with
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with
from tests.support.servers import Server, run_command, wait_for
from tests.support.services import DirectService

CONFIG, TOML = {"defaults": {"keep_rows": "30d"}}, '[defaults]\nkeep_rows = "30d"\n'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit and /proc")


def ids_of(monitor, model, **query):
    return sorted(row["id"] for row in monitor.rows(model, **query))


def change_a_number(path):
    before, after = (np.float64(own).tobytes() for own in (0.123456789, 0.987654321))
    assert before in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(before, after))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (change_a_number, "is damaged"),
    ],
)
@pytest.mark.thinned(3)
def test_a_damaged_file_stays_in_its_model_and_both_ways_out_work(tmp_path, damage, cause):
    clock = Clock()
    with Monitor(CONFIG, tmp_path, clock) as monitor:
        monitor.log_predictions("bad", ["old", "typo-1"], score=0.123456789, version=["v1", "typo"])
        monitor.rows("bad")
        (path,) = files_of("bad", tmp_path)
        sound = path.read_bytes()
        damage(path)
        clock.now += 2 * DAY
        monitor.log_predictions("bad", ["new", "gone", "typo-2"], score=0.5, version=["v1", "v1", "typo"])
        monitor.log_predictions("good", ["a", "b"], score=0.5)
        for call in (
            lambda: monitor.rows("bad"),
            lambda: monitor.export("bad", tmp_path / "bad.csv"),
            lambda: monitor.erase("bad", "gone"),
            lambda: monitor.delete_events("bad", version="typo"),
        ):
            with pytest.raises(StorageError, match=f"{path.name} {cause}.*model 'bad'.*from a backup"):
                call()
        assert ids_of(monitor, "bad", window="1d") == ["new"]
        # An erasure returns only after a checkpoint.
        assert (monitor.erase("good", "a"), ids_of(monitor, "good")) == (1, ["b"])
    path.write_bytes(sound)
    with Monitor(CONFIG, tmp_path, clock) as monitor:
        assert ids_of(monitor, "bad") == ["new", "old"]
        wait_for(lambda: not path.exists(), "the deleted version to leave the disk", 30)
        path = next(own for own in files_of("bad", tmp_path) if own.name in files_with("old", own.parent))
        damage(path)
        with pytest.raises(StorageError) as raised:
            monitor.rows("bad")
        path.with_name(re.search(r"an empty file (\S+) beside", str(raised.value))[1]).touch()
        assert ids_of(monitor, "bad") == ["new"]
    assert not list(tmp_path.glob(f"rows/{path.name}*"))


def test_a_backup_a_deletion_and_a_stop_go_on_beside_damaged_files(tmp_path):
    with Server(tmp_path / "first", TOML) as server, Client(server.url) as client:
        for model in ("good", "bad", "bad"):
            server.post(model, "predictions", {"id": len(client.models()), "score": 0.5})
            client.rows(model)
        missing, damaged = files_of("bad", server.data_dir)
        missing.unlink()
        damaged.write_bytes(b"PAR1")
        assert server.get("/v1/models/bad/rows").status == 503
        assert run_command("backup", tmp_path / "copy", "--url", server.url).returncode == 0
        server.post("bad", "predictions", {"id": "waiting", "score": 0.5})
        client.delete_model("bad")
        assert list(server.data_dir.glob("rows/*.parquet")) == files_of("good", server.data_dir)
        assert server.stop() == 0
        assert "checkpoint failed" not in server.log and "Traceback" not in server.log
    with Monitor(CONFIG, tmp_path / "copy") as monitor:
        assert ids_of(monitor, "good") == ["0"]
        with pytest.raises(StorageError, match="is missing"):
            monitor.rows("bad")


@on_linux
def test_a_rewrite_that_fails_serves_no_deleted_row_and_ends_after_a_kill(tmp_path):
    draw = np.random.default_rng(0)
    with Server(tmp_path, TOML) as server, Client(server.url) as client:
        features = {f"f{number}": draw.random(4_000) for number in range(40)}
        ids, versions = [*range(3_999), "secret"], ["v1"] * 3_999 + ["typo"]
        client.log_predictions("m", ids, score=0.5, version=versions, features=features)
        assert client.flush() and client.erase("m", "nothing") == 0
        (path,) = files_of("m", server.data_dir)
        limit = f"--fsize={path.stat().st_size * 3 // 4}"
        subprocess.run(["prlimit", "--pid", str(server.process.pid), limit], check=True)
        reply = server.request("DELETE", "/v1/models/m/events?version=typo")
        assert reply.status == 503 and "a file may still have their rows" in reply.json()["detail"]
        assert {own.name for own in path.parent.iterdir()} == {path.name, "index.json"}
        server.post("m", "predictions", {"id": "again", "score": 0.5, "version": "typo"})
        server.post("other", "predictions", {"id": "a", "score": 0.5})
        assert (ids_of(client, "m", version="typo"), ids_of(client, "other")) == (["again"], ["a"])
        server.kill()
        (path.parent / "scratch-0").mkdir()
        for name in ("predictions-0.parquet", "scratch-0/export", "index.json.new"):
            shutil.copy(path, path.parent / name)
        assert ids_of(Client(server.start().url), "m", version="typo") == ["again"]
        wait_for(lambda: not path.exists(), "the rewrite", 30)
        assert server.stop() == 0
        assert files_with("secret", server.data_dir) == []


def test_a_kill_between_a_deletion_and_its_index_brings_nothing_back(tmp_path):
    with Monitor(CONFIG, tmp_path / "live") as monitor:
        monitor.log_prediction("m", "secret", score=0.5)
        monitor.rows("m")
        shutil.copytree(tmp_path / "live" / "rows", tmp_path / "killed" / "rows")
        (deleted,) = files_of("m", tmp_path / "live")
        # No index can be saved, and so no checkpoint passes the deletion.
        (tmp_path / "live" / "rows" / "index.json.new").mkdir()
        monitor.delete_model("m")
        assert list(tmp_path.glob("live/rows/*.parquet")) == []
        monitor.log_prediction("m", "again", score=0.5)
        for path in tmp_path.glob("live/scorewatch.db*"):
            shutil.copy(path, tmp_path / "killed")
    with Monitor(CONFIG, tmp_path / "killed") as monitor:
        assert not (tmp_path / "killed" / "rows" / deleted.name).exists()
        assert ids_of(monitor, "m") == ["again"]


def test_rows_that_cannot_be_written_stop_only_their_own_models_events(tmp_path):
    features = dict.fromkeys("abcdefghij", np.zeros(100_000))
    with Monitor({"models": {"m": {"keep_rows": "1d"}}}, tmp_path) as monitor:
        (tmp_path / "rows").write_text("in the way")
        with pytest.raises(StorageError, match="model 'm' takes no events until its rows are written"):
            for part in range(40):
                monitor.log_predictions(
                    "m", np.arange(100_000) + 100_000 * part, score=0.5, features=features
                )
        monitor.log_prediction("other", 1, score=0.5)
        monitor.delete_model("m")
        monitor.log_prediction("m", "again", score=0.5)
        (tmp_path / "rows").unlink()
        assert ids_of(monitor, "m") == ["again"]


@pytest.mark.parametrize("end", ["hang up", "delete", "close"])
@pytest.mark.thinned(2)
def test_a_query_under_way_is_stopped(tmp_path, end):
    hung_up, has_begun = threading.Event(), threading.Event()

    def endless():
        store = service.kept_rows("m")
        with (
            store.job("m", hung_up) as job,
            open_table(store, job, lambda: service.snapshot("m"), 60) as table,
        ):
            has_begun.set()
            table.one_row("SELECT sum(hash(range)) FROM range(1e13::BIGINT)")

    with ThreadPoolExecutor() as pool, DirectService(CONFIG, tmp_path) as service:
        for model in ("m", "other"):
            service.log_predictions(model, ["a"], score=0.5)
        query = pool.submit(endless)
        assert has_begun.wait(60)
        assert service.erase_rows("other", ["a"]) == 1 and not query.done()
        {"hang up": hung_up.set, "delete": lambda: service.delete_model("m"), "close": service.close}[end]()
        assert len(list(tmp_path.glob("rows/*.parquet"))) == (end != "delete")
        assert isinstance(query.exception(30), Overloaded)


@on_linux
def test_exports_end_with_their_clients_and_hold_up_nothing(tmp_path):
    def ask(path):
        connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        return connection

    def open_exports():
        descriptors = Path(f"/proc/{server.process.pid}/fd").iterdir()
        return [path for path in descriptors if "scratch-" in str(path.resolve())]

    with Server(tmp_path, TOML) as server, Client(server.url) as client:
        features = {f"f{number}": "x" * 250 for number in range(10)}
        client.log_predictions("m", np.arange(10_000), score=0.5, features=features)
        assert client.flush()
        paths = ["/v1/models/m/export"] * 60 + [f"/v1/models/m/explain?window={n}h" for n in range(1, 5)]
        waiting = list(map(ask, paths))
        assert waiting[0].recv(12) == b"HTTP/1.1 200"
        assert server.scrape() and server.report("m")["counts"]["predictions"] == 10_000
        # They were answered ahead of the queue.
        waiting[50].setblocking(False)
        with pytest.raises(BlockingIOError):
            waiting[50].recv(1)
        for connection in waiting:
            connection.close()
        assert len(client.rows("m", limit=1)) == 1
        wait_for(lambda: not open_exports(), "the exports to be closed", 30)
        with ask(paths[0]) as stalled, stalled.makefile("rb") as reply:
            assert reply.read(12) == b"HTTP/1.1 200" and open_exports()
            assert client.erase("m", 9_999) == 1
            assert open_exports() == [] and len(reply.read()) < 25_000_000
        assert not list(server.data_dir.glob("rows/scratch-*")) and "Traceback" not in server.log


def test_rows_whose_index_is_lost_are_not_deleted(tmp_path):
    with monitor_with(data_dir=tmp_path, keep_rows="30d") as monitor:
        monitor.log_prediction("m", 1, score=0.5)
    (tmp_path / "rows" / "index.json").unlink()
    with pytest.raises(StorageError, match=r"index\.json is missing"):
        monitor_with(data_dir=tmp_path, keep_rows="30d")
    assert list(tmp_path.glob("rows/*.parquet"))
