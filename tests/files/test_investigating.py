"""Feature drift by chunk, `explain` and `compare` on files, and training data as the reference."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from scorewatch import Client
from tests.features.traffic import Traffic, stuck_beside_harmless
from tests.support.clock import DAY
from tests.support.servers import Server


def logged(count, seed, fault=None):
    traffic = Traffic(None, None, seed)
    features = traffic.features(count)
    labels = traffic.random.random(count) < traffic.scores(features)
    if fault:
        fault(features)
    ids = np.arange(count) + seed * count
    return pd.DataFrame({"id": ids, "score": traffic.scores(features), "label": labels * 1, **features})


@pytest.fixture
def printed(run):
    return lambda *arguments: run(*arguments, "--json").report


@pytest.fixture
def broken(tmp_path):
    """The fault begins half way."""
    frame = pd.concat([logged(2000, 0), logged(2000, 1, stuck_beside_harmless)])
    frame.to_csv(tmp_path / "log.csv", index=False)
    return frame, tmp_path / "log.csv"


def test_each_chunk_is_compared_with_the_first(broken, printed, run):
    frame, path = broken
    first, second, third, _ = printed("evaluate", path, "--feature", "*", "--chunk", 1000)["chunks"]
    assert first["features"]["noise"]["psi"]["value"] is None
    exact = ks_2samp(frame["noise"][:1000], frame["noise"][1000:2000]).statistic
    assert second["features"]["noise"]["ks"]["value"] == pytest.approx(exact, abs=0.02)
    assert max(third["features"], key=lambda name: third["features"][name]["impact"]["value"]) == "income"
    assert "income" in run("evaluate", path, "--feature", "*", "--chunk", 1000).out.splitlines()[-2]


def test_explain_splits_a_file_by_rows_or_by_time(broken, printed):
    frame, path = broken
    found = printed("explain", path, "--feature", "*")
    assert (found["features"][0]["name"], found["slices"][0]["condition"], found["start"]) == (
        "income",
        "60,000",
        None,
    )
    times = pd.Timestamp("2019-03-01") + pd.to_timedelta(np.arange(4000), "s")
    frame.assign(timestamp=times).drop(columns="label").sample(frac=1, random_state=0).to_csv(
        path, index=False
    )
    found = printed("explain", path, "--feature", "*", "--start", "2019-03-01T00:40:00")
    assert (found["features"][0]["name"], found["start"]) == ("income", "2019-03-01T00:40:00Z")
    assert found["reference_start"] == "2019-03-01T00:00:00Z"


def test_compare_on_a_file(tmp_path, printed):
    good, bad = logged(500, 0), logged(500, 0, stuck_beside_harmless)
    pd.concat([good.assign(version="good"), bad.assign(version="bad")]).to_csv(
        tmp_path / "log.csv", index=False
    )
    found = printed("compare", tmp_path / "log.csv", "good", "bad")
    assert found["count"] == 500
    assert found["values"]["roc_auc"] == pytest.approx(
        [roc_auc_score(own.label, own.score) for own in (good, bad)]
    )


def test_training_data_becomes_the_reference(tmp_path, run):
    logged(2000, 0).to_csv(tmp_path / "train.csv", index=False)
    day = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 30 * DAY))
    with Server(tmp_path / "server", "") as server, Client(server.url) as client:
        flags = "--model", "m", "--feature", "*", "--reference", day, "--url", server.url
        said = run("send", tmp_path / "train.csv", *flags).out
        (tmp_path / "server" / "scorewatch.toml").write_text(said[said.index("[models") :])
        assert server.request("POST", "/v1/config/reload").status == 200
        live = logged(2000, 0, stuck_beside_harmless)
        client.log_predictions("m", live["id"], score=live["score"], features=live.iloc[:, 3:])
        client.log_labels("m", live["id"], live["label"])
        assert client.flush()
        assert client.report("m").counts["labelled"] == 2000
        assert [alarm.feature for alarm in client.alarms() if alarm.feature] == ["income"]
