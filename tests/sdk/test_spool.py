"""Events that outlive an outage and the death of their process."""

import errno
import os
import shutil
import time
import zlib

import pytest

from scorewatch import Client, StorageError
from tests.sdk.helpers import fates, log_scores, start_script, until
from tests.sdk.proxy import answer, pass_on


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


def files(spool):
    return sorted(spool.glob("*/*.events"))


def on_disk(spool):
    return sum(path.read_bytes().count(b'"id"') for path in files(spool))


def leave_behind(connect, down, spool, model, batches=3):
    """A closed client's spool: one file, with ten predictions a line."""
    client = connect(down.url, spool_dir=spool, batch_size=10)
    log_scores(client, model, range(10 * batches))
    client.close()
    assert fates(client) == (0, 0, 0, 10 * batches)
    (path,) = files(spool)
    return path


def test_a_healthy_run_leaves_nothing(connect, spool, model, real):
    with connect(spool_dir=spool) as client:
        log_scores(client, model, range(100))
        client.log_labels(model, range(1000), 1)
    assert fates(client) == (1100, 0, 0, 0)
    assert real.report(model)["counts"]["labelled"] == 100
    assert not list(spool.iterdir())


def test_an_outage_longer_than_the_queue(connect, down, spool, model, real):
    client = connect(down.url, spool_dir=spool, max_queue=200)
    now = time.time()
    client.log_predictions(model, range(1000), score=0.9)
    for label in (1, 0, 1):
        client.log_labels(model, range(1000), label, timestamp=now)
    assert fates(client) == (0, 0, 0, 4000)
    down.listen()
    assert client.flush()
    assert real.report(model)["confusion"]["tp"] == 1000


def test_small_batches_are_merged_on_their_way_out(connect, down, proxy, spool, model):
    leave_behind(connect, down, spool, model, batches=20)
    client = connect(spool_dir=spool)
    assert client.flush()
    assert [len(request.json) for request in proxy.requests] == [200]


def test_the_next_client_delivers_without_being_asked(connect, down, spool, model, real, caplog):
    leave_behind(connect, down, spool, model)
    assert "30 events left in the spool" in caplog.text
    with connect(spool_dir=spool) as client:
        until(lambda: client.stats.sent == 30)
    assert real.predictions(model) == 30
    assert not list(spool.iterdir())


def test_what_was_delivered_is_not_sent_again(connect, proxy, spool, model):
    proxy.rule = answer(503)
    first = connect(spool_dir=spool, batch_size=10)
    log_scores(first, model, range(30))
    until(lambda: on_disk(spool) == 30)
    proxy.script.append(pass_on)
    until(lambda: first.stats.sent == 10)
    first.close()
    proxy.rule = pass_on
    second = connect(spool_dir=spool)
    assert second.flush()
    assert second.stats.sent == 20


def test_a_living_clients_events_are_left_to_it(connect, down, spool, model):
    first = connect(down.url, spool_dir=spool, batch_size=10)
    log_scores(first, model, range(10))
    until(lambda: on_disk(spool) == 10)
    second = connect(spool_dir=spool)
    assert second.flush()
    assert fates(second) == (0, 0, 0, 0)
    first.close()
    assert second.flush()
    assert second.stats.sent == 10


def test_sigkill_of_forked_workers_while_their_requests_hang(tmp_path, connect, proxy, spool, model, real):
    proxy.rule = proxy.stall
    source = """
        import os, sys, time
        from scorewatch import Client

        client = Client(spool_dir=sys.argv[1], flush_interval=0.01, timeout=600)
        client.log_prediction(sys.argv[2], "before the fork", score=0.5)
        os.fork(), os.fork()
        for id in range(100):
            client.log_prediction(sys.argv[2], f"{os.getpid()}-{id}", score=0.5)
            time.sleep(0.001)
        time.sleep(120)
    """
    with start_script(tmp_path, source, proxy.url, spool, model, start_new_session=True) as process:
        try:
            until(lambda: on_disk(spool) == 401)
        finally:
            os.killpg(process.pid, 9)
        process.communicate()
    heirs = [connect(real.url, spool_dir=spool) for _ in range(3)]
    until(lambda: all([heir.flush() for heir in heirs]) and not files(spool))  # noqa: C419
    for heir in heirs:
        heir.close()
    assert sum(heir.stats.sent for heir in heirs) == real.predictions(model) == 401
    assert not list(spool.iterdir())


def cut(data):
    return data[:-40]


def flip(data):
    lines = data.split(b"\n")
    lines[2] = lines[2].replace(b"0.9", b"0.1", 1)
    return b"\n".join(lines)


@pytest.mark.parametrize(
    ("damage", "sent", "dropped"),
    [
        (cut, 20, 10),
        (flip, 20, 10),
        (lambda data: data + b"\0" * 4096, 30, 0),
        (lambda data: data + b"+1f", 30, 0),
    ],
)
def test_damage_costs_only_its_own_line(connect, down, spool, model, real, caplog, damage, sent, dropped):
    path = leave_behind(connect, down, spool, model)
    path.write_bytes(damage(path.read_bytes()))
    with connect(spool_dir=spool) as client:
        assert client.flush() == (not dropped)
        until(lambda: not files(spool))
    assert fates(client) == (sent, 0, dropped, 0)
    assert (real.predictions(model), real.drops(model)) == (sent, dropped)
    assert ("damaged" if dropped else "unreadable") in caplog.text
    assert not list(spool.iterdir())


@pytest.mark.parametrize(("damage", "dropped"), [(lambda data: b"", 0), (lambda data: b"\xff" + data, 30)])
def test_a_file_with_no_heading(connect, down, spool, model, damage, dropped):
    path = leave_behind(connect, down, spool, model)
    path.write_bytes(damage(path.read_bytes()))
    with connect(spool_dir=spool) as client:
        client.flush()
    assert fates(client) == (0, 0, dropped, 0)
    assert not list(spool.iterdir())


def test_a_spool_removed_while_in_use(connect, down, spool, model, real):
    client = connect(down.url, spool_dir=spool, batch_size=10)
    log_scores(client, model, range(30))
    until(lambda: on_disk(spool) == 30 and not client.flush(timeout=0.05))
    shutil.rmtree(spool)
    log_scores(client, model, range(30, 40))
    until(lambda: on_disk(spool) == 10)
    down.listen()
    client.flush()
    sent, _, dropped, pending = fates(client)
    assert (sent + dropped, pending) == (40, 0)
    assert dropped >= 20
    assert real.predictions(model) == sent


def test_a_shared_spool_is_bounded_and_its_losses_reach_the_server(connect, down, spool, model, real):
    bound, dropped = 20_000, 0
    writers = [connect(down.url, spool_dir=spool, spool_max_bytes=bound, batch_size=10) for _ in range(2)]
    for name, writer in enumerate(writers):
        log_scores(writer, model, (f"{name}-{id}" for id in range(500)))
    for writer in writers:
        writer.close()
        dropped += writer.stats.dropped
    # Each writer may add a 32nd of the bound and a batch before it sees what the other wrote.
    assert bound * 0.9 < sum(path.stat().st_size for path in files(spool)) < bound + 2 * (700 + bound / 32)
    with connect(spool_dir=spool) as heir:
        assert heir.flush()
    assert (real.predictions(model), real.drops(model)) == (1000 - dropped, dropped)
    assert not list(spool.iterdir())


def test_past_a_full_spool_events_wait_in_memory_in_order(connect, down, spool, model, real):
    client = connect(down.url, spool_dir=spool, spool_max_bytes=4000, batch_size=20, flush_interval=0.02)
    now = time.time()
    for label in (0, 0, 1):
        client.log_labels(model, range(60), label, timestamp=now)
    log_scores(client, model, range(60))
    until(lambda: files(spool))
    down.listen()
    assert client.flush()
    assert real.report(model)["confusion"]["tp"] == 60


def test_a_full_disk_does_not_stop_delivery(connect, spool, model, real, monkeypatch, caplog):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    with connect(spool_dir=spool) as client:
        log_scores(client, model, range(30))
        assert client.flush()
    assert real.predictions(model) == 30
    assert "No space left" in caplog.text
    assert not list(spool.iterdir())


def test_format_1_stays_readable(connect, spool, model, real):
    def line(state, events, body):
        rest = b"%d %b\n" % (events, body)
        return b"%b%08x %b" % (state, zlib.crc32(rest), rest)

    folder = spool / f"v1-{os.urandom(16).hex()}"
    folder.mkdir(parents=True)
    (folder / "dropped.json").write_text(f'{{"{model}": 7}}')
    (folder / "000000000000.events").write_bytes(
        b'{"model":"%b","kind":"predictions"}\n' % model.encode()
        + line(b"-", 1, b'[{"id":"delivered","score":0.5}]')
        + line(b"+", 1, b'[{"id":"a","score":0.5}]')
        + line(b"+", 2, b'{"columns":{"id":["b","c"],"score":0.5}}')
    )
    assert connect(spool_dir=spool).flush()
    assert (real.predictions(model), real.drops(model)) == (3, 7)


def test_newer_formats_and_other_files_are_left_alone(connect, spool, caplog):
    paths = [spool / f"v2-{'0' * 32}" / "0.events", spool / "notes" / "0.events"]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text("kept")
    with connect(spool_dir=spool) as client:
        assert client.flush()
    assert [path.read_text() for path in paths] == ["kept", "kept"]
    assert "upgrade scorewatch" in caplog.text


def test_an_unusable_folder_is_refused_at_once(tmp_path, down):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="spool_dir"):
        Client(down.url, spool_dir=tmp_path / "file" / "spool")
