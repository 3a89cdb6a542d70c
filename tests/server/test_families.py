"""The text format allows one family of each name, whichever tasks share the metric."""

import gzip
import time

from prometheus_client import CollectorRegistry, generate_latest

from scorewatch import Monitor
from tests.support.servers import Server, wait_for

OUTPUTS = {"fraud": ({"score": 0.9}, 1), "search": ({"ranking": ["a", "b"]}, ["a"])}


def has_both_models(text):
    lines = [line for line in text.splitlines() if line.startswith("scorewatch_precision{")]
    return all(any(f'model="{model}"' in line for line in lines) for model in OUTPUTS)


def test_a_binary_and_a_ranking_model_share_the_family_of_precision(tmp_path):
    registry = CollectorRegistry()
    with Server(tmp_path) as server, Monitor() as monitor:
        for model, (output, label) in OUTPUTS.items():
            event = output | {"timestamp": time.time() - 7200}
            server.post(model, "predictions", event | {"id": 1})
            server.post(model, "labels", {"id": 1, "label": label})
            monitor.log_prediction(model, 1, **event)
            monitor.log_label(model, 1, label)
        registry.register(monitor.collector())
        wait_for(lambda: has_both_models(server.get("/metrics").data.decode()), "both models' series")
        packed = server.http.request(
            "GET", f"{server.url}/metrics", headers={"Accept-Encoding": "gzip"}, decode_content=False
        ).data
        for scrape in (gzip.decompress(packed), generate_latest(registry), server.get("/metrics").data):
            assert has_both_models(scrape.decode())
            assert scrape.count(b"# HELP scorewatch_precision ") == 1
            assert b"_created" not in scrape
