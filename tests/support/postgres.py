"""A real PostgreSQL on loopback, with its data in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import missing
from tests.support.servers import free_port

PASSWORD = "hunter2secret"


def _programs():
    """Debian keeps them off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else missing("PostgreSQL is not installed")


class Postgres:
    """A context manager. It can be stopped and started again."""

    def __init__(self):
        self._programs, self.port = _programs(), free_port()
        self.url = f"postgresql://watcher:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="scorewatch-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        login = ["--username=watcher", "--pwfile=password", "--auth=scram-sha-256"]
        self._run("initdb", *login, "--no-sync", "--encoding=UTF8", "--locale=C")
        self.start()
        return self

    def start(self):
        # A zone far from UTC, so that a time that is read in the server's own zone shows.
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "timezone=Asia/Tokyo",
        ]
        options = " ".join(f"-c {setting}" for setting in [*settings, f"port={self.port}"])
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self, check=True):
        """As in a crash: no client is told."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate", check=check)

    def __exit__(self, *exception):
        self.stop(check=False)
        shutil.rmtree(self._folder)
