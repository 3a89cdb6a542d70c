"""Features on their way in: shapes, bad values, limits, duplicates and restarts."""

from collections import namedtuple
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix

from scorewatch import Client, InvalidEvent, Monitor
from tests.features.traffic import Traffic
from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with, scrape, values
from tests.support.servers import Server
from tests.support.services import service_with

COLUMNS = {"age": [40, 20, None, 30], "channel": ["a", None, "b", "a"], "new": [True, False, True, None]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


class Hostile:
    def __str__(self):
        raise RuntimeError


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("features")) as running:
        yield running


@pytest.fixture(params=["monitor", "client", "spool"])
def logger(request, server, tmp_path):
    spool = tmp_path if request.param == "spool" else None
    with Monitor() if request.param == "monitor" else Client(server.url, spool_dir=spool) as made:
        yield made


@pytest.fixture
def model(request):
    return request.node.name


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.thinned(2)
def test_every_shape_gives_the_same_counts(logger, model, copies):
    columns = {name: own * copies for name, own in COLUMNS.items()}
    frame = pd.DataFrame(columns)
    shapes = [columns, ROWS * copies, frame, frame.convert_dtypes(), pl.DataFrame(columns), pa.table(columns)]
    for version, features in enumerate(shapes):
        logger.log_predictions(model, range(4 * copies), score=0.5, features=features, version=version)
    Row = namedtuple("Row", COLUMNS)
    for version, shape in enumerate((dict, pd.Series, lambda row: Row(**row)), len(shapes)):
        for id, row in enumerate(ROWS):
            logger.log_prediction(model, id, score=0.5, features=shape(row), version=version)
    assert logger.flush()
    for version in range(len(shapes) + 3):
        features = logger.report(model, version=version).features
        assert {name: own["missing_rate"].value for name, own in features.items()} == dict.fromkeys(
            COLUMNS, 0.25
        )
        assert features["age"]["mean"].value == 30
        assert "unseen_rate" in features["new"] and "mean" not in features["new"]


@pytest.mark.parametrize("copies", [1, 60])
def test_a_bad_feature_never_costs_its_prediction(logger, model, copies):
    odd = [
        [1, 2],
        {"a": 1},
        "\ud800",
        "x" * 100_000,
        10**5000,
        np.inf,
        Hostile(),
        b"\xff",
        date(2026, 1, 1),
        Decimal(2),
        "",
    ]
    logger.log_predictions(
        model, range(len(odd) * copies), score=0.5, features={"odd": odd * copies, "": 1, "good": 2}
    )
    wholes = [*({"odd": value, "good": 2} for value in odd), {None: 1, "\ud800": 2}, [1, 2], "text", 7]
    for id, features in enumerate(wholes):
        logger.log_prediction(model, f"single-{id}", score=0.5, features=features)
    assert logger.flush()
    report = logger.report(model)
    assert report.counts["predictions"] == len(odd) * copies + len(wholes)
    assert set(report.features) == {"odd", "good"}
    assert report.features["good"]["mean"].value == 2
    assert any(
        f"{len(odd) * copies + 4} predictions had features that were left out" in note
        for note in report.notes
    )
    assert any("(unreadable)" in note for note in report.notes)


def test_a_column_of_another_length_is_refused_whole(logger):
    with pytest.raises(InvalidEvent, match="age"):
        logger.log_predictions("m", [1, 2], score=0.5, features={"age": [1, 2, 3]})


@pytest.mark.parametrize("count", [1, 600])
@pytest.mark.parametrize("others", [{}, {"age": 3}])
def test_a_feature_that_never_has_a_value_is_always_missing(logger, model, count, others):
    logger.log_predictions(model, range(count), score=0.5, features={"a": [None] * count, **others})
    logger.log_predictions(model, [-1, -2], score=0.5, features=[{"b": np.nan, **others}, {"c": pd.NA}])
    assert logger.flush()
    features = logger.report(model).features
    assert [features[name]["missing_rate"].value for name in "abc"] == [1, 1, 1]


def test_a_frame_of_one_row_is_one_predictions_features(logger, model):
    frame = pd.DataFrame({"age": [41], "channel": ["web"], "wait": [pd.Timedelta(minutes=1)]}, index=[7])
    table, records = pa.Table.from_pandas(frame, preserve_index=False), frame.to_records(index=False)
    shapes = [frame, pl.from_pandas(frame), table, table.to_struct_array()[0], records, records[0]]
    for id, features in enumerate(shapes):
        logger.log_prediction(model, id, score=0.5, features=features)
    assert logger.flush()
    report = logger.report(model)
    assert {own["missing_rate"].value for own in report.features.values()} == {0}
    assert (report.features["age"]["mean"].value, report.features["wait"]["mean"].value) == (41, 60)
    assert not any("unreadable" in note or "left out" in note for note in report.notes)


@pytest.mark.parametrize("shape", [np.array, np.ndarray.tolist, csr_matrix])
def test_a_matrix_is_refused_at_the_call_for_its_lack_of_names(logger, shape):
    with pytest.raises(InvalidEvent, match="no names: give a data frame"):
        logger.log_predictions("m", [1, 2], score=0.5, features=shape(np.eye(2)))


def test_a_duration_is_its_seconds_as_a_value_and_as_a_label(logger, model):
    logger.log_predictions(model, [1, 2], value=np.array([600_000, 1_200_000], "timedelta64[ms]"))
    logger.log_labels(model, [1], pd.Series(pd.to_timedelta([720], unit="s")))
    logger.log_label(model, 2, timedelta(minutes=15))
    assert logger.flush()
    assert logger.report(model).metrics["mae"].value == pytest.approx(210)


@pytest.mark.parametrize("version", [3, 3.0, np.int64(3), "3"])
def test_a_version_is_asked_for_as_it_was_logged(logger, model, version):
    logger.log_predictions(model, [1, 2], score=0.5, version=3, segments={"tier": [1.0, 2.0], "vip": True})
    assert logger.flush()
    assert logger.accept_alarms(model, version=version) == []
    report = logger.report(model, version=version, segments={"tier": np.int8(1), "vip": np.True_})
    assert report.counts["predictions"] == 1
    assert logger.delete_events(model, version=version) == 2


def test_a_version_is_a_number_over_http_too(server):
    server.post("numbered", "predictions", [{"id": 1, "score": 0.5, "version": 3}])
    assert server.request("POST", "/v1/models/numbered/alarms/accept", {"version": 3}).status == 200


@pytest.mark.parametrize("step", ["1w", "14d", timedelta(weeks=1)])
def test_weeks_start_on_monday(step):
    clock = Clock()
    monitor = monitor_with(clock)
    monitor.log_predictions("m", range(40), score=0.5, timestamp=clock.now - DAY * np.arange(40))
    assert {point.start.weekday() for point in monitor.history("m", step=step).points[1:]} == {0}


def test_absent_is_missing_and_duplicates_count_once():
    monitor = monitor_with()
    for _ in range(2):
        monitor.log_prediction("m", 1, score=0.5, features={"age": 10})
        monitor.log_prediction("m", 2, score=0.5, features={"other": 1})
        monitor.log_predictions("m", [3, 4], score=0.5)
    assert values(monitor.report("m").features["age"])["missing_rate"] == 0.75


@pytest.mark.thinned(3)
def test_a_large_sparse_batch_keeps_every_feature(logger):
    random = np.random.default_rng(0)
    chosen = random.integers(0, 100, (60_000, 3)) + np.array([0, 100, 200])
    rows = [{f"f{first}": 0.5, f"f{second}": 2, f"f{third}": "x"} for first, second, third in chosen.tolist()]
    logger.log_predictions("m", range(len(rows)), score=0.5, features=rows)
    logger.flush()
    features = logger.report("m").features
    found = [features[f"f{place}"]["missing_rate"].value for place in range(300)]
    assert found == pytest.approx(1 - np.bincount(chosen.ravel()) / len(rows))


def test_a_known_feature_is_counted_beside_any_number_of_commoner_new_ones():
    monitor, many = monitor_with(), {f"new{place}": 1 for place in range(700)}
    monitor.log_prediction("m", 0, score=0.5, features={"age": 10})
    monitor.log_predictions("m", [1, 2, 3], score=0.5, features=[many, many, many | {"age": 30}])
    assert values(monitor.report("m").features["age"])["mean"] == 20


def test_features_past_the_limit_are_left_out_and_series_are_capped():
    monitor = monitor_with()
    for id in range(3):
        monitor.log_prediction("m", id, score=0.5, features={f"f{id}-{place}": 1 for place in range(300)})
    report = monitor.report("m")
    assert len(report.features) == 500
    assert any(note.startswith("2 predictions had features that were left out") for note in report.notes)
    assert (
        len({labels["feature"] for name, labels, _ in scrape(monitor) if name == "scorewatch_feature"}) == 50
    )


@pytest.mark.parametrize(
    "outputs",
    [{"value": [3.0, 9.0]}, {"scores": [{"a": 0.9, "b": 0.05, "c": 0.05}, {"a": 0.4, "b": 0.3, "c": 0.3}]}],
)
def test_impact_is_in_the_units_of_the_output(outputs):
    clock = Clock()
    monitor, ((field, (low, high)),) = monitor_with(clock), outputs.items()
    monitor.log_predictions("m", range(1000), **{field: [low, high] * 500}, features={"x": [0, 1] * 500})
    clock.now += 2 * DAY
    monitor.log_predictions("m", range(1000, 2000), **{field: [high] * 1000}, features={"x": 1})
    impact = monitor.report("m", window="1h").features["x"]["impact"].value
    assert impact == pytest.approx(3 if field == "value" else 0.25, rel=0.01)


def test_a_ranking_model_has_drift_and_no_impact():
    clock = Clock()
    monitor = monitor_with(clock)
    for first, x in ((0, [0, 1] * 50), (100, 1)):
        clock.now += 2 * DAY
        monitor.log_predictions("m", range(first, first + 100), ranking=["a", "b"], features={"x": x})
    found = values(monitor.report("m", window="1h").features["x"])
    assert (found["ks"], found["impact"]) == (0.5, None)


def test_counts_survive_a_restart_and_end_with_the_retention(tmp_path):
    clock = Clock()
    with monitor_with(clock, tmp_path, retention="20d") as monitor:
        Traffic(monitor, clock, a_day=200).run(12)
        before = monitor.report("m", window="7d").features
    with monitor_with(clock, tmp_path, retention="20d") as monitor:
        assert monitor.report("m", window="7d").features == before
        assert "not counted by segment" in monitor.report("m", segments={"a": "b"}).notes[-1]
    with service_with(clock, tmp_path, retention="20d") as service:
        assert service.snapshot("m").features
        clock.now += 22 * DAY
        assert service.snapshot("m").features == ()


def test_a_model_without_features_has_no_trace_of_them():
    monitor = monitor_with()
    monitor.log_predictions("m", range(10), score=0.5, features={})
    assert monitor.report("m").features == {}
    assert not [labels for name, labels, _ in scrape(monitor) if "feature" in f"{name}{labels}"]
