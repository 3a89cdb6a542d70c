"""The cases that are too heavy for the tests, on Apache's broker. Each ends with a single Monitor's report.

`python -m benchmarks.cluster_faults NAME...` runs only some.
"""

import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.cluster import cpu_seconds
from benchmarks.workload import labels, predictions
from scorewatch import Client, Monitor
from scorewatch.cluster.clients import CheckedProducer
from tests.cluster.admin import Admin
from tests.cluster.broker import NEEDS, Brokers, can_run
from tests.cluster.checks import assert_same_report, counts_of
from tests.cluster.in_memory import MemoryCluster
from tests.cluster.processes import SHARDS, RunningCluster
from tests.cluster.traffic import MODELS, log_all, traffic
from tests.support.clock import Clock

LARGE_SHARD = 10_000_000
BATCH = 20_000


@contextmanager
def running(brokers=1, **options):
    with (
        tempfile.TemporaryDirectory() as folder,
        Brokers(Path(folder) / "kafka", brokers) as kafka,
        RunningCluster(folder, MODELS, brokers=kafka.address, creates_topics=True, **options) as cluster,
        Monitor(cluster.config_file) as monitor,
    ):
        yield kafka, cluster, monitor


def seconds_until(cluster, condition):
    started = time.perf_counter()
    cluster.wait_for(condition, "the benchmark's next step", pause=0.1)
    return time.perf_counter() - started


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def send(client, monitor, seed):
    batches = traffic("fraud", 1000, time.time(), seed, days=0.5)
    log_all(monitor, "fraud", batches)
    log_all(client, "fraud", batches)
    assert client.flush(timeout=240)


def large_shard():
    """Its worker and folder are lost. The labels of the last tenth come after that."""
    with running(shards=1) as (kafka, cluster, monitor):
        worker, random, now = cluster.add_worker(), np.random.default_rng(0), time.time()

        def post(kind, columns):
            assert cluster.server.post("m", kind, {"columns": columns}).status == 200
            ids = columns.pop("id")
            if kind == "labels":
                monitor.log_labels("m", ids, columns["label"], timestamp=columns["timestamp"])
            else:
                monitor.log_predictions("m", ids, **columns)

        chunks = np.arange(LARGE_SHARD).reshape(-1, BATCH)
        labelled, late = np.split(chunks, [len(chunks) * 9 // 10])
        for at, numbers in enumerate(chunks):
            post("predictions", predictions(numbers, random) | {"timestamp": now - 2 * 86400})
            if at < len(labelled):
                post("labels", labels(numbers) | {"timestamp": now - 86400})
        assert_same_report(cluster, monitor, "m")
        changelog = partial(kafka.data_dir(0).glob, f"{cluster.topics.changelog}-0/*.log")
        folder = megabytes(worker.data_dir.rglob("*"))
        print(f"A shard of {LARGE_SHARD:,} predictions: {folder:.0f} MB in its folder")

        def recover(title):
            cluster.destroy(cluster.workers[0])
            time.sleep(7)  # The session of the worker that was killed.
            size, worker = megabytes(changelog()), cluster.add_worker()
            seconds = seconds_until(cluster, worker.has_run_a_shard)
            process = psutil.Process(worker.process.pid)
            print(
                f"  {title}: {size:.0f} MB of changelog. A new worker runs it after {seconds:.1f} s, "
                f"{cpu_seconds(process):.1f} s of CPU, in {process.memory_info().rss / 1e6:.0f} MB"
            )

        recover("Not compacted")
        before = megabytes(changelog())
        Admin(cluster.topics).compact_eagerly(cluster.topics.changelog)
        # The cleaner renames files as it works, so only its own record is safe to watch.
        record = kafka.data_dir(0) / "cleaner-offset-checkpoint"
        cluster.wait_for(lambda: cluster.topics.changelog in record.read_text(), "compaction")
        recover("Compacted")
        assert megabytes(changelog()) < before
        for numbers in late:
            post("labels", labels(numbers) | {"timestamp": now - 86400})
        cluster.wait_for(lambda: counts_of(cluster, "m")["labelled"] == LARGE_SHARD, "every label")
        assert_same_report(cluster, monitor, "m")


def lost_broker():
    """Each of three is killed in turn while events flow, so the controller and the coordinator are too."""
    with running(brokers=3) as (kafka, cluster, monitor), Client(cluster.server.url) as client:
        workers = cluster.add_worker(), cluster.add_worker()
        cluster.wait_for(lambda: all(worker.has_run_a_shard() for worker in workers), "both workers")
        admin = Admin(cluster.topics)

        def is_replicated():
            topics = admin.client.list_topics(timeout=60).topics.values()
            return all(len(own.isrs) == 3 for topic in topics for own in topic.partitions.values())

        for node in range(3):
            send(client, monitor, 2 * node)
            kafka.kill(node)
            started = time.perf_counter()
            send(client, monitor, 2 * node + 1)
            assert_same_report(cluster, monitor, "fraud")
            seconds = time.perf_counter() - started
            print(f"Broker {node} of 3 killed: the next events are counted after {seconds:.0f} s")
            kafka.start(node)
            cluster.wait_for(is_replicated, "the broker to catch up")
        for worker in workers:
            cluster.destroy(worker)
        cluster.add_worker()
        send(client, monitor, 6)
        assert_same_report(cluster, monitor, "fraud")


def backup():
    """The steps of docs/kafka.md, on topics that no longer start at offset 0."""
    with running() as (kafka, cluster, monitor), Client(cluster.server.url) as client:
        worker, copy = cluster.add_worker(), kafka.folder / "backup"

        def with_all_stopped(action):
            cluster.stop(worker)
            cluster.server.stop()
            kafka.stop(0)
            action()
            kafka.start(0)
            kafka.wait_until_ready()
            cluster.server.start()

        def restore():
            shutil.rmtree(kafka.data_dir(0))
            shutil.copytree(copy, kafka.data_dir(0))

        send(client, monitor, 0)
        assert_same_report(cluster, monitor, "fraud")
        cluster.stop(worker)
        admin = Admin(cluster.topics)
        admin.delete_before(cluster.topics.shards, admin.committed(cluster.topics.shards))
        cluster.restart(worker)
        send(client, monitor, 1)
        assert_same_report(cluster, monitor, "fraud")
        with_all_stopped(lambda: shutil.copytree(kafka.data_dir(0), copy))

        cluster.restart(worker)
        with Monitor(cluster.config_file) as forgotten:
            send(client, forgotten, 2)
        kept = monitor.report("fraud").counts["predictions"]
        cluster.wait_for(lambda: counts_of(cluster, "fraud")["predictions"] > kept, "the later events")
        with_all_stopped(restore)

        assert_same_report(cluster, monitor, "fraud")
        cluster.restart(worker)
        assert "delete" in cluster.refusal_of(worker)
        cluster.add_worker()
        send(client, monitor, 2)
        assert_same_report(cluster, monitor, "fraud")
        assert cluster.shards_up() == SHARDS
        print("A backup of the broker's disk was restored, and counting went on. An old folder was refused.")


def server_start(shards=12, models=10, publications=1200):
    """On 20 minutes of the counts topic, which is how long its settings can keep the cleaner away."""
    source = MemoryCluster(None, Clock(time.time()), shards=1, checkpoint_bytes=2**25)
    for number in range(publications):
        for model in range(models):
            source.send(f"m{model}", "predictions", [{"id": number, "score": number % 100 / 100}])
        source.work()
    with running(shards=shards) as (_, cluster, _):
        empty = cpu_seconds(cluster.server.process)
        cluster.server.stop()
        producer = CheckedProducer(cluster.topics, 120)
        for shard in range(shards):
            for key, value in source.counts:
                producer.send(cluster.topics.counts, shard, value, key=b"%d%b" % (shard, key[1:]))
            producer.flush()
        started = time.perf_counter()
        cluster.server.start()
        seconds, cpu = time.perf_counter() - started, cpu_seconds(cluster.server.process)
        assert counts_of(cluster, "m0")["predictions"] == shards * publications
    print(
        f"{shards} shards and {models} busy models: {shards * len(source.counts):,} messages under "
        f"{shards * len(dict(source.counts)):,} keys. A server is ready after {seconds:.1f} s, "
        f"with {cpu:.1f} s of CPU; on empty topics it takes {empty:.1f} s of CPU."
    )


def main(names=()):
    if not can_run():
        print(f"Skipped: {NEEDS}")
        return
    for case in (backup, lost_broker, server_start, large_shard):
        if not names or case.__name__ in names:
            case()


if __name__ == "__main__":
    main(sys.argv[1:])
