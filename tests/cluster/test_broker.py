"""What only a real broker can show. `make test` starts one where it finds Java and Maven."""

import json
import os
import re
import secrets
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from confluent_kafka.admin import AclBinding, NewTopic

from scorewatch import Monitor
from scorewatch.cluster.clients import CheckedProducer
from scorewatch.cluster.offset_checks import check_topics
from scorewatch.cluster.topics import TopicFinder, topic_plans
from scorewatch.cluster.wire import Tick, packed
from scorewatch.errors import ConfigError, StorageError
from tests.cluster.admin import Admin, results
from tests.cluster.broker import JAVA, PASSWORD, USER
from tests.cluster.checks import assert_same_report, force_checkpoints, post_all
from tests.cluster.hurried import forget_moved_shards_at_once
from tests.cluster.processes import (
    REAL_BROKERS,
    SHARDS,
    RunningCluster,
    WorkerProcess,
    delete_topics,
    topics_of,
)
from tests.cluster.traffic import log_all, traffic
from tests.cluster.write_topics import KEPT_MODELS
from tests.support.needs import missing
from tests.support.releases import FORMAT_1, command_of
from tests.support.servers import SCOREWATCH, values_of, wait_for

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(autouse=True)
def _needs_a_broker():
    if not REAL_BROKERS:
        missing("no Kafka broker is running: `make test` starts one, given Java 17 and Maven")


@contextmanager
def empty_prefix():
    topics = topics_of(REAL_BROKERS, f"test-{secrets.token_hex(4)}")
    try:
        yield topics
    finally:
        delete_topics(topics)


@contextmanager
def beside_a_monitor(folder, **options):
    with RunningCluster(folder, KEPT_MODELS, **options) as cluster, Monitor(cluster.config_file) as monitor:
        yield cluster, monitor, Admin(cluster.topics)


def send(cluster, monitor, seed, model="fraud"):
    batches = traffic(model, 300, time.time(), seed, days=0.5)
    post_all(cluster, model, batches)
    log_all(monitor, model, batches)


def shards_run_by(worker):
    return {int(shard) for shard in re.findall(r"running shard (\d+)", worker.log)}


def lost_messages(cluster):
    return sum(values_of(cluster.own_series(), "scorewatch_shard_lost_messages_total"))


def test_with_no_create_topics_a_broker_that_makes_them_on_demand_makes_none(tmp_path):
    with empty_prefix() as topics:
        (tmp_path / "config.toml").write_text(f'kafka.prefix = "{topics.prefix}"')
        command = [*SCOREWATCH, "worker", "--kafka", REAL_BROKERS, "--config", tmp_path / "config.toml"]
        worker, admin = (
            WorkerProcess(tmp_path / "worker", [*command, "--no-create-topics"], False),
            Admin(topics),
        )

        def made():
            return {name for name in admin.client.list_topics(timeout=60).topics if topics.prefix in name}

        try:
            wait_for(lambda: f"waiting for the topic {topics.shards}" in worker.log, "the log line")
            assert not made()
            # As a user might: every topic with the broker's defaults.
            results(admin.client.create_topics([NewTopic(plan.name, 1) for plan in topic_plans(topics, 1)]))
            assert worker.process.wait(120) == 1
        finally:
            worker.destroy()
        assert f"the topic {topics.changelog} has cleanup.policy=delete" in worker.log
        advised = dict(pair.split("=") for pair in worker.log.split("--add-config ")[1].strip().split(","))

        def check():
            TopicFinder(replace(topics, creates_topics=False), threading.Event()).partition_counts(
                [topics.counts]
            )

        admin.configure(topics.counts, {"cleanup.policy": "compact,delete"})
        with pytest.raises(ConfigError, match="delete the state"):
            check()
        admin.configure(topics.counts, advised)
        check()


@pytest.mark.ci
def test_counts_stay_exact_through_compaction_and_rebalances_and_a_renumbered_copy_is_refused(tmp_path):
    with beside_a_monitor(tmp_path, creates_topics=True) as (cluster, monitor, admin):
        topics = cluster.topics
        for plan in topic_plans(topics, SHARDS):
            assert plan.settings.items() <= admin.settings_of(plan.name).items()
            assert (
                len(admin.client.list_topics(plan.name, 60).topics[plan.name].partitions) == plan.partitions
            )
        admin.compact_eagerly(topics.changelog)
        admin.compact_eagerly(topics.counts)
        first = cluster.add_worker(prepare=forget_moved_shards_at_once)
        send(cluster, monitor, 0)
        force_checkpoints(cluster)
        send(cluster, monitor, 1)
        assert_same_report(cluster, monitor, "fraud")
        # A checkpoint has replaced 4,096 records of each shard.
        cluster.wait_for(lambda: len(admin.messages(topics.changelog)) < 4096, "compaction", pause=2)
        assert len(admin.messages(topics.counts)) < sum(map(len, admin.offsets(topics.counts).values()))
        admin.delete_before(topics.shards, admin.committed(topics.shards))

        # The newcomer has only the compacted changelog to go by.
        second = cluster.add_worker()
        send(cluster, monitor, 2)
        cluster.wait_for(lambda: len(shards_run_by(second)) == 2, "the second worker")
        moved = shards_run_by(second)
        cluster.wait_for(lambda: first.log.count("deleted the cache") == 2, "the moved shards' folders to go")
        kept = {int(path.parent.name) for path in first.data_dir.rglob("CURRENT")}
        assert kept == set(range(SHARDS)) - moved

        def client_ids():
            (group,) = results(admin.client.describe_consumer_groups([topics.group]))
            return {member.client_id for member in group.members}

        before = client_ids()
        cluster.stop(second)
        send(cluster, monitor, 3)
        cluster.restart(second)
        cluster.wait_for(lambda: len(shards_run_by(second)) == 2, "the restarted worker")
        assert (shards_run_by(second), client_ids(), len(before)) == (moved, before, 2)
        send(cluster, monitor, 4)
        cluster.server.kill()
        cluster.server.start()
        assert_same_report(cluster, monitor, "fraud")
        assert "joining the group again" not in first.log + second.log
        assert lost_messages(cluster) == 0

        for worker in (first, second):
            cluster.stop(worker)
        assert_a_copy_is_refused(admin)
        # The worker itself makes that check, before it joins the group.
        results(admin.client.delete_topics([topics.shards]))
        assert "made anew" in cluster.refusal_of(cluster.add_worker())


def produce_events(cluster, model, batches):
    events = [json.dumps({"model": model} | event) for _, own in batches for event in own]
    for number, event in enumerate(events):
        cluster.producer.produce(cluster.topics.events, event, partition=number % SHARDS)
    assert cluster.producer.flush(120) == 0
    return len(events)


@pytest.mark.slow
def test_what_retention_deletes_unread_is_counted_and_forgotten_offsets_can_be_reset(tmp_path):
    with beside_a_monitor(tmp_path) as (cluster, monitor, admin):
        topics, worker = cluster.topics, cluster.add_worker()
        early, unread, late = (traffic("fraud", 200, time.time(), seed, days=0.5) for seed in range(3))
        produce_events(cluster, "fraud", early)
        log_all(monitor, "fraud", early)
        assert_same_report(cluster, monitor, "fraud")
        cluster.stop(worker)

        lost = produce_events(cluster, "fraud", unread)
        post_all(cluster, "fraud", unread)
        committed = admin.committed(topics.shards)
        lost += sum(
            offsets.stop - committed[shard] for shard, offsets in admin.offsets(topics.shards).items()
        )
        admin.expire(topics.events)
        admin.expire(topics.shards)
        produce_events(cluster, "fraud", late)
        log_all(monitor, "fraud", late)
        cluster.restart(worker)

        def has_same_counts():
            return cluster.server.report("fraud")["counts"] == monitor.report("fraud").counts

        cluster.wait_for(lambda: has_same_counts() and lost_messages(cluster) == lost, "the loss to show")
        assert "Events may be missing" in cluster.server.report("fraud")["notes"][0]

        cluster.stop(worker)
        read_events = admin.committed(topics.events)
        results(admin.client.delete_consumer_groups([topics.group]))
        admin.commit(topics.events, read_events)
        send(cluster, monitor, 3)
        assert "reset its offsets" in cluster.refusal_of(cluster.add_worker())
        admin.commit(topics.shards, {shard: own.stop for shard, own in admin.offsets(topics.shards).items()})
        cluster.add_worker()
        cluster.wait_for(has_same_counts, "the events that the reset passed")
        assert lost_messages(cluster) == lost


@pytest.mark.ci
def test_a_user_with_the_documented_rights_counts_only_committed_transactions_over_tls_and_sasl(tmp_path):
    if not (listener := os.environ.get("SCOREWATCH_TEST_KAFKA_SECURE")):
        pytest.skip("it needs the broker of `make test` or `make broker`")
    prefix = f"test-{secrets.token_hex(4)}"
    topics = topics_of(REAL_BROKERS, prefix)
    rights = [("GROUP", topics.group, "READ")]
    rights += [
        ("TOPIC", name, use) for name in (f"{prefix}.", f"changelog__{prefix}.") for use in ("READ", "WRITE")
    ]
    acls = [
        AclBinding(kind, name, "PREFIXED", f"User:{USER}", "*", use, "ALLOW") for kind, name, use in rights
    ]
    results((admin := Admin(topics)).client.create_acls(acls))
    client = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": USER,
        "sasl.password": PASSWORD,
        "ssl.ca.location": os.environ["SCOREWATCH_TEST_KAFKA_CA"],
    }
    with beside_a_monitor(tmp_path, client=client, listener=listener, prefix=prefix) as (cluster, monitor, _):
        worker, lines = cluster.add_worker(), []
        for seed, ending in enumerate(["COMMIT", "ABORT", "COMMIT", "ABORT", "COMMIT"]):
            batches = traffic("fraud", 150, time.time(), seed, days=0.5)
            events = [json.dumps({"model": "fraud"} | event) for _, own in batches for event in own]
            lines += ["BEGIN", *events, ending]
            if ending == "COMMIT":
                log_all(monitor, "fraud", batches)
        source = Path(__file__).parent / "java" / "TransactionalProducer.java"
        subprocess.run(
            [*JAVA, source, REAL_BROKERS, topics.events],
            input="\n".join(lines),
            text=True,
            check=True,
            timeout=240,
        )
        assert sum(map(len, admin.offsets(topics.events).values())) > len(lines)
        send(cluster, monitor, 9)
        assert_same_report(cluster, monitor, "fraud")
        assert lost_messages(cluster) == 0
        assert f"could not check that {topics.changelog} is compacted" in worker.log
        assert PASSWORD not in worker.log + cluster.server.log


def assert_a_copy_is_refused(admin):
    """Of a cluster with no worker running, whose shards topic no longer starts at offset 0."""
    for names, witness in ((["shards", "changelog"], "changelog"), (["shards", "counts"], "counts")):
        with empty_prefix() as copy:
            partitions = TopicFinder(copy, threading.Event()).partition_counts([copy.changelog, copy.counts])
            admin.copy_to(copy, names)
            # Once as copied, and once grown past the state's offsets.
            for _ in range(2):
                with pytest.raises(StorageError, match=f"the state in {getattr(copy, witness)}.*MirrorMaker"):
                    check_topics(copy, partitions)
                producer = CheckedProducer(copy, 60)
                for shard in [*range(SHARDS)] * 10:
                    producer.send(copy.shards, shard, packed(Tick(time.time())))
                producer.flush()


@pytest.mark.slow
def test_format_1_is_taken_over_whole_and_a_renumbered_copy_of_either_format_is_refused(tmp_path):
    format_1_command = command_of(FORMAT_1, tmp_path)
    models = ("fraud", "images", "search")
    options = {"command": format_1_command, "creates_topics": True}
    with beside_a_monitor(tmp_path, **options) as (cluster, monitor, admin):
        old = cluster.add_worker()
        for model in models:
            send(cluster, monitor, 0, model)
        force_checkpoints(cluster, version=1)
        send(cluster, monitor, 1)
        cluster.wait_for(
            lambda: cluster.server.report("fraud")["counts"] == monitor.report("fraud").counts,
            "the old worker",
        )
        cluster.stop(old)
        assert {own.value()[3] for own in admin.messages(cluster.topics.counts) if own.value()} == {1}
        admin.delete_before(cluster.topics.shards, dict.fromkeys(range(SHARDS), 3))
        assert_a_copy_is_refused(admin)
        # The old server leaves these unread in the shards topic.
        send(cluster, monitor, 2, "images")
        assert cluster.server.stop() == 0

        cluster.server.command[: len(format_1_command)] = SCOREWATCH
        cluster.server.start()
        assert_same_report(cluster, monitor, "fraud")
        new = cluster.add_worker(command=SCOREWATCH)
        for model in models:
            # Labels for predictions that the old worker held.
            held = traffic(model, 300, time.time(), 0, days=0.5)
            label = next(events[0]["label"] for kind, events in held if kind == "labels")
            labels = [
                (
                    "labels",
                    [{"id": f"0-{at}", "label": label, "timestamp": time.time() - 60} for at in range(300)],
                )
            ]
            post_all(cluster, model, labels)
            log_all(monitor, model, labels)
        for model in models:
            assert_same_report(cluster, monitor, model)
        cluster.stop(new)
        assert_a_copy_is_refused(admin)
