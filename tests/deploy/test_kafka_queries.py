"""The Kafka dashboard's queries, against a real server and worker. A single server has none of its series."""

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from tests.cluster.processes import SHARDS, RunningCluster
from tests.deploy.grafana_like import View
from tests.deploy.shipped import DASHBOARDS, RULE_FILES
from tests.support.prometheus import Prometheus


@pytest.mark.ci
def test_missing_shards_show_and_start_an_alert_and_every_query_returns_data(tmp_path):
    with (
        RunningCluster(tmp_path / "cluster") as cluster,
        Prometheus(
            tmp_path / "prometheus", [cluster.server.url], rule_files=RULE_FILES, interval="2s"
        ) as prometheus,
    ):
        alert = 'ALERTS{alertname="ScorewatchShardStale"}'
        cluster.wait_for(lambda: prometheus.query(alert), "the alert to be pending")
        view = View(prometheus, DASHBOARDS["kafka"])
        assert view.panel("Stale shards", "stat") == [({}, SHARDS)]

        cluster.add_worker()
        cluster.wait_for(lambda: not prometheus.query(alert), "the alert to end")
        for query in ("scorewatch_consumer_lag_messages", "rate(scorewatch_shard_lost_messages_total[1m])"):
            cluster.wait_for(lambda query=query: prometheus.query(query), query)
        view.check_every_query()
        assert view.panel("Stale shards", "stat") == [({}, 0)]
