"""`scorewatch.evaluate`, against scikit-learn and the command."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import scorewatch

RANDOM = np.random.default_rng(0)
FRAUD = RANDOM.random(400) < 0.3
ROWS = pd.DataFrame(
    {
        "timestamp": pd.Timestamp("2003-05-01") + pd.to_timedelta(np.arange(400), "h"),
        "risk": 0.3 * FRAUD + 0.7 * RANDOM.random(400),
        "fraud": FRAUD,
        "region": RANDOM.choice(["NA", "EU"], 400),
        "age": RANDOM.integers(18, 90, 400),
    }
)
COLUMNS = {"score": "risk", "label": "fraud"}
RECALL = metrics.recall_score(FRAUD, ROWS.risk >= 0.5)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.thinned(3)
def test_a_frame_gives_what_its_file_does(run, evaluate, write, table):
    report = scorewatch.evaluate(
        table(ROWS), **COLUMNS, segment="region", feature=["age"], every="1w", model="log"
    )
    assert isinstance(report, scorewatch.Report)
    assert report.metrics["recall"].value == RECALL
    flags = [
        "--score",
        "risk",
        "--label",
        "fraud",
        "--segment",
        "region",
        "--feature",
        "age",
        "--every",
        "1w",
    ]
    path = write(ROWS.to_parquet())
    assert report.to_dict() == evaluate(path, *flags).report | {"by_version": {}}
    assert str(report).split()[:200] == run("evaluate", path, *flags).out.split()[:200]


def test_it_draws_itself_and_saves_its_page(tmp_path):
    report = scorewatch.evaluate(ROWS, **COLUMNS)
    report.save_html(tmp_path / "page.html")
    assert f"{RECALL:.3f}" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{RECALL:.4g}" in report._repr_html_()
    assert report.chunks == []


def test_labels_meet_their_rows_by_the_index():
    rows = ROWS.sample(frac=1, random_state=0)
    report = scorewatch.evaluate(rows[["risk"]], labels=rows.fraud[::-1], score="risk")
    assert report.metrics["recall"].value == RECALL


def test_what_only_pandas_has():
    rows = ROWS.assign(band=pd.cut(ROWS.age, [0, 50, 99]), month=ROWS.timestamp.dt.to_period("M"))
    rows = pd.concat([rows] * 8).assign(rare=pd.Series([None] * 399 + ["x"], dtype=object))
    before = rows.copy()
    report = scorewatch.evaluate(rows, **COLUMNS, segment=["band", "month", "rare"])
    assert [list(own) for own in report.segments.values()] == [["(0, 50]", "(50, 99]"], ["2003-05"], ["x"]]
    assert rows.equals(before)


def test_the_output_of_predict_proba():
    rows = pd.DataFrame([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.2, 0.5, 0.3]]).assign(label=[0, 1, 1])
    assert scorewatch.evaluate(rows, k=2).metrics["top_k_accuracy@2"].value == 1


def test_settings_and_values_as_python_has_them():
    report = scorewatch.evaluate(ROWS, **COLUMNS, positive=True, config={"models": {"m": {"threshold": 0.3}}})
    assert (report.model, report.metrics["recall"].value) == ("m", 1)


@pytest.mark.parametrize(
    ("frame", "keywords", "error", "said"),
    [
        (ROWS, {"score": "risk"}, scorewatch.ScorewatchError, "give --label one of .* keyword"),
        (ROWS, {"scor": "risk"}, TypeError, "no keyword 'scor'"),
        (ROWS, COLUMNS | {"score_type": "logit"}, scorewatch.ScorewatchError, "score_type"),
        (ROWS[:0], COLUMNS, scorewatch.ScorewatchError, "no data rows"),
        ([0.9, 0.1], {}, scorewatch.ScorewatchError, "is a list"),
    ],
)
def test_a_mistake_is_named(frame, keywords, error, said):
    with pytest.raises(error, match=said):
        scorewatch.evaluate(frame, **keywords)
