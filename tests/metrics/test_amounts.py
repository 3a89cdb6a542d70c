"""`Report.by_amount`, against scikit-learn's `sample_weight`."""

import math
from decimal import Decimal

import numpy as np
import pytest
from sklearn import metrics as sk

from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, reason_for, report_of, values

COUNT = 1_500


def amounts_of(random, count=COUNT):
    return (random.lognormal(4, 1.5, count) * (random.random(count) > 0.02)).round(2)


def after_corrections(random, labels, amounts, **outputs):
    """Labels come before and after their predictions, and a third are wrong at first."""
    clock, ids = Clock(), np.arange(COUNT)
    monitor, times = monitor_with(clock), clock.now - random.uniform(DAY, 9 * DAY, COUNT)

    def label(chosen, sources):
        clock.now += 60
        monitor.log_labels("m", chosen, [labels[own] for own in sources])

    label(ids[:200], random.permutation(COUNT)[:200])
    segments = {"country": random.choice(["DE", "FR"], COUNT)}
    monitor.log_predictions("m", ids, amount=amounts, timestamp=times, segments=segments, **outputs)
    for _ in range(2):
        label(random.permutation(COUNT)[:500], random.permutation(COUNT)[:500])
        monitor.report("m")
    label(ids, ids)
    return monitor, segments["country"] == "DE"


def binary_answers(labels, scores, weights):
    given, flagged = {"sample_weight": weights}, scores >= 0.5
    tn, fp, fn, tp = sk.confusion_matrix(labels, flagged, **given).ravel()
    return {
        "accuracy": sk.accuracy_score(labels, flagged, **given),
        "precision": sk.precision_score(labels, flagged, **given),
        "recall": sk.recall_score(labels, flagged, **given),
        "f1": sk.f1_score(labels, flagged, **given),
        "specificity": tn / (tn + fp),
        "false_positive_rate": fp / (tn + fp),
        "false_negative_rate": fn / (tp + fn),
        "negative_predictive_value": tn / (tn + fn),
        "false_discovery_rate": fp / (tp + fp),
        "false_omission_rate": fn / (tn + fn),
        "prevalence": np.average(labels, weights=weights),
        "positive_likelihood_ratio": sk.class_likelihood_ratios(labels, flagged, **given)[0],
        "negative_likelihood_ratio": sk.class_likelihood_ratios(labels, flagged, **given)[1],
        "diagnostic_odds_ratio": tp * tn / (fp * fn),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, flagged, **given),
        "mcc": sk.matthews_corrcoef(labels, flagged, **given),
    }, {
        "roc_auc": sk.roc_auc_score(labels, scores, **given),
        "average_precision": sk.average_precision_score(labels, scores, **given),
        "log_loss": sk.log_loss(labels, scores, **given),
        "brier": sk.brier_score_loss(labels, scores, **given),
        "calibration_error": np.abs(np.bincount((scores * 10).astype(int), weights * (labels - scores))).sum()
        / weights.sum(),
    }


def check(found, exact, rounded):
    assert found.keys() == exact.keys() | rounded.keys()
    assert {key: found[key].value for key in exact} == pytest.approx(exact, rel=1e-11)
    assert {key: found[key].value for key in rounded} == pytest.approx(rounded, rel=1e-6)


def test_binary_in_a_segment_and_after_a_deletion():
    random = np.random.default_rng(0)
    scores, amounts = random.integers(0, 100, COUNT) / 100 + 0.005, amounts_of(random)
    labels = (random.random(COUNT) < scores).astype(int)
    monitor, own = after_corrections(random, labels, amounts, score=scores)
    check(monitor.report("m").by_amount, *binary_answers(labels, scores, amounts))
    found = monitor.report("m", segments={"country": "DE"}).by_amount
    check(found, *binary_answers(labels[own], scores[own], amounts[own]))
    monitor.log_predictions("m", ["a", "b"], score=0.1, amount=[1e30, 0.1], version="mistake")
    monitor.log_labels("m", ["a", "b"], 1)
    assert monitor.report("m").by_amount["recall"].value < 1e-20
    monitor.delete_events("m", version="mistake")
    check(monitor.report("m").by_amount, *binary_answers(labels, scores, amounts))


def test_multiclass():
    random = np.random.default_rng(1)
    scores, amounts = random.dirichlet(np.ones(7), COUNT), amounts_of(random)
    labels = (scores.cumsum(axis=1) < random.random((COUNT, 1))).sum(axis=1)
    monitor, _ = after_corrections(random, labels, amounts, scores=scores, classes=list(range(7)))
    given, chosen = {"sample_weight": amounts}, scores.argmax(axis=1)
    exact = {"accuracy": sk.accuracy_score(labels, chosen, **given)}
    exact["mcc"] = sk.matthews_corrcoef(labels, chosen, **given)
    for average, suffix in (("macro", ""), ("weighted", "_weighted")):
        rates = sk.precision_recall_fscore_support(labels, chosen, average=average, **given)
        exact |= {name + suffix: own for name, own in zip(("precision", "recall", "f1"), rates, strict=False)}
    cells = sk.multilabel_confusion_matrix(labels, chosen, **given)
    exact["specificity"] = np.mean(cells[:, 0, 0] / cells[:, 0].sum(axis=1))
    exact |= {f"top_k_accuracy@{k}": sk.top_k_accuracy_score(labels, scores, k=k, **given) for k in (1, 5)}
    exact |= {f"ndcg@{k}": sk.ndcg_score(np.eye(7)[labels], scores, k=k, **given) for k in (1, 5, 10)}
    found = monitor.report("m").by_amount
    area = found.pop("roc_auc")
    check(found, exact | {"top_k_accuracy@10": 1}, {"log_loss": sk.log_loss(labels, scores, **given)})
    areas = [sk.roc_auc_score(labels == own, scores[:, own], **given) for own in range(7)]
    assert abs(area.value - np.mean(areas)) <= area.error_bound < 1e-3


def test_regression():
    random = np.random.default_rng(2)
    amounts, labels = amounts_of(random), random.normal(500, 50, COUNT)
    predicted = labels + random.normal(3, 1, COUNT) * np.sqrt(amounts + 1)
    found = after_corrections(random, labels, amounts, value=predicted)[0].report("m").by_amount
    for percent in (50, 90, 99):
        size = np.percentile(abs(predicted - labels), percent, weights=amounts, method="inverted_cdf")
        assert found.pop(f"absolute_error_p{percent}").value == pytest.approx(size, rel=0.008)
    formulas = {
        "mae": sk.mean_absolute_error,
        "mse": sk.mean_squared_error,
        "rmse": sk.root_mean_squared_error,
        "mape": sk.mean_absolute_percentage_error,
        "r2": sk.r2_score,
    }
    exact = {name: formula(labels, predicted, sample_weight=amounts) for name, formula in formulas.items()}
    check(found, exact | {"bias": np.average(predicted - labels, weights=amounts)}, {})


def test_ranking():
    random = np.random.default_rng(3)
    scores, amounts, wanted = random.random((COUNT, 12)), amounts_of(random), random.integers(0, 12, COUNT)
    rankings, labels = np.argsort(-scores).tolist(), wanted[:, None].tolist()
    found = after_corrections(random, labels, amounts, ranking=rankings)[0].report("m").by_amount
    given, relevance = {"sample_weight": amounts}, np.eye(12)[wanted]
    rounded = {"mrr": sk.label_ranking_average_precision_score(relevance, scores, **given)}
    for k in (1, 5, 10):
        hits = sk.top_k_accuracy_score(wanted, scores, k=k, **given)
        rounded |= {f"hit_rate@{k}": hits, f"recall@{k}": hits, f"precision@{k}": hits / k}
        rounded[f"ndcg@{k}"] = sk.ndcg_score(relevance, scores, k=k, **given)
    check(found, {}, rounded)


@pytest.mark.parametrize("amount", [1e-20, 0.37, 1, 1e30])
@pytest.mark.parametrize("output", ["score", "value"])
def test_equal_amounts_of_any_size_change_nothing(amount, output):
    random = np.random.default_rng(4)
    scores = random.random(300)
    report = report_of((random.random(300) < scores).astype(int), amount=amount, **{output: scores})
    for key in report.metrics.keys() - {f"absolute_error_p{percent}" for percent in (50, 90, 99)}:
        assert report.by_amount[key].to_dict() == pytest.approx(report.metrics[key].to_dict(), rel=1e-4), key


def test_one_huge_amount_widens_only_the_intervals_that_it_is_in():
    report = report_of([1] * 200 + [0], score=[0.9, 0.1] * 100 + [0.1], amount=[10] * 200 + [1e9])
    assert report.by_amount["recall"].to_dict() == pytest.approx(
        report.metrics["recall"].to_dict(), abs=0.005
    )
    assert report.by_amount["accuracy"].low < 0.3


def test_with_no_amounts_there_is_nothing():
    for amount in (None, [math.nan, None]):
        report = report_of([1, 0], score=[0.9, 0.2], amount=amount)
        assert report.by_amount == {}
        assert "amount" not in " ".join(report.notes)


def test_amounts_of_zero_count_for_nothing():
    report = report_of([1, 1, 0], score=[0.9, 0.2, 0.2], amount=[0, 0, Decimal("2.5")])
    assert (report.by_amount["recall"].value, report.by_amount["accuracy"].value) == (None, 1)
    report = report_of([1, 0], score=[0.9, 0.2], amount=0)
    assert set(values(report.by_amount).values()) == {None}
    assert "Every amount is 0" in " ".join(report.notes)


def test_a_few_may_lack_an_amount_unless_they_are_of_one_outcome():
    labels, scores = [1] * 100 + [0] * 1_900, [0.1] * 20 + [0.9] * 80 + [0.1] * 1_900

    def lacking(*places):
        return report_of(labels, score=scores, amount=[None if own in places else 5 for own in range(2_000)])

    report = lacking(0, 500, 501)
    assert report.by_amount["recall"].value == pytest.approx(80 / 99)
    assert "3 of 2,000 predictions have no amount" in " ".join(report.notes)
    for report, words in ((lacking(*range(10)), "10 of the 20"), (lacking(*range(500, 600)), "100 of 2,000")):
        assert set(values(report.by_amount).values()) == {None}
        assert words in " ".join(report.notes)
        assert report.metrics["recall"].value == 0.8


@pytest.mark.parametrize(
    ("amount", "words"),
    [(-5, "no sign"), (math.inf, "finite"), (1e31, "at most 1e+30"), ("much", "finite"), ([1, 2], "amount")],
)
def test_a_bad_amount_costs_only_its_prediction(amount, words):
    monitor = monitor_with()
    assert words in reason_for(monitor.log_predictions, "m", [1, 2], score=0.9, amount=[7, amount])
    assert monitor.report("m").counts["predictions"] == 1


def test_labels_that_never_differ_have_no_r2():
    assert report_of([0.1] * 3, value=[1, 2, 3], amount=[0.3, 7.7, 1.1]).by_amount["r2"].value is None
