"""The whole way on a public data set: Client, server, and a real Prometheus."""

import subprocess
import time

import pandas as pd
import pytest
from sklearn import metrics

from scorewatch import Client
from tests.support.monitors import values
from tests.support.needs import data_file, program
from tests.support.prometheus import Prometheus
from tests.support.servers import Server, wait_for

DAY = 86400


def test_late_shuffled_labels_give_sklearns_numbers_in_reports_and_in_prometheus(tmp_path):
    loans = pd.read_csv(data_file("car_loan_predictions.csv.gz"), parse_dates=["timestamp"])
    labels = pd.read_csv(data_file("car_loan_labels.csv.gz")).sample(frac=1, random_state=1)
    joined = loans.merge(labels, on="id")
    truth, decisions, scores = joined["repaid"], joined["y_pred"], joined["y_pred_proba"]
    window = f"{int(time.time() - loans['timestamp'].min().timestamp()) // DAY + 5}d"
    config = f'[models.loans]\nretention = "{window}"\nwindows = ["{window}"]\n'

    with (
        Server(tmp_path, config, token="secret") as server,
        Prometheus(tmp_path / "prometheus", [server.url], server.token) as prometheus,
        Client(server.url, token=server.token) as client,
    ):
        client.log_predictions(
            "loans",
            loans["id"],
            score=loans["y_pred_proba"],
            predicted=loans["y_pred"],
            timestamp=loans["timestamp"],
            segments={"salary": loans["salary_range"]},
        )
        assert client.flush(120)
        assert client.report("loans").metrics["recall"].value is None
        for id, label in labels[:5_000].itertuples(index=False):
            client.log_label("loans", id, label)
        client.log_labels("loans", labels["id"][4_000:], labels["repaid"][4_000:])
        assert client.flush(120)

        report = client.report("loans")
        assert list(report.confusion.values()) == metrics.confusion_matrix(truth, decisions).ravel().tolist()
        expected = {
            "recall": (metrics.recall_score(truth, decisions), 1e-9),
            "precision": (metrics.precision_score(truth, decisions), 1e-9),
            "f1": (metrics.f1_score(truth, decisions), 1e-9),
            "mcc": (metrics.matthews_corrcoef(truth, decisions), 1e-9),
            "roc_auc": (metrics.roc_auc_score(truth, scores), 1e-9),
            "average_precision": (metrics.average_precision_score(truth, scores), 1e-9),
            "log_loss": (metrics.log_loss(truth, scores), 1e-7),
        }

        def scraped(series, by):
            return {labels[by]: value for labels, value in prometheus.query(f'{series}{{basis="observed"}}')}

        wait_for(
            lambda: sum(scraped("scorewatch_confusion", "outcome").values()) == len(loans), "a full scrape"
        )
        for name, (value, tolerance) in expected.items():
            assert values(report.metrics)[name] == pytest.approx(value, abs=tolerance)
            assert scraped(f"scorewatch_{name}", "window") == {window: pytest.approx(value, abs=tolerance)}
        by_salary = {
            salary: metrics.recall_score(own["repaid"], own["y_pred"])
            for salary, own in joined.groupby("salary_range")
        }
        assert scraped("scorewatch_segment_recall", "segment_value") == pytest.approx(by_salary, abs=1e-9)
        lint = subprocess.run(
            [program("promtool"), "check", "metrics"], input=server.get("/metrics").data, capture_output=True
        )
        assert (lint.returncode, lint.stdout, lint.stderr) == (0, b"", b"")
