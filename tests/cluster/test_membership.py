"""What the mock's own rebalances never do, and outages."""

import signal
import subprocess
import sys
import threading
import time

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from confluent_kafka import OFFSET_INVALID, Consumer, TopicPartition
from quixstreams.checkpointing import Checkpoint

from scorewatch.cluster import member as member_module
from scorewatch.cluster.clients import CheckedProducer, KafkaUnavailable, temporary_reader
from scorewatch.cluster.event_gaps import EventGaps
from scorewatch.cluster.event_router import EventRouter
from scorewatch.cluster.member import GroupMember
from scorewatch.cluster.routing import route
from scorewatch.cluster.settings import cluster_of
from scorewatch.cluster.shutdown import STOP_SIGNALS
from scorewatch.cluster.topics import topic_plans
from scorewatch.config import load_config
from scorewatch.intake.table import table_of
from tests.cluster.processes import SHARDS, WorkerProcess, create_on_mock, mock_brokers, topics_of
from tests.support.servers import environment, wait_for

CONFIG = load_config(None)


@pytest.fixture
def mock():
    with mock_brokers() as address_and_process:
        yield address_and_process


class Scene:
    """A member whose consumer joins no group. A script calls its callbacks, as librdkafka would."""

    def __init__(self, address, folder, monkeypatch, **client):
        config = load_config({"kafka": {"client": client}})
        self.cluster = create_on_mock(cluster_of(config, address, creates_topics=False))
        self.folder, self.monkeypatch, self.producer = folder, monkeypatch, CheckedProducer(self.cluster, 60)
        self.first_shard = [
            TopicPartition(topic, 0) for topic in (self.cluster.shards, self.cluster.changelog)
        ]
        self.owned, self.is_commit_due = {}, False
        monkeypatch.setattr(Checkpoint, "expired", lambda _: self.is_commit_due)

    def send(self, ids):
        table = table_of("predictions", {"id": ids, "score": 0.5})
        ((_, value),) = route("m", "predictions", table, CONFIG.model("m"), time.time(), 1).messages
        self.producer.send(self.cluster.shards, 0, value)
        self.producer.flush()

    def work_up_to(self, offset):
        while 0 not in self.owned or self.owned[0].shard.root.offset < offset:
            yield

    def counts(self):
        feed = self.owned[0].shard.snapshots()[0].feed.predictions
        return feed.stored, feed.duplicates

    def run(self, script):
        """The script is a generator, which goes on at each poll. At its end the member gets SIGTERM."""

        class ScriptedConsumer(Consumer):
            def subscribe(self, topics, **callbacks):
                self.steps = script(self, **callbacks)

            def poll(self, timeout=None):
                if next(self.steps, "ended"):
                    signal.raise_signal(signal.SIGTERM)
                return super().poll(0.05)

        self.monkeypatch.setattr("quixstreams.kafka.consumer.ConfluentConsumer", ScriptedConsumer)
        partitions = {plan.name: SHARDS for plan in topic_plans(self.cluster, SHARDS)}
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        try:
            GroupMember(CONFIG, self.cluster, partitions, self.folder, self.owned).run(threading.Event())
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


@pytest.mark.parametrize(("ending", "committed"), [("on_revoke", 1), ("on_lost", OFFSET_INVALID)])
def test_a_shard_that_is_taken_away_and_given_back_counts_each_event_once(
    mock, tmp_path, monkeypatch, ending, committed
):
    def script(consumer, on_assign, **endings):
        scene.send([1, 2, 3])
        on_assign(consumer, scene.first_shard)
        yield from scene.work_up_to(0)
        endings[ending](consumer, scene.first_shard)
        consumer.unassign()
        scene.is_commit_due = True
        yield
        assert consumer.committed(scene.first_shard[:1], 60)[0].offset == committed
        scene.send([4, 5])
        on_assign(consumer, scene.first_shard)
        yield from scene.work_up_to(1)

    monkeypatch.setattr(member_module, "TICK_SECONDS", 3600)
    scene = Scene(mock[0], tmp_path, monkeypatch)
    scene.run(script)
    assert scene.counts() == (5, 0)


def test_a_shard_reads_the_messages_that_were_committed_without_its_state(mock, tmp_path, monkeypatch):
    def script(consumer, on_assign, **_):
        for id in range(4):
            scene.send([id])
        consumer.commit(offsets=[TopicPartition(scene.cluster.shards, 0, 3)], asynchronous=False)
        on_assign(consumer, scene.first_shard)
        yield from scene.work_up_to(3)

    scene = Scene(mock[0], tmp_path, monkeypatch)
    scene.run(script)
    assert scene.counts() == (4, 0)


def test_with_no_broker_a_commit_fails_although_ticks_go_on(mock, tmp_path, monkeypatch):
    def script(consumer, on_assign, **_):
        on_assign(consumer, scene.first_shard)
        yield from scene.work_up_to(0)
        mock[1].kill()
        mock[1].wait()
        time.sleep(0.3)  # For some ticks to queue up.
        scene.is_commit_due = True
        yield

    monkeypatch.setattr(member_module, "TICK_SECONDS", 0.05)
    scene = Scene(mock[0], tmp_path, monkeypatch, **{"message.timeout.ms": 2000})
    with pytest.raises(KafkaUnavailable):
        scene.run(script)


def test_after_one_flush_has_failed_so_does_every_later_one(mock, monkeypatch):
    config = load_config({"kafka": {"client": {"message.timeout.ms": 500}}})
    cluster = cluster_of(config, mock[0], creates_topics=False)
    with temporary_reader(cluster) as reader:
        producer = CheckedProducer(cluster, 60)
        router = EventRouter(cluster, config, SHARDS, producer, EventGaps(reader, cluster.events))
        mock[1].kill()
        mock[1].wait()
        producer.send(cluster.shards, 0, b"")
        with pytest.raises(KafkaUnavailable):
            router.flush()
        # As Quix Streams ignores a failure in a rebalance, a later success would commit past lost events.
        monkeypatch.setattr(producer, "flush", lambda: None)
        with pytest.raises(KafkaUnavailable):
            router.flush()


def test_a_worker_that_is_stuck_on_the_brokers_stops_when_told(mock, tmp_path):
    # It signals itself once the brokers are gone and its main thread waits for them in the client's C code.
    code = """if True:
        import os, signal, sys, threading
        from scorewatch.cli.main import main
        from scorewatch.cluster import clients, shutdown

        def flush(self, flush=clients.CheckedProducer.flush):
            os.kill(int(os.environ["BROKER"]), signal.SIGSTOP)
            self.send("scorewatch.shards", 0, b"")
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
            flush(self)

        clients.CheckedProducer.flush, shutdown.STOP_SECONDS = flush, 0.1
        main()
    """
    create_on_mock(topics_of(mock[0], "scorewatch"))
    arguments = ["worker", "--kafka", mock[0], "--no-create-topics", "--data-dir", tmp_path]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        env=environment(BROKER=str(mock[1].pid)),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0
    assert "leaving without a last commit" in done.stderr


@pytest.mark.slow
def test_a_recovery_that_is_stuck_on_the_brokers_is_tried_again(mock, tmp_path):
    # The brokers freeze as the first recovery begins, and Quix Streams gives up after 2 s rather than 60.
    code = """if True:
        import os, signal
        from quixstreams.state.recovery import RecoveryManager
        from scorewatch.cli.main import main

        def do_recovery(self, do_recovery=RecoveryManager.do_recovery):
            RecoveryManager.do_recovery = do_recovery
            os.kill(BROKER_PID, signal.SIGSTOP)
            self.MAX_INVALID_OFFSET_ATTEMPTS = 1
            try:
                do_recovery(self)
            finally:
                os.kill(BROKER_PID, signal.SIGCONT)

        RecoveryManager.do_recovery = do_recovery
        main()
    """
    cluster = create_on_mock(topics_of(mock[0], "scorewatch"))
    producer = CheckedProducer(cluster, 60)
    producer.send(cluster.changelog, 0, b"x", key=b"k", headers={"__column_family__": "default"})
    producer.flush()
    (tmp_path / "config.toml").write_text(
        "kafka.client = { session.timeout.ms = 4000, heartbeat.interval.ms = 500 }"
    )
    command = [sys.executable, "-c", code.replace("BROKER_PID", str(mock[1].pid)), "worker"]
    command += ["--kafka", mock[0], "--no-create-topics", "--config", tmp_path / "config.toml"]
    worker = WorkerProcess(tmp_path / "worker", command, has_port=False)
    try:
        wait_for(worker.has_run_a_shard, "the second recovery")
    finally:
        worker.destroy()
    assert "joining the group again, after: Recovery stuck" in worker.log
    assert "Traceback" not in worker.log
