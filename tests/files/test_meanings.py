"""Data that is easy to misread gives the right number or none, whichever way it comes."""

import json
import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from scorewatch import Client, InvalidEvent, Monitor
from tests.files.conftest import TOKEN

draw = np.random.default_rng(0)
Y = (draw.random(600) < 0.3).astype(int)
S = 1 / (1 + np.exp(1.5 - 2.5 * Y - draw.normal(size=600)))
DIGITS, TEN = draw.integers(0, 10, 600), list(range(10))
SOFT = np.exp(draw.normal(size=(600, 10)) + 1.5 * np.eye(10)[DIGITS])
SOFT /= SOFT.sum(axis=1, keepdims=True)
PRICES = draw.lognormal(12, 0.5, 300).round()
GUESSES = (PRICES * draw.lognormal(0, 0.1, 300)).round()


@pytest.fixture(params=["Monitor", "Client", "evaluate", "send"])
def report_of(request, server, evaluate, send, write):
    def report_of(labels, **columns):
        name = uuid.uuid4().hex
        if request.param in ("Monitor", "Client"):
            with Monitor() if request.param == "Monitor" else Client(server.url, token=TOKEN) as target:
                target.log_predictions(name, range(len(labels)), **columns)
                target.log_labels(name, range(len(labels)), labels)
                assert target.flush()
                return target.report(name).to_dict()
        if classes := columns.pop("classes", None):
            columns = dict(zip((f"p{own}" for own in classes), columns["scores"].T, strict=True))
        elif "scores" in columns:
            columns = {"scores": list(map(json.dumps, columns["scores"]))}
        path = write(pd.DataFrame(columns | {"label": labels}).to_csv(index=False))
        flags = ["--score", "score"] * ("score" in columns)
        if request.param == "evaluate":
            return evaluate(path, *flags).report
        assert send(name, path, *flags).code == 0
        return server.report(name)

    return report_of


def value(report, key):
    return report["metrics"][key]["value"]


def assert_undefined(report, keys, way_out):
    bases = [report.get(name) or {} for name in ("metrics", "observed", "corrected", "settled", "estimated")]
    assert {own[key]["value"] for own in bases for key in keys if key in own} == {None}
    assert any(way_out in note for note in report["notes"])


def test_predict_proba_is_binary(report_of):
    report = report_of(Y, scores=np.column_stack([1 - S, S]), classes=[0, 1])
    assert (report["task"], report["warnings"]) == ("binary", [])
    assert value(report, "recall") == pytest.approx(metrics.recall_score(Y, S >= 0.5))


def test_an_isolation_forest_has_no_metrics_and_an_svm_has(report_of):
    assert_undefined(report_of(Y, predicted=np.where(S >= 0.5, -1, 1)), ["recall", "f1"], "positive = -1")
    svm = report_of(Y, predicted=np.where(S >= 0.5, 1, -1))
    assert (value(svm, "recall"), svm["warnings"]) == (pytest.approx(metrics.recall_score(Y, S >= 0.5)), [])


def test_minus_one_beside_zero_is_no_label(report_of):
    known = np.arange(600) >= 90
    report = report_of(np.where(known, Y, -1), score=S)
    assert (report["counts"]["labelled"], report["warnings"]) == (510, [])
    assert value(report, "precision") == pytest.approx(metrics.precision_score(Y[known], S[known] >= 0.5))
    assert value(report, "brier") == pytest.approx(metrics.brier_score_loss(Y[known], S[known]))


def test_a_confidence_has_no_auc(report_of):
    report = report_of(Y, predicted=S >= 0.5, score=np.maximum(S, 1 - S))
    assert_undefined(report, ["roc_auc", "average_precision", "log_loss", "brier"], "1 - score")
    assert value(report, "recall") == pytest.approx(metrics.recall_score(Y, S >= 0.5))


@pytest.mark.parametrize("scores", [np.full((600, 10), 0.1), SOFT.round(1)], ids=["all", "some"])
@pytest.mark.thinned(2)
def test_ties_are_averaged_over(report_of, scores):
    report = report_of(DIGITS, scores=scores, classes=TEN)
    is_true = np.eye(10)[DIGITS]
    own = scores[np.arange(600), DIGITS, None]
    top_5 = ((5 - (scores > own).sum(axis=1)) / (scores == own).sum(axis=1)).clip(0, 1).mean()
    assert value(report, "top_k_accuracy@5") == pytest.approx(top_5)
    assert value(report, "ndcg@5") == pytest.approx(metrics.ndcg_score(is_true, scores, k=5))
    assert report["warnings"] == []


def test_ties_and_mistakes_hold_on_the_corrected_basis():
    ids = np.arange(6_000)
    labels, is_right = ids % 10, ids % 10 == 0
    with Monitor() as monitor:
        monitor.log_predictions("ties", ids, scores=np.full((6_000, 10), 0.1), classes=TEN)
        monitor.log_labels("ties", ids[:3_000], labels[:3_000], audit=True)
        monitor.log_predictions("signs", ids, predicted=np.where(is_right, -1, 1))
        monitor.log_labels("signs", ids[:3_000], is_right[:3_000], audit=True)
        ties, signs = (monitor.report(name).to_dict() for name in ("ties", "signs"))
    assert value(ties, "top_k_accuracy@1") == pytest.approx(0.1)
    assert value(ties, "ndcg@5") == pytest.approx(metrics.ndcg_score(np.eye(10), np.ones((10, 10)), k=5))
    assert_undefined(signs, ["recall", "accuracy"], "IsolationForest")


def test_the_best_three_scores_tell_nothing_past_three(report_of):
    report = report_of(DIGITS, scores=[{int(at): row[at] for at in np.argsort(-row)[:3]} for row in SOFT])
    assert_undefined(report, ["top_k_accuracy@5", "ndcg@5", "log_loss", "roc_auc"], "`scores`")
    assert value(report, "top_k_accuracy@1") == pytest.approx(metrics.top_k_accuracy_score(DIGITS, SOFT, k=1))


@pytest.mark.parametrize("guesses", [GUESSES, GUESSES[:1] + 0.99])
def test_prices_are_refused_as_classes(guesses):
    with Monitor() as monitor:
        with pytest.raises(InvalidEvent, match="`value`"):
            monitor.log_predictions("m", range(len(guesses)), predicted=guesses)
        monitor.log_predictions("m", range(300), value=GUESSES)
        monitor.log_labels("m", range(300), PRICES)
        error = monitor.report("m").metrics["mae"].value
    assert error == pytest.approx(metrics.mean_absolute_error(PRICES, GUESSES))


def test_a_file_of_whole_prices_names_value(either, write):
    path = write(pd.DataFrame({"target": PRICES, "prediction": GUESSES}).astype(int).to_csv(index=False))
    as_amounts, _ = either(path).failed("--value").ways_out
    assert either(path, *as_amounts)["mae"] == pytest.approx(metrics.mean_absolute_error(PRICES, GUESSES))
    # In a narrow range, most guesses are some other row's label.
    narrow = pd.DataFrame({"target": PRICES // 5000, "prediction": GUESSES // 5000}).astype(int)
    assert_undefined(either(write(narrow.to_csv(index=False))).report, ["accuracy"], "--value")


TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "s")
GROWING = {
    "scores": lambda rows: pd.DataFrame({"score": S.round(1), "label": Y})[rows],
    "classes": lambda rows: pd.DataFrame({"predicted": 1 * (S >= 0.5), "label": Y})[rows],
    "newest first": lambda rows: pd.DataFrame({"timestamp": TIMES, "score": S, "label": Y})[rows][::-1],
}


@pytest.mark.parametrize("shape", GROWING)
@pytest.mark.thinned(3)
def test_a_file_with_no_ids_counts_once_as_it_grows(send, server, write, shape):
    def counted_after(frame):
        assert send("history", write(frame.to_csv(index=False)), "--model-version", shape).code == 0
        return server.report("history", version=shape)["counts"]

    assert counted_after(GROWING[shape](slice(200)).assign(label=[1, *[None] * 199]))["predictions"] == 200
    grown = counted_after(GROWING[shape](slice(400)))
    assert (grown["predictions"], grown["labelled"]) == (400, 400)
    assert counted_after(GROWING[shape](slice(400, 600)))["predictions"] == 600
