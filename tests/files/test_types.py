"""A typed source is believed, and a text file has one way to write its numbers and its dates."""

import io
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from sklearn import metrics

from scorewatch import Client
from tests.files.conftest import TOKEN


def mean(result, feature):
    return result.report["features"][feature]["mean"]["value"]


def test_one_column_shows_the_decimal_mark_of_all(evaluate, write):
    result = evaluate(write("forecast;actual\n1.200,5;1.150\n980,25;1.020\n1.010,75;940\n"))
    assert result["mae"] == pytest.approx((50.5 + 39.75 + 70.75) / 3)


@pytest.mark.parametrize("first", ["1.200;1.100", "1,5;2.5"])
def test_a_mark_that_the_file_does_not_settle(evaluate, write, first):
    path = write(f"forecast;actual\n{first}\n3.000;2.000\n")
    evaluate(path).failed("decimals or thousands", "--decimal comma")
    assert evaluate(path, "--decimal", "comma")["mae"] > 500
    assert evaluate(path, "--decimal", "point")["mae"] <= 1


@pytest.mark.parametrize(
    "cells",
    [
        ["$1,200.50", "-$45.50", "$-45.50"],
        ["US$ 1,200.50", "(45.5)", "($45.50)"],
        ["1.200,50 €", "45,5-", "\u221245,5 EUR"],
        ["1\u00a0200,5", "-45,5", "-4,55e1"],
        ["1’200.5", "-４５.５", "-4550%"],
    ],
)
def test_currencies_and_accounts(evaluate, write, cells):
    path = write(pd.DataFrame({"forecast": cells, "actual": 0, "x": cells}).to_csv(index=False))
    result = evaluate(path, "--value", "forecast", "--feature", "x")
    assert (result["mae"], mean(result, "x")) == pytest.approx(((1200.5 + 91) / 3, (1200.5 - 91) / 3))


def test_every_cell_of_a_feature_with_no_break_spaces_is_read(evaluate, write):
    result = evaluate(write("score;label;x\n0,9;1;41\u00a0000\n0,2;0;52\u202f000,5\n"), "--feature", "x")
    assert mean(result, "x") == 46_500.25


def test_fractional_predictions_of_prices_are_a_regression(evaluate, write):
    assert evaluate(write("y_true,y_pred\n10.5,11.25\n200.75,199.5\n31.2,30.2\n"))["mae"] == pytest.approx(1)


def test_a_row_of_units_costs_only_itself(either, write):
    result = either(write("id,forecast,actual\n,EUR,EUR\na,10.5,11.5\nb,20,23\n"))
    assert (result.refused_rows, result["mae"]) == ([2], 2)


@pytest.mark.parametrize(
    ("text", "said", "flags"),
    [
        ("id,forecast,actual\na,3 kg,1.5\nb,4 kg,2.5\n", "'forecast' is '3 kg'", None),
        ("id,forecast,actual\na,1.5,3 kg\nb,2.5,4 kg\n", "labels such as '3 kg'", None),
        ("timestamp,score,label\n2026-10-25 02:30:00 CEST,0.9,1\n", "no abbreviation", ["--timestamp", ""]),
        ("date,score,label\n3 février 2026,0.9,1\n", "'date' is '3 février 2026'", ["--timestamp", ""]),
    ],
)
def test_a_column_that_cannot_be_read_stops(either, write, text, said, flags):
    either(write(text)).failed(said)
    assert not flags or either(write(text), *flags)["recall"] == 1


def test_one_column_shows_the_date_order_of_all(evaluate, write):
    path = write("date,label_date,score,label\n02/03/2026,13/03/2026,0.9,1\n")
    assert evaluate(path).report["start"] == "2026-03-02T00:00:00Z"


@pytest.mark.parametrize("other", ["2026/01/31", "31.01.2026", "1/31/2026 12:00 AM"])
def test_a_date_in_a_key_joins_however_it_is_written(evaluate, write, other):
    labels = write(f"customer_id,date,label\nc,{other},1\n", "labels")
    path = write("customer_id,date,score\nc,2026-01-31,0.9\nc,2026-02-28,0.1\n")
    assert evaluate(path, "--labels", labels, "--id", "customer_id", "--id", "date")["recall"] == 1


def test_durations_are_seconds(evaluate, write):
    rows = {"forecast": np.array([600_000, 1_200_000], "m8[ms]"), "actual": np.array([720, 900], "m8[s]")}
    assert evaluate(write(pd.DataFrame(rows).to_parquet()))["mae"] == 210


@pytest.mark.parametrize("saved", ["to_parquet", "to_json"])
def test_typed_text_is_what_the_client_sends(send, server, write, saved):
    features = pd.DataFrame({"region": ["NA", "EU", "None", " x"], "code": ["101", "205", "101", "7"]})
    content = getattr(features.assign(score=0.5), saved)()
    assert (
        "'code' has its numbers as strings" in send(saved, write(content), "--feature", "*", "--id", "").err
    )
    with Client(server.url, token=TOKEN) as client:
        client.log_predictions(f"{saved} live", list(range(4)), score=0.5, features=features)
        assert client.flush()
    from_file, live = (server.report(name)["features"] for name in (saved, f"{saved} live"))
    assert from_file == live
    assert (from_file["region"]["missing_rate"]["value"], "mean" in from_file["code"]) == (0, False)


def test_a_typed_class_called_none(evaluate, write):
    path = write(pd.DataFrame({"predicted": ["dent", "dent"], "label": ["None", "dent"]}).to_parquet())
    assert evaluate(path)["accuracy"] == 0.5


def test_drift_needs_no_labels(evaluate, write):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"score": random.random(400), "x": random.normal(np.repeat([0, 3], 200))})
    path = write(rows.to_csv(index=False))
    _, later = evaluate(path, "--feature", "x", "--chunk", 200).report["chunks"]
    assert later["features"]["x"]["ks"]["value"] > 0.8
    assert evaluate(path, *evaluate(path).failed().ways_out[-1]).report["counts"]["pending"] == 400


@pytest.mark.parametrize("rows", [300, pytest.param(12_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_nested", [False, True])
def test_wide_json_lines(evaluate, write, rows, is_nested):
    random = np.random.default_rng(0)
    scores, labels = random.dirichlet(np.ones(100), rows), random.integers(0, 100, rows)
    named = [{f"{'p' * (not is_nested)}{at}": each for at, each in enumerate(row)} for row in scores.tolist()]
    records = (
        ({"scores": own} if is_nested else own) | {"label": int(label)}
        for own, label in zip(named, labels, strict=True)
    )
    result = evaluate(write("\n".join(map(json.dumps, records))))
    assert result["top_k_accuracy@10"] == metrics.top_k_accuracy_score(
        labels, scores, k=10, labels=range(100)
    )


def workbook(**sheets):
    with xlsxwriter.Workbook(
        saved := io.BytesIO(), {"default_date_format": "dd/mm/yy", "remove_timezone": True}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return saved.getvalue()


def test_a_workbook(evaluate, write):
    day = datetime(2026, 3, 2, 10, tzinfo=UTC)
    rows = [["March, final"], [], ["id", "date", "forecast", "actual"], [1, day, 1.125, 2]]
    rows += [[2, day + timedelta(1), 3, 1.875], [3, day, "soon", 1], ["Total", None, 4.125, 4.875]]
    result = evaluate(write(workbook(Log=rows, Empty=[])))
    assert (result["mae"], result.refused_rows, result.report["start"]) == (1, [6], "2026-03-02T10:00:00Z")


def test_a_workbook_of_several_sheets(evaluate, write):
    path = write(workbook(Scores=[["id", "score"], [7, 0.9]], Labels=[["id", "label"], [7, True]]))
    scores, labels, *_ = evaluate(path, "--labels", path).failed("2 sheets").ways_out
    assert evaluate(path, "--labels", path, *scores, *labels)["recall"] == 1
    evaluate(path, "--sheet", "scores!").failed("no sheet 'scores!'", "--sheet 'Scores'")


def test_an_id_that_a_workbook_has_rounded(evaluate, write):
    path = write(workbook(Log=[["id", "score", "label"], [2**60, 0.9, 1], [2**60 + 1, 0.1, 0]]))
    evaluate(path).failed("rounded as a number")
