"""Defaults, shadows, notifications, acknowledging and history on a cluster, and what it refuses."""

import signal
import time

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from scorewatch import Client, InvalidQuery
from tests.cluster.processes import SHARDS, RunningCluster
from tests.operations.scenes import Hook, log_hour

DEFAULTS = """
[defaults]
task = "binary"
threshold = 0.8
shadow_versions = ["next"]
alarms = { recall_floor = 0.8 }
"""


@pytest.mark.ci
def test_running_a_cluster_for_a_team(tmp_path):
    with Hook() as hook, RunningCluster(tmp_path, DEFAULTS) as cluster, Client(cluster.server.url) as client:
        server, worker = cluster.server, cluster.add_worker()
        cluster.wait_for(lambda: cluster.shards_up() == SHARDS, "every shard")
        worker.process.send_signal(signal.SIGHUP)
        cluster.wait_for(lambda: "only at start" in worker.log, "the worker's answer")

        cluster.config_file.write_text(cluster.config.replace("0.8", "0.7"))
        assert "restart the workers" in server.request("POST", "/v1/config/reload").json()["detail"]
        cluster.config_file.write_text(f'{cluster.config}\n[[notify]]\nurl = "{hook.url}"\n')
        assert server.request("POST", "/v1/config/reload").status == 200

        now = time.time()
        log_hour(client, now, 0.5)
        log_hour(client, now, 0.1, version="next")
        client.log_prediction("other", 1, score=0.7)
        client.log_label("other", 1, 1)
        assert client.flush()

        def is_counted():
            totals = {own.model: (own.predictions, own.labels) for own in client.models()}
            return totals == {"m": (4_000, 2_000), "other": (1, 1)}

        cluster.wait_for(is_counted, "the counts")
        assert client.report("m").metrics["recall"].value == 0.5
        assert client.report("other").confusion["fn"] == 1
        assert [alarm.version for alarm in client.acknowledge("m", note="mine")] == ["v1"]
        with pytest.raises(InvalidQuery, match="on Kafka"):
            client.delete_events("m", version="next")

        server.kill()
        hook.listen()
        server.start()
        assert hook.wait_for(1) == ["firing"]
        assert [alarm.acknowledged for alarm in client.alarms("m")] == [True]
        assert [event.status for event in client.alarm_history("m")] == ["firing", "acknowledged"]
        client.delete_model("m")
        assert hook.wait_for(2) == ["firing", "resolved"]
        assert client.alarm_history() == []
