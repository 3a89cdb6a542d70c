"""The real commands, as separate processes, against a single Monitor. They share one cluster."""

import json
import random
import signal
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
import urllib3

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from scorewatch import Client, Monitor
from scorewatch.cluster.clients import read_partition
from scorewatch.cluster.wire import MESSAGE_BYTES, BlobKey, read_key
from tests.cluster.checks import assert_same_report, counts_of, force_checkpoints, post_all
from tests.cluster.hurried import checkpoint_often
from tests.cluster.processes import SHARDS, RunningCluster
from tests.cluster.traffic import MODELS, differences, log_all, traffic
from tests.deploy.validators import run
from tests.support.needs import program
from tests.support.servers import samples_of, values_of

pytestmark = pytest.mark.timeout(600)

MORE_MODELS = """
[models.long-lists]
task = "ranking"

[models.brief]
horizon = "3s"

[models.floored.alarms]
recall_floor = 0.9
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RunningCluster(
        tmp_path_factory.mktemp("cluster"), MODELS + MORE_MODELS, stale_after="5s"
    ) as running:
        running.report_with_no_worker = running.server.report("fraud")
        running.scrape_with_no_worker = running.server.scrape()
        workers = [running.add_worker(has_port, prepare=checkpoint_often) for has_port in (True, False)]
        running.wait_for(lambda: all(worker.has_run_a_shard() for worker in workers), "both workers")
        running.wait_for(lambda: running.shards_up() == SHARDS, "every shard")
        yield running


@pytest.fixture
def monitor(cluster):
    with Monitor(cluster.config_file) as single:
        yield single


def test_with_no_worker_the_server_says_that_the_shards_are_missing(cluster):
    assert "shards 0, 1, 2, 3 of 4 missing" in cluster.report_with_no_worker["notes"][0]
    assert values_of(cluster.scrape_with_no_worker, "scorewatch_shard_up") == [0] * SHARDS
    assert not values_of(cluster.scrape_with_no_worker, "scorewatch_labels_total")


def test_two_workers_give_the_report_of_one_monitor_for_every_task(cluster, monitor):
    models = ("fraud", "images", "search", "prices", "unconfigured")
    with Client(cluster.server.url) as client:
        for model in models:
            batches = traffic(model, 500, time.time(), days=2.5)
            log_all(monitor, model, batches)
            for batch in batches:
                log_all(client, model, [batch])
                assert client.flush(timeout=120)
    for model in models:
        assert_same_report(cluster, monitor, model)
        assert_same_report(cluster, monitor, model, window="3d", version="v2", segments={"country": "DE"})
        counts = counts_of(cluster, model)
        assert min(counts["labelled"], counts["pending"]) > 50
    scrape = cluster.server.scrape()
    for name in ("outcomes_revised_total", "duplicates_total", "waiting_labels"):
        assert values_of(scrape, f"scorewatch_{name}", model="fraud")
    assert sum(values_of(scrape, "scorewatch_outcomes_revised_total", model="images")) > 0
    for path in ("/", "/?model=fraud", "/v1/models/fraud/curves", "/v1/models/images/history", "/v1/models"):
        assert cluster.server.get(path).status == 200


def test_a_scrape_with_the_clusters_own_series_passes_promtool(cluster):
    cluster.wait_for(lambda: values_of(cluster.own_series(), "scorewatch_consumer_lag_messages"), "the lag")
    run(program("promtool"), "check", "metrics", input=cluster.server.get("/metrics").data.decode())


def test_the_reply_refuses_what_a_shard_would(cluster):
    events = [
        {"id": 1, "score": 0.5},
        {"id": 2, "score": 7},
        {"id": 3, "predicted": "cat"},
        {"score": 0.5},
        {"id": 5, "score": 0.5, "timestamp": "1999-01-01"},
    ]
    reply = cluster.server.post("choosy", "predictions", events).json()
    assert (reply["accepted"], reply["duplicates"]) == (1, None)
    reasons = {one["index"]: one["reason"] for one in reply["rejected"]}
    for index, words in {1: "score_type", 2: "`task`", 3: "id is missing", 4: "retention"}.items():
        assert words in reasons[index]
    assert cluster.server.post("fraud", "labels", {"id": 1, "label": "maybe"}).status == 422
    assert cluster.server.get("/v1/backup").status == 400
    cluster.wait_for(
        lambda: (
            sum(values_of(cluster.server.scrape(), "scorewatch_refused_events_total", model="choosy")) == 4
        ),
        "the refusals to be counted",
    )


def test_any_producer_can_write_events_and_bad_ones_are_set_aside(cluster, monitor):
    draw, topics = random.Random(0), cluster.topics
    batches = traffic("own-producer", 400, time.time(), days=0.5)
    log_all(monitor, "own-producer", batches)
    bad = {
        b"\xff not json": "not JSON",
        None: "not JSON",
        b"[1, 2]": "send one event",
        b'{"id": 1, "score": 0.5}': "model is missing",
        b'{"model": "own-producer", "id": 1, "score": 3}': "not a probability",
        b'{"model": "own-producer", "id": 1, "label": 1, "score": 1}': "unknown field",
        b"x" * (MESSAGE_BYTES + 5): "not JSON",
    }
    values = [json.dumps({"model": "own-producer"} | event).encode() for _, own in batches for event in own]
    values += bad
    draw.shuffle(values)
    for value in values:
        cluster.producer.produce(
            topics.events, value, key=draw.randbytes(2), partition=draw.randrange(SHARDS)
        )
    cluster.producer.produce(topics.shards, b"to the wrong topic", key=b"k", partition=1)
    assert cluster.producer.flush(120) == 0
    assert_same_report(cluster, monitor, "own-producer")

    expected = {value and value[:MESSAGE_BYTES]: words for value, words in bad.items()}
    expected[b"to the wrong topic"] = "use the events topic"
    cluster.wait_for(
        lambda: sum(values_of(cluster.own_series(), "scorewatch_dead_letters_total")) >= len(expected),
        "the dead letters",
    )
    partitions = cluster.producer.list_topics(topics.dead_letters, 60).topics[topics.dead_letters].partitions
    letters = {
        letter.value(): dict(letter.headers())
        for partition in partitions
        for letter in read_partition(topics, topics.dead_letters, partition, 0)
    }
    assert letters.keys() == expected.keys()
    for value, words in expected.items():
        assert words in letters[value]["scorewatch-reason"].decode()
    assert letters[b"[1, 2]"]["scorewatch-source"].decode().startswith(f"{topics.events}:")


def test_a_batch_of_more_than_a_message_for_each_shard_is_counted(cluster, monitor):
    # The same items each time, which compress: the mock keeps only 5 MiB a partition.
    items = list(range(1000))
    batches = [
        (
            "predictions",
            [{"id": number, "ranking": items, "timestamp": time.time() - 9000} for number in range(600)],
        ),
        ("labels", [{"id": number, "label": [number % 9]} for number in range(600)]),
    ]
    assert 600 * 8 * len(items) > SHARDS * MESSAGE_BYTES
    post_all(cluster, "long-lists", batches)
    log_all(monitor, "long-lists", batches)
    expected = monitor.report("long-lists").to_dict()
    cluster.wait_for(lambda: counts_of(cluster, "long-lists") == expected["counts"], "the long lists")
    assert not differences(cluster.server.report("long-lists")["metrics"], expected["metrics"], 1e-9)


def test_an_idle_shard_lets_go_of_what_is_past_its_horizon(cluster):
    post_all(cluster, "brief", [("labels", [{"id": number, "label": 1} for number in range(40)])])
    cluster.wait_for(
        lambda: values_of(cluster.server.scrape(), "scorewatch_orphan_labels_total", model="brief") == [40],
        "the labels to become orphans",
        pause=2,
    )


def test_only_a_worker_that_was_given_a_port_binds_one(cluster):
    for worker in cluster.workers:
        connections = psutil.Process(worker.process.pid).net_connections()
        ports = [own.laddr.port for own in connections if own.status == psutil.CONN_LISTEN]
        assert ports == ([worker.port] if worker.port else [])
    url = f"http://127.0.0.1:{next(worker.port for worker in cluster.workers if worker.port)}"
    assert urllib3.request("GET", f"{url}/healthz").status == 200

    def shards():
        return values_of(
            samples_of(urllib3.request("GET", f"{url}/metrics").data.decode()), "scorewatch_worker_shards"
        )

    cluster.wait_for(lambda: shards() in ([1], [2]), "the worker's share of the shards")


@contextmanager
def watching_totals(cluster, model):
    """Gives a list of each (predictions, labels) that the server shows meanwhile."""
    seen, is_done = [], threading.Event()

    def watch():
        while not is_done.wait(0.5):
            with suppress(urllib3.exceptions.HTTPError):
                if (
                    reply := urllib3.request(
                        "GET", f"{cluster.server.url}/v1/models", retries=False, timeout=60
                    )
                ).status == 200:
                    own = [
                        (one["predictions"], one["labels"]) for one in reply.json() if one["model"] == model
                    ]
                    seen.extend(own or [(0, 0)])

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        is_done.set()
        thread.join()


@pytest.mark.ci
def test_counts_stay_exact_through_a_kill_a_join_and_a_restart(cluster, monitor):
    model, batches = "survivor", traffic("survivor", 600, time.time(), size=50, days=0.5)
    step = len(batches) // 6

    def send(part, last=False):
        own = batches[part * step : None if last else (part + 1) * step]
        post_all(cluster, model, own)
        log_all(monitor, model, own)

    with watching_totals(cluster, model) as seen:
        send(0)
        force_checkpoints(cluster, records=20)
        send(1)
        assert_same_report(cluster, monitor, model)

        send(2)
        cluster.destroy(next(worker for worker in cluster.workers if not worker.port))
        send(3)
        assert_same_report(cluster, monitor, model)

        newcomers = cluster.add_worker(), cluster.add_worker()
        for batch in batches[4 * step : 5 * step]:
            post_all(cluster, model, [batch])
            log_all(monitor, model, [batch])
            if not all(worker.has_run_a_shard() for worker in newcomers):
                time.sleep(1)
        cluster.wait_for(lambda: all(worker.has_run_a_shard() for worker in newcomers), "a third worker")
        assert_same_report(cluster, monitor, model)

        cluster.server.kill()
        cluster.server.start()
        assert counts_of(cluster, model) == monitor.report(model).counts
        send(5, last=True)
        assert_same_report(cluster, monitor, model)

    for totals in zip(*seen, strict=True):
        assert len(set(totals)) > 3
        assert list(totals) == sorted(totals)
    # Replays reached the shards' state, and were passed over before the engine could call them duplicates.
    predictions = sum(len(events) for kind, events in batches if kind == "predictions")
    assert values_of(
        cluster.server.scrape(), "scorewatch_duplicates_total", model=model, event="prediction"
    ) == [predictions - monitor.report(model).counts["predictions"]]
    cluster.wait_for(
        lambda: publishers_with_blobs(cluster) == SHARDS, "the old counts to be deleted", pause=2
    )


def publishers_with_blobs(cluster):
    last = {
        read_key(message.key()): message.value()
        for shard in range(SHARDS)
        for message in read_partition(cluster.topics, cluster.topics.counts, shard, 0)
    }
    return len({key.writer for key, value in last.items() if isinstance(key, BlobKey) and value})


@pytest.mark.slow
def test_a_frozen_worker_is_reported_and_does_no_harm_when_it_wakes(cluster, monitor):
    first, second, third = (traffic("thawed", 300, time.time(), seed, days=0.5) for seed in range(3))
    # The mock's rebalances are quicker with two.
    for worker in cluster.workers[2:]:
        cluster.destroy(worker)
    early, late = cluster.workers
    post_all(cluster, "thawed", first)
    try:
        early.process.send_signal(signal.SIGSTOP)
        late.process.send_signal(signal.SIGSTOP)
        post_all(cluster, "thawed", second)

        def is_reported():
            series = cluster.own_series()
            lag = sum(values_of(series, "scorewatch_consumer_lag_messages"))
            return lag >= len(second) and values_of(series, "scorewatch_shard_up") == [0] * SHARDS

        cluster.wait_for(is_reported, "the shards to go stale", pause=3)
        assert "shards 0, 1, 2, 3 of 4 stale" in cluster.server.report("fraud")["notes"][0]
        early.process.send_signal(signal.SIGCONT)
        log_all(monitor, "thawed", first + second)
        assert_same_report(cluster, monitor, "thawed")
        loads = late.log.count("running shard")
    finally:
        early.process.send_signal(signal.SIGCONT)
        late.process.send_signal(signal.SIGCONT)
    post_all(cluster, "thawed", third + first)
    log_all(monitor, "thawed", third)
    cluster.wait_for(lambda: late.log.count("running shard") > loads, "the worker to get a shard again")
    assert_same_report(cluster, monitor, "thawed")


def test_alarms_and_removals_outlive_the_server(cluster):
    server, ids = cluster.server, list(range(400))
    for model in ("floored", "typo"):
        for version in ("old", "new"):
            columns = {"id": ids, "score": [number % 2 for number in ids], "version": version}
            server.post(model, "predictions", {"columns": columns})
        server.post(model, "labels", {"columns": {"id": ids, "label": 1}})

    def floor_alarms():
        alarms = server.get("/v1/alarms", model="floored").json()
        return {alarm["version"]: alarm["since"] for alarm in alarms if alarm["kind"] == "recall_floor"}

    cluster.wait_for(lambda: counts_of(cluster, "typo").get("labelled") == 2 * len(ids), "the labels")
    cluster.wait_for(lambda: len(floor_alarms()) == 2, "the alarms")
    fired = floor_alarms()
    assert server.request(
        "POST", "/v1/models/floored/alarms/accept", {"version": "old", "retire": True}
    ).json()
    assert server.request("DELETE", "/v1/models/typo").status == 204
    assert server.get("/v1/models/typo/report").status == 404

    assert server.stop() == 0
    server.start()
    assert floor_alarms() == {"new": fired["new"]}
    assert server.request("DELETE", "/v1/models/typo").status == 404
    assert not server.data_dir.exists()
    server.post("typo", "predictions", {"id": 1, "score": 0.5})
    cluster.wait_for(lambda: counts_of(cluster, "typo").get("pending") == 1, "the model to be made anew")
    assert counts_of(cluster, "typo")["predictions"] == 1


def test_a_worker_stops_cleanly_on_sigterm(cluster):
    worker = cluster.workers.pop()
    worker.process.terminate()
    assert worker.process.wait(120) == 0
    assert "Traceback" not in worker.log + cluster.server.log
