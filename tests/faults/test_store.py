"""Stores that are damaged, too new or locked, writes that fail, and a clock that steps back."""

import random
import shutil
import sqlite3
import threading
from contextlib import closing
from functools import partial

import pytest

from scorewatch import StorageError
from scorewatch import monitor as monitor_module
from scorewatch.counts.buckets import Bucket
from scorewatch.engine.join import Join
from scorewatch.service.local import LocalService
from scorewatch.storage.journal import SqliteJournal
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with
from tests.support.servers import run_command


def log_some(monitor, start, count=2_000):
    ids = range(start, start + count)
    monitor.log_predictions("m", ids, score=[id % 100 / 100 for id in ids])
    monitor.log_labels("m", ids, [id % 3 == 0 for id in ids])


@pytest.fixture
def store(tmp_path):
    """A store file with a checkpoint and a journal after it, and the report that it holds."""
    with monitor_with(data_dir=tmp_path / "live") as monitor:
        log_some(monitor, 0)
    with monitor_with(data_dir=tmp_path / "live") as monitor:
        log_some(monitor, 2_000)
        shutil.copytree(tmp_path / "live", tmp_path / "data")
        report = monitor.report("m")
    change(tmp_path / "data" / "scorewatch.db", "PRAGMA wal_checkpoint")
    return tmp_path / "data" / "scorewatch.db", report


def change(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-40_000]),
    "not a database": lambda path: path.write_bytes(b"id,score\n" * 5_000),
    "another program's": lambda path: change(path, "PRAGMA application_id = 7"),
    "a record changed": lambda path: change(path, "UPDATE journal SET record = zeroblob(9)"),
    "a record gone": lambda path: change(
        path, "DELETE FROM journal WHERE position = (SELECT min(position) FROM journal)"
    ),
    "a part gone": lambda path: change(path, "DELETE FROM parts WHERE id = (SELECT max(id) FROM parts)"),
    "the checkpoint gone": lambda path: change(path, "DELETE FROM checkpoint"),
    "a table gone": lambda path: change(path, "DROP TABLE parts"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_refused_and_left_untouched(store, damage):
    path, _ = store
    DAMAGE[damage](path)
    before = contents(path.parent)
    with pytest.raises(StorageError, match=r"is damaged .* Restore a backup"):
        monitor_with(data_dir=path.parent)
    assert contents(path.parent) == before


def test_a_store_that_lost_its_only_checkpoint_is_not_taken_for_a_new_one(tmp_path):
    with monitor_with(data_dir=tmp_path) as monitor:
        log_some(monitor, 0)
    change(tmp_path / "scorewatch.db", "DELETE FROM checkpoint")
    with pytest.raises(StorageError, match="is damaged"):
        monitor_with(data_dir=tmp_path)


def test_a_flipped_bit_is_refused_or_harmless(store):
    path, report = store
    sound, chance, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(60):
        flipped = bytearray(sound)
        flipped[chance.randrange(len(sound))] ^= 1 << chance.randrange(8)
        path.write_bytes(flipped)
        try:
            with monitor_with(data_dir=path.parent) as monitor:
                assert monitor.report("m") == report
        except StorageError:
            refused += 1
    assert refused > 10


def test_a_newer_format_is_refused_in_one_line_and_left_untouched(store):
    path, _ = store
    change(path, "PRAGMA user_version = 999")
    before = contents(path.parent)
    result = run_command("serve", "--port", 0, "--data-dir", path.parent)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "has format 999" in result.stderr
    assert "Upgrade scorewatch" in result.stderr
    assert contents(path.parent) == before


def test_a_folder_is_locked_until_it_is_closed(tmp_path):
    with monitor_with(data_dir=tmp_path) as first, pytest.raises(StorageError, match="in use"):
        monitor_with(data_dir=tmp_path)
    with pytest.raises(StorageError, match="closed"):
        first.log_prediction("m", 1, score=0.5)
    monitor_with(data_dir=tmp_path).close()


def fail_once(monkeypatch, owner, method, error, after_calls=0):
    real, calls = getattr(owner, method), []

    def failing(*arguments):
        calls.append(1)
        if len(calls) == after_calls + 1:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, method, failing)
    return calls


def test_the_changes_of_a_checkpoint_that_failed_are_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor_module, "LocalService", partial(LocalService, checkpoint_bytes=500_000))
    saves = fail_once(monkeypatch, SqliteJournal, "save", StorageError("no room"))
    with monitor_with(data_dir=tmp_path) as monitor:
        log_some(monitor, 0, 70_000)
        for thread in threading.enumerate():
            if thread.name == "scorewatch-checkpoint":
                thread.join()
        log_some(monitor, 70_000, 10)
        report = monitor.report("m")
    assert len(saves) > 1
    with monitor_with(data_dir=tmp_path) as monitor:
        log_some(monitor, 0, 70_010)
        assert monitor.report("m") == report


def test_a_batch_that_runs_out_of_memory_half_way_leaves_no_trace(tmp_path, monkeypatch):
    fail_once(monkeypatch, Join, "add_predictions", MemoryError, after_calls=1)
    with monitor_with(data_dir=tmp_path) as monitor:
        log_some(monitor, 0)
        with pytest.raises(MemoryError):
            log_some(monitor, 2_000)
        assert monitor.report("m").counts["predictions"] == 2_000
        log_some(monitor, 2_000)
    with monitor_with(data_dir=tmp_path) as monitor:
        assert monitor.report("m").counts["labelled"] == 4_000


@pytest.mark.parametrize(
    "place", [(Bucket, "plus"), (threading.Thread, "start")], ids=["count", "checkpoint"]
)
def test_ctrl_c_loses_nothing_that_was_stored(tmp_path, monkeypatch, place):
    with monitor_with(data_dir=tmp_path) as monitor:
        monitor.log_prediction("m", "mistake", score=0.5, version="old")
        log_some(monitor, 0)
        fail_once(monkeypatch, *place, KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            monitor.delete_events("m", version="old")
        log_some(monitor, 2_000)
    with monitor_with(data_dir=tmp_path) as monitor:
        assert monitor.report("m").counts["labelled"] == 4_000


def test_with_no_folder_a_count_that_was_cut_off_gives_no_number(monkeypatch):
    log_some(monitor := monitor_with(), 0)
    fail_once(monkeypatch, Bucket, "plus", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        monitor.report("m")
    with pytest.raises(StorageError, match="cut off half way"):
        monitor.report("m")


@pytest.mark.parametrize("step", [5, HOUR / 2, 3 * HOUR, 2 * DAY])
@pytest.mark.parametrize("restarts", [False, True])
def test_the_clock_steps_back(tmp_path, step, restarts, caplog):
    monitor = monitor_with(clock := Clock(), tmp_path)
    log_some(monitor, 0, 30)
    monitor.log_prediction("m", "a", score=0.9, segments={"case": "corrected"})
    monitor.log_label("m", "a", 0)
    clock.now -= step
    if restarts:
        monitor.close()
        monitor = monitor_with(clock, tmp_path)
    log_some(monitor, 0, 60)
    monitor.log_label("m", "a", 1)
    # A short step is waited out. A long one is followed, with a warning of what that means.
    is_corrected = monitor.report("m", segments={"case": "corrected"}).confusion["tp"] == 1
    assert (is_corrected, "the clock went back" in caplog.text) == (step <= HOUR, step > HOUR)
    clock.now += step + HOUR
    assert monitor.report("m").counts["labelled"] == monitor.report("m").counts["predictions"] == 61
    monitor.close()
