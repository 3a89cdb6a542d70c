"""A binary model's traffic at a chosen recall, and a webhook that listens on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from tests.support.clock import HOUR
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


class Hook:
    """It refuses connections until `listen`. `statuses` are its first answers, and `gate` holds them back."""

    def __init__(self, statuses=()):
        self.received, self.headers, self.statuses, self.gate = [], [], list(statuses), threading.Event()
        self.gate.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.gate.wait(60)
                if (status := hook.statuses.pop(0) if hook.statuses else 200) == 200:
                    hook.headers.append(self.headers)
                    hook.received.append(body)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.server_bind()
        self._is_listening = False
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/T0/hook-secret"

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
