"""Columns, joins, chunks and the three tasks, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    label = random.integers(0, 2, 600)
    return pd.DataFrame(
        {
            "id": range(600),
            "timestamp": pd.Timestamp("2003-05-01") + pd.to_timedelta(random.integers(0, 10**5, 600), "s"),
            "score": (0.2 * label + 0.8 * random.random(600)).round(2),
            "label": label,
        }
    )


def recall(rows, threshold=0.5):
    return pytest.approx(metrics.recall_score(rows.label, rows.score >= threshold))


def recalls(reports):
    return [report["metrics"]["recall"]["value"] for report in reports]


def test_a_second_file_is_joined_by_id(evaluate, write, rows):
    labels = rows.sample(500, random_state=0)
    strays = pd.DataFrame({"id": [7000, 7001], "label": 1})
    label_file = pd.concat([labels[["id", "label"]], strays]).astype({"id": float}).to_csv(index=False)
    result = evaluate(write(rows.drop(columns="label").to_parquet()), "--labels", write(label_file, "labels"))
    assert result["recall"] == recall(labels)
    assert result.report["counts"]["pending"] == 100
    assert "2 labels met no prediction" in result.err


def test_files_that_share_no_id(evaluate, write):
    predictions = write("id,score\n007,0.9\n008,0.1\n")
    evaluate(predictions, "--labels", write("id,label\n7,1\n8,0\n", "labels")).failed("'007'", "'7'", "--id")
    evaluate(predictions, "--labels", write("key,label\n7,1\n", "labels")).failed("no id", "--id")


def test_a_column_that_both_files_have_is_the_id(evaluate, write):
    labels = write("loan,repaid\nb,0\na,1\n", "labels")
    assert evaluate(write("loan,score\na,0.9\nb,0.1\n"), "--labels", labels)["accuracy"] == 1


def test_files_without_ids_pair_by_position(evaluate, write):
    predictions = write("score\n0.9\n0.1\n0.8\n")
    assert evaluate(predictions, "--labels", write("label\n1\n0\n0\n", "labels"))[
        "accuracy"
    ] == pytest.approx(2 / 3)
    evaluate(predictions, "--labels", write("label\n1\n0\n", "labels")).failed("paired by position")


def test_the_first_prediction_and_the_latest_label_stand(evaluate, write):
    predictions = write("id,score\na,0.9\nb,0.1\na,0.1\n")
    labels = write(
        "id,label,date\na,1,2024-05-02\na,0,2024-05-01\nb,1,2024-05-01\nb,0,2024-05-03\n", "labels"
    )
    result = evaluate(predictions, "--labels", labels)
    assert result.report["confusion"] == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}
    assert "1 prediction repeated an earlier row's id and version, first 'a' in row 4" in result.err


def test_one_label_scores_every_version(evaluate, write):
    report = evaluate(write("id,model_version,score,label\na,v1,0.9,1\na,v2,0.1,\n")).report
    assert dict(zip(report["by_version"], recalls(report["by_version"].values()), strict=True)) == {
        "v1": 1,
        "v2": 0,
    }


def test_a_log_of_events(evaluate, write):
    events = [
        {"id": "b", "label": 0},
        {"id": "a", "score": 0.9, "segments": {"country": "DE"}},
        {"id": "b", "score": 0.8, "segments": {"country": "FR"}},
        {"id": "a", "label": True},
    ]
    result = evaluate(write("\n".join(map(json.dumps, events))))
    assert result.report["segments"]["country"]["FR"]["confusion"] == {"tn": 0, "fp": 1, "fn": 0, "tp": 0}
    assert result["precision"] == 0.5


def test_nested_fields_have_dotted_names(evaluate, write):
    records = [{"output": {"risk": 0.9}, "label": 1}, {"output": {"risk": 0.2}, "label": 0}]
    for content in (json.dumps(records), pd.DataFrame(records).to_parquet()):
        assert evaluate(write(content), "--score", "output.risk")["accuracy"] == 1


@pytest.mark.parametrize("two_files", [False, True])
def test_chunks_follow_the_rows_and_not_their_times(evaluate, write, rows, two_files):
    flags = ["--labels", write(rows[["id", "label"]][::-1].to_csv(index=False), "labels")] * two_files
    chunks = evaluate(write(rows.to_csv(index=False)), "--chunk", 250, *flags).report["chunks"]
    assert recalls(chunks) == [recall(rows[start : start + 250]) for start in (0, 250, 500)]


@pytest.mark.parametrize("every", ["1d", "90m", "7h"])
def test_periods_of_any_age_and_length(evaluate, write, rows, every):
    chunks = evaluate(write(rows.to_csv(index=False)), "--every", every).report["chunks"]
    periods = rows.groupby(rows.timestamp.dt.floor(every.replace("m", "min").replace("d", "D")))
    assert [chunk["start"] for chunk in chunks] == [f"{start:%Y-%m-%dT%H:%M:%SZ}" for start, _ in periods]
    assert recalls(chunks) == [recall(period) for _, period in periods]


def test_weeks_start_on_monday(evaluate, write, rows):
    (week,) = evaluate(write(rows.to_csv(index=False)), "--every", "1w").report["chunks"]
    assert (week["start"][:10], week["end"][:10]) == ("2003-04-28", "2003-05-05")


def test_a_file_without_times_reports_none(evaluate, write):
    result = evaluate(write("time,score,label\n0.3,0.9,1\n12,0.1,0\n"), "--chunk", 1)
    assert [report["start"] for report in (result.report, *result.report["chunks"])] == [None] * 3
    assert "'time' holds no dates" in result.err


def test_a_row_without_a_time_still_counts(evaluate, write):
    result = evaluate(
        write("date,score,label\n2024-03-11,0.9,1\n,0.1,0\n2024-03-12,0.9,1\n"), "--every", "1d"
    )
    assert [chunk["counts"]["labelled"] for chunk in result.report["chunks"]] == [1, 1]
    assert result.report["counts"]["labelled"] == 3
    assert "no time" in result.err


def test_thresholds_and_raw_scores(evaluate, write, rows):
    assert evaluate(write(rows.to_csv()), "--threshold", 0.3)["recall"] == recall(rows, 0.3)
    points = write(rows.assign(score=(300 + 550 * rows.score).round()).to_csv())
    raw = evaluate(points, "--score-type", "raw")
    assert raw["recall"] is None
    assert raw["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows.label, rows.score), abs=1e-4)


def test_settings_come_from_a_configuration(evaluate, write):
    config = write('[models.fraud]\npositive = "fraud"\nmissing_label = "ok"\nthreshold = 0.7\n', "config")
    predictions = write("id,score\na,0.9\nb,0.8\nc,0.6\n")
    result = evaluate(predictions, "--labels", write("id,label\na,fraud\n", "labels"), "--config", config)
    assert result.report["model"] == "fraud"
    assert result.report["confusion"] == {"tn": 1, "fp": 1, "fn": 0, "tp": 1}


def test_the_usual_other_class_is_the_negative(evaluate, write):
    result = evaluate(write("score,label\n0.1,okk\n0.9,sick\n0.2,ok\n0.3,OK\n0.4,ok\n"), "--positive", "sick")
    assert (result.refused_rows, result.report["confusion"]["tn"]) == ([2], 3)


def test_na_is_a_class_only_if_the_model_predicts_it(evaluate, write):
    assert set(evaluate(write("pred,label\nNA,NA\nEU,EU\nAS,NA\n")).report["classes"]) == {"NA", "EU", "AS"}
    result = evaluate(write("pred,label\nEU,NA\nEU,EU\nAS,AS\nnull,AS\n"))
    assert (set(result.report["classes"]), result.report["counts"]["pending"]) == ({"EU", "AS"}, 1)
    assert result.refused_rows == [5]


def test_three_signs_are_three_classes(evaluate, write):
    assert evaluate(write("pred,label\n-1,0\n0,0\n1,1\n"))["accuracy"] == pytest.approx(2 / 3)


def test_a_confidence_is_no_score(evaluate, write):
    result = evaluate(write("pred,score,label\na,0.9,a\nb,0.8,c\nc,0.7,c\n"))
    assert (result.report["task"], result["roc_auc"]) == ("multiclass", None)
    assert "'score' was not used" in result.err


SCORES = np.random.default_rng(1).dirichlet([1, 1, 1], 60)
TRUTH = np.random.default_rng(2).integers(0, 3, 60)
CLASSES = np.array(["ant", "bee", "cat"])
MAPPINGS = [dict(zip(CLASSES.tolist(), row, strict=True)) for row in SCORES.tolist()]


def in_columns(names):
    return pd.DataFrame(SCORES, columns=names).assign(label=CLASSES[TRUTH]).to_csv()


CLASS_SCORES = {
    "prefixed": (in_columns(["PROB_ANT", "PROB_BEE", "PROB_CAT"]), []),
    "named": (in_columns(CLASSES), []),
    "own prefix": (in_columns(["out ant", "out bee", "out cat"]), ["--score-prefix", "out"]),
    "mappings": (pd.DataFrame({"scores": MAPPINGS, "label": CLASSES[TRUTH]}).to_json(orient="records"), []),
    "printed mappings": (pd.DataFrame({"scores": MAPPINGS, "label": CLASSES[TRUTH]}).to_csv(), []),
    "structs": (pd.DataFrame({"scores": MAPPINGS, "label": CLASSES[TRUTH]}).to_parquet(), []),
    "lists": (pd.DataFrame({"probabilities": list(SCORES), "label": TRUTH}).to_parquet(), []),
    "printed arrays": (pd.DataFrame({"prediction": list(SCORES), "label": TRUTH}).to_csv(), []),
}


@pytest.mark.parametrize("shape", CLASS_SCORES)
def test_shapes_of_class_scores(evaluate, write, shape):
    content, flags = CLASS_SCORES[shape]
    result = evaluate(write(content), "--k", 2, *flags)
    assert result["top_k_accuracy@2"] == pytest.approx(metrics.top_k_accuracy_score(TRUTH, SCORES, k=2))
    assert result["f1"] == pytest.approx(metrics.f1_score(TRUTH, SCORES.argmax(1), average="macro"))


def test_a_class_that_never_occurs_keeps_its_column(evaluate, write):
    assert evaluate(write("a,b,c,label\n0.3,0.1,0.6,a\n0.1,0.8,0.1,b\n"))["accuracy"] == 0.5


@pytest.mark.ci
def test_a_thousand_classes(evaluate, write):
    random = np.random.default_rng(3)
    scores, truth = random.dirichlet(np.ones(1000), 20), random.integers(0, 1000, 20)
    path = write(pd.DataFrame(scores).add_prefix("p").assign(label=truth).to_csv())
    expected = metrics.top_k_accuracy_score(truth, scores, k=300, labels=range(1000))
    assert evaluate(path, "--k", 300)["top_k_accuracy@300"] == pytest.approx(expected)


MERITS = np.random.default_rng(4).random((20, 8))
GRADES = np.random.default_rng(5).integers(0, 4, (20, 8))
LONG = pd.DataFrame(
    [
        (f"q{query}", f"d{item}", MERITS[query, item], GRADES[query, item])
        for query, item in np.ndindex(20, 8)
    ],
    columns=["query_id", "doc_id", "score", "relevance"],
).sample(frac=1, random_state=0)
LISTS = pd.DataFrame(
    {
        "query_id": [f"q{query}" for query in range(20)],
        "ranking": [[f"d{item}" for item in np.argsort(-row)] for row in MERITS],
        "relevance": [{f"d{item}": grade for item, grade in enumerate(row)} for row in GRADES.tolist()],
    }
)
QRELS = LONG.drop(columns="score").to_csv(index=False)
RANKED = LONG.assign(rank=LONG.groupby("query_id").score.rank(ascending=False)).drop(columns="score")
RANKINGS = {
    "long": (LONG.to_csv(), None, []),
    "long by rank": (RANKED.to_parquet(), None, []),
    "long with flags": (
        RANKED.set_axis(["who", "what", "liked", "slot"], axis=1).to_csv(),
        None,
        ["--id", "who", "--item", "what", "--label", "liked", "--rank", "slot"],
    ),
    "long in two files": (LONG.drop(columns="relevance").to_csv(), QRELS, []),
    "lists in JSON": (LISTS.to_json(orient="records", lines=True), None, []),
    "lists in Parquet": (LISTS.to_parquet(), None, []),
    "printed lists": (LISTS.rename(columns={"ranking": "predictions"}).to_csv(), None, []),
    "printed arrays": (LISTS.assign(ranking=LISTS.ranking.map(np.array)).to_csv(), None, []),
    "joined items": (LISTS.assign(ranking=LISTS.ranking.map("|".join)).to_csv(), None, []),
    "lists with long labels": (LISTS.drop(columns="relevance").to_csv(), QRELS, []),
}


@pytest.mark.parametrize("shape", RANKINGS)
@pytest.mark.thinned(2)
def test_shapes_of_rankings(evaluate, write, shape):
    content, labels, flags = RANKINGS[shape]
    result = evaluate(write(content), *flags, *(["--labels", write(labels, "labels")] if labels else []))
    assert result.report["counts"]["labelled"] == 20
    assert result["ndcg@5"] == pytest.approx(metrics.ndcg_score(GRADES, MERITS, k=5))


def test_an_item_that_was_judged_but_not_served(evaluate, write):
    result = evaluate(write("query,item,score,relevance\nq,a,0.9,1\nq,b,,1\n"))
    assert result["recall@5"] == 0.5
    assert "1 row with a relevance but no score" in result.err


def test_a_query_is_not_cut_between_blocks(evaluate, write):
    rows = "".join(
        f"q{query},d{item},{item},{int(item == 698)}\n" for item in range(700) for query in range(80)
    )
    result = evaluate(write("query,item,score,relevance\n" + rows), "--chunk", 50)
    assert [chunk["counts"]["labelled"] for chunk in result.report["chunks"]] == [50, 30]
    assert result["mrr"] == pytest.approx(0.5)


def test_a_click_log_is_binary(evaluate, write):
    assert evaluate(write("user_id,item_id,score,label\nu,a,0.9,1\nu,b,0.2,0\n")).report["task"] == "binary"


def test_the_table(run, write, rows):
    result = run(
        "evaluate", write(rows.assign(half=rows.id // 300).to_csv()), "--chunk", 250, "--segment", "half"
    )
    for part in (rows, rows[250:500], rows[300:]):
        assert f"{metrics.recall_score(part.label, part.score >= 0.5):.4f}" in result.out
    assert "251-500" in result.out


@pytest.mark.parametrize("timed", [True, False])
def test_the_page_shows_real_dates_or_none(evaluate, write, rows, tmp_path, timed):
    path = write(rows.to_csv(), "log.csv")
    result = evaluate(path, "--html", tmp_path / "page.html", *([] if timed else ["--timestamp", ""]))
    assert "chunks" not in result.report
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"{result['roc_auc']:.3f}" in page
    assert ("2003-05-01" in page) == timed
    assert "2027-07-01" not in page  # The first of the made-up days.


def test_the_page_never_replaces_the_log(evaluate, write, tmp_path):
    path = write("score,label\n0.9,1\n")
    assert evaluate(path, "--html", path).code == 2
    assert path.read_text() == "score,label\n0.9,1\n"
    assert "cannot write" in evaluate(path, "--html", tmp_path / "absent" / "page.html").err


def test_a_version_keeps_its_digits(evaluate, write):
    assert evaluate(write("version,score,label\n2.0,0.9,1\n2,0.1,0\n")).report["versions"] == ["2", "2.0"]


def test_a_label_without_an_id_is_refused(evaluate, write):
    result = evaluate(write("id,score\na,0.9\n"), "--labels", write("id,label\n,0\na,1\n", "labels"))
    assert (result.refused_rows, result["recall"]) == ([2], 1)


def test_a_repeated_id_is_found_among_broken_rows(evaluate, write):
    result = evaluate(write("id,score,label\n42,0.9,1\nbroken\n\n,0.1,0\n,0.2,0\n42.0,0.1,1\n"))
    assert result.report["confusion"] == {"tn": 2, "fp": 0, "fn": 0, "tp": 1}
    assert (result.refused_rows, result.report["counts"]["refused"]) == ([3], 1)
    assert "first '42' in row 7" in result.err


@pytest.mark.parametrize("two_files", [False, True])
@pytest.mark.thinned(2)
def test_late_labels_are_corrected_as_of_the_files_last_event(evaluate, write, two_files):
    random, day = np.random.default_rng(0), 86_400
    made = 1_500_000_000 + random.uniform(0, 90 * day, 30_000)
    label = random.random(len(made)) < 0.3
    caught = label & (random.random(len(made)) < 0.6)
    # A miss shows only after weeks, which is longer than the default horizon.
    came = made + np.where(
        label & ~caught, random.uniform(0, 40 * day, len(made)), random.uniform(0, day, len(made))
    )
    rows = pd.DataFrame({"id": range(len(made)), "timestamp": made, "score": 0.1 + 0.8 * caught})
    labels = pd.DataFrame({"id": rows.id, "label": label * 1, "label_time": came})[came < made.max()]
    files = [write((rows if two_files else rows.merge(labels, how="left")).to_parquet())]
    result = evaluate(
        *files, *["--labels", write(labels.to_parquet(), "labels")] * two_files, "--chunk", 9000
    )
    truth, corrected = metrics.recall_score(label, caught), result.report["metrics"]["recall"]
    assert result.report["observed"]["recall"]["value"] > truth + 0.04
    assert corrected["low"] < truth < corrected["high"] < corrected["low"] + 0.04
