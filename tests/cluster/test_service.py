"""The server's side on a mock broker, with counts from shards in this process, on a test's clock."""

import secrets
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry, generate_latest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from scorewatch.cluster.clients import CheckedProducer, read_partition
from scorewatch.cluster.service import ClusterService
from scorewatch.cluster.settings import cluster_of
from scorewatch.cluster.wire import FORMAT_VERSION, ShardMessage, packed, unpacked
from scorewatch.config import load_config
from scorewatch.engine.records import ClientDrops
from scorewatch.intake.table import table_of
from scorewatch.service.base import Submission
from tests.cluster.in_memory import MemoryCluster
from tests.cluster.processes import SHARDS, create_on_mock, mock_brokers
from tests.support.clock import HOUR, Clock
from tests.support.servers import samples_of, values_of, wait_for

RULE = {"name": "right", "metric": "accuracy", "below": 0.9}
CONFIG = {
    "models": {"m": {"alarms": {"stall_after": "10m", "recall_floor": 0.9, "rules": [RULE]}}},
    "limits": {"models": 1, "held_events": 150, "disk": "1MB"},
}


@pytest.fixture(scope="module")
def brokers():
    with mock_brokers() as (address, _):
        yield address


class Rig:
    def __init__(self, brokers):
        self.config = config = load_config(CONFIG | {"kafka": {"prefix": secrets.token_hex(4)}})
        self.clock, self.topics = Clock(), create_on_mock(cluster_of(config, brokers, creates_topics=False))
        self.shards, self.producer = (
            MemoryCluster(CONFIG, self.clock, SHARDS),
            CheckedProducer(self.topics, 60),
        )
        self.service = ClusterService(config, self.topics, self.clock)

    def add(self, ids):
        self.shards.send("m", "predictions", {"id": ids, "score": [number % 2 for number in ids]})
        self.shards.send("m", "labels", {"id": ids, "label": 1})

    def publish(self, shards=range(SHARDS)):
        """The heads of the other shards are held back."""
        self.clock.now += 1
        self.shards.work()
        held_back = {str(shard).encode() for shard in range(SHARDS) if shard not in shards}
        while self.shards.counts:
            key, value = self.shards.counts.pop(0)
            if key not in held_back:
                self.producer.send(self.topics.counts, 0, value, key=key)
        self.producer.flush()
        wait_for(
            lambda: (
                not self.service.why_not_ready() and self.series("shard_age_seconds").count(0) == len(shards)
            ),
            "the counts",
            pause=0.2,
        )

    def series(self, name):
        registry = CollectorRegistry()
        registry.register(self.service.scrapes.collector())
        return values_of(samples_of(generate_latest(registry).decode()), f"scorewatch_{name}")

    def alarm_kinds(self):
        return {alarm.kind for alarm in self.service.alarms()}

    def ingest(self, model, drops=()):
        table = table_of("predictions", [{"id": "x", "score": 0.5}])
        return self.service.ingest([Submission(model, "predictions", table)], drops)[0]

    def close(self):
        self.service.close()


@pytest.fixture
def rig(brokers):
    with closing(Rig(brokers)) as made:
        yield made


def test_no_counter_is_exported_as_the_sum_of_only_some_shards(rig):
    rig.add(list(range(400)))
    rig.publish(shards=[0, 1, 3])
    assert rig.service.snapshot("m").notes[0].startswith("The counts are incomplete: shard 2 of 4 missing")
    assert (rig.series("shard_up"), rig.series("predictions_total")) == ([1, 1, 0, 1], [])
    rig.publish()
    assert (rig.service.snapshot("m").notes, rig.series("predictions_total")) == ((), [400])


def test_alarms_neither_start_nor_end_while_a_shard_is_stale(rig):
    rig.add(list(range(400)))
    rig.publish()
    assert rig.alarm_kinds() == {"recall_floor", "rule"}
    rig.clock.now += HOUR
    rig.publish(shards=[1, 2, 3])
    assert "shard 0 of 4 stale" in rig.service.snapshot("m").notes[0]
    assert rig.alarm_kinds() == {"recall_floor", "rule"}
    assert (rig.series("shard_up"), rig.series("predictions_total")) == ([0, 1, 1, 1], [400])
    rig.publish()
    assert "predictions_stalled" in rig.alarm_kinds()


def test_every_server_gives_an_alarm_the_same_id(rig):
    rig.add(list(range(400)))
    rig.publish()
    with closing(ClusterService(rig.config, rig.topics, rig.clock)) as other:
        wait_for(lambda: not other.why_not_ready(), "the second server")
        first, second = ([alarm.id for alarm in own.alarms()] for own in (rig.service, other))
    assert first == second and len(set(filter(None, first))) == 2


def test_a_fall_that_outlasts_its_version_is_one_alarm_on_every_server(rig):
    def serve(version, tenths_caught):
        rig.clock.now += HOUR
        ids, scores = (
            [f"{version}-{n}" for n in range(400)],
            [float(n % 10 < tenths_caught) for n in range(400)],
        )
        rig.shards.send("m", "predictions", {"id": ids, "score": scores, "version": version})
        rig.shards.send("m", "labels", {"id": ids, "label": 1})
        rig.publish()
        return [alarm for alarm in rig.service.alarms() if alarm.kind == "recall_drop"]

    assert serve("v1", 9) == []
    (first,) = serve("v2", 5)
    rig.service.actions.acknowledge("m", None, None, None, None, first.id)
    serve("v3", 5)
    with closing(ClusterService(rig.config, rig.topics, rig.clock)) as other:
        wait_for(lambda: not other.why_not_ready(), "the second server")
        (alarm,) = [own for own in other.alarms() if own.kind == "recall_drop"]
    assert (first.version, alarm.version, alarm.first_version) == ("v2", None, "v2")
    assert (alarm.id, alarm.since, alarm.acknowledged) == (first.id, first.since, True)


def test_the_limit_on_models_is_told_to_the_sender_and_that_on_disk_to_prometheus(rig):
    rig.add(list(range(400)))
    rig.publish()
    assert rig.ingest("m").rejected == []
    assert "limits.models" in rig.ingest("another").rejected[0]["reason"]
    rig.add(list(range(400, 800)))
    rig.publish()
    assert rig.ingest("m").rejected == []
    assert 0 < rig.series("held_limit_used_ratio")[0] < 1


def test_a_clients_drops_are_forwarded_when_they_are_news(rig):
    rig.publish()
    for total in (0, 5, 5, 7):
        rig.ingest("m", [ClientDrops("m", "client", total)])
    messages = [
        own for shard in range(SHARDS) for own in read_partition(rig.topics, rig.topics.shards, shard, 0)
    ]
    orders = [unpacked(message.value(), ShardMessage) for message in messages]
    assert [order.total for order in orders if isinstance(order, ClientDrops)] == [5, 7]


def test_stray_messages_are_passed_over_but_a_newer_format_is_not(rig):
    for topic in (rig.topics.counts, rig.topics.alarms):
        for key in (None, b"0", b"[]", b'["m", "alarms"]', b"a/b"):
            rig.producer.send(topic, 0, b"stray", key=key)
    rig.publish()
    newer = bytearray(packed(0))
    newer[3] = FORMAT_VERSION + 1
    rig.producer.send(rig.topics.counts, 0, bytes(newer), key=b"0")
    rig.producer.flush()
    assert "upgrade" in wait_for(rig.service.why_not_ready, "the server to stop reading")
