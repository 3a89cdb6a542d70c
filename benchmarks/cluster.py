"""One Kafka worker against the single server, on the same stream, and the figures that sizing needs.

It starts Apache's broker, unless SCOREWATCH_TEST_KAFKA names others. A worker's time runs until its last
offset is committed, which is up to a second after it has counted the event.
"""

import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

import msgspec
import psutil
from confluent_kafka import TopicPartition

from benchmarks.workload import BATCH, as_rows, in_columns, send, stream
from scorewatch.cluster.clients import make_reader
from scorewatch.cluster.publisher import Publisher
from scorewatch.cluster.routing import route
from scorewatch.cluster.shard import Shard
from scorewatch.config import Config, ModelSettings
from scorewatch.intake.table import table_of
from tests.cluster.broker import NEEDS, Brokers, can_run
from tests.cluster.in_memory import LoggedState, never_discard
from tests.cluster.processes import REAL_BROKERS, SHARDS, RunningCluster
from tests.support.servers import Server, wait_for

PREDICTIONS = 2_000_000
ROUNDS = 3
SMALL_BATCH = 400


class Result(NamedTuple):
    events_a_second: float
    # CPU microseconds an event, over all threads.
    cost: float
    server_cost: float = 0


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def single_server(requests, predictions):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        before = cpu_seconds(server.process)
        seconds = send(server.port, requests, 4).seconds
        cost = cpu_seconds(server.process) - before
        assert server.report("m")["counts"]["labelled"] == predictions
    return Result(2 * predictions / seconds, cost / (2 * predictions) * 1e6)


@contextmanager
def one_worker(brokers):
    with tempfile.TemporaryDirectory() as folder, RunningCluster(folder, brokers=brokers) as cluster:
        cluster.add_worker()
        cluster.wait_for(lambda: cluster.shards_up() == SHARDS, "the worker")
        yield cluster


def wait_until_committed(reader, topic):
    partitions = [TopicPartition(topic, partition) for partition in range(SHARDS)]
    ends = [reader.get_watermark_offsets(partition, 60)[1] for partition in partitions]
    wait_for(
        lambda: all(
            own.offset >= end or not end
            for own, end in zip(reader.committed(partitions, 60), ends, strict=True)
        ),
        "the worker to commit",
        seconds=600,
        pause=0.02,
    )


def has_every_label(cluster, predictions):
    return cluster.server.report("m")["counts"]["labelled"] == predictions


def through_one_worker(brokers, feed, predictions):
    with one_worker(brokers) as cluster, closing(make_reader(cluster.topics)) as reader:
        worker, server = cluster.workers[0].process, cluster.server.process
        cpu_before, server_before = cpu_seconds(worker), cpu_seconds(server)
        started = time.perf_counter()
        feed(cluster)
        for topic in (cluster.topics.events, cluster.topics.shards):
            wait_until_committed(reader, topic)
        seconds, events = time.perf_counter() - started, 2 * predictions
        result = Result(
            events / seconds,
            (cpu_seconds(worker) - cpu_before) / events * 1e6,
            (cpu_seconds(server) - server_before) / events * 1e6,
        )
        cluster.wait_for(partial(has_every_label, cluster, predictions), "every label")
    return result


def as_messages(kind, columns, shards=SHARDS, now=None):
    return route("m", kind, table_of(kind, columns), ModelSettings(), now or time.time(), shards).messages


def as_json_messages(_, columns):
    return [(-1, msgspec.json.encode(row | {"model": "m"})) for row in as_rows(columns)]


def producing(topic, batches):
    def feed(cluster):
        for messages in batches:
            for partition, value in messages:
                cluster.producer.produce(getattr(cluster.topics, topic), value, partition=partition)
            cluster.producer.flush()

    return feed


def median(results):
    return Result(*map(statistics.median, zip(*results, strict=True)))


def show(title, result):
    print(f"{title:<58}{result.events_a_second:>12,.0f} events/s {result.cost:6.2f} us of CPU an event")


def show_sizes():
    """Of one shard, in this process, before compression."""
    state = LoggedState()
    shard = Shard(state, Config(), 1)
    batches = stream(0, PREDICTIONS, partial(as_messages, shards=1, now=time.time()))
    values = [value for batch in batches for _, value in batch]
    shard.process(enumerate(values), never_discard)
    logged = sum(len(value or b"") for _, value in state.changelog)
    print(
        f"Bytes an event: {sum(map(len, values)) / (2 * PREDICTIONS):.0f} in the shards topic, "
        f"{logged / (2 * PREDICTIONS):.0f} to the changelog. "
        f"State of a labelled prediction: {shard.engine.nbytes / PREDICTIONS:.0f} bytes."
    )
    published = []
    Publisher(0, 0, lambda _, value: published.append(len(value))).publish(shard)
    buckets = len(shard.snapshots()[0].buckets)
    print(
        f"Counts: {sum(published) / buckets / 1000:.0f} kB a shard for a bucket of {PREDICTIONS // buckets:,}"
    )


def measure(brokers):
    requests, messages = stream(0, PREDICTIONS, in_columns), stream(0, PREDICTIONS, as_messages)
    rounds = [
        (
            single_server(requests, PREDICTIONS),
            through_one_worker(brokers, producing("shards", messages), PREDICTIONS),
            through_one_worker(brokers, lambda cluster: send(cluster.server.port, requests, 4), PREDICTIONS),
        )
        for _ in range(ROUNDS)
    ]
    single, alone, behind = map(median, zip(*rounds, strict=True))
    show(f"The single server, {BATCH:,} a request", single)
    for place, (title, result) in enumerate(
        {
            f"One worker, the same batches over {SHARDS} shards": alone,
            "One worker behind the server": behind,
        }.items(),
        1,
    ):
        show(title, result)
        ratios = ", ".join(f"{own[place].events_a_second / own[0].events_a_second:.2f}" for own in rounds)
        print(f"  {result.events_a_second / single.events_a_second:.2f} times the single server ({ratios})")
    print(f"The server in front of it: {behind.server_cost:.2f} us of CPU an event")
    show_sizes()

    few = PREDICTIONS // 5
    small = through_one_worker(
        brokers, producing("shards", stream(0, few, as_messages, size=SMALL_BATCH)), few
    )
    show(f"One worker, {SMALL_BATCH // SHARDS} events a message", small)
    own = through_one_worker(brokers, producing("events", stream(0, few, as_json_messages)), few)
    show("One worker, one JSON event a message, both stages", own)


def main():
    if REAL_BROKERS:
        measure(REAL_BROKERS)
    elif not can_run():
        print(f"Skipped: {NEEDS}")
    else:
        with tempfile.TemporaryDirectory() as folder, Brokers(folder) as brokers:
            measure(brokers.address)


if __name__ == "__main__":
    main()
