"""The reading calls give the same from a Client and a Monitor, as objects, frames and HTML."""

import sys
import time
from datetime import timedelta

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_curve

from scorewatch import Client, InvalidQuery, Monitor
from tests.support.clock import DAY
from tests.support.servers import Server

RANDOM = np.random.default_rng(1)
LABELS = RANDOM.random(600) < 0.4
SCORES = np.clip(0.3 * LABELS + 0.7 * RANDOM.random(600), 0, 1).round(2)
DAYS = np.arange(600) % 3
MIDNIGHT = time.time() // DAY * DAY


def filled(target):
    times = MIDNIGHT - (3 - DAYS) * DAY
    target.log_predictions("m", range(600), score=SCORES, segments={"day": DAYS}, timestamp=times)
    target.log_labels("m", range(600), LABELS, timestamp=times + 60)
    assert target.flush()
    return target


def test_a_client_and_a_monitor_agree(tmp_path):
    def answers(target):
        for mistake in ({"step": "0s"}, {"window": "soon"}):
            with pytest.raises(InvalidQuery):
                target.history("m", **mistake)
        history = target.history("m", step=timedelta(days=1), start=MIDNIGHT - 2 * DAY, end=MIDNIGHT)
        models = target.models().to_frame().drop(columns=["last_prediction", "last_label"])
        return history.points, target.curves("m", segments={"day": 1}).to_dict(), models.to_dict()

    with Server(tmp_path) as server, Client(server.url) as client:
        assert client.models().to_frame().empty
        assert answers(filled(client)) == answers(filled(Monitor()))


def test_the_frames_have_scikit_learns_numbers():
    monitor = filled(Monitor())
    history = monitor.history("m", step="1d").to_frame()
    by_day = [recall_score(LABELS[day == DAYS], SCORES[day == DAYS] >= 0.5) for day in range(3)]
    assert history["recall"].tolist() == pytest.approx(by_day)
    assert (history["recall_low"] < history["recall"]).all()
    assert history["start"][0].timestamp() == MIDNIGHT - 3 * DAY
    false_positive_rate, recall, _ = roc_curve(LABELS, SCORES, drop_intermediate=False)
    curves = monitor.curves("m").to_frame()
    assert curves["recall"].tolist() == pytest.approx(recall[1:])
    assert curves["false_positive_rate"].tolist() == pytest.approx(false_positive_rate[1:])
    report = monitor.report("m").to_frame().set_index(["basis", "metric"])["value"]
    assert report["observed", "recall"] == pytest.approx(recall_score(LABELS, SCORES >= 0.5))
    assert np.isnan(report["settled", "recall"])


def test_a_report_draws_itself_and_names_stay_text():
    monitor, name = Monitor({"models": {"empty": {}}}), "<script>alert(1)</script>"
    monitor.log_predictions(name, [1, 2], predicted=[name, "b"])
    monitor.log_labels(name, [1, 2], [name, "c"])
    html = monitor.report(name)._repr_html_()
    assert ("<script" in html, html.count("&lt;script&gt;") >= 3, "accuracy" in html) == (False, True, True)
    assert "No predictions" in monitor.report("empty")._repr_html_()
    assert monitor.history("empty").to_frame().empty
    assert monitor.curves("empty").to_frame().empty
    assert "warnings" not in monitor.curves("empty").to_frame()


def test_without_pandas_only_the_frames_are_missing(monkeypatch):
    report = filled(Monitor()).report("m")
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert "recall" in report._repr_html_()
    with pytest.raises(ImportError, match="pip install pandas"):
        report.to_frame()
