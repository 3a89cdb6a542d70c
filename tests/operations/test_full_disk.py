"""A server that was stopped on a full disk starts again. The disk is a small one in memory, of its own."""

import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from tests.faults import stream
from tests.operations import confined
from tests.support.servers import Server, values_of, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs unshare and prlimit")


@contextmanager
def on_a_small_disk(parent, config, megabytes=6):
    """Gives a server whose data folder is that disk, and the disk's path from here."""
    server = Server(parent, config)
    (folder := server.data_dir).mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no mount namespace")
        server.prepare = partial(confined.enter_mounts_of, holder.pid)
        with server:
            yield server, Path(f"/proc/{holder.pid}/root{folder}")


def fill(server):
    return next(number for number in range(2_000) if stream.post(server, number).status != 200)


@pytest.mark.parametrize(
    "end",
    [pytest.param(Server.stop, marks=pytest.mark.slow), pytest.param(Server.kill, marks=pytest.mark.ci)],
)
def test_it_starts_reports_scrapes_and_deletes(tmp_path, end):
    defaults = "[defaults]\n" + 'keep_rows = "30d"\n' * (end is Server.kill)
    with on_a_small_disk(tmp_path, defaults + stream.CONFIG, 8) as (server, disk):
        (disk / "other").write_bytes(bytes(2 * 2**20))
        stored = fill(server)
        end(server)
        with suppress(OSError), (disk / "other").open("ab", buffering=0) as other:
            while other.write(bytes(4096)):
                pass
        (tmp_path / "scorewatch.toml").write_text(f'{defaults}horizon = "9d"\n{stream.CONFIG}')
        server.start()
        expected = stream.expected(stored)
        assert stream.found(server.report) == expected
        assert values_of(server.scrape(), "scorewatch_model_info") == [1, 1, 1]
        assert server.request("DELETE", "/v1/models/ranking").status == 204
        # A part of a model leaves the disk only with a checkpoint, for which there is no room.
        reply = server.request("DELETE", "/v1/models/multiclass/events?version=default")
        assert reply.status == 503
        assert "are deleted from every report, but the store has traces" in reply.json()["detail"]
        expected |= {"ranking": [0, 0, 0], "multiclass": [0, 0, 0]}
        server.kill()
        assert stream.found(server.start().report) == expected
        (disk / "other").unlink()
        event = {"id": "new", "score": 0.5}
        wait_for(lambda: server.post("binary", "predictions", event).status == 200, "room for an event", 10)


@pytest.mark.parametrize(
    "config",
    ["", pytest.param('[defaults]\nkeep_rows = "30d"\n', marks=pytest.mark.slow)],
    ids=["counts", "rows"],
)
def test_deleting_a_model_gives_its_room_back(tmp_path, config):
    def post(model, number):
        ids = [f"{number}-{own}" for own in range(2_000)]
        features = {f"f{name}": list(range(2_000)) for name in range(20)}
        return server.post(
            model, "predictions", {"columns": {"id": ids, "score": 0.5, "features": features}}
        ).status

    with on_a_small_disk(tmp_path, config, 24) as (server, disk):
        assert post("small", 0) == 200
        next(number for number in range(500) if post("big", number) != 200)
        assert server.request("DELETE", "/v1/models/big").status == 204
        assert shutil.disk_usage(disk).free > 20e6
        assert [post("small", number) for number in range(1, 6)] == [200] * 5
        server.kill()
        assert [own["model"] for own in server.start().get("/v1/models").json()] == ["small"]
        assert server.report("small")["counts"]["predictions"] == 12_000


@pytest.mark.ci
def test_ids_that_cannot_move_to_a_full_disk_are_not_lost(tmp_path):
    config = stream.CONFIG + '[limits]\nmemory = "1kB"\ndisk = "1GB"\n'
    with on_a_small_disk(tmp_path, config) as (server, disk):
        (disk / "other").write_bytes(bytes(3 * 2**20))
        stored = fill(server)
        server.kill()
        with suppress(OSError), (disk / "other").open("ab", buffering=0) as other:
            while other.write(bytes(4096)):
                pass
        assert stream.found(server.start().report) == stream.expected(stored)
        (disk / "other").unlink()
        assert {stream.post(server, number).json()["duplicates"] for number in range(stored)} == {stream.SIZE}


@pytest.mark.ci
def test_settings_that_could_not_be_stored_at_the_start_are_stored_before_the_next_event(tmp_path):
    with Server(tmp_path, "[models.m]\nthreshold = 0.1\n") as server:
        server.post("m", "predictions", {"id": 1, "score": 0.5})
        server.kill()
        (tmp_path / "scorewatch.toml").write_text("[models.m]\nthreshold = 0.9\n")
        server.prepare = partial(confined.limit_file_size, 4096)
        server.start()
        assert "starting, but no event can be stored" in server.log
        assert server.post("m", "predictions", {"id": 2, "score": 0.5}).status == 503
        subprocess.run(["prlimit", "--pid", str(server.process.pid), "--fsize=unlimited"], check=True)
        assert server.post("m", "predictions", {"id": 2, "score": 0.5}).status == 200
        server.post("m", "labels", {"columns": {"id": [1, 2], "label": 1}})
        server.kill()
        server.prepare = None
        assert server.start().report("m")["confusion"] == {"tn": 0, "fp": 0, "fn": 1, "tp": 1}
