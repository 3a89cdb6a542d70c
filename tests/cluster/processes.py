"""Brokers, workers and a server as real processes.

The brokers are librdkafka's mock cluster, or those that SCOREWATCH_TEST_KAFKA names.
"""

import os
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from scorewatch.cluster.settings import cluster_of
from scorewatch.cluster.topics import TopicFinder, topic_plans
from scorewatch.config import load_config
from tests.support.servers import SCOREWATCH, Server, environment, free_port, samples_of, values_of, wait_for

REAL_BROKERS = os.environ.get("SCOREWATCH_TEST_KAFKA")
# The mock makes every topic with this many partitions.
SHARDS = 4

_MOCK = """
import sys
from confluent_kafka import Producer
producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = producer.list_topics(timeout=60).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


@contextmanager
def mock_brokers():
    """Gives the address and the process, which ends with this one."""
    command = [sys.executable, "-c", _MOCK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


@contextmanager
def real_topics(cluster):
    """Made as the product makes them, and deleted afterwards."""
    TopicFinder(cluster, threading.Event()).partition_counts([])
    try:
        yield
    finally:
        admin = AdminClient({"bootstrap.servers": cluster.brokers})
        for future in admin.delete_topics([plan.name for plan in topic_plans(cluster, SHARDS)]).values():
            future.result()


class WorkerProcess:
    def __init__(self, folder, brokers, config_file, has_port):
        folder.mkdir(parents=True)
        self.data_dir, self.log_file = folder / "data", folder / "worker.log"
        self.port = free_port() if has_port else None
        command = [*SCOREWATCH, "worker", "--kafka", brokers, "--no-create-topics", "--config", config_file]
        command += ["--data-dir", self.data_dir, *(["--port", str(self.port)] if has_port else [])]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(command, env=environment(), stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8")

    def has_run_a_shard(self):
        assert self.process.poll() is None, f"the worker exited:\n{self.log}"
        return "running shard" in self.log

    def destroy(self):
        """SIGKILL, and its folder goes too."""
        self.process.kill()
        self.process.wait(60)
        shutil.rmtree(self.data_dir, ignore_errors=True)


class RunningCluster(ExitStack):
    """A server, under a topic prefix of its own, and the workers that are added. `models` is TOML text."""

    def __init__(self, folder, models="", stale_after="60s", client=None):
        super().__init__()
        self._folder, self.workers, self._started = Path(folder), [], 0
        # The mock's rebalances take a second less than a session. Kafka allows none under 6 s.
        session = 6000 if REAL_BROKERS else 4000
        client = {"session.timeout.ms": session, "heartbeat.interval.ms": 500} | (client or {})
        self.config = f"""{models}
            [kafka]
            prefix = "test-{secrets.token_hex(4)}"
            shards = {SHARDS}
            stale_after = "{stale_after}"
            client = {{ {", ".join(f"{name} = {value}" for name, value in client.items())} }}
        """

    def __enter__(self):
        try:
            self.brokers, self.mock = (
                (REAL_BROKERS, None) if REAL_BROKERS else self.enter_context(mock_brokers())
            )
            arguments = ["--kafka", self.brokers, "--no-create-topics"]
            self.server = Server(self._folder / "server", self.config, arguments=arguments)
            self.config_file = self.server.folder / "scorewatch.toml"
            self.topics = cluster_of(load_config(self.config_file), self.brokers, creates_topics=True)
            if REAL_BROKERS:
                self.enter_context(real_topics(self.topics))
            self.enter_context(self.server)
            self.producer = Producer({"bootstrap.servers": self.brokers, "enable.idempotence": True})
            self.callback(delattr, self, "producer")
        except BaseException:
            self.close()
            raise
        return self

    def add_worker(self, has_port=False):
        self._started += 1
        folder = self._folder / f"worker-{self._started}"
        self.workers.append(worker := WorkerProcess(folder, self.brokers, self.config_file, has_port))
        self.callback(worker.destroy)
        return worker

    def destroy(self, worker):
        worker.destroy()
        self.workers.remove(worker)

    def shards_up(self):
        return sum(values_of(self.own_series(), "scorewatch_shard_up"))

    def own_series(self):
        """Those of no model. Parsing the rest is slow."""
        lines = self.server.get("/metrics").data.decode().splitlines()
        return samples_of("\n".join(line for line in lines if 'model="' not in line) + "\n")

    def wait_for(self, condition, what, pause=0.5):
        def checked():
            for worker in self.workers:
                worker.has_run_a_shard()
            return condition()

        return wait_for(checked, what, seconds=150, pause=pause)
