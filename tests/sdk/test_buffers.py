"""Numeric columns travel as buffers to a server that takes them, and mean the same as in JSON."""

import json
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorewatch import Client
from tests.sdk.helpers import fates
from tests.sdk.proxy import answer
from tests.support.releases import FORMAT_1, FORMAT_2, command_of
from tests.support.servers import Server

SIZE = 600
BINARY = "application/vnd.scorewatch.columns"


def without_the_offer(request, forward):
    status, _, body = forward()
    return status, {}, body


def were_binary(proxy):
    return [request.headers["Content-Type"] == BINARY for request in proxy.requests]


def introduced(client, model):
    """Once it has had a reply, it knows what the server takes."""
    client.log_labels(model, ["first"], 1)
    assert client.flush()
    return client


def repeated(values, dtype):
    return np.resize(np.array(values, dtype), SIZE)


FEATURES = {
    "float16": repeated([0.1, 3], "float16"),
    "float32": repeated([0.1, 16777217, -0.0], "float32"),
    "gaps": repeated([1.5, np.nan, np.inf, -np.inf, 5e-324], "float64"),
    "big": repeated([2**53 + 1, -(2**63), 2**63 - 1], "int64"),
    "unsigned": repeated([2**64 - 1, 0, 200], "uint64"),
    "small": repeated([-128, 127, 128], "int64"),
    "bool": repeated([True, False, False], bool),
    "swapped": repeated([1.25, 2], ">f8"),
    "strided": repeated([1.0, 2, 3], "float64").repeat(2)[::2],
    "masked": np.ma.masked_equal(repeated([1, 2, 9], "int64"), 9),
    "nullable": pd.Series([2**53 + 1, None, 3] * (SIZE // 3), dtype="Int64"),
    "nullable bool": pd.Series([True, None] * (SIZE // 2), dtype="boolean"),
    "pandas": pd.Series(repeated([4, 5], "int32"), index=range(SIZE, 0, -1)),
    "categorical": pd.Series(repeated([7, 8], "int64")).astype("category"),
    "polars": pl.Series([0.1, None] * (SIZE // 2), dtype=pl.Float32),
    "arrow": pa.chunked_array([[1, None] * (SIZE // 4)] * 2),
    "durations": repeated([1, 90], "timedelta64[s]"),
    "text": pd.Series(["a", None, "", "é"] * (SIZE // 4)),
    "objects": pd.Series(["a\0b", "a\0c", np.nan, "\ud800"] * (SIZE // 4), dtype=object),
    "categories": pd.Series(pd.Categorical(["b", None, "x" * 300] * (SIZE // 3), ["a", "b", "x" * 300])),
    "many texts": pd.Series(map(str, range(SIZE))),
    "mixed": ["a", True, 1, 1.5] * (SIZE // 4),
    "text and real": ["a", 1.5] * (SIZE // 2),
}


def test_the_kept_rows_are_those_of_single_calls_whichever_way_columns_travel(tmp_path, proxy):
    ids, now = np.arange(SIZE, dtype="uint64") + np.uint64(2**63), int(time.time()) - 60
    columns = {
        "score": repeated([0.1, 0.5, 0.7], "float32"),
        "predicted": repeated([True, False], bool),
        "timestamp": repeated([now, now * 1000 + 1], "int64"),
        "censored": repeated([False] * 5 + [True], bool),
    }
    segments = {"shop": pd.Series(["a", None, "", "é"] * (SIZE // 4)), "till": ["7", "8"] * (SIZE // 2)}
    labels = repeated([1, 0, 0, 1, 1], "float32")
    with Server(tmp_path, '[defaults]\nkeep_rows = "1d"\n') as server:
        proxy.upstream = server.url
        for model, rule in (("binary", proxy.rule), ("json", without_the_offer)):
            proxy.rule = rule
            with introduced(Client(proxy.url, ""), "other") as client:
                client.log_predictions(model, ids, features=FEATURES, segments=segments, **columns)
                client.log_labels(model, ids, labels, timestamp=now + 1)
                assert client.flush()
        assert were_binary(proxy) == [False, True, True, False, False, False]
        with Client(server.url, "") as client:
            features = {name: list(own) for name, own in FEATURES.items()}
            for at, id in enumerate(ids):
                own = {name: column[at] for name, column in features.items()}
                fields = {"features": own, "segments": {name: each[at] for name, each in segments.items()}}
                client.log_prediction("single", id, **fields, **{k: v[at] for k, v in columns.items()})
                client.log_label("single", id, labels[at], timestamp=now + 1)
            assert client.flush()
            for model in ("binary", "json", "single"):
                client.export(model, tmp_path / f"{model}.parquet")
    binary, text, single = (
        pl.read_parquet(tmp_path / f"{model}.parquet").drop("model", strict=False).sort("id")
        for model in ("binary", "json", "single")
    )
    assert binary.shape[0] == SIZE and binary.shape[1] > len(FEATURES)
    assert binary.to_dicts() == text.to_dicts() == single.to_dicts()


@pytest.mark.parametrize(
    "ids",
    [pd.Series([2**60 + 1, None] * (SIZE // 2), dtype="Int64"), pl.Series([2**60 + 1, None] * (SIZE // 2))],
    ids=["pandas", "polars"],
)
def test_a_gap_among_long_ids_rounds_none(client, model, ids):
    introduced(client, model).log_predictions(model, ids, score=np.full(SIZE, 0.9))
    client.log_label(model, str(2**60 + 1), 1)
    assert not client.flush()
    assert client.stats.rejected == SIZE // 2
    assert client.report(model).confusion["tp"] == 1


def test_a_matrix_of_scores_is_halved_for_a_proxy_and_a_refusal_names_its_id(client, proxy, model, caplog):
    client.log_prediction(model, "first", scores={"a": 0.2, "b": 0.7, "c": 0.1})
    assert client.flush()
    matrix = np.tile(np.array([0.2, 0.7, 0.1], "float32"), (SIZE, 1))
    matrix[SIZE - 2] = 5
    proxy.script.append(answer(413, b"too large"))
    client.log_predictions(model, np.arange(SIZE), scores=pd.DataFrame(matrix, columns=["a", "b", "c"]))
    assert not client.flush()
    assert were_binary(proxy) == [False, True, True, True]
    assert fates(client) == (SIZE, 1, 0, 0)
    assert f"(id {SIZE - 2})" in caplog.text


@pytest.mark.parametrize("status", [400, 403, 415, 502])
def test_buffers_that_are_turned_down_go_again_as_json(client, proxy, model, real, status):
    introduced(client, model)
    proxy.script.append(answer(status))
    shops = {"shop": pd.Series(["a", "b", "b"] * (SIZE // 3))}
    client.log_predictions(model, np.arange(SIZE), score=np.full(SIZE, 0.9), segments=shops)
    assert client.flush()
    assert were_binary(proxy) == [False, True, False]
    assert real.predictions(model) == SIZE
    assert client.report(model, segments={"shop": "a"}).counts["predictions"] == SIZE // 3


def test_the_spool_holds_json(connect, down, model, tmp_path):
    client = connect(down.url, spool_dir=tmp_path)
    client.log_predictions(model, np.arange(SIZE), score=np.full(SIZE, 0.9))
    client.close(timeout=0)
    (file,) = tmp_path.glob("v1-*/*.events")
    _, line = file.read_bytes().splitlines()
    assert json.loads(line.split(b" ", 2)[2])["columns"]["score"] == [0.9] * SIZE


@pytest.mark.slow
@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_an_older_server_gets_json_even_after_a_rollback(connect, proxy, model, tmp_path, commit):
    # Its bytes are a line that would pass for an event.
    features = {"x": np.resize(np.frombuffer(b'\n{"id": "x", "score": 1}\n'.ljust(32), "float64"), SIZE)}
    # Format 1 had no features.
    given = {"score": np.full(SIZE, 0.9), "features": features if commit == FORMAT_2 else None}
    rolled_back = introduced(connect(), model)
    with Server(tmp_path, command=command_of(commit, tmp_path)) as old:
        proxy.upstream = old.url
        for start, client in enumerate([rolled_back, connect(), rolled_back]):
            client.log_predictions(model, np.arange(SIZE) + start * SIZE, **given)
            assert client.flush()
        assert were_binary(proxy) == [False, True, False, False, False]
        assert old.report(model)["counts"]["predictions"] == 3 * SIZE
