"""A real Prometheus and a real Alertmanager on loopback, and a webhook for them to page."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3
import yaml

from tests.support.needs import program
from tests.support.servers import free_port, wait_for


class _Daemon:
    """A process on a free port, as a context manager. `folder` gets its configuration, data and log."""

    def __init__(self, folder):
        self.folder, self.address = Path(folder), f"127.0.0.1:{free_port()}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url, self.log_file = f"http://{self.address}", self.folder / "log"
        self.config_file = self.folder / "config.yml"
        self.http = urllib3.PoolManager(retries=False, timeout=120)
        self.command, self.process = [], None

    def __enter__(self):
        command = [*self.command, f"--config.file={self.config_file}", f"--web.listen-address={self.address}"]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(self._is_ready, self.command[0])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait(60)
        self.http.clear()

    def _is_ready(self):
        assert self.process.poll() is None, f"{self.command[0]} exited:\n{self.log}"
        try:
            return self.http.request("GET", f"{self.url}/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8")


class Prometheus(_Daemon):
    """Scrapes `targets` (URLs or host:port) as the job "scorewatch", and evaluates rules, every `interval`.

    The first scrape comes about 5 s after the start, so poll `query` with `wait_for`.
    `config` holds top-level keys that replace the generated ones.
    """

    def __init__(
        self, folder, targets=(), token=None, rule_files=(), alertmanager=None, interval="1s", config=None
    ):
        super().__init__(folder)
        addresses = [target.removeprefix("http://") for target in targets]
        job = {"job_name": "scorewatch", "static_configs": [{"targets": addresses}]}
        if token:
            job["authorization"] = {"credentials": token}
        generated = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [job],
            "rule_files": [str(path) for path in rule_files],
        }
        if alertmanager:
            generated["alerting"] = {
                "alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]
            }
        self.config_file.write_text(yaml.safe_dump(generated | (config or {})), encoding="utf-8")
        self.command = [
            program("prometheus"),
            f"--storage.tsdb.path={self.folder / 'data'}",
            "--rules.alert.resend-delay=1s",
        ]

    def api(self, path, **fields):
        """The `data` of a reply from /api/v1/`path`."""
        reply = self.http.request("GET", f"{self.url}/api/v1/{path}", fields=fields)
        assert reply.status == 200, f"{fields}: {reply.data.decode()}"
        return reply.json()["data"]

    def query(self, promql, **fields):
        """An instant query's result, as (labels, value) pairs."""
        result = self.api("query", query=promql, **fields)["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def query_range(self, promql, start, end, step=1):
        """A range query's result, as (labels, values) pairs."""
        result = self.api("query_range", query=promql, start=start, end=end, step=step)["result"]
        return [(series["metric"], [float(value) for _, value in series["values"]]) for series in result]


class Alertmanager(_Daemon):
    """Runs with `config`, a dict; or sends every alert at once to `webhook`, a Webhook."""

    def __init__(self, folder, webhook=None, config=None):
        super().__init__(folder)
        hooks = [{"url": webhook.url, "send_resolved": True}] if webhook else []
        generated = {
            "route": {"receiver": "all", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "all", "webhook_configs": hooks}],
        }
        self.config_file.write_text(yaml.safe_dump(config or generated), encoding="utf-8")
        self.command = [
            program("prometheus-alertmanager", "alertmanager"),
            f"--storage.path={self.folder / 'data'}",
            "--cluster.listen-address=",
        ]

    def alerts(self):
        return self.http.request("GET", f"{self.url}/api/v2/alerts").json()


class Webhook:
    """Receives Alertmanager's notifications, as a context manager. `alerts` lists all that came, in order."""

    def __init__(self):
        alerts = self.alerts = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                shared = {key: message[key] for key in ("receiver", "groupKey")}
                alerts.extend(alert | shared for alert in message["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()
