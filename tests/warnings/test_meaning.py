"""Mistakes in what data means: each withholds its metrics with a note and a warning, until it is mended."""

import numpy as np
import pytest
from sklearn import metrics

from scorewatch import InvalidQuery
from scorewatch.results import UNDEFINED
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, report_of, scrape
from tests.support.servers import values_of

Y, S = np.tile([1, 0, 0, 1, 1, 0], 20), np.tile([0.9, 0.2, 0.6, 0.4, 0.8, 0.1], 20)
DECIDED = S >= 0.5
SIGNS = np.where(DECIDED, -1, 1)

draw = np.random.default_rng(0)
DIGITS = draw.integers(0, 10, 600)
LOGITS = draw.normal(size=(600, 10)) + 1.5 * np.eye(10)[DIGITS]
SOFT = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=1, keepdims=True)
BEST, TEN = SOFT.argmax(axis=1), list(range(10))
PRICES = draw.lognormal(12, 0.5, 600)
GUESSES = PRICES * draw.lognormal(0, 0.1, 600)


def case(labels, settings=None, **columns):
    return lambda: report_of(labels, settings, **columns)


def with_only_positive_labels(predicted):
    monitor = monitor_with(missing_label=0)
    monitor.log_predictions("m", range(120), predicted=predicted)
    monitor.log_labels("m", np.flatnonzero(Y), 1)
    return monitor.report("m")


PAIRS = {"scores": np.column_stack([1 - S, S]), "classes": [0, 1]}
NAMED_PAIRS, NAMED = PAIRS | {"classes": ["ok", "bad"]}, np.where(Y, "bad", "ok")
MULTICLASS = {"task": "multiclass"}
COUNTS = DIGITS * 3 + draw.integers(0, 3, 600)
CONFIDENCE = np.maximum(S, 1 - S)
SOME_MISSING = np.where(np.arange(120) % 7, Y, -1)

# By name: the code, a part of the message, the mistake, and each way out that the message gives.
MISTAKES = {
    "two named classes and a threshold": (
        "unused_threshold",
        "does not use it",
        case(NAMED, {"threshold": 0.7}, **NAMED_PAIRS),
        [case(NAMED, {"threshold": 0.7, "positive": "bad"}, score=S)],
    ),
    "thresholds by country": (
        "unused_threshold",
        "`predicted`",
        case(Y, {"threshold": {"DE": 0.3, "FR": 0.8}}, score=S),
        [
            case(Y, {"threshold": {"DE": 0.3, "FR": 0.8}}, score=S, predicted=DECIDED),
            case(Y, {"threshold": {"DE": 0.3, "FR": 0.8}}, score=S, version=["DE", "v2"] * 60),
            case(Y, {"threshold": {"default": 0.3}}, score=S),
        ],
    ),
    "confidence": (
        "score_is_confidence",
        "60 negative decisions",
        case(Y, predicted=DECIDED, score=CONFIDENCE),
        [case(Y, predicted=DECIDED, score=np.where(DECIDED, CONFIDENCE, 1 - CONFIDENCE))],
    ),
    "the other class's score": (
        "inverted_scores",
        "0.111 on 120 labels",
        case(Y, score=1 - S),
        [case(Y, score=S), case(Y, {"positive": 0}, score=1 - S)],
    ),
    "a credit score": (
        "inverted_scores",
        "0.111",
        case(Y, {"score_type": "raw"}, score=850 - 500 * S),
        [case(Y, {"score_type": "raw"}, score=500 * S - 850)],
    ),
    "distances": (
        "inverted_scores",
        "distances",
        case(DIGITS, {"score_type": "raw"}, scores=-LOGITS, classes=TEN),
        [case(DIGITS, {"score_type": "raw"}, scores=LOGITS, classes=TEN)],
    ),
    "IsolationForest": (
        "mixed_codes",
        "IsolationForest",
        case(Y, predicted=SIGNS),
        [case(Y, predicted=SIGNS == -1), case(Y, predicted=SIGNS == 1)],
    ),
    "IsolationForest with a positive of -1": (
        "mixed_codes",
        "IsolationForest",
        case(Y, {"positive": -1}, predicted=SIGNS),
        [case(np.where(Y, -1, 1), {"positive": -1}, predicted=SIGNS)],
    ),
    "IsolationForest with only positive labels": (
        "mixed_codes",
        "IsolationForest",
        lambda: with_only_positive_labels(SIGNS),
        [lambda: with_only_positive_labels(SIGNS == -1)],
    ),
    "labels of -1 and 1": (
        "mixed_codes",
        "`label == -1`",
        case(1 - 2 * Y, predicted=DECIDED * 1),
        [case(Y == 1, predicted=DECIDED * 1)],
    ),
    "0 beside a class -1": (
        "mixed_codes",
        "18 labels are -1",
        case(SOME_MISSING, {"positive": -1}, score=S),
        [],
    ),
    "-1 for no decision": ("mixed_codes", "18 decisions", case(Y, predicted=SOME_MISSING, score=S), []),
    "-1 among many classes": (
        "mixed_codes",
        "60 of 600 labels",
        case(np.where(np.arange(600) % 10, DIGITS, -1), scores=SOFT, classes=TEN),
        [case(np.where(np.arange(600) % 10, DIGITS, -1), {"classes": [-1, *TEN]}, scores=SOFT, classes=TEN)],
    ),
    "classes from 1": ("mixed_codes", "from 0", case(DIGITS + 1, scores=SOFT, classes=TEN), []),
    "names against numbers": (
        "mixed_codes",
        "ever right",
        case([f"c{each}" for each in DIGITS], predicted=BEST),
        [],
    ),
    "yes and no against 1 and 0": (
        "mixed_codes",
        "just two",
        case(np.where(Y, "yes", "no"), MULTICLASS, **PAIRS),
        [],
    ),
    "prices": (
        "not_classes",
        "1,200 classes",
        case(PRICES, MULTICLASS, predicted=GUESSES),
        [case(PRICES, value=GUESSES)],
    ),
    "whole prices": (
        "not_classes",
        "`value`",
        case(PRICES.round(), MULTICLASS, predicted=GUESSES.round()),
        [],
    ),
    "small counts": (
        "not_classes",
        "`value`",
        case(COUNTS, predicted=COUNTS + draw.integers(-4, 5, 600)),
        [case(COUNTS, {"classes": list(range(-4, 34))}, predicted=COUNTS + 2)],
    ),
}


def codes(report):
    return [warning["code"] for warning in report.warnings]


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_warns_and_its_advice_works(name):
    code, evidence, mistake, ways_out = MISTAKES[name]
    (warning,) = (report := mistake()).warnings
    assert warning["code"] == code
    assert evidence in warning["message"]
    if code != "inverted_scores":
        key = "roc_auc" if code == "score_is_confidence" else "recall"
        assert warning["message"] in report.notes
        for basis in (report.metrics, report.corrected, report.settled, report.estimated):
            assert basis.get(key, UNDEFINED).value is None
    assert [way_out().warnings for way_out in ways_out] == [[]] * len(ways_out)


MANY = draw.integers(0, 1000, 600)
HIGH = 0.5 + draw.random(600) / 2
CLEAN = {
    "-1 and 1 throughout": case(2 * Y - 1, predicted=-SIGNS, score=S),
    "an SVM's -1 and 1": case(Y, predicted=-SIGNS),
    "-1 and 1 beside a score": case(2 * Y - 1, score=S),
    "three classes from -1": case(DIGITS % 3 - 1, predicted=BEST % 3 - 1),
    "two named classes": case(NAMED, **NAMED_PAIRS),
    "a few labels the wrong way": case(Y[:6], score=1 - S[:6]),
    "only high scores are logged": case(draw.random(600) < HIGH, score=HIGH, predicted=HIGH > 0.9),
    "a threshold that was raised": case(
        draw.random(600) < HIGH, score=HIGH, predicted=np.repeat([0.7, 0.8], 300) < HIGH
    ),
    "a thousand numbered classes": case(MANY, predicted=np.where(np.arange(600) % 2, MANY, MANY[::-1])),
    "codes with a point": case(
        MANY % 90 + 0.25, MULTICLASS, predicted=np.where(np.arange(600) % 2, MANY, MANY[::-1]) % 90 + 0.25
    ),
    "a class that the model does not know": case(DIGITS % 4, scores=SOFT[:, :3], classes=[0, 1, 2]),
}


@pytest.mark.parametrize("name", CLEAN)
def test_what_only_looks_like_a_mistake(name):
    assert CLEAN[name]().warnings == []


def test_a_useless_model_is_not_called_inverted():
    monitor, chance = monitor_with(), np.random.default_rng(1)
    for ids in np.arange(20_000).reshape(100, -1):
        monitor.log_predictions("m", ids, score=chance.random(200))
        monitor.log_labels("m", ids, chance.random(200) < 0.2)
        assert monitor.report("m").warnings == []


def test_some_need_few_labels_or_none():
    monitor = monitor_with()
    monitor.log_predictions("m", range(120), predicted=DECIDED, score=CONFIDENCE)
    for id, price in enumerate(GUESSES[:40].round()):
        monitor.log_prediction("prices", id, predicted=price)
    monitor.log_labels("prices", range(20), PRICES[:20].round())
    assert codes(monitor.report("m")) + codes(monitor.report("prices")) == [
        "score_is_confidence",
        "not_classes",
    ]


def test_a_mistake_in_one_small_version_is_found_and_named():
    monitor = monitor_with()
    monitor.log_predictions("m", range(1200), score=np.tile(S, 10), version="v1")
    monitor.log_predictions("m", range(120), score=1 - S, version="v2")
    monitor.log_labels("m", range(1200), np.tile(Y, 10))
    (warning,) = monitor.report("m").warnings
    assert warning["message"].startswith("In version 'v2', ROC AUC is 0.111")
    assert monitor.report("m", version="v1").warnings == []
    assert values_of(scrape(monitor), "scorewatch_warning", code="inverted_scores") == [1]


@pytest.mark.parametrize("first", [-1, 0])
def test_minus_ones_count_for_nothing_across_a_restart_until_they_are_corrected(tmp_path, first):
    clock, is_early = Clock(), first == SOME_MISSING
    with monitor_with(clock, tmp_path) as monitor:
        monitor.log_predictions("m", range(120), score=S, version="v1")
        monitor.log_predictions("m", ["other"], score=0.5, version="v2")
        monitor.log_labels("m", np.flatnonzero(is_early), SOME_MISSING[is_early])
        assert monitor.report("m").counts["labelled"] == is_early.sum()
    clock.now += DAY
    with monitor_with(clock, tmp_path) as monitor:
        monitor.log_labels("m", np.flatnonzero(~is_early), SOME_MISSING[~is_early])
        monitor.delete_events("m", version="v2")
        report, known = monitor.report("m"), SOME_MISSING >= 0
        assert (report.counts["labelled"], report.counts["pending"], report.warnings) == (102, 18, [])
        assert report.metrics["log_loss"].value == pytest.approx(metrics.log_loss(Y[known], S[known]))
        monitor.log_labels("m", range(120), Y)
        assert monitor.report("m").confusion == {"tn": 40, "fp": 20, "fn": 20, "tp": 40}


def test_a_stray_zero_leaves_minus_one_a_class():
    report = report_of([0, *np.tile(2 * Y - 1, 5)], score=[0.1, *np.tile(S, 5)])
    assert (report.counts["labelled"], report.warnings) == (601, [])
    assert report.metrics["precision"].value == pytest.approx(2 / 3)


def test_the_best_two_of_more_classes_are_multiclass():
    assert report_of([0], scores=[{0: 0.5, 1: 0.3}]).task == "multiclass"


def test_a_multiclass_model_of_0_and_1_has_averages_only_if_it_is_declared():
    for settings, recall in (({}, None), (MULTICLASS, 0.5)):
        report = report_of([1, 0], settings, scores=[{1: 0.9}, {1: 0.6, 0: 0.4}])
        assert (report.metrics["recall"].value, report.classes["1"]["recall"].value) == (recall, 1)


@pytest.mark.parametrize(
    ("settings", "mistaken", "series"),
    [
        ({}, {"predicted": SIGNS}, "scorewatch_recall"),
        ({"threshold": {"DE": 0.3}}, {"score": S}, "scorewatch_recall"),
        ({}, {"predicted": DECIDED, "score": CONFIDENCE}, "scorewatch_roc_auc"),
    ],
)
def test_no_segment_period_series_alarm_or_comparison_has_what_is_withheld(
    settings, mistaken, series, tmp_path
):
    clock, key = Clock(), series.removeprefix("scorewatch_")
    with monitor_with(clock, tmp_path, keep_rows="7d", alarms={"recall_floor": 0.95}, **settings) as monitor:
        for ids in np.arange(600).reshape(5, -1):
            clock.now += 600
            shops = np.where(ids < 4, "small", "large")
            monitor.log_predictions("m", ids, version="v1", segments={"shop": shops}, **mistaken)
            monitor.log_labels("m", ids, Y)
        assert monitor.report("m", segments={"shop": "small"}).metrics[key].value is None
        assert {point.metrics[key].value for point in monitor.history("m").points} == {None}
        assert not values_of(scrape(monitor), series)
        assert [own.kind for own in monitor.alarms()] == ["recall_floor"] * (key != "recall")
        monitor.log_predictions("m", range(120), version="v2", score=S, predicted=DECIDED)
        assert monitor.report("m", version="v2").metrics[key].value is not None
        assert monitor.report("m").metrics[key].value is None
        with pytest.raises(InvalidQuery, match="undefined"):
            monitor.compare("m", "v1", "v2")
