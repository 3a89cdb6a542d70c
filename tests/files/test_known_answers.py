"""Public data with published answers, through the command."""

import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support.needs import ROOT, data_file

CAR_LOAN_TOLERANCES = {
    "roc_auc": 1e-4,
    "average_precision": 1e-3,
    **dict.fromkeys(["f1", "precision", "recall", "specificity", "accuracy"], 1e-6),
}


@pytest.fixture
def evaluate(evaluate):
    """This data is clean, so none of it may bring a warning."""

    def checked(*arguments):
        result = evaluate(*arguments)
        assert not result.report["warnings"]
        return result

    return checked


def test_the_example_needs_no_flags_and_no_data_frame_library():
    # None in sys.modules makes an import fail, as it would where the library is not installed.
    program = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None, polars=None);"
        "from scorewatch.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "evaluate", "-", "--json"]
    example = (ROOT / "examples" / "roc_example.csv").read_bytes()
    done = subprocess.run(command, input=example, capture_output=True, check=True)
    assert json.loads(done.stdout)["metrics"]["roc_auc"]["value"] == pytest.approx(60 / 77)
    assert b"score = 'predict'; label = 'actual'" in done.stderr


def test_every_row_of_the_published_car_loan_table(evaluate):
    predictions, labels = data_file("car_loan_predictions.csv.gz"), data_file("car_loan_labels.csv.gz")
    chunks = evaluate(predictions, "--labels", labels, "--chunk", 5000).report["chunks"]
    published = list(csv.DictReader(data_file("car_loan_published.csv").read_text().splitlines()))
    assert len(published) == 20
    for chunk, row in zip(chunks, published, strict=True):
        assert chunk["counts"]["labelled"] == 5000
        for name, tolerance in CAR_LOAN_TOLERANCES.items():
            assert chunk["metrics"][name]["value"] == pytest.approx(float(row[name]), abs=tolerance), name


def test_car_loans_by_segment(evaluate):
    predictions, labels = data_file("car_loan_predictions.csv.gz"), data_file("car_loan_labels.csv.gz")
    found = evaluate(predictions, "--labels", labels, "--segment", "salary_range").report["segments"]
    groups = pd.read_csv(predictions).merge(pd.read_csv(labels)).groupby("salary_range")
    assert {name: report["metrics"]["recall"]["value"] for name, report in found["salary_range"].items()} == (
        pytest.approx({name: metrics.recall_score(rows.repaid, rows.y_pred) for name, rows in groups})
    )


@pytest.mark.parametrize(("flags", "task"), [([], "multiclass"), (["--positive", "Class1"], "binary")])
def test_two_class_example(evaluate, flags, task):
    result = evaluate(data_file("two_class_example.csv"), *flags)
    assert result.report["task"] == task
    assert result["roc_auc"] == pytest.approx(0.939313857, abs=1e-4)
    assert result["accuracy"] == pytest.approx(0.838)


def test_hpc_cv(evaluate):
    result = evaluate(data_file("hpc_cv.csv"))
    assert (round(result["precision"], 3), round(result["accuracy"], 3)) == (0.631, 0.709)
    rows = pd.read_csv(data_file("hpc_cv.csv"))
    classes = sorted(set(rows.obs))
    assert result["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(rows.obs, rows[classes], multi_class="ovr"), abs=1e-4
    )


def test_imdb(evaluate):
    result = evaluate(data_file("imdb.parquet"))
    assert (result.report["task"], result.report["counts"]["labelled"]) == ("binary", 25_000)
    assert result["roc_auc"] == pytest.approx(0.958049, abs=1e-5)


def test_cifar10(evaluate):
    result = evaluate(data_file("cifar10.parquet"), "--k", "3")
    assert result["roc_auc"] == pytest.approx(0.996449, abs=1e-5)
    assert result["accuracy"] == pytest.approx(0.9294)
    rows = pd.read_parquet(data_file("cifar10.parquet"))
    scores = rows.filter(regex=r"^p\d")
    assert result["top_k_accuracy@3"] == pytest.approx(metrics.top_k_accuracy_score(rows.label, scores, k=3))
    assert result["ndcg@3"] == pytest.approx(metrics.ndcg_score(np.eye(10)[rows.label], scores, k=3))


def test_trec(evaluate):
    result = evaluate(data_file("trec_run.txt"), "--labels", data_file("trec_qrels.txt"), "--k", "10,1000")
    assert (round(result["ndcg@10"], 4), round(result["ndcg@1000"], 4)) == (0.2656, 0.3894)


@pytest.mark.parametrize(
    "arguments",
    [
        "roc_example.csv",
        "car_loan_predictions.csv.gz --labels car_loan_labels.csv.gz",
        "two_class_example.csv",
        "two_class_example.csv --positive Class1",
        "hpc_cv.csv",
        "imdb.parquet",
        "cifar10.parquet",
        "trec_run.txt --labels trec_qrels.txt",
        "late_labels/hotel.parquet",
    ],
)
def test_clean_data_has_no_warning(evaluate, arguments):
    assert (
        evaluate(*(data_file(own) if "." in own else own for own in arguments.split())).report["warnings"]
        == []
    )
