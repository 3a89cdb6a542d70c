"""The plural calls. A small call travels as rows and a large one as columns, so tests run at both sizes."""

import time
from datetime import datetime, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix

from scorewatch import InvalidEvent
from scorewatch.events import epoch_milliseconds
from tests.sdk.helpers import fates

sizes = pytest.mark.parametrize("size", [30, 1200])

CONTAINERS = {
    "list": lambda values: values.tolist(),
    "generator": lambda values: (each for each in values),
    "numpy": lambda values: values,
    "pandas": lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
    "nullable pandas": lambda values: pd.Series(values).convert_dtypes(),
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([values]),
}


def sent_column(proxy, field):
    values = []
    for body in (request.json for request in proxy.requests):
        values += [row.get(field) for row in body] if isinstance(body, list) else body["columns"][field]
    return values


@sizes
@pytest.mark.parametrize("container", CONTAINERS)
def test_columns_of_any_library(connect, model, container, size):
    client, wrap = connect(batch_size=500), CONTAINERS[container]
    draw = np.random.default_rng(0)
    ids, score = np.arange(size) + 2**60, draw.random(size)
    labels, country = draw.integers(0, 2, size), draw.choice(["DE", "FR"], size)
    segments = {"country": wrap(country), "app": "web"}
    client.log_predictions(model, wrap(ids), score=wrap(score), version="v1", segments=segments)
    client.log_labels(model, ids.astype(str)[::-1], wrap(labels[::-1].copy()))
    assert client.flush()
    confusion = client.report(model, version="v1", segments={"country": "DE", "app": "web"}).confusion
    expected = confusion_matrix(labels[country == "DE"], score[country == "DE"] >= 0.5).ravel().tolist()
    assert [confusion[cell] for cell in ("tn", "fp", "fn", "tp")] == expected


SCORES = {
    "array": lambda matrix: {"scores": matrix, "classes": np.array([7, 8, 9])},
    "lists": lambda matrix: {"scores": matrix.tolist(), "classes": ("7", "8", "9")},
    "mappings": lambda matrix: {"scores": [dict(zip((7, 8, 9), row, strict=True)) for row in matrix]},
    "pandas": lambda matrix: {"scores": pd.DataFrame(matrix, columns=[7, 8, 9])},
    "polars": lambda matrix: {"scores": pl.DataFrame(matrix, schema=["7", "8", "9"], orient="row")},
}


@sizes
@pytest.mark.parametrize("form", SCORES)
def test_class_scores(client, model, form, size):
    draw = np.random.default_rng(1)
    matrix, labels = draw.dirichlet([1, 1, 1], size), draw.integers(7, 10, size)
    client.log_predictions(model, range(size), **SCORES[form](matrix))
    client.log_labels(model, range(size), labels)
    assert client.flush()
    expected = accuracy_score(labels, matrix.argmax(axis=1) + 7)
    assert client.report(model).metrics["accuracy"].value == pytest.approx(expected)


@sizes
def test_a_gap_among_rows_of_scores_leaves_the_logged_decision(client, model, size):
    rows = [[0.2, 0.3, 0.5], np.nan, pd.NA] * (size // 3)
    client.log_predictions(model, range(size), scores=rows, classes=["a", "b", "c"], predicted="a")
    assert client.flush()
    assert client.report(model).counts["predictions"] == size


@sizes
@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, "mappings"])
def test_segments_as_a_frame_or_a_mapping_for_each_event(client, model, form, size):
    countries = ["DE", "FR", None] * (size // 3)
    segments = (
        [{"country": each} for each in countries] if form == "mappings" else form({"country": countries})
    )
    client.log_predictions(model, range(size), score=0.5, segments=segments)
    assert client.flush()
    assert client.report(model, segments={"country": "FR"}).counts["predictions"] == size // 3


@sizes
def test_one_mapping_or_one_ranking_stands_for_a_column(client, model, size):
    client.log_predictions(model, range(size), ranking=[f"item{place}" for place in range(30)])
    client.log_labels(model, range(size), {"item1": 1})
    client.log_predictions(f"{model}-each", range(size), ranking=np.tile([5, 6], (size, 1)))
    client.log_labels(f"{model}-each", range(size), [[5], [6]] * (size // 2))
    client.log_predictions(f"{model}-classes", range(size), scores={"a": 0.2, "b": 0.7, "c": 0.1})
    client.log_labels(f"{model}-classes", range(size), "b")
    assert client.flush()
    assert client.report(model).metrics["mrr"].value == pytest.approx(0.5)
    assert client.report(f"{model}-each").metrics["mrr"].value == pytest.approx(0.75)
    assert client.report(f"{model}-classes").metrics["accuracy"].value == 1


TIMES = {
    "datetime64[ns]": lambda times: times.astype("datetime64[ns]"),
    "datetime64[ms]": lambda times: times,
    "datetimes": lambda times: times.tolist(),
    "pandas": pd.Series,
    "pandas index": pd.DatetimeIndex,
    "zoned pandas": lambda times: pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "pandas on arrow": lambda times: pd.Series(times).astype("timestamp[us, tz=UTC][pyarrow]"),
    "pandas objects": lambda times: pd.Series(times).astype(object),
    "polars": pl.Series,
    "zoned polars": lambda times: (
        pl.Series(times).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    ),
    "arrow": pa.array,
}


@sizes
@pytest.mark.parametrize("form", TIMES)
def test_time_columns(client, proxy, model, form, size):
    began = int(time.time() * 1000)
    milliseconds = began - 86_400_000 + 1001 * np.arange(size)
    times = milliseconds.astype("datetime64[ms]")
    times[0] = np.datetime64("NaT")
    client.log_predictions(model, range(size), score=0.5, timestamp=TIMES[form](times))
    assert client.flush()
    first, *rest = map(epoch_milliseconds, sent_column(proxy, "timestamp"))
    assert began <= first <= time.time() * 1000 + 1
    assert rest == milliseconds[1:].tolist()


def test_a_range_of_time_can_be_reported(client, model):
    midnight = time.time() // 86_400 * 86_400 - 86_400
    client.log_predictions(model, [1, 2, 3], score=0.5, timestamp=[midnight - 1, midnight, midnight + 1])
    assert client.flush()
    report = client.report(model, start=datetime.fromtimestamp(midnight, timezone.utc), end=midnight + 86_400)
    assert report.counts["predictions"] == 2


@sizes
@pytest.mark.parametrize("strict", [False, True])
def test_bad_values_cost_only_their_own_events(connect, model, real, caplog, size, strict):
    client = connect(strict=strict, batch_size=500)
    ids, score = [str(id) for id in range(size)], np.full(size, 0.5)
    ids[3], ids[-1], score[size // 2] = "\ud800", object(), np.nan
    if strict:
        with pytest.raises(InvalidEvent) as caught:
            client.log_predictions(model, ids, score=score, predicted=1)
        assert [each["index"] for each in caught.value.rejected] == [3, size // 2, size - 1]
        assert "nan" in caught.value.rejected[1]["reason"]
    else:
        client.log_predictions(model, ids, score=score, predicted=1)
    assert not client.flush()
    assert fates(client) == (size - 3, 3, 0, 0)
    assert real.predictions(model) == size - 3
    assert strict or "nan" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": [1, 2], "score": [0.5]}, "score has 1 values for 2 ids"),
        ({"ids": "12", "score": 0.5}, "give a list"),
        ({"ids": {1, 2}, "score": [0.1, 0.9]}, "no order"),
        ({"ids": [1, 2, 3], "score": np.eye(3)}, r"probabilities\[:, 1\]"),
        ({"ids": [1, 2], "score": 3 * np.eye(2)}, "the second less the first"),
        ({"ids": [1, 2], "scores": np.eye(2)}, "give classes"),
        ({"ids": [1, 2], "scores": np.eye(2), "classes": [1, "1"]}, "twice"),
        ({"ids": [1, 2], "score": 0.5, "segments": {"country": ["DE"]}}, "country"),
    ],
)
def test_a_malformed_call_raises_and_queues_nothing(client, model, arguments, message):
    with pytest.raises(InvalidEvent, match=message):
        client.log_predictions(model, **arguments)
    assert fates(client) == (0, 0, 0, 0)


def test_an_empty_call_sends_nothing(client, proxy, model):
    client.log_predictions(model, [], score=np.empty(0), ranking=[])
    client.log_labels(model, pd.Series([]), [])
    assert client.flush()
    assert not proxy.requests


@sizes
def test_untimed_labels(client, proxy, model, size):
    client.log_labels(model, range(size), 1, untimed=True)
    assert client.flush()
    body = proxy.requests[0].json
    assert (body[0] if isinstance(body, list) else body["columns"])["untimed"] is True


def test_a_call_far_larger_than_the_queue_waits_for_room(connect, proxy, model, real):
    client = connect(max_queue=1000)
    held = []
    proxy.rule = lambda request, forward: held.append(client.stats.pending) or forward()
    client.log_predictions(model, np.arange(20_000), score=0.5)
    assert client.flush()
    assert real.predictions(model) == 20_000
    assert max(held) <= 1000


def test_small_calls_share_a_request(client, proxy, model):
    for start in range(0, 320, 32):
        client.log_predictions(model, range(start, start + 32), score=0.5)
        client.log_prediction(model, f"single-{start}", score=0.5)
    assert client.flush()
    assert [len(request.json) for request in proxy.requests] == [330]


def test_wide_events_make_requests_of_ordinary_size(client, proxy, model):
    matrix = np.random.default_rng(2).dirichlet(np.ones(200), 600)
    client.log_predictions(model, range(600), scores=matrix, classes=range(200))
    assert client.flush()
    assert len(proxy.requests) > 1
    assert max(len(request.body) for request in proxy.requests) < 2**20
