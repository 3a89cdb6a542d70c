"""Regression files, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support.needs import data_file

RANDOM = np.random.default_rng(11)
PRICES = RANDOM.lognormal(12, 0.5, 300).round(2)
ROWS = pd.DataFrame(
    {"id": range(300), "estimate": (PRICES * RANDOM.normal(1, 0.1, 300)).round(2), "label": PRICES}
)
MAE = pytest.approx(metrics.mean_absolute_error(ROWS.label, ROWS.estimate), rel=1e-6)
SPELLINGS = {
    "CSV": ROWS.to_csv(index=False),
    "decimal commas": ROWS.to_csv(index=False, sep=";", decimal=","),
    "thousands": ROWS.to_csv(index=False, float_format="{:,.2f}".format),
    "Parquet": ROWS.to_parquet(),
    "one output": ROWS.assign(estimate=[[each] for each in ROWS.estimate]).to_json(
        orient="records", lines=True
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.thinned(3)
def test_the_value_flag(either, write, spelling):
    result = either(write(SPELLINGS[spelling]), "--value", "estimate")
    assert (result.report["task"], result["mae"], result.report["warnings"]) == ("regression", MAE, [])
    assert result["r2"] == pytest.approx(metrics.r2_score(ROWS.label, ROWS.estimate), rel=1e-6)


def test_hotel_prices_by_segment_and_month(evaluate, run, write):
    rows = pd.read_parquet(data_file("hotel_bookings.parquet"))[["timestamp", "hotel", "adr"]]
    rows["usual"] = rows.groupby("hotel").adr.transform("median")
    arguments = (
        write(rows.to_parquet()),
        "--value",
        "usual",
        "--label",
        "adr",
        "--segment",
        "hotel",
        "--every",
        "3mo",
    )
    report = evaluate(*arguments).report
    errors = (rows.usual - rows.adr).abs()
    by_hotel = {name: own["metrics"]["mae"]["value"] for name, own in report["segments"]["hotel"].items()}
    assert by_hotel == pytest.approx(errors.groupby(rows.hotel).mean().to_dict())
    by_quarter = errors.groupby([rows.timestamp.dt.year, rows.timestamp.dt.quarter]).mean().tolist()
    assert [own["metrics"]["mae"]["value"] for own in report["chunks"]] == pytest.approx(by_quarter)
    assert f"{by_quarter[1]:.4f}" in run("evaluate", *arguments).out


def test_prices_under_a_usual_name(either, write):
    rows = ROWS.rename(columns={"estimate": "y_pred", "label": "y_true"})
    assert either(write(rows.to_csv(index=False)))["mae"] == MAE
    # Whole numbers may be classes.
    path = write(rows.round().to_csv(index=False))
    found = either(path, *either(path).failed("amounts").ways_out[0])["mae"]
    assert found == pytest.approx((rows.y_pred.round() - rows.y_true.round()).abs().mean())


def test_a_column_called_value_needs_no_flag_unless_there_is_a_score(evaluate, write):
    assert evaluate(write(ROWS.rename(columns={"estimate": "value"}).to_csv()))["mae"] == MAE
    assert evaluate(write("value,score,label\n12.5,0.9,1\n")).report["task"] == "binary"
    evaluate(write("value,label\n0.9,1\n0.2,0\n")).failed("--score", "--value")


def test_a_declared_task_needs_no_flag(evaluate, send, server, write):
    path = write(ROWS.rename(columns={"estimate": "prediction"}).to_csv(index=False))
    assert evaluate(path, "--config", write('[models.m]\ntask = "regression"\n', "config"))["mae"] == MAE
    send("prices", path)
    assert server.report("prices")["metrics"]["mae"]["value"] == MAE


@pytest.mark.parametrize("labels_first", [False, True])
def test_labels_in_a_call_of_their_own(send, server, write, labels_first):
    calls = [
        (write(ROWS[["id", "estimate"]].to_csv(index=False)), "--value", "estimate"),
        (write(ROWS[["id", "label"]].to_csv(index=False, sep=";", decimal=","), "labels"),),
    ]
    for call in calls[:: -1 if labels_first else 1]:
        assert send(f"apart {labels_first}", *call).code == 0
    assert server.report(f"apart {labels_first}")["metrics"]["mae"]["value"] == MAE


def test_a_bad_value_costs_its_row_and_a_bad_label_only_itself(either, write):
    result = either(write("v,label\n3,1\nhigh,1\n4,unknown\n,2\ninf,1\n5,NA\n"), "--value", "v")
    assert (result.refused_rows, result["mae"], result.report["counts"]["pending"]) == ([3, 4, 5, 6], 2, 2)


@pytest.mark.parametrize(("scale", "printed"), [(1e-6, "2.5e-06"), (1e9, "2,500,000,000.0")])
def test_the_terminal_shows_any_scale(run, write, scale, printed):
    assert printed in run("evaluate", write(f"v,label\n{3.5 * scale},{scale}\n"), "--value", "v").out
