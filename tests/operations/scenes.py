"""A binary model's traffic at a chosen recall, and a webhook that listens on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from requests.adapters import HTTPAdapter

from scorewatch import Monitor
from tests.support.clock import HOUR, Clock
from tests.support.servers import wait_for


def log_hour(target, time, recall, version="v1", model="m", count=2_000):
    """Half are positives, and just that share of them is caught. The scores keep their distribution."""
    half, caught = count // 2, round(recall * (count // 2))
    flagged = [True] * caught + [False] * (half - caught) + [False] * half
    ids = [f"{time}-{place}" for place in range(count)]
    target.log_predictions(model, ids, predicted=np.array(flagged, int), version=version, timestamp=time)
    target.log_labels(model, ids, [1] * half + [0] * half, timestamp=time)


def serve(monitor, clock, hours, recall, **options):
    for _ in range(hours):
        clock.now += HOUR
        log_hour(monitor, clock.now, recall, **options)


def kinds(alarms):
    return [alarm.kind for alarm in alarms]


def notifying(*urls, data_dir=None, clock=None):
    """A monitor with a recall floor. A URL in capitals is the name of a variable."""
    notify = [{"url_env" if url.isupper() else "url": url} for url in urls]
    return Monitor(
        {"defaults": {"alarms": {"recall_floor": 0.8}}, "notify": notify}, data_dir, clock or Clock()
    )


def fire(monitor, model="m"):
    log_hour(monitor, Clock().now, 0.5, model=model, count=400)
    (alarm,) = monitor.alarms(model)
    assert alarm.kind == "recall_floor"
    return alarm


def divert(monkeypatch, hook):
    """Every request that Apprise makes goes to the hook, whatever host it names."""
    send = HTTPAdapter.send

    def to_the_hook(adapter, request, **options):
        request.headers["Meant-For"] = request.url
        request.url = f"http://{hook.address}{request.path_url}"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", to_the_hook)


class Hook:
    """It refuses connections until `listen`. `statuses` are its first answers, and `gate` holds them back.

    `answer` gives the later ones, as a status and a text, from the request's path and body.
    """

    def __init__(self, statuses=(), answer=lambda path, body: (200, "{}")):
        self.received, self.headers, self.statuses, self.gate = [], [], list(statuses), threading.Event()
        self.attempts = []
        self.gate.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.gate.wait(60)
                status, text = (hook.statuses.pop(0), "") if hook.statuses else answer(self.path, body)
                hook.attempts.append((status, body))
                if status < 300:
                    hook.headers.append(self.headers)
                    hook.received.append(body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.server_bind()
        self._is_listening = False
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/services/T0/hook-secret"

    def listen(self):
        self._server.server_activate()
        self._is_listening = True
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def wait_for(self, count):
        wait_for(lambda: len(self.received) >= count, f"{count} notifications")
        return [body["status"] for body in self.received]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gate.set()
        if self._is_listening:
            self._server.shutdown()
        self._server.server_close()
