"""Real server processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.forked import ForkedCommand

_OWN_COMMAND = [sys.executable, "-m", "scorewatch"]
# The light client's tests run on a Python that has no server.
SCOREWATCH = os.environ.get("TEST_SERVER_COMMAND", "").split() or _OWN_COMMAND


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=90, pause=0.05):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def environment(**settings):
    """This process's environment, without the developer's own scorewatch settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SCOREWATCH_")}
    return inherited | {name: value for name, value in settings.items() if value is not None}


def start_process(command, variables, stdout, stderr, fresh=False, prepare=None):
    """Its output is added to those two files. In a test, this checkout's command is a fork unless `fresh`."""
    is_own = command[: len(_OWN_COMMAND)] == _OWN_COMMAND
    if is_own and not fresh and "PYTEST_CURRENT_TEST" in os.environ:
        for path in (stdout, stderr):
            path.touch()
        return ForkedCommand(command[len(_OWN_COMMAND) :], variables, stdout, stderr, prepare)
    assert not prepare, "only a fork can be prepared"
    with stdout.open("ab") as output, stderr.open("ab") as errors:
        return subprocess.Popen(command, env=variables, stdout=output, stderr=errors)


def run_command(*arguments, **settings):
    """Run `scorewatch ...` to its end. Keywords are environment variables."""
    command = [*SCOREWATCH, *map(str, arguments)]
    # An interpreter reads its own settings only as it starts.
    fresh = any(name.startswith("PYTHON") for name in settings)
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        process = start_process(command, environment(**settings), *files, fresh)
        try:
            code = process.wait(120)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, code, *(own.read_text(encoding="utf-8") for own in files))


def samples_of(text):
    """The samples of a scrape, as (name, labels, value)."""
    families = text_string_to_metric_families(text)
    return [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]


def values_of(samples, name, **labels):
    return [value for found, own, value in samples if found == name and labels.items() <= own.items()]


class Server:
    """`scorewatch serve` on a free port, as a context manager. It can be stopped and started again.

    `folder` gets the data, the log and the `config`, which is TOML text. `variables` join its environment.
    In a test it is a fork. `fresh` makes it a new interpreter, as in a benchmark, to see its exit or memory.
    """

    def __init__(
        self, folder, config=None, token=None, arguments=(), command=SCOREWATCH, variables=None, fresh=False
    ):
        self.folder, self.token, self.port = Path(folder), token, free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.log_file = self.folder / "data", self.folder / "server.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [
            *command,
            "serve",
            "--port",
            str(self.port),
            "--data-dir",
            str(self.data_dir),
            *arguments,
        ]
        if config is not None:
            (self.folder / "scorewatch.toml").write_text(config, encoding="utf-8")
            self.command += ["--config", str(self.folder / "scorewatch.toml")]
        self.process, self.variables = None, variables or {}
        # A fork calls `prepare` before it runs the command.
        self.fresh, self.prepare = fresh, None
        self.http = urllib3.PoolManager(retries=False, timeout=120, maxsize=32)
        self._last_request = time.monotonic()

    def start(self):
        env = environment(**{"SCOREWATCH_TOKEN": self.token} | self.variables)
        self.process = start_process(
            self.command, env, self.log_file, self.log_file, self.fresh, self.prepare
        )
        try:
            wait_for(self.is_ready, "the server")
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        assert self.process.poll() is None, f"the server exited:\n{self.log}"
        try:
            return self.get("/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self._reap()

    def kill(self):
        self.process.kill()
        self._reap()

    def _reap(self):
        code = self.process.wait(60)
        self.http.clear()
        return code

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8")

    def request(self, method, path, body=None, headers=None, **query):
        # The server closes a connection that has been idle for 75 s, perhaps just as it is used again.
        if time.monotonic() - self._last_request > 30:
            self.http.clear()
        self._last_request = time.monotonic()
        token = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if not isinstance(body, bytes | None):
            body, token = json.dumps(body).encode(), token | {"Content-Type": "application/json"}
        extra = {"fields": query} if query else {"body": body}
        return self.http.request(method, self.url + path, headers=token | (headers or {}), **extra)

    def get(self, path, **query):
        return self.request("GET", path, **query)

    def post(self, model, kind, body, headers=None):
        """`body` is bytes, or anything that JSON can hold."""
        return self.request("POST", f"/v1/models/{quote(model, safe='')}/{kind}", body, headers)

    def report(self, model, **query):
        reply = self.get(f"/v1/models/{quote(model, safe='')}/report", **query)
        assert reply.status == 200, reply.data
        return reply.json()

    def scrape(self):
        return samples_of(self.get("/metrics").data.decode())
