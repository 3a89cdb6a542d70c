"""Simulated models for the page's tests. Their names hold markup, which must show as text."""

import json
import time
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd

from scorewatch import Client

MARKUP = "<u>x</u><a href='nowhere'>&amp;%{y}"
FRAUD = f"fraud/{MARKUP}"
SEGMENT, BROKEN = "shop:kind", f'"{MARKUP}"'
NEW_VERSION = f"v2 {MARKUP}"
CLASSES = ["<u>cat</u>", "&lt;%{x}", "猫"]
HOUR, DAY = 3600, 86400
# Alike for their first 30 characters, and with spaces that Python would spell out.
TOPICS = [f"Customer\u3000support\xa0and billing / topic {number}" for number in range(40)]
WORST_TOPIC, TAKEN_FOR = TOPICS[37], TOPICS[5]

CONFIG = f"""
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
[models.unused]
task = "binary"
"""


def load_sample(server):
    with Client(server.url, "", strict=True, timeout=120) as client:
        random, now = np.random.default_rng(0), time.time()
        fraud = _fraud(client, random, now)
        _others(client, random, now)
        _large(client, now)
        assert client.flush(120)
    server.post("refused", "labels", [{"id": id, "label": "maybe"} for id in range(300)])
    return fraud


def _fraud(client, random, now, size=16_000):
    """Misses are labelled late. In one segment, recall has been low for two hours."""
    ids, times = np.arange(size), np.sort(random.uniform(now - 11 * HOUR, now, size))
    actual, shops = random.random(size) < 0.4, random.choice([BROKEN, "web", "till"], size)
    is_broken = (shops == BROKEN) & (times > now - 2 * HOUR)
    logits = random.normal(size=size) + np.where(actual, np.where(is_broken, -0.5, 1.3), -1.5)
    # Two decimals, so that no two scores share a bin and every count can be checked exactly.
    scores = (1 / (1 + np.exp(-logits))).round(2)
    label_times = times + random.exponential(np.where(actual & (scores < 0.5), HOUR / 3, 120))
    known = label_times < now
    versions = np.where(times < now - 9 * HOUR, "v1", NEW_VERSION)
    client.log_predictions(
        FRAUD, ids, score=scores, version=versions, segments={SEGMENT: shops}, timestamp=times
    )
    labels = np.where(actual, "<u>bad</u>", "ok")
    client.log_labels(FRAUD, ids[known], labels[known], timestamp=label_times[known])
    return SimpleNamespace(
        actual=actual[known],
        scores=scores[known],
        shops=shops[known],
        versions=versions[known],
        times=times[known],
    )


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
    first = pd.Timestamp.now("UTC").normalize() - pd.DateOffset(months=5, day=1)
    times = first + (first + pd.DateOffset(months=3) - first) * pd.Series(random.random(size))
    columns = {"actual": actual, "score": scores, "version": versions, "branch": branches, "time": times}
    return pd.DataFrame(columns).assign(flagged=scores >= 0.5)


@cache
def prices(size=2_000):
    """Whole numbers, so that errors are counted exactly. Flats are priced too low."""
    random = np.random.default_rng(3)
    actual, homes = random.integers(200, 900, size), random.choice(["flat", "house", "farm"], size)
    values = actual + random.normal(np.where(homes == "flat", -30, 0), 15).round()
    return pd.DataFrame(
        {"actual": actual, "value": values, "home": homes, "age": random.uniform(0, DAY / 2, size)}
    )


def _large(client, now):
    own = prices()
    client.log_predictions(
        "prices", own.index, value=own.value, segments={"home": own.home}, timestamp=now - own.age
    )
    client.log_labels("prices", own.index, own.actual)
    own = tickets()
    ids = np.arange(len(own.actual))
    client.log_predictions("tickets", ids, predicted=own.predicted, timestamp=now - own.ages)
    client.log_labels("tickets", ids, own.actual)
    own = loans()
    columns = {"version": own.version, "segments": {"branch": own.branch}, "timestamp": own.time}
    client.log_predictions("loans", own.index, score=own.score, **columns)
    client.log_labels("loans", own.index, own.actual, timestamp=own.time)


def _others(client, random, now, size=300):
    ids, times = np.arange(size), random.uniform(now - HOUR / 2, now - 60, size)
    actual = random.random(size) < 0.5

    def log(model, labels, **outputs):
        client.log_predictions(model, ids, **{"timestamp": times} | outputs)
        if labels is not None:
            client.log_labels(model, ids, labels)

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
    log("stray", actual, score=random.random(size), timestamp=[DAY, *(now - ids[1:] * 3 * HOUR)])
    log("digits", ids % 12, predicted=ids % 12)
    log("silent", None, score=random.random(size))
    client.log_labels("silent", ids[actual], 1)
    client.log_label("labels-only", "a", 1)

    # Recall is 1, then undefined, then 0; then no prediction comes for an hour; then it is 1.
    hours = (now // HOUR - np.array([10, 9, 8, 6])) * HOUR
    client.log_predictions("gaps", range(4), score=[0.9, 0.1, 0.1, 0.9], timestamp=hours)
    client.log_labels("gaps", range(4), [1, 0, 1, 1])
