"""Simulated models for the page's tests. Their names hold markup, which must show as text."""

import json
import tomllib
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd

from tests.support.clock import DAY, HOUR, Clock
from tests.support.services import DirectService

NOW = pd.Timestamp("2026-03-18T14:25:30Z").timestamp()
MARKUP = "<u>x</u><a href='nowhere'>&amp;%{y}"
FRAUD = f"fraud/{MARKUP}"
SEGMENT, BROKEN = "shop:kind", f'"{MARKUP}"'
NEW_VERSION = f"v2 {MARKUP}"
CLASSES = ["<u>cat</u>", "&lt;%{x}", "猫"]
# Alike for their first 30 characters, and with spaces that Python would spell out.
TOPICS = [f"Customer\u3000support\xa0and billing / topic {number}" for number in range(40)]
WORST_TOPIC, TAKEN_FOR = TOPICS[37], TOPICS[5]

TAGS = ["hate", "spam", "violence"]
CREDIT, INCOME = f"credit/{MARKUP}", f"weekly income {MARKUP}"
TOKEN = "may do anything at all"
TOKENS = {
    "SCOREWATCH_TOKEN": TOKEN,
    "SCOREWATCH_READ_TOKEN": "may only look at it",
    "SCOREWATCH_WRITE_TOKEN": "may only send events",
    "RISK_TOKEN": "is of the risk team",
}

CONFIG = tomllib.loads(f"""
[teams.risk]
models = ["twins"]
token_env = "RISK_TOKEN"

[models.{json.dumps(CREDIT)}]
horizon = "1h"
windows = ["1h", "12h", "2d"]
keep_rows = "7d"

[models.{json.dumps(FRAUD)}]
classes = ["ok", "<u>bad</u>"]
positive = "<u>bad</u>"
horizon = "3h"
windows = ["1h", "12h", "2d"]

[models.pets]
windows = ["1h"]
[models.raw]
score_type = "raw"
[models.silent]
missing_label = 0
horizon = "1h"
[models.loans]
horizon = "200d"
costs = {{ fn = 20, fp = 3, tp = -1 }}
[models.stray]
retention = "30000d"
[models.twins]
alarms = {{ recall_floor = 0.9 }}
[models.paired]
keep_rows = "1d"
[models.close]
keep_rows = "1d"
[models.posts]
keep_rows = "1d"
[[models.towns.alarms.rules]]
name = "even"
metric = "mae"
ratio_by = "town"
below = 0.8
[models.transfers]
windows = ["1h", "12h", "2d"]
[models.split]
windows = ["1h", "12h", "2d"]
[models.blocked]
missing_label = 0
horizon = "1h"
[models.blind]
horizon = "1h"
[models.reviewed]
horizon = "1h"
[models.seasons]
retention = "1000d"
[models.unused]
task = "binary"
""")


def sample_service():
    """Its clock stands at NOW, and its alarms have been judged. With it, the events of two models."""
    service = DirectService(CONFIG, clock=Clock(NOW))
    random = np.random.default_rng(0)
    events = SimpleNamespace(fraud=_fraud(service, random), credit=_credit(service))
    _others(service, random)
    _large(service)
    _marked(service)
    _alarmed(service)
    service.log("refused", "labels", id=range(300), label="maybe")
    for model in service.names():
        service.evaluator.evaluate(model)
    service.evaluator.find_change_points(service.snapshot(FRAUD))
    return service, events


def _fraud(service, random, size=16_000):
    """Misses are labelled late. In one segment, recall has been low for two hours."""
    ids, times = np.arange(size), np.sort(random.uniform(NOW - 11 * HOUR, NOW, size))
    actual, shops = random.random(size) < 0.4, random.choice([BROKEN, "web", "till"], size)
    is_broken = (shops == BROKEN) & (times > NOW - 2 * HOUR)
    logits = random.normal(size=size) + np.where(actual, np.where(is_broken, -0.5, 1.3), -1.5)
    # Two decimals, so that no two scores share a bin and every count can be checked exactly.
    scores = (1 / (1 + np.exp(-logits))).round(2)
    label_times = times + random.exponential(np.where(actual & (scores < 0.5), HOUR / 3, 120))
    known = label_times < NOW
    versions = np.where(times < NOW - 9 * HOUR, "v1", NEW_VERSION)
    service.log_predictions(
        FRAUD, ids, score=scores, version=versions, segments={SEGMENT: shops}, timestamp=times
    )
    labels = np.where(actual, "<u>bad</u>", "ok")
    service.log_labels(FRAUD, ids[known], labels[known], timestamp=label_times[known])
    return SimpleNamespace(
        actual=actual[known],
        scores=scores[known],
        shops=shops[known],
        versions=versions[known],
        times=times[known],
    )


def _credit(service, size=6_000):
    """For two hours, half of the incomes have been stuck. The channel drifts too, and does not matter."""
    random = np.random.default_rng(0)
    times, incomes = random.uniform(NOW - 11 * HOUR, NOW - 60, size), random.integers(20, 90, size)
    actual, is_late = incomes + random.normal(0, 8, size) > 60, times > NOW - 2 * HOUR
    incomes = np.where(is_late & (random.random(size) < 0.5), 25, incomes)
    channels = np.where(random.random(size) < np.where(is_late, 0.8, 0.3), MARKUP, "web")
    idle = {f"answer {number}": random.integers(3, size=size) for number in range(22)}
    features = pd.DataFrame({"channel": channels, **idle, INCOME: incomes})
    scores = 1 / (1 + np.exp((60 - incomes) / 5))
    service.log_predictions(CREDIT, features.index, score=scores, features=features, timestamp=times)
    service.log_labels(CREDIT, features.index, actual, timestamp=times + 1)
    return features.assign(time=times, actual=actual, score=scores)


@cache
def payments(size=10_000):
    """Nine in ten of the flagged are blocked, so that their outcome is never known."""
    random = np.random.default_rng(4)
    actual = random.random(size) < 0.3
    scores = (1 / (1 + np.exp(-random.normal(np.where(actual, 1.0, -1.5))))).round(2)
    columns = {"actual": actual, "score": scores, "amount": random.integers(1, 200, size) * (1.2 - scores)}
    return pd.DataFrame(columns).assign(
        blocked=(scores >= 0.5) & (random.random(size) < 0.9), age=random.uniform(2 * HOUR, DAY / 2, size)
    )


@cache
def reviews(size=6_000):
    """Every mistake of "5" for "8" is complained of. Of the rest, one in five is audited."""
    random = np.random.default_rng(5)
    actual = random.choice(["3", "5", "8"], size)
    predicted = np.where((actual == "5") & (random.random(size) < 0.3), "8", actual)
    audit = (actual == predicted) & (random.random(size) < 0.2)
    columns = {"actual": actual, "predicted": predicted, "audit": audit}
    return pd.DataFrame(columns).assign(age=random.uniform(2 * HOUR, DAY / 2, size))


@cache
def posts(size=600):
    """Which of TAGS each has, and their scores."""
    random = np.random.default_rng(6)
    actual = random.random((size, 3)) < 0.3
    return actual, 1 / (1 + np.exp(-random.normal(np.where(actual, [1.5, 0.2, 1], -1.5))))


@cache
def transfers(size=6_000):
    """For two hours, the few large frauds have been missed. Recall by count has hardly moved."""
    random = np.random.default_rng(7)
    times, actual = NOW - random.uniform(60, 11 * HOUR, size), random.random(size) < 0.7
    amounts = np.where(random.random(size) < 0.04, 200, 10)
    is_missed = (amounts > 10) & (times > NOW - 2 * HOUR)
    flagged = ~is_missed & (random.random(size) < np.where(actual, 0.85, 0.1))
    return pd.DataFrame({"time": times, "actual": actual, "flagged": flagged, "amount": amounts})


def _alarmed(service, size=4_000):
    own = transfers()
    service.log_predictions(
        "transfers", own.index, predicted=own.flagged, amount=own.amount, timestamp=own.time
    )
    service.log_labels("transfers", own.index, own.actual, timestamp=own.time + 1)
    # Recall has been low for two hours, in both versions at once.
    random = np.random.default_rng(8)
    times, actual = NOW - random.uniform(60, 11 * HOUR, size), random.random(size) < 0.5
    flagged = random.random(size) < np.where(actual, np.where(times > NOW - 2 * HOUR, 0.6, 0.9), 0.1)
    versions = random.choice(["blue", "green"], size)
    service.log_predictions("split", range(size), predicted=flagged, version=versions, timestamp=times)
    service.log_labels("split", range(size), actual, timestamp=times + 1)


def _marked(service):
    own = payments()
    for model, blocked in (("blocked", own.blocked), ("blind", own.score >= 0.5)):
        more = {"amount": own.amount} if model == "blocked" else {}
        service.log_predictions(
            model, own.index, score=own.score, censored=blocked, timestamp=NOW - own.age, **more
        )
        told = own[~blocked & (own.actual | (model == "blind"))]
        service.log_labels(model, told.index, told.actual, timestamp=NOW - told.age + 60)
    own = reviews()
    service.log_predictions("reviewed", own.index, predicted=own.predicted, timestamp=NOW - own.age)
    told = own[own.audit | (own.actual != own.predicted)]
    service.log_labels("reviewed", told.index, told.actual, audit=told.audit, timestamp=NOW - told.age + 60)


@cache
def tickets(size=4_000):
    """Of 40 classes, one of the rarer is mostly taken for another."""
    random = np.random.default_rng(1)
    actual = random.choice(TOPICS, size, p=np.linspace(3, 1, 40) / 80)
    predicted = np.where(random.random(size) < 0.9, actual, random.choice(TOPICS, size))
    predicted = np.where((actual == WORST_TOPIC) & (random.random(size) < 0.7), TAKEN_FOR, predicted)
    return SimpleNamespace(actual=actual, predicted=predicted, ages=random.uniform(60, 6 * HOUR, size))


@cache
def loans(size=60_000):
    """Three months, with scores in every bin, 80 branches, and two versions of which v2 is worse."""
    random = np.random.default_rng(2)
    actual, versions = random.random(size) < 0.5, random.choice(["v1", "v2"], size)
    branches = random.integers(80, size=size)
    skill = np.where(versions == "v1", 1.5, 1.1) - 0.7 * (branches < 3)
    scores = 1 / (1 + np.exp(-random.normal(np.where(actual, skill, -1.5))))
    first = pd.Timestamp(NOW, unit="s", tz="UTC").normalize() - pd.DateOffset(months=5, day=1)
    times = first + (first + pd.DateOffset(months=3) - first) * pd.Series(random.random(size))
    columns = {"actual": actual, "score": scores, "version": versions, "branch": branches, "time": times}
    return pd.DataFrame(columns).assign(flagged=scores >= 0.5)


@cache
def prices(size=2_800):
    """Whole numbers, so that errors are counted exactly. Flats are priced too low, and farms too high."""
    random = np.random.default_rng(3)
    actual, kinds = random.integers(200, 900, size), random.integers(14, size=size)
    homes = np.array(["flat", "farm", *(f"house {number}" for number in range(12))])[kinds]
    values = actual + random.normal(np.select([kinds == 0, kinds == 1], [-30, 12]), 3 + 1.5 * kinds).round()
    return pd.DataFrame(
        {"actual": actual, "value": values, "home": homes, "age": random.uniform(0, DAY / 2, size)}
    )


def _large(service):
    own = prices()
    service.log_predictions(
        "prices", own.index, value=own.value, segments={"home": own.home}, timestamp=NOW - own.age
    )
    service.log_labels("prices", own.index, own.actual)
    actual, scores = posts()
    times = NOW - 60 * np.arange(1, 601)
    service.log_predictions("posts", range(600), tags=scores, classes=TAGS, timestamp=times)
    service.log_labels("posts", range(600), [np.array(TAGS)[own].tolist() for own in actual], timestamp=times)
    own = tickets()
    ids = np.arange(len(own.actual))
    service.log_predictions("tickets", ids, predicted=own.predicted, timestamp=NOW - own.ages)
    service.log_labels("tickets", ids, own.actual)
    own = loans()
    columns = {"version": own.version, "segments": {"branch": own.branch}, "timestamp": own.time}
    service.log_predictions("loans", own.index, score=own.score, **columns)
    service.log_labels("loans", own.index, own.actual, timestamp=own.time)


def _others(service, random, size=300):
    ids, times = np.arange(size), random.uniform(NOW - HOUR / 2, NOW - 60, size)
    actual = random.random(size) < 0.5

    def log(model, labels, **outputs):
        service.log_predictions(model, ids, **{"timestamp": times} | outputs)
        if labels is not None:
            service.log_labels(model, ids, labels)

    log("pets", random.choice(CLASSES, size), scores=random.dirichlet([1, 1, 1], size), classes=CLASSES)
    log(
        "search",
        [["a"], ["c"], ["z"]] * (size // 3),
        ranking=[["a", "b", "c"]] * size,
        segments={"app": MARKUP},
    )
    log("many", [f"c{id}" for id in ids], predicted=[f"c{id // 2 * 2}" for id in ids])
    log("refused", None, score=random.random(size))
    log("inverted", actual, score=np.where(actual, 0, 0.4) + 0.6 * random.random(size))
    log("raw", actual, score=random.normal(600, 50, size))
    log("rare", actual, score=random.uniform(1e-5, 1e-3, size))
    log("one-class", np.zeros(size, int), score=0.2)
    log("no-scores", actual, predicted=actual)
    log("no-labels", None, score=random.random(size), segments={"app": "web"})
    log("old", actual, score=random.random(size), timestamp=times - 100 * 24 * HOUR)
    log("stray", actual, score=random.random(size), timestamp=[DAY, *(NOW - ids[1:] * 3 * HOUR)])
    log("seasons", actual, score=random.random(size), timestamp=NOW - ids * 2 * DAY)
    # One town's homes cost a hundred times as much as the other's.
    towns = {"town": np.where(actual, "dear", "cheap")}
    log("towns", 0 * ids + 1e6, value=1e6 + np.where(actual, 9_000, 90) * (0.5 + ids / size), segments=towns)
    for version in ("v1", "v2"):
        log("twins", 1, score=np.where(ids % (2 if version == "v1" else 3), 0.9, 0.1), version=version)
    log("digits", ids % 12, predicted=ids % 12)
    service.log_predictions("few", range(6), score=[0.9, 0.8, 0.1] * 2)
    service.log_labels("few", range(6), [1, 1, 0] * 2)
    log("silent", None, score=random.random(size))
    service.log_labels("silent", ids[actual], 1)
    service.log_labels("labels-only", ["a"], 1)

    # Recall is 1, then undefined, then 0; then no prediction comes for an hour; then it is 1.
    hours = (NOW // HOUR - np.array([10, 9, 8, 6])) * HOUR
    service.log_predictions("gaps", range(4), score=[0.9, 0.1, 0.1, 0.9], timestamp=hours)
    service.log_labels("gaps", range(4), [1, 0, 1, 1])
