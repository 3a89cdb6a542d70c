"""Teams on a cluster."""

import pytest

pytest.importorskip("quixstreams", reason="the kafka extra is not installed")

from tests.cluster.processes import SHARDS, RunningCluster
from tests.support.teams import ADS, RISK, TEAMS, VARIABLES, ask, check_isolation


@pytest.mark.ci
def test_no_route_of_a_cluster_tells_a_team_of_another_model(tmp_path):
    # The worker is given none of the tokens.
    with RunningCluster(tmp_path, TEAMS, variables=VARIABLES) as cluster:
        server = cluster.server
        cluster.add_worker()
        cluster.wait_for(lambda: cluster.shards_up() == SHARDS, "every shard")

        def counted():
            return {
                own["model"]
                for own in server.get("/v1/models").json()
                if (own["predictions"], own["labels"]) == (800, 400)
            }

        check_isolation(server, lambda models: cluster.wait_for(lambda: counted() >= {*models}, "the counts"))

        moved = cluster.config.replace('"fraud", ', "").replace('"fraud-zebra"', '"fraud"')
        cluster.config_file.write_text(moved)
        assert server.request("POST", "/v1/config/check").status == 200
        assert server.request("POST", "/v1/config/reload").status == 200
        assert [ask(server, token, "GET /v1/models/fraud/report")[0] for token in (RISK, ADS)] == [404, 200]
        cluster.config_file.write_text(moved.replace("0.8", "0.7"))
        assert "restart the workers" in server.request("POST", "/v1/config/check").json()["detail"]
