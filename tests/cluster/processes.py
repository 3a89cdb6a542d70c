"""Brokers, workers and a server as real processes.

The brokers are those that SCOREWATCH_TEST_KAFKA names, as `make test` sets it, or else librdkafka's mock.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from scorewatch.cluster.settings import cluster_of
from scorewatch.cluster.topics import TopicFinder, topic_plans
from scorewatch.config import load_config
from tests.support.servers import (
    SCOREWATCH,
    Server,
    environment,
    free_port,
    samples_of,
    start_process,
    values_of,
    wait_for,
)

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


def topics_of(brokers, prefix, shards=SHARDS):
    return cluster_of(
        load_config({"kafka": {"prefix": prefix, "shards": shards}}), brokers, creates_topics=True
    )


def create_on_mock(cluster):
    """The mock has no admin calls, but makes a topic when a producer asks about it."""
    producer = Producer({"bootstrap.servers": cluster.brokers})
    for plan in topic_plans(cluster, SHARDS):
        producer.list_topics(plan.name, 60)
    return cluster


def delete_topics(cluster):
    admin = AdminClient({"bootstrap.servers": cluster.brokers, "log_level": 0})
    wait(admin.delete_topics([plan.name for plan in topic_plans(cluster, SHARDS)]).values(), 60)


class WorkerProcess:
    def __init__(self, folder, command, has_port, prepare=None):
        self._prepare = prepare
        folder.mkdir(parents=True)
        self.data_dir, self.log_file = folder / "data", folder / "worker.log"
        self.port = free_port() if has_port else None
        self.command = [
            *command,
            "--data-dir",
            self.data_dir,
            *(["--port", str(self.port)] if has_port else []),
        ]
        self.start()

    def start(self):
        """Its log begins anew."""
        self.log_file.write_bytes(b"")
        self.process = start_process(
            self.command, environment(), self.log_file, self.log_file, prepare=self._prepare
        )

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log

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
    """A server, under a topic prefix of its own, and the workers that are added. `models` is TOML text.

    With `creates_topics` the commands make the topics. They connect to `listener`, if one is given, and the
    test's own clients to `brokers`.
    """

    def __init__(
        self,
        folder,
        models="",
        stale_after="60s",
        client=None,
        *,
        brokers=REAL_BROKERS,
        listener=None,
        creates_topics=False,
        prefix=None,
        command=SCOREWATCH,
        shards=SHARDS,
        variables=None,
    ):
        super().__init__()
        self._folder, self.workers, self._started = Path(folder), [], 0
        self.brokers, self._listener, self.command = brokers, listener, command
        self._creates_topics, self._shards, self._variables = creates_topics, shards, variables or {}
        self.prefix = prefix or f"test-{secrets.token_hex(4)}"
        # The mock's rebalances take a second less than a session. Kafka allows none under 6 s.
        session = 6000 if brokers else 4000
        client = {"session.timeout.ms": session, "heartbeat.interval.ms": 500} | (client or {})
        self.config = f"""{models}
            [kafka]
            prefix = "{self.prefix}"
            shards = {shards}
            stale_after = "{stale_after}"
            client = {{ {", ".join(f"{name} = {json.dumps(value)}" for name, value in client.items())} }}
        """

    def __enter__(self):
        try:
            self.mock = None
            if not self.brokers:
                self.brokers, self.mock = self.enter_context(mock_brokers())
            self._arguments = ["--kafka", self._listener or self.brokers]
            self._arguments += [] if self._creates_topics else ["--no-create-topics"]
            self.server = Server(
                self._folder / "server",
                self.config,
                self._variables.get("SCOREWATCH_TOKEN"),
                self._arguments,
                self.command,
                self._variables,
            )
            self.config_file = self.server.folder / "scorewatch.toml"
            self.topics = topics_of(self.brokers, self.prefix, self._shards)
            if self.mock:
                create_on_mock(self.topics)
            else:
                self.callback(delete_topics, self.topics)
                if not self._creates_topics:
                    TopicFinder(self.topics, threading.Event()).partition_counts([])
            self.enter_context(self.server)
            self.producer = Producer(
                {"bootstrap.servers": self.brokers, "enable.idempotence": True, "log_level": 0}
            )
            self.callback(delattr, self, "producer")
        except BaseException:
            self.close()
            raise
        return self

    def add_worker(self, has_port=False, command=None, prepare=None):
        self._started += 1
        command = [*(command or self.command), "worker", *self._arguments, "--config", self.config_file]
        self.workers.append(
            worker := WorkerProcess(self._folder / f"worker-{self._started}", command, has_port, prepare)
        )
        self.callback(worker.destroy)
        return worker

    def stop(self, worker):
        worker.stop()
        self.workers.remove(worker)

    def restart(self, worker):
        worker.start()
        self.workers.append(worker)

    def refusal_of(self, worker):
        """The last line of a worker that must not go on."""
        self.workers.remove(worker)
        assert worker.process.wait(150) == 1, worker.log
        assert "Traceback" not in worker.log
        return worker.log.splitlines()[-1]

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
