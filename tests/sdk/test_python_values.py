"""The values that Python users really hold. Each test runs on a Client and on a Monitor."""

import enum
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scorewatch import Client, InvalidEvent, Monitor
from tests.support.servers import Server

Y, S = np.array([1, 0, 0, 1, 1, 0]), np.array([0.9, 0.2, 0.6, 0.4, 0.8, 0.1])
RIGHT = {"tn": 2, "fp": 1, "fn": 1, "tp": 2}
WITH_THRESHOLD = [f"threshold-{number}" for number in range(4)]
CONFIG = "".join(f"[models.{name}]\nthreshold = 0.7\n" for name in WITH_THRESHOLD)
# A small call travels as rows, and a large one as columns.
copies = pytest.mark.parametrize("copies", [1, 100])


@pytest.fixture(scope="module", params=["Client", "Monitor"])
def target(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    (folder / "given.toml").write_text(CONFIG)
    if request.param == "Monitor":
        with Monitor(folder / "given.toml") as monitor:
            yield monitor
    else:
        with Server(folder, config=CONFIG) as server, Client(server.url) as client:
            yield client


@pytest.fixture
def name():
    return uuid.uuid4().hex


def report(target, name, **query):
    assert target.flush()
    return target.report(name, **query)


def logged(target, name, labels, **columns):
    target.log_predictions(name, range(len(labels)), **columns)
    target.log_labels(name, range(len(labels)), labels)
    return report(target, name)


def codes(found):
    return [warning["code"] for warning in found.to_dict()["warnings"]]


def assert_right(found, copies=1):
    assert found.confusion == {cell: count * copies for cell, count in RIGHT.items()}
    assert found.metrics["roc_auc"].value == pytest.approx(8 / 9)


MANY_Y, MANY_S = np.tile(Y, 20), np.tile(S, 20)
TWO_CLASSES = [
    {"scores": np.column_stack([1 - S, S]), "classes": [0, 1]},
    {"scores": [{False: 1 - score, True: score} for score in S]},
]


@pytest.mark.parametrize("form", [0, 1])
def test_two_class_scores_are_binary(target, name, form):
    found = logged(target, name, Y, **TWO_CLASSES[form])
    assert (found.task, codes(found)) == ("binary", [])
    assert_right(found)


@pytest.mark.parametrize("form", [0, 1])
def test_two_class_scores_with_a_threshold_are_binary(target, form):
    found = logged(target, WITH_THRESHOLD[form], Y, **TWO_CLASSES[form])
    assert (found.task, found.confusion) == ("binary", {"tn": 3, "fp": 0, "fn": 1, "tp": 2})


@pytest.mark.parametrize("form", [0, 1])
@pytest.mark.parametrize("labels_first", [False, True])
def test_true_and_false_are_the_classes_1_and_0(target, name, form, labels_first):
    labels = [True, 0, False, 1, "True", 0.0]
    if labels_first:
        target.log_labels(name, range(6), labels)
        assert target.flush()
    found = logged(target, name, labels, **TWO_CLASSES[form])
    assert_right(found)


SHAPES = {
    "(n, 1)": lambda s: s[:, None],
    "(n, 1) as lists": lambda s: s[:, None].tolist(),
    "(n, 1) of float32": lambda s: s[:, None].astype(np.float32),
    "rows of arrays": lambda s: list(s[:, None]),
    "(n, 2)": lambda s: np.column_stack([1 - s, s]),
    "(n, 2) as lists": lambda s: np.column_stack([1 - s, s]).tolist(),
    "pandas": lambda s: pd.DataFrame({"p": s}),
    "pandas, the positive first": lambda s: pd.DataFrame({1: s, 0: 1 - s}),
    "polars": lambda s: pl.DataFrame({"ok": 1 - s, "fraud": s}),
    "arrow": lambda s: pa.table({"p": s}),
}


@copies
@pytest.mark.parametrize("shape", SHAPES)
def test_a_score_with_one_column_or_two(target, name, shape, copies):
    assert_right(logged(target, name, np.tile(Y, copies), score=SHAPES[shape](np.tile(S, copies))), copies)


@copies
@pytest.mark.parametrize("kind", [int, float, bool, str])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_decisions_and_labels_of_one_column(target, name, wrap, kind, copies):
    labels, predicted = (wrap(np.tile(each, copies).astype(kind)[:, None]) for each in (Y, S >= 0.5))
    assert_right(logged(target, name, labels, predicted=predicted, score=np.tile(S, copies)), copies)


def test_single_calls_with_a_networks_output(target, name):
    for id, (label, score) in enumerate(zip(Y[:, None], S[:, None, None], strict=True)):
        target.log_prediction(name, id, score=score, predicted=score >= 0.5)
        target.log_label(name, id, label)
    assert_right(report(target, name))


@copies
def test_one_column_is_also_a_value_a_quantity_or_one_relevant_item(target, name, copies):
    column = np.tile([[2.5], [4]], (3 * copies, 1))
    assert logged(target, name, column, value=column + 1).metrics["mae"].value == 1
    items = np.tile([[5], [6]], (3 * copies, 1))
    assert logged(target, f"{name}-ranking", items, ranking=[5, 6]).metrics["mrr"].value == 0.75


def test_the_advice_for_two_logits_works(target, name):
    logits = np.column_stack([np.arange(6.0), np.arange(6) + np.log(S / (1 - S))])
    with pytest.raises(InvalidEvent, match="the second less the first"):
        target.log_predictions(name, range(6), score=logits)
    with Monitor({"models": {name: {"score_type": "raw", "threshold": 0}}}) as monitor:
        assert_right(logged(monitor, name, Y, score=logits[:, 1] - logits[:, 0]))


NARROW = {
    "numpy": lambda ids: ids,
    "scalars": list,
    "pandas": pd.Series,
    "nullable pandas": lambda ids: pd.Series(ids, dtype="Float32"),
    "polars": pl.Series,
    "arrow": pa.array,
}


@copies
@pytest.mark.parametrize("form", NARROW)
def test_ids_that_float32_has_rounded_are_refused(target, name, form, copies, caplog):
    ids = np.concatenate([np.arange(6 * copies), 50_000_001 + np.arange(6)]).astype(np.float32)
    if isinstance(target, Monitor):
        with pytest.raises(InvalidEvent, match=r"6 of .* as a float32"):
            target.log_predictions(name, NARROW[form](ids), score=0.5)
    else:
        target.log_predictions(name, NARROW[form](ids), score=0.5)
        assert not target.flush()
        assert "as a float32" in caplog.text
    target.log_labels(name, range(6), 1)
    counts = report(target, name).counts
    assert (counts["predictions"], counts["labelled"]) == (6 * copies, 6)


def test_an_id_spelled_as_a_float_is_another_id_and_warns(target, name):
    target.log_predictions(name, range(120), score=MANY_S)
    assert target.flush()
    target.log_labels(name, [f"{id}.0" for id in range(120)], MANY_Y)
    found = report(target, name)
    assert (found.counts["labelled"], codes(found)) == (0, ["unmatched_labels"])


PARQUET_TYPES = {
    "whole decimals": [Decimal(f"{each}.00") for each in range(6)],
    "decimals": [Decimal(f"{each + 10}.50") for each in range(6)],
    "dates": [date(2026, 1, each + 1) for each in range(6)],
    "datetimes": [datetime(2026, 1, 1, 0, 0, 0, each * 120_000) for each in range(6)],  # noqa: DTZ001
    "zoned datetimes": pa.array([datetime(2026, 1, 1, each, tzinfo=UTC) for each in range(6)]).cast(
        pa.timestamp("us", "Asia/Tokyo")
    ),
    "times": [time(each, 30) for each in range(6)],
    "text as bytes": [f"é{each}".encode() for each in range(6)],
    "bytes": [b"\xff'\0a" + bytes([each]) for each in range(6)],
    "uuids": pa.array([uuid.UUID(int=each).bytes for each in range(6)], pa.uuid()),
}


@pytest.mark.parametrize("kind", PARQUET_TYPES)
def test_an_id_of_any_parquet_type_is_the_files_id(target, name, kind, tmp_path):
    """The predictions come from Python, and the labels have the ids that DuckDB reads from the file."""
    column = pa.array(PARQUET_TYPES[kind])
    pq.write_table(pa.table({"id": column}), tmp_path / "ids.parquet")
    text = "coalesce(try(decode(id)), id::VARCHAR)" if "bytes" in kind else "id::VARCHAR"
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        rows = database.execute(f"SELECT {text} FROM read_parquet(?)", [str(tmp_path / "ids.parquet")])
        ids = [id.removesuffix(".00") for (id,) in rows.fetchall()]
    target.log_labels(name, ids, Y)
    for version, given in (("arrow", column), ("list", column.to_pylist()), ("pandas", column.to_pandas())):
        target.log_predictions(name, given, score=S, version=version)
        assert_right(report(target, name, version=version))


def test_decimal_labels_scores_and_values(target, name):
    labels, scores = [Decimal(f"{each}.0") for each in Y], [Decimal(str(each)) for each in S]
    assert_right(logged(target, name, labels, score=scores))
    assert logged(target, f"{name}-price", [Decimal("2.50")], value=[Decimal(3)]).metrics["mae"].value == 0.5


class Tier(enum.Enum):
    GOLD = "gold"


SEGMENTS = {
    "(18, 30]": pd.cut(pd.Series([20] * 6), [18, 30, 65]),
    "2026-01-31": [date(2026, 1, 31)] * 6,
    "2026-01-30": np.full(6, np.datetime64("2026-01-30")),
    "2026-01-29 00:00:00": pd.Series(pd.to_datetime(["2026-01-29"] * 6)),
    "2026-01": pd.Series(pd.period_range("2026-01", periods=1, freq="M").repeat(6)),
    "1.50": [Decimal("1.50")] * 6,
    "86400": np.full(6, np.timedelta64(86_400 * 10**9, "ns")),
    "gold": [Tier.GOLD] * 6,
}


@pytest.mark.parametrize("text", SEGMENTS)
def test_a_segment_of_any_type_is_its_text(target, name, text):
    logged(target, name, Y, score=S, segments={"group": SEGMENTS[text]})
    assert_right(report(target, name, segments={"group": text}))
    assert_right(report(target, name, segments={"group": next(iter(SEGMENTS[text]))}))


JUDGED = pd.DataFrame({"query": [1, 2, 2], "item": [103, 101, 102], "grade": [1, 2, 1]})
RELEVANT = {
    "grades by item": pd.Series({101: 2, 102: 1}),
    "grades by item, as text": pd.Series({"101": 2.0, "102": 1.0}, name="grade"),
    "a column of grades": JUDGED[JUDGED["query"] == 2].set_index("item")["grade"],
    "items": pd.Series([101, 102]),
    "a column of items": JUDGED.loc[JUDGED["query"] == 2, "item"],
    "a column of items by query": JUDGED.set_index("query").loc[2, "item"],
    "a Parquet map": [(101, 2), (102, 1)],
    "a Parquet struct": {"101": 2, "102": 1, "103": None},
}


@pytest.mark.parametrize("form", RELEVANT)
def test_a_rankings_label(target, name, form):
    target.log_predictions(name, [1, 2], ranking=[101, 102, 103])
    target.log_label(name, 1, RELEVANT[form])
    target.log_labels(name, [2], [RELEVANT[form]])
    found = report(target, name)
    assert (found.counts["labelled"], found.metrics["mrr"].value, found.metrics["ndcg@5"].value) == (2, 1, 1)


def test_a_generator_of_relevant_items_is_read_once(target, name):
    target.log_prediction(name, 1, ranking=[101, 102])
    target.log_label(name, 1, (item for item in [102]))
    assert report(target, name).metrics["mrr"].value == 0.5


def test_maps_from_parquet(target, name):
    scores = pa.array([[("a", 0.2), ("b", 0.7), ("c", 0.1)]], pa.map_(pa.string(), pa.float64()))
    segments = pa.array([[("country", "DE")]], pa.map_(pa.string(), pa.string()))
    for version, wrap in (("arrow", lambda column: column), ("polars", pl.Series)):
        logged(target, name, ["b"], scores=wrap(scores), segments=wrap(segments), version=version)
        assert report(target, name, version=version, segments={"country": "DE"}).confusion == {"b": {"b": 1}}
