"""Every release sends, whole, the spools that every earlier format left."""

import shutil

from scorewatch import Client
from scorewatch.sdk.spool_format import FORMAT
from tests.formats.write_spool import KEPT
from tests.support.servers import Server, values_of


def test_the_kept_spools_are_sent(tmp_path):
    for version in range(1, FORMAT + 1):
        shutil.unpack_archive(KEPT / f"format-{version}.zip", spool := tmp_path / f"spool-{version}")
        with Server(tmp_path / f"server-{version}", '[models.fraud]\nretention = "3650d"') as server:
            with Client(server.url, token="", spool_dir=spool) as client:
                assert client.flush()
                assert client.stats.to_dict() == {"sent": 1207, "rejected": 0, "dropped": 0, "pending": 0}
            report = server.report("fraud")
            assert (report["counts"]["labelled"], report["metrics"]["accuracy"]["value"]) == (603, 201 / 603)
            assert server.report("fraud", segment="land:DE", version="v1")["counts"]["labelled"] == 3
            assert values_of(server.scrape(), "scorewatch_client_dropped_events_total", model="fraud") == [1]
        assert not list(spool.iterdir())
