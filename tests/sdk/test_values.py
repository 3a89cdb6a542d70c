"""What callers pass, and what the server makes of it."""

import enum
import math
import time
import uuid
from datetime import datetime, timezone
from decimal import Decimal

import numpy as np
import pytest

from scorewatch import Client, ConfigError, InvalidEvent
from tests.sdk.helpers import fates, until


class Colour(str, enum.Enum):
    RED = "red"


class Explosive:
    def tolist(self):
        raise RuntimeError("boom")


def test_the_textbook_matrix(client, model):
    labels, predicted = [1, 1, 0, 1, 0, 0, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0, 1, 1, 1, 0]
    for id in range(10):
        client.log_prediction(model, id, predicted=predicted[id])
        client.log_label(model, str(id), labels[id])
    assert client.flush()
    report = client.report(model, window="1h")
    assert report.confusion == {"tn": 4, "fp": 2, "fn": 1, "tp": 3}
    assert report.metrics["recall"].value == 0.75
    assert fates(client) == (20, 0, 0, 0)


def test_events_leave_without_a_flush(connect, model, real):
    client = connect(flush_interval=0.02)
    for id in range(3):
        client.log_prediction(model, id, score=0.5)
        until(lambda id=id: client.stats.sent == id + 1)
    assert real.predictions(model) == 3


def test_the_caller_may_reuse_its_objects(client, proxy, model):
    segments, scores = {}, {}
    for id, (country, best) in enumerate([("DE", "a"), ("FR", "b"), ("FR", "c")]):
        segments["country"] = country
        scores.update({"a": 0.1, "b": 0.1, "c": 0.1, best: 0.8})
        client.log_prediction(model, id, scores=scores, segments=segments)
        client.log_label(model, id, best)
    segments.clear()
    scores.clear()
    assert client.flush()
    assert client.report(model).metrics["accuracy"].value == 1
    assert client.report(model, segments={"country": "FR"}).counts["predictions"] == 2


def test_numpy_and_other_scalars(client, model):
    id = uuid.UUID(int=7)
    client.log_prediction(model, id, score=np.float32(0.75), segments={"colour": Colour.RED})
    client.log_prediction(model, np.int64(2), score=np.float64(0.25), version=np.str_("v2"))
    client.log_prediction(model, 3.0, score=Decimal("0.9"), segments={np.str_("tier"): np.int8(1)})
    client.log_prediction(
        model, "4", predicted=np.bool_(False), timestamp=np.datetime64(time.time_ns(), "ns")
    )
    for key, label in [(str(id), np.bool_(True)), ("2", np.float32(0)), (3, "yes"), (np.uint8(4), 1.0)]:
        client.log_label(model, key, label, timestamp=datetime.now(timezone.utc))
    assert client.flush()
    assert client.report(model).confusion == {"tn": 1, "fp": 0, "fn": 1, "tp": 2}
    assert client.report(model, segments={"colour": "red"}).counts["predictions"] == 1
    assert client.report(model, version="v2").counts["predictions"] == 1


def circular():
    ranking = []
    ranking.append(ranking)
    return ranking


BAD = {
    "nan": ({"score": math.nan, "predicted": 1}, "nan"),
    "numpy nan": ({"score": np.float32("nan")}, "nan"),
    "infinity": ({"score": -math.inf}, "-inf"),
    "nan among scores": ({"scores": {"a": math.nan, "b": 0.5}}, "nan"),
    "array as score": ({"score": np.array([0.1, 0.9])}, "[0.1, 0.9]"),
    "object": ({"score": 0.5, "segments": {"a": object()}}, "<object"),
    "a rounded id": ({"score": 0.5, "id": np.float32(50_000_001)}, "float32"),
    "no id": ({"score": 0.5, "id": None}, "id is missing"),
    "surrogate": ({"score": 0.5, "version": "v\ud800"}, "surrogate"),
    "huge integer": ({"score": 0.5, "id": 10**5000}, "Exceeds|huge"),
    "circular": ({"ranking": circular()}, "ranking"),
    "set as ranking": ({"ranking": {"a", "b"}}, "best first"),
    "raising": ({"score": Explosive()}, "boom"),
    "segments as list": ({"score": 0.5, "segments": ["DE"]}, "segments"),
    "time": ({"score": 0.5, "timestamp": "yesterday"}, "yesterday"),
    "nothing": ({}, "score, scores, predicted"),
}


def names(text, wanted):
    return any(each in text for each in wanted.split("|"))


@pytest.mark.parametrize("case", BAD)
def test_a_bad_event_is_named_and_costs_only_itself(client, model, real, caplog, case):
    arguments, wanted = BAD[case]
    client.log_prediction(model, "before", score=0.5)
    client.log_prediction(model, **{"id": "bad", **arguments})
    client.log_prediction(model, "after", score=0.5)
    assert not client.flush()
    assert client.flush()
    client.close()
    assert fates(client) == (2, 1, 0, 0)
    assert real.predictions(model) == 2
    assert names(caplog.text, wanted)


@pytest.mark.parametrize("case", BAD)
def test_strict_raises_at_the_call(connect, proxy, model, case):
    arguments, wanted = BAD[case]
    client = connect(strict=True)
    client.log_prediction(model, "before", score=0.5)
    with pytest.raises(InvalidEvent) as caught:
        client.log_prediction(model, **{"id": "bad", **arguments})
    assert names(caught.value.rejected[0]["reason"], wanted)
    client.flush()
    assert fates(client) == (1, 1, 0, 0)


@pytest.mark.parametrize("label", [None, math.nan, math.inf, 1j, object(), {"item": math.nan}])
def test_a_bad_label(client, connect, model, label):
    client.log_label(model, 1, 1)
    client.log_label(model, 2, label)
    assert not client.flush()
    assert fates(client) == (1, 1, 0, 0)
    with pytest.raises(InvalidEvent, match="label"):
        connect(strict=True).log_label(model, 2, label)


@pytest.mark.parametrize("name", [None, "", "..", ["a"], "x" * 300])
def test_a_bad_model_name(client, caplog, name):
    client.log_prediction(name, 1, score=0.5)
    client.log_label(name, 1, 1)
    assert not client.flush()
    assert fates(client) == (0, 2, 0, 0)
    assert "model" in caplog.text


def test_any_text_is_a_name(client, model):
    model += ' a/b?c#d%2F "é猫"'
    segments = {"a:b\\": "x:y&z=1 +", "猫": "é\n"}
    client.log_prediction(model, "1\n", score=0.9, version="v 1+&", segments=segments)
    client.log_prediction(model, "2", score=0.9)
    assert client.flush()
    report = client.report(model, version="v 1+&", segments=segments)
    assert (report.model, report.counts["predictions"]) == (model, 1)


def test_ranking_events(client, model):
    client.log_prediction(model, 1, ranking=np.array([10, 20, 30]))
    client.log_label(model, 1, {np.int64(10)})
    client.log_prediction(model, 2, ranking=("x", "y"))
    client.log_label(model, 2, {"y": np.float32(2)})
    assert client.flush()
    assert client.report(model).metrics["mrr"].value == pytest.approx(0.75)


def test_the_time_is_that_of_the_call(client, proxy, model):
    before = time.time()
    client.log_prediction(model, 1, score=0.5)
    client.log_prediction(model, 2, score=0.5, timestamp=math.nan)
    client.log_predictions(model, [3], score=0.5)
    client.log_label(model, 1, 1)
    after = time.time()
    assert client.flush()
    times = [event["timestamp"] for request in proxy.requests for event in request.json]
    assert len(times) == 4
    assert all(before <= each <= after for each in times)


def test_of_labels_in_one_millisecond_the_last_logged_stands(connect, model):
    client = connect(batch_size=700)
    now, ids = time.time(), list(range(600))
    client.log_predictions(model, ids, score=0.9)
    for id in ids:
        client.log_label(model, id, 1, timestamp=now)
    client.log_labels(model, ids, 0, timestamp=now)
    for id in ids[:100]:
        client.log_label(model, id, 0, timestamp=now)
        client.log_label(model, id, 1, timestamp=now)
    assert client.flush()
    assert client.report(model).confusion == {"tn": 0, "fp": 500, "fn": 0, "tp": 100}


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "localhost:8790"},
        {"url": "http://user:hunter2@127.0.0.1"},
        {"url": "hunter2"},
        {"token": "hunter2\nX-Other: 1"},
        {"max_queue": 0},
        {"batch_size": 10**6},
        {"flush_interval": math.nan},
        {"timeout": "10s"},
    ],
)
def test_bad_settings_are_refused_without_quoting_secrets(settings):
    with pytest.raises(ConfigError) as caught:
        Client(**settings)
    assert "hunter2" not in str(caught.value)
