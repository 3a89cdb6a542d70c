"""`--feature`, against pandas."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support.needs import data_file

RANDOM = np.random.default_rng(5)
INPUTS = pd.DataFrame(
    {
        "x_income": np.where(RANDOM.random(200) < 0.2, np.nan, RANDOM.lognormal(10, 1, 200).round(2)),
        "x_channel": RANDOM.choice(np.array(["web", "dealer", None]), 200),
        "x_zip": RANDOM.choice(["01234", "90210"], 200),
        "x_new": RANDOM.random(200) < 0.5,
    }
)
ROWS = INPUTS.assign(id=range(200), score=RANDOM.random(200), label=RANDOM.integers(0, 2, 200))
NESTED = ROWS.drop(columns=INPUTS.columns).assign(features=json.loads(INPUTS.to_json(orient="records")))
SPELLINGS = {
    "CSV": (ROWS.to_csv(), "x_*"),
    "R's CSV": (ROWS.to_csv(sep=";", decimal=",", na_rep="NA"), "X_*"),
    "every other column": (ROWS.to_parquet(), "*"),
    "JSON Lines": (NESTED.to_json(orient="records", lines=True), "features.*"),
    "JSON text": (NESTED.assign(features=NESTED.features.map(json.dumps)).to_csv(), "features.*"),
    "a struct": (NESTED.to_parquet(), "features.*"),
}


def measured(report, measure):
    return {name: own[measure]["value"] for name, own in report["features"].items() if measure in own}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.thinned(3)
def test_features_keep_their_types_and_gaps(either, write, spelling):
    content, pattern = SPELLINGS[spelling]
    report = either(write(content), "--feature", pattern).report
    assert measured(report, "missing_rate") == pytest.approx(INPUTS.isna().mean().to_dict())
    assert measured(report, "mean") == pytest.approx({"x_income": INPUTS.x_income.mean()})


def test_a_bad_feature_costs_no_prediction(either, write):
    path = write('score,label,age,tags\n0.9,1,41,[1]\n0.1,0,error,{}\n0.2,0,inf,\n0.8,1,43,"a,b"\n')
    result = either(path, "--feature", "age", "--feature", "tags")
    assert (result.report["counts"]["labelled"], result.refused_rows) == (4, [])
    assert (measured(result.report, "mean"), measured(result.report, "missing_rate")["age"]) == (
        {"age": 42},
        0.25,
    )


def test_a_feature_takes_no_other_role_by_its_name(evaluate, write):
    report = evaluate(write("model,score,label\nGolf,0.9,1\nPolo,0.1,0\n"), "--feature", "model").report
    assert (report["versions"], list(report["features"])) == (["default"], ["model"])


def test_real_features_beside_a_file_of_labels(evaluate, run):
    predictions, labels = data_file("car_loan_predictions.csv.gz"), data_file("car_loan_labels.csv.gz")
    flags = ("--labels", labels, "--segment", "salary_range", "--feature", "salary_range", "--every", "1mo")
    out = run("evaluate", predictions, *flags).out
    assert ["salary_range", "0.0000"] in map(str.split, out.splitlines())


def test_a_feature_that_is_not_there_or_too_many(evaluate, write):
    evaluate(write(ROWS.to_csv()), "--feature", "y_*").failed("'y_*'", "give --feature one of")
    wide = pd.DataFrame(0, range(2), range(501)).add_prefix("x").assign(score=0.9, label=1)
    evaluate(write(wide.to_parquet()), "--feature", "x*").failed("501 columns", "500")
