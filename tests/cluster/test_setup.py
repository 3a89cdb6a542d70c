"""Settings, topics, and what is said when Kafka or its client is not there."""

import logging
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from confluent_kafka import KafkaError, KafkaException, Producer
from quixstreams import Application

from scorewatch.cluster import topics
from scorewatch.cluster.clients import CheckedProducer
from scorewatch.cluster.event_router import read_event
from scorewatch.cluster.journal import Root
from scorewatch.cluster.member import GroupMember
from scorewatch.cluster.offset_checks import check_loaded
from scorewatch.cluster.service import ClusterService
from scorewatch.cluster.settings import cluster_of
from scorewatch.cluster.shard import Shard
from scorewatch.cluster.wire import MESSAGE_BYTES, Tick, packed
from scorewatch.config import load_config
from scorewatch.errors import ConfigError, StorageError
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from tests.cluster.in_memory import LoggedState, never_discard
from tests.cluster.processes import SHARDS, create_on_mock, mock_brokers
from tests.deploy.validators import check_compose, check_manifests
from tests.support.servers import environment, wait_for

ROOT = Path(__file__).parents[2]
SECRET = "hunter2-do-not-show"


def cluster_with(brokers="127.0.0.1:1", creates_topics=False, **kafka):
    return cluster_of(load_config({"kafka": kafka}), brokers, creates_topics=creates_topics)


@pytest.fixture(scope="module")
def mock():
    with mock_brokers() as address_and_process:
        yield address_and_process


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_without_the_extra_both_commands_say_how_to_install_it(command):
    code = "import sys; sys.modules['quixstreams'] = None; from scorewatch.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, command, "--kafka", "127.0.0.1:1"],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    assert "pip install '.[kafka]'" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("kafka", "words"),
    [
        ({"shard": 3}, "did you mean 'shards'"),
        ({"prefix": "no spaces"}, "prefix"),
        ({"stale_after": "soon"}, "stale_after"),
        ({"client": {"acks": 0}}, "sets the Kafka client's 'acks' itself"),
        ({"client": {"max.poll.interval.ms": "10m"}}, "as a whole number"),
        ({"client": {"sasl.password": [SECRET]}}, "sasl.password"),
        ({"client_from_env": {"sasl.password": SECRET}}, "is not set"),
        ({"client": {"security.protocol": "SASL_SSL", "sasl.password": SECRET}}, "Kerberos.*SCRAM-SHA-512"),
        ({"client": {"sasl.pasword": SECRET}}, 'No such configuration property: "sasl.pasword"'),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(kafka, words):
    with pytest.raises(ConfigError, match=words) as raised:
        topics.TopicFinder(cluster_with(**kafka), threading.Event())
    assert SECRET not in str(raised.value)


def test_a_negative_class_must_be_named_rather_than_learned():
    def check(**settings):
        cluster_of(load_config({"models": {"m": settings}}), "127.0.0.1:1", creates_topics=False)

    with pytest.raises(ConfigError, match=r"add classes = \[NEGATIVE, 'fraud'\]"):
        check(positive="fraud")
    check(positive="fraud", missing_label="ok")
    check(positive=0)


def test_client_settings_reach_every_client(monkeypatch, tmp_path):
    def recorded(self, *arguments, make=Application.__init__, **settings):
        make(self, *arguments, **settings)
        configs.append(self.config)

    configs = []
    monkeypatch.setattr(Application, "__init__", recorded)
    monkeypatch.setenv("PASSWORD", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cluster = cluster_with(
            f"127.0.0.1:{listener.getsockname()[1]}",
            client={"security": {"protocol": "SASL_SSL"}, "sasl.mechanism": "PLAIN", "sasl.username": "u"},
            client_from_env={"sasl.password": "PASSWORD"},
        )
        partitions = {plan.name: plan.partitions for plan in topics.topic_plans(cluster, 2)}
        member = GroupMember(load_config(None), cluster, partitions, tmp_path, {})
        listener.settimeout(60)
        with listener.accept()[0] as connection:
            assert connection.recv(2) == b"\x16\x03", "a TLS handshake"
        del member
    (quix,) = configs
    for settings in (quix.consumer_extra_config, quix.producer_extra_config):
        assert (settings["security.protocol"], settings["sasl.password"]) == ("SASL_SSL", SECRET)
    assert SECRET not in repr(cluster)


def test_a_missing_topic_is_waited_for_with_a_log_line_and_no_admin_call(mock, monkeypatch, caplog):
    monkeypatch.delattr(topics, "AdminClient")
    cluster = cluster_with(mock[0], prefix="late")
    stopping = threading.Event()
    with caplog.at_level(logging.WARNING), ThreadPoolExecutor() as pool:
        found = pool.submit(topics.TopicFinder(cluster, stopping).partition_counts, [])
        try:
            wait_for(lambda: "waiting for the topic late.shards" in caplog.text, "the log line")
            assert not found.done()
            Producer({"bootstrap.servers": mock[0]}).list_topics("late.shards", 60)
            assert found.result(90) == {"late.shards": SHARDS}
        finally:
            stopping.set()


def admin_that_answers(code, asked, at_first=()):
    """The mock has no admin calls."""
    codes = iter(at_first)

    class Admin:
        def __init__(self, settings):
            pass

        def create_topics(self, new_topics, request_timeout):
            asked.update({topic.topic: topic for topic in new_topics})
            answer = Future()
            answer.set_exception(KafkaException(KafkaError(next(codes, code))))
            return {topic.topic: answer for topic in new_topics}

    return Admin


def test_new_topics_follow_the_partitions_of_a_shards_topic_that_exists(mock, monkeypatch):
    asked, cluster = {}, create_on_mock(cluster_with(mock[0], creates_topics=True, shards=9, replication=3))
    monkeypatch.setattr(topics, "AdminClient", admin_that_answers(KafkaError.TOPIC_ALREADY_EXISTS, asked))
    topics.TopicFinder(cluster, threading.Event()).partition_counts([])
    assert (asked[cluster.shards].num_partitions, asked[cluster.changelog].num_partitions) == (9, SHARDS)
    assert {topic.replication_factor for topic in asked.values()} == {3}
    compacted = {name for name, topic in asked.items() if topic.config["cleanup.policy"] == "compact"}
    assert compacted == {cluster.changelog, cluster.counts, cluster.alarms}

    monkeypatch.setattr(topics, "AdminClient", admin_that_answers(KafkaError.POLICY_VIOLATION, {}))
    with pytest.raises(ConfigError, match="pass --no-create-topics"):
        topics.TopicFinder(cluster, threading.Event()).partition_counts([])


def test_topics_are_asked_for_again_after_a_change_of_controller(mock, monkeypatch):
    admin = admin_that_answers(KafkaError.TOPIC_ALREADY_EXISTS, {}, at_first=[KafkaError.NOT_CONTROLLER])
    monkeypatch.setattr(topics, "AdminClient", admin)
    cluster = create_on_mock(cluster_with(mock[0], creates_topics=True))
    assert topics.TopicFinder(cluster, threading.Event()).partition_counts([]) == {cluster.shards: SHARDS}


def test_nothing_is_answered_or_accepted_that_the_brokers_have_not_confirmed(mock):
    address, process = mock
    cluster = create_on_mock(cluster_with(address, prefix="outage", client={"message.timeout.ms": 2000}))
    batch = [Submission("m", "predictions", table_of("predictions", [{"id": 1, "score": 0.5}]))]

    def is_accepted():
        try:
            return service.ingest(batch)[0].rejected == []
        except StorageError:
            return False

    process.send_signal(signal.SIGSTOP)
    try:
        with closing(ClusterService(load_config(None), cluster, time.time)) as service:
            assert "waiting for the Kafka brokers" in service.why_not_ready()
            for ask in (service.snapshots, service.alarms, service.scrapes.collector().collect):
                with pytest.raises(StorageError, match="ask again"):
                    ask()
            assert not is_accepted()
            process.send_signal(signal.SIGCONT)
            wait_for(lambda: service.why_not_ready() is None and is_accepted(), "the brokers")
            process.send_signal(signal.SIGSTOP)
            # A signal takes a moment to reach every thread, and in that moment the mock could still reply.
            os.waitpid(process.pid, os.WUNTRACED)
            with pytest.raises(StorageError, match="send it again"):
                service.ingest(batch)
            process.send_signal(signal.SIGCONT)
            wait_for(is_accepted, "the brokers to be back")
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_shard_refuses_to_start_on_the_wrong_state(mock):
    cluster, config = create_on_mock(cluster_with(mock[0], prefix="guards")), load_config(None)
    producer = CheckedProducer(cluster, 60)
    for value in (b"a", b"b", b"c", b"d"):
        producer.send(cluster.shards, 0, value)
    producer.send(cluster.changelog, 1, packed(Root(SHARDS)), key=b"root/0")
    # Past what the mock keeps, so that the partition no longer starts at 0.
    for seed in range(7):
        producer.send(cluster.shards, 1, random.Random(seed).randbytes(MESSAGE_BYTES))
        producer.flush()
    ahead = Shard(LoggedState(), config, SHARDS)
    ahead.process([(9, packed(Tick(0)))], never_discard)

    with pytest.raises(StorageError, match="made anew"):
        check_loaded(cluster, 0, ahead.root)
    with pytest.raises(StorageError, match="lost or reset"):
        check_loaded(cluster, 1, Shard(LoggedState(), config, SHARDS).root)


def test_an_event_with_no_time_takes_that_of_its_message():
    assert read_event(b'{"model": "m", "id": 1, "label": 0}', 1_767_225_600_123) == (
        "m",
        "labels",
        {"id": 1, "label": 0, "timestamp": 1_767_225_600_123},
    )
    assert read_event(b'{"model": "m", "id": 1, "score": 0, "timestamp": 5}', 9)[2]["timestamp"] == 5


def test_the_manual_lists_every_topic_with_its_settings():
    rows = (ROOT / "docs/kafka.md").read_text(encoding="utf-8").splitlines()
    for plan in topics.topic_plans(cluster_with(), 12):
        row = next(row for row in rows if row.startswith(f"| `{plan.name}`"))
        assert all(f"`{name}={value}`" in row for name, value in plan.settings.items())


def test_the_compose_file_is_valid_and_its_settings_load():
    config = check_compose(ROOT / "deploy/kafka/compose.yaml", SCOREWATCH_TOKEN="t", GRAFANA_PASSWORD="p")
    assert config["services"]["worker"]["build"]["args"] == {"EXTRAS": "kafka"}
    # Kafka's defaults need three brokers, and a transactional producer would wait for them for ever.
    for name in ("REPLICATION_FACTOR", "MIN_ISR"):
        assert config["services"]["kafka"]["environment"][f"KAFKA_TRANSACTION_STATE_LOG_{name}"] == "1"
    for path in (ROOT / "deploy/kafka").rglob("scorewatch.toml"):
        cluster_of(load_config(path), "kafka:9092", creates_topics=True)


def test_the_manifests_are_valid():
    paths = [
        path for path in (ROOT / "deploy/kafka/kubernetes").glob("*.yaml") if path.stem != "kustomization"
    ]
    kinds = sorted(found["kind"] for found in check_manifests(paths))
    assert kinds == ["Deployment", "PodDisruptionBudget", "Service", "Service", "StatefulSet"]
