"""What the mock's own rebalances never do, by calling Quix Streams as its consumer would; and outages."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from confluent_kafka import TopicPartition

from scorewatch.cluster import member as member_module
from scorewatch.cluster.clients import CheckedProducer, KafkaUnavailable
from scorewatch.cluster.member import GroupMember
from scorewatch.cluster.routing import route
from scorewatch.cluster.settings import cluster_of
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


def member_of(address, folder, client):
    cluster = cluster_of(load_config({"kafka": {"client": client}}), address, creates_topics=False)
    create_on_mock(cluster)
    partitions = {plan.name: SHARDS for plan in topic_plans(cluster, SHARDS)}
    return cluster, GroupMember(CONFIG, cluster, partitions, folder, {})


@pytest.mark.parametrize(("ending", "committed"), [("_on_revoke", 1), ("_on_lost", -1001)])
def test_a_shard_that_is_taken_away_and_given_back_counts_each_event_once(mock, tmp_path, ending, committed):
    cluster, member = member_of(mock[0], tmp_path, {"max.poll.interval.ms": 600_000})
    app, context, producer = member._app, member._context, CheckedProducer(cluster, 60)
    consumer, steps = context.consumer, app._dataframe_registry.compose_all()
    consumer._topics = app._topic_manager.all_topics
    own = [TopicPartition(topic, 0) for topic in (cluster.shards, cluster.changelog)]
    producer.client.list_topics(cluster.changelog, 60)

    def send(ids):
        table = table_of("predictions", {"id": ids, "score": 0.5})
        ((_, value),) = route("m", "predictions", table, CONFIG.model("m"), time.time(), 1).messages
        producer.send(cluster.shards, 0, value)
        producer.flush()

    def work_up_to(offset):
        def is_there():
            app._process_message(steps)
            return 0 in member._owned and member._owned[0].shard.root.offset == offset

        app._on_assign(None, own)
        if context.state_manager.recovery_required:
            context.state_manager.do_recovery()
        wait_for(is_there, "the messages", pause=0)

    with closing(consumer), context.state_manager:
        context.init_checkpoint()
        send([1, 2, 3])
        work_up_to(0)
        getattr(app, ending)(None, own)
        consumer.unassign()
        context.commit_checkpoint(force=True)
        assert consumer.committed(own[:1], 60)[0].offset == committed
        send([4, 5])
        work_up_to(1)
        context.commit_checkpoint(force=True)
    feed = member._owned[0].shard.snapshots()[0].feed.predictions
    assert (feed.stored, feed.duplicates) == (5, 0)


def test_with_no_broker_a_flush_fails_although_ticks_go_on_and_so_does_every_later_one(
    mock, tmp_path, monkeypatch
):
    monkeypatch.setattr(member_module, "_TICK_SECONDS", 0.05)
    cluster, member = member_of(mock[0], tmp_path, {"message.timeout.ms": 500})
    mock[1].kill()
    mock[1].wait()
    member._producer.send(cluster.shards, 0, b"")
    member.assigned = {0: None}
    with ThreadPoolExecutor() as pool:
        pool.submit(member._tick)
        try:
            assert isinstance(pool.submit(member._router.flush).exception(60), KafkaUnavailable)
        finally:
            member._leaving.set()
    # As Quix Streams ignores a failure in a rebalance, a later success would commit past lost events.
    monkeypatch.setattr(member._producer, "flush", lambda: None)
    with pytest.raises(KafkaUnavailable):
        member._router.flush()


def test_a_worker_that_is_stuck_on_the_brokers_stops_when_told(mock, tmp_path):
    # It signals itself once the brokers are gone and its main thread waits for them in the client's C code.
    code = """if True:
        import os, signal, sys, threading
        from scorewatch.cli.main import main
        from scorewatch.cluster import event_router, shutdown

        def flush(self, flush=event_router.EventRouter.flush):
            os.kill(int(os.environ["BROKER"]), signal.SIGSTOP)
            self._producer.send(self._topic, 0, b"")
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
            flush(self)

        event_router.EventRouter.flush, shutdown.STOP_SECONDS = flush, 0.1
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
