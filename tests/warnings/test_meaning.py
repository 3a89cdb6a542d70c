"""The warnings about what data means: each fires on its mistake, and is gone once its advice is followed."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, report_of, scrape
from tests.support.servers import run_command, values_of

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


def top(count):
    return [{int(name): row[name] for name in np.argsort(-row)[:count]} for row in SOFT]


def case(labels, settings=None, **columns):
    return lambda: report_of(labels, settings, **columns)


PAIRS = {"scores": np.column_stack([1 - S, S]), "classes": [0, 1]}
NAMED_PAIRS, NAMED = PAIRS | {"classes": ["ok", "bad"]}, np.where(Y, "bad", "ok")
CONFIDENCE = np.maximum(S, 1 - S)
SOME_MISSING = np.where(np.arange(120) % 7, Y, -1)

# By name: the code, a part of the message, the mistake, and each way out that the message gives.
MISTAKES = {
    "predict_proba": (
        "two_class_scores",
        "['0', '1']",
        case(Y, **PAIRS),
        [case(Y, score=S), case(Y, {"task": "multiclass", "classes": [0, 1]}, **PAIRS)],
    ),
    "two named classes and a threshold": (
        "two_class_scores",
        "`threshold` is not used",
        case(NAMED, {"threshold": 0.7}, **NAMED_PAIRS),
        [case(NAMED, {"threshold": 0.7, "positive": "bad"}, score=S)],
    ),
    "confidence": (
        "score_is_confidence",
        "the 60 negative decisions",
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
        case(np.ones(120), {"missing_label": 0}, predicted=SIGNS),
        [case(np.ones(120), {"missing_label": 0}, predicted=SIGNS == -1)],
    ),
    "labels of -1 and 1": (
        "mixed_codes",
        "labels are -1 and 1",
        case(2 * Y - 1, predicted=DECIDED * 1),
        [case(Y == 1, predicted=DECIDED * 1)],
    ),
    "-1 for no label": ("mixed_codes", "18 of 120 labels", case(SOME_MISSING, score=S), [case(Y, score=S)]),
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
    "yes and no against 1 and 0": ("mixed_codes", "just two", case(np.where(Y, "yes", "no"), **PAIRS), []),
    "prices": (
        "not_classes",
        "1,200 classes",
        case(PRICES, predicted=GUESSES),
        [case(PRICES, value=GUESSES)],
    ),
    "whole prices": ("not_classes", "`value`", case(PRICES.round(), predicted=GUESSES.round()), []),
    "rounded scores": (
        "tied_scores",
        "a tie decides",
        case(DIGITS, scores=SOFT.round(1), classes=TEN),
        [
            case(DIGITS, scores=SOFT, classes=TEN),
            case(DIGITS, {"k": [10]}, scores=SOFT.round(1), classes=TEN),
        ],
    ),
    "the best three": (
        "short_score_lists",
        "as few as 3 scores",
        case(DIGITS, scores=top(3)),
        [case(DIGITS, scores=top(10)), case(DIGITS, {"k": [1, 3]}, scores=top(3))],
    ),
}


def codes(report):
    return [warning["code"] for warning in report.warnings]


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_warns_and_its_advice_works(name):
    code, evidence, mistake, ways_out = MISTAKES[name]
    (warning,) = mistake().warnings
    assert warning["code"] == code
    assert evidence in warning["message"]
    assert [way_out().warnings for way_out in ways_out] == [[]] * len(ways_out)


MANY = draw.integers(0, 1000, 600)
HIGH = 0.5 + draw.random(600) / 2
CLEAN = {
    "-1 and 1 throughout": case(2 * Y - 1, predicted=-SIGNS, score=S),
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
        MANY % 90 + 0.25, predicted=np.where(np.arange(600) % 2, MANY, MANY[::-1]) % 90 + 0.25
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


def test_some_need_no_label():
    monitor = monitor_with()
    monitor.log_predictions("m", range(120), predicted=DECIDED, score=CONFIDENCE)
    monitor.log_predictions("prices", range(600), predicted=GUESSES)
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


def test_a_warning_outlives_a_restart_and_ends_when_the_labels_are_corrected(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path) as monitor:
        monitor.log_predictions("m", range(120), score=S)
        monitor.log_labels("m", range(120), SOME_MISSING)
    clock.now += DAY
    with monitor_with(clock, tmp_path) as monitor:
        assert codes(monitor.report("m")) == ["mixed_codes"]
        monitor.log_labels("m", range(120), Y)
        assert monitor.report("m").warnings == []
        assert monitor.report("m").confusion == {"tn": 40, "fp": 20, "fn": 20, "tp": 40}


FILES = {
    "inverted_scores": {"score": 1 - S, "label": Y},
    "score_is_confidence": {"score": CONFIDENCE, "predicted": DECIDED * 1, "label": Y},
    "mixed_codes": {"predicted": SIGNS, "label": Y},
    "short_score_lists": {"scores": list(map(json.dumps, top(3))), "label": DIGITS},
    "tied_scores": {f"p{each}": SOFT[:, each].round(1) for each in TEN} | {"label": DIGITS},
}


def evaluated(*arguments):
    done = run_command("evaluate", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("code", FILES)
def test_evaluate_warns_alike(code, tmp_path):
    pd.DataFrame(FILES[code]).to_csv(tmp_path / "log.csv", index=False)
    flags = ["--score", "score"] if "score" in FILES[code] else []
    assert [warning["code"] for warning in evaluated(tmp_path / "log.csv", *flags)["warnings"]] == [code]
