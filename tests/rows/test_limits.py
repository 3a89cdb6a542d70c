"""Rows hold what the model counts, and all that is inside the limits works."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.monitors import monitor_with


def test_rows_have_the_features_that_the_report_has():
    with monitor_with(keep_rows="1d") as monitor:
        for part in range(4):
            features = {f"word-{part}-{number}": part for number in range(200)}
            monitor.log_prediction("m", part, score=0.5, features=features)
        rows, counted = monitor.rows("m"), monitor.report("m").features
    assert len(counted) == 500 and all(row["features"].keys() == counted.keys() for row in rows)
    assert [sum(own is not None for own in row["features"].values()) for row in rows] == [200, 200, 100, 0]


def test_the_segment_other_has_the_rows_that_the_report_counts_there():
    with monitor_with(keep_rows="1d", limits={"segment_values": 3}) as monitor:

        def assert_alike(name, expected):
            asked = {"segments": {name: "__other__"}}
            assert sorted(row["id"] for row in monitor.rows("m", **asked)) == expected
            assert monitor.report("m", **asked).counts["predictions"] == len(expected)

        monitor.log_predictions("m", list("abc"), score=0.5, version="old", segments={"shop": list("abc")})
        monitor.log_predictions("m", list("def"), score=0.5, segments={"shop": ["d", "e", None]})
        assert_alike("shop", ["d", "e"])
        # The deletion makes room, so that "d" is counted as itself from here on.
        monitor.delete_events("m", version="old")
        monitor.log_prediction("m", "later", score=0.5, segments={"shop": "d"})
        assert_alike("shop", ["d", "e"])
        for number in range(34):
            monitor.log_prediction("m", f"n{number}", score=0.5, segments={f"name-{number}": "x"})
        assert_alike("__other__", ["n31", "n32", "n33"])


def test_labels_reach_the_rows_while_keep_rows_is_off(tmp_path):
    with monitor_with(data_dir=tmp_path, keep_rows="1d") as monitor:
        monitor.log_predictions("m", ["a", "b"], score=0.9)
        monitor.log_label("m", "a", 1)
    with monitor_with(data_dir=tmp_path) as monitor:
        monitor.log_prediction("m", "unkept", score=0.9)
        monitor.log_labels("m", ["a", "b", "unkept"], [0, 1, 1])
    with monitor_with(data_dir=tmp_path, keep_rows="1d") as monitor:
        assert [(row["id"], row["label"]) for row in monitor.rows("m")] == [("a", 0), ("b", 1)]


def test_an_export_keeps_names_that_differ_only_by_case(tmp_path):
    features, segments = (
        {"Age": 1, "age": 2, "AGE": 3, "age_1": 4, 'É,"x': 5, 'É,"X': 6},
        {"c": "a", "C": "b"},
    )
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_prediction("m", 1, score=0.5, features=features, segments=segments)
        for name in ("rows.csv", "rows.parquet"):
            monitor.export("m", tmp_path / name)
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8") as file:
        (from_csv,) = csv.DictReader(file)
    for row in (from_csv, pd.read_parquet(tmp_path / "rows.parquet").iloc[0]):
        assert {name: float(row[f"features.{name}"]) for name in features} == features
        assert {name: row[f"segments.{name}"] for name in segments} == segments


def test_a_column_of_text_that_is_nearly_all_gaps():
    """With pandas installed, DuckDB 1.x fails if it is left to guess such a column's type."""
    rare = [None] * 5_000
    rare[4_001] = "007"
    with monitor_with(keep_rows="1d") as monitor:
        monitor.log_predictions("m", np.arange(5_000), score=0.5, segments={"s": rare}, features={"f": rare})
        (row,) = monitor.rows("m", segments={"s": "007"})
    assert (row["id"], row["features"]) == ("4001", {"f": "007"})


WORKOUT = """
import pathlib, sys, duckdb, numpy as np
from scorewatch import Monitor
from scorewatch.config import load_config
from scorewatch.service.local import LocalService
folder, rows, is_text = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "text"
now, step, draw = [1.8e9], rows // 10, np.random.default_rng(0)
texts = np.array([draw.bytes(128).hex() for _ in range(step)], object)
features = {f"f{number}": texts if is_text else draw.random(step) for number in range(500)}
config, data_dir = {"defaults": {"keep_rows": "10d"}}, pathlib.Path(folder, "data")
with Monitor(config, data_dir, lambda: now[0]) as monitor:
    for part in range(10):
        now[0] += 86_400
        ids = np.arange(step) + part // 2 * step
        monitor.log_predictions("m", ids, score=draw.random(step), version="ab"[part % 2], features=features)
        monitor.log_labels("m", ids, ids % 2)
    assert [len(row["features"]) for row in monitor.rows("m")] == [500] * min(rows, 1000)
    for name in ("all.parquet", "all.csv"):
        monitor.export("m", f"{folder}/{name}")
    assert duckdb.sql(f"SELECT count(label) FROM '{folder}/all.parquet'").fetchall() == [(rows,)]
    assert len(monitor.explain("m", window="3d").features) == 500
    assert monitor.compare("m", "a", "b").count == rows // 2
    assert monitor.erase("m", [0, step, 4 * step]) == 6
    assert monitor.delete_events("m", version="a") == rows // 2
now[0] += 8.5 * 86_400
service = LocalService(load_config(config), data_dir, lambda: now[0])
service.kept_rows("m").tidy("m")
service.close()
assert duckdb.sql(f"SELECT count(*) FROM '{folder}/data/rows/pred*.parquet'").fetchall() == [(step - 1,)]
# The peak that getrusage gives would include the parent's.
print(int(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory in Linux's unit")
@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        pytest.param(400, "numbers", marks=pytest.mark.ci),
        pytest.param(300_000, "numbers", marks=pytest.mark.slow),
        pytest.param(3_000, "text", marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(900)
def test_every_call_works_on_500_features_in_bounded_memory(tmp_path, rows, kind):
    result = subprocess.run(
        [sys.executable, "-c", WORKOUT, tmp_path, str(rows), kind], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < 2_000
