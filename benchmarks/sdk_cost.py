"""What logging costs a serving process, beside prometheus-client's `labels().inc()`.

The events go over HTTP to a sink in another process, so the process's CPU time holds all of the client's
work and none of a server's. Each figure is the median of rounds that take turns with the peer.
"""

import multiprocessing
import random
import statistics
import tempfile
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry, Counter

from scorewatch import Client
from scorewatch.events.buffers import MEDIA_TYPE, decode_columns, has_buffers

CALLS = 100_000
ROUNDS = 9
SEGMENT_VALUES = 20
PEER = "prometheus-client labels(value).inc()"


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if has_buffers(body):
            events = len(decode_columns(body)["id"])
        elif body.startswith(b"["):
            events = len(msgspec.json.decode(body, type=list[msgspec.Raw]))
        else:
            events = len(msgspec.json.decode(body)["columns"]["id"])
        reply = msgspec.json.encode({"accepted": events, "duplicates": 0, "rejected": []})
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Accept-Post", MEDIA_TYPE)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def serve(pipe):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    pipe.send(server.server_port)
    server.serve_forever()


def cases(client, spooled):
    """Each case's name, its client, and a function that makes CALLS events."""
    draw = random.Random(0)
    ids = [str(uuid.UUID(int=draw.getrandbits(128))) for _ in range(CALLS)]
    scores = [draw.random() for _ in ids]
    countries = [f"c{draw.randrange(SEGMENT_VALUES)}" for _ in ids]
    events = list(zip(ids, scores, countries, strict=True))
    array = np.array(scores)
    numpy_events = list(zip(ids, array, countries, strict=True))
    counter = Counter("predictions", "Predictions.", ["country"], registry=CollectorRegistry())

    def peer():
        for _id, _score, country in events:
            counter.labels(country).inc()

    def peer_by_name():
        for _id, _score, country in events:
            counter.labels(country=country).inc()

    def predictions(client=client, events=events):
        for id, score, country in events:
            client.log_prediction("fraud", id, score=score, segments={"country": country})

    def labels():
        for id, _score, _country in events:
            client.log_label("fraud", id, 1)

    def plural():
        client.log_predictions("fraud", ids, score=array, segments={"country": countries})

    return [
        (PEER, client, peer),
        ("prometheus-client labels(name=value).inc()", client, peer_by_name),
        ("log_prediction, one segment", client, predictions),
        ("  with a numpy score", client, lambda: predictions(events=numpy_events)),
        ("  with spool_dir", spooled, lambda: predictions(spooled)),
        ("log_label", client, labels),
        ("log_predictions, for each event", client, plural),
    ]


def measure(client, run):
    """Microseconds an event: the caller's CPU, and the whole process's up to the last reply."""
    process, thread = time.process_time(), time.thread_time()
    run()
    caller = time.thread_time() - thread
    if not client.flush(timeout=60):
        raise RuntimeError(f"events were lost, so the figures would flatter: {client.stats}")
    return caller / CALLS * 1e6, (time.process_time() - process) / CALLS * 1e6


def main():
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    sink = context.Process(target=serve, args=(theirs,), daemon=True)
    sink.start()
    try:
        url = f"http://127.0.0.1:{ours.recv()}"
        with (
            tempfile.TemporaryDirectory() as spool,
            Client(url, token="") as client,
            Client(url, token="", spool_dir=spool) as spooled,
        ):
            work = cases(client, spooled)
            rounds = [{name: measure(owner, run) for name, owner, run in work} for _ in range(ROUNDS)]
    finally:
        sink.terminate()
        sink.join()
    print(f"{'CPU for one event, and its ratio to the first row':<50}{'caller':>18}{'all threads':>18}")
    for name in rounds[0]:
        cells = ""
        for column in (0, 1):
            cost = statistics.median(each[name][column] for each in rounds)
            ratio = statistics.median(each[name][column] / each[PEER][column] for each in rounds)
            cells += f"{cost:9.2f} us {ratio:4.2f}x"
        print(f"{name:<50}{cells}")


if __name__ == "__main__":
    main()
