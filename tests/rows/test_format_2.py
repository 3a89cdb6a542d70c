"""The rows that the release of format 2 kept open whole, however wide or large their files are."""

import json
import shutil

import pandas as pd
import pytest

from scorewatch import Monitor
from tests.rows import write_crashed
from tests.rows.disk import files_with
from tests.rows.write_format_2 import CONFIG, KEPT, NOW, plain


def opened(name, folder):
    shutil.unpack_archive(KEPT / f"{name}.tar.xz", folder)
    return Monitor(CONFIG, folder, lambda: NOW)


def test_they_open_whole_and_can_be_erased_and_deleted(tmp_path):
    with opened("usual", data := tmp_path / "data") as monitor:
        expected = json.loads((data / "expected.json").read_text())
        (data / "expected.json").unlink()
        assert {model: plain(monitor.rows(model)) for model in expected} == expected
        other = {"segments": {"shop": "__other__"}}
        assert len(monitor.rows("m", **other)) == monitor.report("m", **other).counts["predictions"] == 30
        monitor.log_label("m", "id-0-0", 0)
        for model in expected:
            assert monitor.erase(model, "id-2-1") == 1
            monitor.delete_events(model, version="v1")
        assert files_with("id-2-1", data) == files_with("id-3-1", data) == []
    with Monitor(CONFIG, data, lambda: NOW) as monitor:
        for model, rows in expected.items():
            left = [row for row in rows if row["version"] == "v0" and row["id"] != "id-2-1"]
            left = [row | {"label": 0} if (model, row["id"]) == ("m", "id-0-0") else row for row in left]
            assert plain(monitor.rows(model)) == left
            monitor.delete_model(model)
    assert [path.name for path in (data / "rows").iterdir()] == ["index.json"]


def test_rows_that_a_crash_left_ahead_of_the_checkpoint_get_their_own_labels(tmp_path):
    shutil.unpack_archive(write_crashed.KEPT, tmp_path / "data")
    new = [("c", "v1", 0), ("d", "v1", 1), ("e", "v1", None), ("f", "v1", 0), ("g", "v1", 1)]
    expected = {
        "fewer": [("a", "v1", 1), ("b", "v1", None), ("b", "v2", None), *new],
        "more": [("a", "v1", 1), ("a", "v2", 1), *[("b", "v1", None)] * 2, ("b", "v2", None), *new],
    }

    def assert_whole(monitor):
        for model, rows in expected.items():
            found = [(row["id"], row["version"], row["label"]) for row in monitor.rows(model)]
            assert sorted(found, key=str) == rows
            assert monitor.report(model).counts["predictions"] == len(rows)

    with Monitor(write_crashed.CONFIG, tmp_path / "data", lambda: NOW) as monitor:
        for model in expected:
            monitor.log_prediction(model, "g", score=0.9, version="v1")
            monitor.log_labels(model, ["d", "f", "g"], [1, 0, 1])
        assert_whole(monitor)
        shutil.copytree(tmp_path / "data", tmp_path / "crashed again")
    for folder in ("data", "crashed again"):
        with Monitor(write_crashed.CONFIG, tmp_path / folder, lambda: NOW) as monitor:
            assert_whole(monitor)


def test_an_export_of_too_many_features_has_the_rarest_as_json(tmp_path):
    with opened("usual", tmp_path / "data") as monitor:
        monitor.export("wide", tmp_path / "wide.parquet")
    expected = json.loads((tmp_path / "data" / "expected.json").read_text())["wide"]
    exported = pd.read_parquet(tmp_path / "wide.parquet").set_index("id")
    assert len(exported) == len(expected)
    for row in expected:
        own = exported.loc[row["id"]].dropna()
        for part in ("segments", "features"):
            columns = {name[9:]: value for name, value in own.items() if name.startswith(f"{part}.")}
            assert columns | json.loads(own.get(part, "{}")) == row[part]


@pytest.mark.slow
def test_a_file_too_large_for_memory_is_split(tmp_path):
    with opened("large", tmp_path / "data") as monitor:
        assert monitor.delete_events("m", version="v7") == 10_000
        assert monitor.erase("m", 5) == 1
        monitor.export("m", tmp_path / "all.parquet")
    found = pd.read_parquet(tmp_path / "all.parquet", columns=["id", "features.x", "features.f498"])
    ids = found["id"].astype(int)
    assert sorted(ids) == [own for own in range(70_000) if own != 5]
    assert (found["features.x"] == ids % 10 + ids // 10_000 * 10).all() and (
        found["features.f498"] == 498
    ).all()
    assert len(list(tmp_path.glob("data/rows/*.parquet"))) > 4
