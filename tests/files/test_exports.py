"""What libraries and warehouses write, which must give the right numbers or say why not."""

import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

RANDOM = np.random.default_rng(7)
LABELS = (RANDOM.random(300) < 0.3).astype(int)
SCORES = 1 / (1 + np.exp(1.3 - 2 * LABELS - RANDOM.normal(size=300)))
PREDICTED = (SCORES >= 0.5).astype(int)
AUC = pytest.approx(metrics.roc_auc_score(LABELS, SCORES), abs=1e-3)


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


def lines(*records):
    return "\n".join(map(json.dumps, records))


SCORE_SHAPES = {
    "Spark": lambda: parquet(
        label=LABELS,
        probability=[{"type": 1, "size": None, "indices": None, "values": [1 - p, p]} for p in SCORES],
    ),
    "Spark, sparse": lambda: parquet(
        label=LABELS, probability=[{"type": 0, "size": 2, "indices": [1], "values": [p]} for p in SCORES]
    ),
    "BigQuery ML": lambda: parquet(
        label=LABELS, probs=[[{"label": 1, "prob": p}, {"label": 0, "prob": 1 - p}] for p in SCORES]
    ),
    "one output": lambda: csv(label=LABELS, prediction=list(SCORES[:, None])),
    "numpy scalars": lambda: csv(label=LABELS, scores=[[1 - p, p] for p in SCORES]),
    "columns with classes": lambda: json.dumps(
        {"columns": {"label": LABELS.tolist(), "scores": [[p, 1 - p] for p in SCORES], "classes": [1, 0]}}
    ),
    "values like column names": lambda: csv(risk_score=SCORES, kind="product", by="model", y=LABELS == 1),
}


@pytest.mark.parametrize("shape", SCORE_SHAPES)
def test_shapes_of_a_binary_score(evaluate, write, shape):
    result = evaluate(write(SCORE_SHAPES[shape]()))
    assert (result["roc_auc"], result.report["counts"]["labelled"]) == (AUC, 300)


@pytest.mark.parametrize(
    ("scores", "said"), [(np.maximum(SCORES, 1 - SCORES), "confidence"), (1 - SCORES, "negative class")]
)
def test_a_score_that_is_not_the_positive_classs(evaluate, write, scores, said):
    path = write(csv(target=LABELS, prediction_label=PREDICTED, prediction_score=scores))
    evaluate(path).failed(said, "--score ''")
    result = evaluate(path, "--score", "")
    assert (result["recall"], result["roc_auc"]) == (metrics.recall_score(LABELS, PREDICTED), None)


def test_a_log_of_only_high_scores_is_no_confidence(evaluate, write):
    assert evaluate(write(csv(label=LABELS, predicted=PREDICTED, score=0.5 + SCORES / 2)))["roc_auc"] == AUC


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("p0,p1,p2,label\n.8,.1,.1,1\n.1,.8,.1,2\n.1,.1,.8,3\n", "count from 1"),
        ("y_true,y_pred\n1,0\ny_pred,y_true\n0,1\n", "row 3 has the header again"),
        ("id,score,label\n1.152921504606847e+18,0.9,1\n1.152921504606847e+18,0.1,0\n", "rounded"),
        (lines({"ranking": [5, 7, 9], "relevance": [0, 0, 1]}), "one grade a rank"),
    ],
)
def test_what_would_be_misread_stops(evaluate, write, text, said):
    evaluate(write(text)).failed(said)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("pred,label\na,a\nb,NA\nNA,b\n", "'NA', which was read as a class"),
        ("Weekly export\nscore,label\n0.9,1\n", "1 row above it left out"),
        ('text\tscore\tlabel\n"Hi\t0.9\t1\nyou"\t0.3\t0\n', "seems to hold whole rows"),
        (
            "user_id,item_id,rank,clicked\nu,a,1,0\nu,b,1,1\n",
            "first 'u', where an item or a rank comes twice",
        ),
        ("query_id,item_id,rank,clicked\nq,a,7,1\n", "first 'q', whose ranks skip"),
    ],
)
def test_a_doubtful_reading_is_told(evaluate, write, text, said):
    assert said in " ".join(evaluate(write(text)).report["notes"])


@pytest.mark.parametrize(
    ("text", "flags", "code"),
    [
        (csv(score=1 - SCORES, label=LABELS), [], "inverted_scores"),
        (
            csv(predicted=PREDICTED, score=np.maximum(SCORES, 1 - SCORES), label=LABELS),
            ["--score", "score"],
            "score_is_confidence",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_the_counts_warn_of_a_file_as_of_any_events(either, write, text, flags, code):
    assert [warning["code"] for warning in either(write(text), *flags).report["warnings"]] == [code]


def test_a_data_frames_index_joins_its_json(evaluate, write):
    frame = pd.DataFrame({"score": SCORES, "label": LABELS}, index=[f"t{row}" for row in range(300)])
    predictions, labels = (
        frame[["score"]].to_json(orient="index"),
        frame[["label"]][::-1].to_json(orient="split"),
    )
    assert evaluate(write(predictions), "--labels", write(labels, "labels"))["roc_auc"] == AUC


def test_true_is_no_header(evaluate, write):
    labels = write(csv(is_fraud=LABELS == 1), "labels")
    assert evaluate(write(csv(score=SCORES)), "--labels", labels)["roc_auc"] == AUC


def test_nested_fields_that_come_late(evaluate, write):
    late = {"score": 0.9, "feedback": {"y": 1}, "segments": {"country": "DE"}}
    result = evaluate(write(lines(*[{"score": 0.1}] * 250, late)), "--label", "feedback.y")
    assert result.report["segments"]["country"]["DE"]["confusion"]["tp"] == 1
    assert "250 rows with no 'country'" in result.err


def test_an_escaped_quote_far_down_a_file(evaluate, write):
    text = "text,score,label\n" + f"{'x' * 1000},0.9,1\n" * 1100 + '"said \\"no\\", twice",0.1,0\n'
    assert evaluate(write(text)).report["confusion"]["tn"] == 1


def test_text_stored_as_bytes(evaluate, write):
    assert (
        evaluate(write(parquet(label=["café".encode(), b"tea"], predicted=["café", "tea"])))["accuracy"] == 1
    )


def test_a_word_for_null_is_no_id(evaluate, write):
    result = evaluate(write("id,score,label\nNULL,0.9,1\nNULL,0.1,0\n\\N,0.9,1\n\\N,0.1,0\n"))
    assert result.report["confusion"] == {"tn": 2, "fp": 0, "fn": 0, "tp": 2}


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (["2026013114", "2026013115"], "2026-01-31T14:00:00Z"),
        (["202601311430", "202601311530"], "2026-01-31T14:30:00Z"),
        (["2026013114", "2026013199"], "2034-03-15T05:25:14Z"),
    ],
)
def test_digits_that_are_a_date_or_an_epoch(evaluate, write, times, start):
    assert evaluate(write(csv(timestamp=times, score=0.9, label=1))).report["start"] == start


@pytest.mark.parametrize(
    "time",
    ["2026-01-31 23:59:59.999999", "31 Jan 2026 23:59:59.9999", "1769903999.9999", "1769903999999900"],
)
def test_the_last_moment_of_a_day_is_in_that_day(evaluate, write, time):
    report = evaluate(write(csv(timestamp=[time], score=0.9, label=1))).report
    assert report["end"] == "2026-02-01T00:00:00Z"


@pytest.mark.ci
def test_rows_keep_their_order_in_a_file_that_is_read_on_several_threads(evaluate, write):
    rows, chunk = 400_000, 50_000
    labels = np.random.default_rng(3).random(rows) < np.linspace(0, 1, rows)
    text = csv(id=range(rows), score=labels * 0.9, label=labels * 1, **dict.fromkeys("abcde", "unused"))
    chunks = evaluate(write(text + f"0,0.0,0{',unused' * 5}\n"), "--chunk", chunk).report["chunks"][:8]
    assert [found["confusion"] for found in chunks] == [
        {"tp": count, "tn": chunk - count, "fp": 0, "fn": 0}
        for count in labels.reshape(-1, chunk).sum(axis=1)
    ]


def test_segments_in_a_parquet_map(evaluate, write):
    def with_segments(kind):
        segments = [{"country": "DE", "it's/odd": "a"}, {"country": "FR"}, None]
        table = pa.table({"score": [0.9, 0.1, 0.9], "label": [1, 1, 0], "segments": pa.array(segments, kind)})
        pq.write_table(table, saved := io.BytesIO())
        return evaluate(write(saved.getvalue())).report["segments"]

    found = with_segments(pa.map_(pa.string(), pa.string()))
    assert found.keys() == {"country", "it's/odd"}
    assert found == with_segments(None)


def test_segments_are_spelled_as_their_types(evaluate, write):
    text = csv(score=0.9, label=1, tier=[1, None], paid=[True, False], app=["2.0", "3.0"])
    found = evaluate(write(text), "--segment", "tier", "--segment", "paid", "--segment", "app").report
    assert {name: sorted(values) for name, values in found["segments"].items()} == {
        "tier": ["1"],
        "paid": ["false", "true"],
        "app": ["2.0", "3.0"],
    }


# In each, the one relevant item of every list is the second.
RANKINGS = {
    "an item with a space": lines({"ranking": ["Paris", "New York (NY)"], "label": "New York (NY)"}),
    "items between spaces": "ranking,label\na b c,b\n",
    "numpy with a comma": csv(ranking=[np.array(["a, x", "b"])], label=[["b"]]),
    "mappings in Parquet": parquet(ranking=[["a", "b"], ["c", "d"]], relevance=[{"b": 1}, {"d": 2}]),
    "two requests of a user": "user_id,request_id,item_id,rank,clicked\n"
    "u,r,a,1,False\nu,r,b,2,True\nu,s,c,1,False\nu,s,d,2,True\n",
    "a bad relevance": "query_id,item_id,rank,relevance\nq,a,1,?\nq,b,2,1\n",
}


@pytest.mark.parametrize("shape", RANKINGS)
def test_items_and_relevance(evaluate, write, shape):
    assert evaluate(write(RANKINGS[shape]))["mrr"] == 0.5


def test_lists_that_start_empty(evaluate, write):
    empty, served = {"prediction": [], "label": ["a"]}, {"prediction": ["a"], "label": ["a"]}
    assert evaluate(write(lines(*[empty] * 39, served)))["mrr"] == pytest.approx(1 / 40)


def test_a_relevance_by_an_unusual_name(evaluate, write):
    labels = write("query_id,item_id,bought\nq,a,0\nq,b,1\n", "labels")
    files = (write("query_id,item_id,rank\nq,a,1\nq,b,2\n"), "--labels", labels)
    evaluate(*files).failed("--label 'bought'", "--label ''")
    assert (evaluate(*files, "--label", "bought")["mrr"], evaluate(*files, "--label", "")["mrr"]) == (0.5, 1)


def test_a_narrow_terminal_folds_no_number(run, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    classes = [f"category_{number}" for number in range(12)] * 1234
    out = run("evaluate", write(csv(label=classes, predicted=classes))).out
    # Once in the matrix, and once in the table of classes.
    assert out.count("1,234") == 24


def test_the_page_lists_versions_by_size(evaluate, write, tmp_path):
    evaluate(write(csv(score=0.9, label=1, version=["a1", "a1", "z2"])), "--html", tmp_path / "page.html")
    # There is one for each metric that can be chosen.
    _, *tables = (tmp_path / "page.html").read_text(encoding="utf-8").split("Versions, busiest first")
    bodies = (table.partition("<tbody")[2] for table in tables)
    assert {tuple(re.findall(r">\s*(a1|z2)\s*<", body)[:2]) for body in bodies} == {("a1", "z2")}
