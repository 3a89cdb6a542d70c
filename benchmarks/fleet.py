"""Many models on one server: how long a scrape and the list page take, and how old the alarms are."""

import gzip
import tempfile
import time
from pathlib import Path

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import call, checkouts, commands, processor_seconds
from benchmarks.workload import is_positive, scores_of
from scorewatch import Client, Monitor
from tests.support.clock import DAY
from tests.support.servers import Server

SCRAPE_INTERVAL = 15


def log(target, model, ids, seconds, random, segment_values):
    """Predictions spread over the last seconds, with their labels."""
    now = time.time()
    times = now - random.random(len(ids)) * seconds
    scores = scores_of(ids, random)
    segments = {"shop": random.integers(0, segment_values, len(ids))} if segment_values else None
    target.log_predictions(model, ids, score=scores, timestamp=times, segments=segments)
    label_times = np.minimum(times + random.exponential(600, len(ids)), now)
    target.log_labels(model, ids, is_positive(ids), timestamp=label_times)


def build(folder, count, predictions, seconds, segment_values):
    random = np.random.default_rng(count)
    with Monitor(data_dir=Path(folder) / "data") as monitor:
        for number in range(count):
            log(monitor, f"model-{number}", np.arange(predictions), seconds, random, segment_values)


def timed(server, path):
    """As Prometheus and browsers ask, with gzip. Unpacking it is not the server's time.

    Returns the seconds on the clock and of the server's processor, background included; and the body.
    """
    started, spent = time.perf_counter(), processor_seconds(server)
    reply = server.http.request(
        "GET", server.url + path, headers={"Accept-Encoding": "gzip"}, decode_content=False, timeout=900
    )
    seconds = np.array([time.perf_counter() - started, processor_seconds(server) - spent])
    assert reply.status == 200
    return seconds, gzip.decompress(reply.data) if reply.headers.get("Content-Encoding") else reply.data


def _shown(seconds):
    return f"{seconds[0]:.2f} s ({seconds[1]:.2f} s of processor)"


def values(text, name):
    return [float(line.rpartition(b" ")[2]) for line in text.splitlines() if line.startswith(name + b"{")]


def seconds_to_write(text):
    """The processor time that prometheus-client takes for the same series, from a tenth of them."""
    lines = [line for place, line in enumerate(text.splitlines()) if line[:1] == b"#" or place % 10 == 0]
    families = list(text_string_to_metric_families(b"\n".join(lines).decode()))
    started = time.process_time()
    generate_latest(type("Ready", (), {"collect": lambda: families}))
    return 10 * (time.process_time() - started)


def measure(count, predictions, seconds, segment_values, one_in, scrapes):
    """One in `one_in` of the models gets new events before each scrape."""
    for title, prefix in checkouts().items():
        with tempfile.TemporaryDirectory() as folder:
            call(prefix, build, folder, count, predictions, seconds, segment_values)
            with Server(folder, command=commands()[title]) as server, Client(server.url) as client:
                print(f"{count} models, one in {one_in} with new events: {title}", flush=True)
                _measure(server, client, count, predictions, segment_values, one_in, scrapes)


def _measure(server, client, count, predictions, segment_values, one_in, scrapes):
    random, began, spent = np.random.default_rng(0), time.perf_counter(), processor_seconds(server)
    first, text = timed(server, "/metrics")
    counted = len(values(text, b"scorewatch_predictions_total"))
    while len(values(text, b"scorewatch_metrics_age_seconds")) < count:
        time.sleep(3)
        text = timed(server, "/metrics")[1]
    print(
        f"  The first scrape: {_shown(first)}, with the counters of {counted} models.\n"
        f"  All series after {time.perf_counter() - began:.0f} s, "
        f"and {processor_seconds(server) - spent:.0f} s of processor time",
        flush=True,
    )
    later, pages, alarms, windows = [], [], [], []
    began, spent = time.perf_counter(), processor_seconds(server)
    for scrape in range(scrapes):
        started = time.perf_counter()
        for number in range(scrape % one_in, count, one_in):
            ids = predictions + 10 * scrape + np.arange(10)
            log(client, f"model-{number}", ids, SCRAPE_INTERVAL, random, segment_values)
        assert client.flush(600)
        took, text = timed(server, "/metrics")
        later.append(took)
        windows.append(max(values(text, b"scorewatch_metrics_age_seconds")))
        alarms.append(max(values(text, b"scorewatch_alarms_age_seconds"), default=windows[-1]))
        pages.append(timed(server, "/")[0])
        time.sleep(max(started + SCRAPE_INTERVAL - time.perf_counter(), 0))
    share = (processor_seconds(server) - spent) / (time.perf_counter() - began)
    peer, scrape, page = seconds_to_write(text), np.median(later, axis=0), np.median(pages, axis=0)
    series = sum(line[:1] != b"#" for line in text.splitlines())
    print(f"  {series:,} series, which generate_latest writes in {peer:.2f} s")
    print(f"  A scrape: {_shown(scrape)}, {scrape[1] / peer:.2f} of that")
    print(f"  The list page: {_shown(page)}, {page[1] / peer:.2f} of that")
    print(f"  The oldest alarms: {max(alarms):.0f} s; windows: {max(windows):.0f} s")
    print(f"  The server used {share:.2f} of a core", flush=True)


def small_models():
    measure(1_000, 400, 9 * DAY, 2, one_in=3, scrapes=3)


def busy_models():
    measure(200, 50_000, 30 * DAY, 10, one_in=1, scrapes=6)


def main():
    measure(25, 50_000, 30 * DAY, 10, one_in=1, scrapes=4)
    busy_models()
    small_models()
