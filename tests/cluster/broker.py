"""Apache Kafka's own broker, in KRaft mode on loopback. `make broker` fetches its jars and runs this.

    python -m tests.cluster.broker              runs one on 127.0.0.1:9092 until it is interrupted
    python -m tests.cluster.broker COMMAND...   runs one on a free port for as long as the command runs

The command finds it in SCOREWATCH_TEST_KAFKA. It runs with no broker if Java or the jars are
missing, and with the given one if that variable is already set.
"""

import base64
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.servers import free_port, wait_for

JARS = Path(__file__).resolve().parents[2] / ".venv" / "kafka"
NEEDS = "the Kafka broker needs Java 17 or later, Maven and openssl"
# Quick to start and light on the processor, at some cost in peak speed.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-cp", f"{JARS}/*"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
# The one account of the listener that asks for TLS and SASL. It has no rights until a test grants some.
USER, PASSWORD = "scorewatch", "only-for-tests"

# Creating topics on demand stays on, as it is by default. These only shorten waits and save memory.
_SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 32 * 2**20,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 1000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
}


class Brokers(ExitStack):
    """A cluster of `count` brokers with their data in `folder`. Each can be stopped and started again."""

    def __init__(self, folder, count=1, port=None):
        super().__init__()
        self.folder, self.processes = Path(folder), {}
        self._ports = [
            {"PLAIN": port or free_port(), "SECURE": free_port(), "CONTROLLER": free_port()}
            for _ in range(count)
        ]
        self.address = ",".join(f"127.0.0.1:{ports['PLAIN']}" for ports in self._ports)
        self.secure_address = f"127.0.0.1:{self._ports[0]['SECURE']}"
        self.certificate = self.folder / "certificate.pem"

    def __enter__(self):
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._make_certificate()
            cluster_id = base64.b64encode(uuid.uuid4().bytes, b"AB").decode().rstrip("=")
            for node in range(len(self._ports)):
                self._format(node, cluster_id)
                self.start(node)
                self.callback(self.kill, node)
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise
        return self

    def data_dir(self, node):
        return self.folder / f"data-{node}"

    def start(self, node):
        with (self.folder / f"{node}.log").open("ab") as log:
            command = [*JAVA, "kafka.Kafka", self.folder / f"{node}.properties"]
            self.processes[node] = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self, node):
        self.processes[node].terminate()
        self.processes[node].wait(120)

    def kill(self, node):
        self.processes[node].kill()
        self.processes[node].wait(60)

    def wait_until_ready(self):
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})

        def is_ready():
            for node, process in self.processes.items():
                assert process.poll() is None, (self.folder / f"{node}.log").read_text(encoding="utf-8")
            with suppress(KafkaException):
                return len(admin.list_topics(timeout=1).brokers) == len(self._ports)

        wait_for(is_ready, "the brokers", seconds=240, pause=0.2)

    def _make_certificate(self):
        key = self.folder / "key.pem"
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        key.write_bytes(key.read_bytes() + self.certificate.read_bytes())

    def _format(self, node, cluster_id):
        count = len(self._ports)
        voters = [f"{at}@127.0.0.1:{ports['CONTROLLER']}" for at, ports in enumerate(self._ports)]
        settings = _SETTINGS | {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": self.data_dir(node),
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in self._ports[node].items()),
            "listener.security.protocol.map": "PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "PLAIN",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": count,
            "offsets.topic.replication.factor": count,
            "transaction.state.log.replication.factor": count,
            "min.insync.replicas": count // 2 + 1,
            "transaction.state.log.min.isr": count // 2 + 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "key.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.secure.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        path = self.folder / f"{node}.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()), encoding="utf-8")
        command = [*JAVA, "kafka.tools.StorageTool", "format", "--cluster-id", cluster_id, "--config", path]
        command += ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stdout + done.stderr


def can_run():
    """Whether the jars are fetched, and Java is new enough for them."""
    if not (any(JARS.glob("kafka_*.jar")) and shutil.which("java") and shutil.which("openssl")):
        return False
    return subprocess.run([*JAVA, "--dry-run", "kafka.Kafka"], capture_output=True).returncode == 0


def main(command):
    if command and (os.environ.get("SCOREWATCH_TEST_KAFKA") or not can_run()):
        return subprocess.call(command)
    if not command and not can_run():
        return NEEDS
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, Brokers(folder, port=None if command else 9092) as brokers:
        variables = {
            "SCOREWATCH_TEST_KAFKA": brokers.address,
            "SCOREWATCH_TEST_KAFKA_SECURE": brokers.secure_address,
            "SCOREWATCH_TEST_KAFKA_CA": str(brokers.certificate),
        }
        if command:
            return subprocess.call(command, env=os.environ | variables)
        print(f"Kafka is on {brokers.address}. Ctrl-C stops it and deletes its data. For the tests:")
        print("export", *(f"{name}={value}" for name, value in variables.items()), flush=True)
        return brokers.processes[0].wait()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
