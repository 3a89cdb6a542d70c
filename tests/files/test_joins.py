"""Labels meet the right predictions, or the command stops with flags that make them.

Unless a test says otherwise, its rows are those of LABELS and SCORES, however they are written.
"""

import gzip
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

LABELS = [1, 0, 0, 1, 1, 0]
SCORES = [0.9, 0.2, 0.6, 0.4, 0.8, 0.1]
ORDERS = [f"order-{row}" for row in range(6)]
# Recent, so that a server takes them.
DAYS = [(datetime.now(UTC) - timedelta(days)).date() for days in (40, 40, 40, 10, 10, 10)]


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def backwards(**columns):
    return pd.DataFrame(columns)[::-1].to_csv(index=False)


def lines(records):
    return "\n".join(map(json.dumps, records))


def is_right(result):
    counts = {"tn": 2, "fp": 1, "fn": 1, "tp": 2}
    return result.report["confusion"] == counts and result["roc_auc"] == pytest.approx(8 / 9)


@pytest.fixture
def pair(write):
    return lambda predictions, labels: (write(predictions), "--labels", write(labels, "labels"))


# The first way out that the message offers is the right one.
AMBIGUOUS = {
    "the labels' table has its own id": (
        csv(id=range(1, 7), score=SCORES),
        csv(id=range(1, 7), prediction_id=range(6, 0, -1), label=LABELS[::-1]),
    ),
    "though few of its labels are for these predictions": (
        csv(id=range(1, 7), score=SCORES),
        csv(id=range(1, 61), prediction_id=range(60, 0, -1), label=LABELS[::-1] * 10),
    ),
    "or each prediction has several": (
        csv(id=range(1, 7), score=SCORES),
        csv(id=range(1, 13), request_id=[*range(6, 0, -1)] * 2, label=LABELS[::-1] * 2),
    ),
    "a shared column disagrees with the ids": (
        csv(id=range(6), order=ORDERS, score=SCORES),
        csv(id=range(6), order=ORDERS[::-1], label=LABELS[::-1]),
    ),
    "and an unusual name for the other": (
        csv(id=range(1, 7), score=SCORES),
        csv(id=range(1, 7), scoredRequestId=range(6, 0, -1), label=LABELS[::-1]),
    ),
    "both tables have their own": (
        csv(id=range(6), order_id=ORDERS, score=SCORES),
        csv(id=range(6), order_id=ORDERS[::-1], label=LABELS[::-1]),
    ),
    "the predictions' table has its own": (
        csv(id=range(6), loan_no=range(5, -1, -1), score=SCORES),
        csv(id=range(6), label=LABELS[::-1]),
    ),
    "the usual ids share nothing": (
        csv(uuid=list("abcdef"), order_id=ORDERS, score=SCORES),
        backwards(id=ORDERS, label=LABELS),
    ),
    "no name in common": (csv(loan_id=ORDERS, score=SCORES), backwards(application_id=ORDERS, label=LABELS)),
    "several names in common": (
        csv(loan=ORDERS, branch="north", score=SCORES),
        backwards(loan=ORDERS, branch="north", label=LABELS),
    ),
    "a customer scored monthly": (
        csv(customer_id=list("abcabc"), date=DAYS, score=SCORES),
        backwards(customer_id=list("abcabc"), date=DAYS, label=LABELS),
    ),
    "the same under a usual name, with typed dates": (
        pd.DataFrame(
            {"id": [1.0, 2, 3] * 2, "date": pd.to_datetime(DAYS, utc=True), "score": SCORES}
        ).to_parquet(),
        backwards(id=[1, 2, 3] * 2, date=DAYS, label=LABELS),
    ),
    "and under a month's number": (
        csv(id=list("abcabc"), month=[1, 1, 1, 2, 2, 2], score=SCORES),
        backwards(id=list("abcabc"), month=[1, 1, 1, 2, 2, 2], label=LABELS),
    ),
    "scored once, and labelled monthly": (
        csv(id=ORDERS, date=DAYS[0], score=SCORES),
        csv(id=ORDERS * 2, date=[DAYS[0]] * 6 + [DAYS[-1]] * 6, label=LABELS + LABELS[::-1]),
    ),
    "row names and an id": (
        pd.DataFrame({"score": SCORES}, ORDERS).to_csv(),
        backwards(id=ORDERS, label=LABELS),
    ),
    "row names that count in one file only": (
        pd.DataFrame({"score": SCORES}).to_csv(),
        pd.DataFrame({"label": LABELS})[::-1].to_csv(),
    ),
    "two columns of labels": (
        csv(id=ORDERS, score=SCORES),
        backwards(id=ORDERS, label=LABELS, outcome=LABELS[::-1]),
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
@pytest.mark.thinned(4)
def test_a_doubtful_join_stops_and_its_advice_works(evaluate, pair, case):
    files = pair(*AMBIGUOUS[case])
    first, *others = evaluate(*files).failed().ways_out
    assert is_right(evaluate(*files, *first))
    for flags in others:
        assert evaluate(*files, *flags).report["counts"]["labelled"]


@pytest.mark.parametrize("case", ["the labels' table has its own id", "a customer scored monthly"])
@pytest.mark.parametrize("either", ["send"], indirect=True)
def test_send_stops_at_a_doubtful_join_too(either, pair, case):
    files = pair(*AMBIGUOUS[case])
    assert is_right(either(*files, *either(*files).failed().ways_out[0]))


def test_both_columns_are_named(evaluate, pair):
    files = pair(*AMBIGUOUS["the labels' table has its own id"])
    for flags in ([], ["--id", "id"]):
        evaluate(*files, *flags).failed("'prediction_id'", "'id'", "--label-id")
    assert is_right(evaluate(*files, "--label-id", "prediction_id"))


CLEAR = {
    "a second pair of ids agrees": (
        csv(id=range(6), user_id=[3, 1, 4, 0, 5, 2], score=SCORES),
        backwards(id=range(6), user_id=[3, 1, 4, 0, 5, 2], label=LABELS),
        [],
    ),
    "a request has several predictions": (
        csv(id=range(6), request_id=list("aabbcc"), score=SCORES),
        backwards(id=range(6), request_id=list("aabbcc"), label=LABELS),
        [],
    ),
    "the other id is no key": (
        csv(id=range(6), shop_id=[0, 1, 2] * 2, score=SCORES),
        backwards(id=range(6), reviewer_id=[1, 2] * 3, label=LABELS),
        [],
    ),
    "a flag for one file reserves nothing in the other": (
        csv(id=range(6), target=SCORES),
        backwards(id=range(6), target=LABELS, is_public=[0, 1] * 3),
        ["--score", "target"],
    ),
    "nor does one for the other": (
        csv(id=range(6), prediction=SCORES),
        backwards(id=range(6), prediction=LABELS, weight=1),
        ["--label", "prediction"],
    ),
    "the output's name is no id": (
        csv(PassengerId=range(6), Survived=SCORES),
        backwards(PassengerId=range(6), Survived=LABELS),
        ["--score", "Survived"],
    ),
    "two of R's vectors": (
        pd.DataFrame({"x": SCORES}, range(1, 7)).to_csv(),
        pd.DataFrame({"x": LABELS}, range(1, 7)).to_csv(),
        ["--score", "x"],
    ),
    "R's exponents": (
        csv(id=["99999", "1e+05", "2e+05", "1.5e+07", "12e34", "100001"], score=SCORES),
        backwards(id=["99999", "100000", "200000", "15000000", "12e34", "100001"], label=LABELS),
        [],
    ),
    "Java's exponents": (
        csv(id=[f"1.000000{row}E7" for row in range(6)], score=SCORES),
        backwards(id=range(10**7, 10**7 + 6), label=LABELS),
        [],
    ),
    "row names": (
        pd.DataFrame({"score": SCORES}, ORDERS).to_csv(),
        pd.DataFrame({"label": LABELS}, ORDERS)[::-1].to_csv(),
        [],
    ),
    "row names as write.table writes them": (
        '"score"\n' + "".join(f'"{id}" {score}\n' for id, score in zip(ORDERS, SCORES, strict=True)),
        pd.DataFrame({"label": LABELS}, ORDERS)[::-1].to_csv(),
        [],
    ),
    "row names that only count": (
        pd.DataFrame({"score": SCORES}).to_csv(),
        pd.DataFrame({"y": LABELS}).to_csv(),
        [],
    ),
    "a key whose parts hold its separator": (
        csv(a=["x|", "x", "x\\", "y", "y", "z"], b=["1", "|1", "|1", "1", "2", "1"], score=SCORES),
        backwards(c=["x|", "x", "x\\", "y", "y", "z"], d=["1", "|1", "|1", "1", "2", "1"], label=LABELS),
        ["--id", "a", "--id", "b", "--label-id", "c", "--label-id", "d"],
    ),
    "by position, with rows counted from 0 and 1": (
        csv(id=range(6), score=SCORES),
        csv(id=range(1, 7), label=LABELS),
        ["--id", ""],
    ),
    "by position": (csv(id=ORDERS, score=SCORES), csv(case=range(6), label=LABELS), ["--id", ""]),
}


@pytest.mark.parametrize("case", CLEAR)
@pytest.mark.thinned(4)
def test_a_clear_join(evaluate, pair, case):
    *files, flags = CLEAR[case]
    result = evaluate(*pair(*files), *flags)
    assert is_right(result)
    assert not result.warnings


@pytest.mark.parametrize(
    "case", ["R's exponents", "a key whose parts hold its separator", "row names", "by position"]
)
@pytest.mark.parametrize("either", ["send"], indirect=True)
@pytest.mark.thinned(2)
def test_each_kind_of_id_joins_on_a_server_too(either, pair, case):
    *files, flags = CLEAR[case]
    result = either(*pair(*files), *flags)
    assert is_right(result)
    assert not result.warnings


def test_a_large_file_with_other_ids_is_not_doubted(evaluate, pair):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(5000), "user_id": random.integers(0, 5000, 5000), "score": random.random(5000)}
    )
    labels = rows[["id"]].assign(label=(rows.score > 0.5) * 1, agent_id=random.integers(0, 40, 5000))
    assert evaluate(*pair(csv(**rows), csv(**labels.sample(900, random_state=0))))["accuracy"] == 1


@pytest.mark.thinned(2)
def test_ids_nested_under_two_names(either, pair):
    def capture(row):
        ids = {"eventId": f"ev-{row}", "inferenceId": ORDERS[row]}
        return {
            "captureData": {"endpointOutput": {"data": f"{SCORES[row]}\n"}},
            "eventMetadata": ids,
            "v": "0",
        }

    def truth(row):
        return {
            "groundTruthData": {"data": str(LABELS[row])},
            "eventMetadata": {"eventId": ORDERS[row]},
            "v": "0",
        }

    files = pair(lines(map(capture, range(6))), lines(map(truth, range(5, -1, -1))))
    files += ("--score", "captureData.endpointOutput.data", "--label", "groundTruthData.data")
    right = ["--id", "eventMetadata.inferenceId", "--label-id", "eventMetadata.eventId"]
    for tried in ([], ["--id", ""], ["--id", "eventMetadata.eventId"], right[:2]):
        assert either(*files, *tried).failed().ways_out == [right]
    assert is_right(either(*files, *right))


def test_own_ids_beside_a_request_that_two_versions_scored(evaluate, pair):
    files = pair(
        csv(id=range(12), request_id=ORDERS * 2, version=["a"] * 6 + ["b"] * 6, score=SCORES * 2),
        csv(id=range(6), request_id=ORDERS[::-1], label=LABELS[::-1]),
    )
    assert evaluate(*files, *evaluate(*files).failed().ways_out[0])["roc_auc"] == pytest.approx(8 / 9)


def test_keys_of_different_lengths(evaluate, pair):
    files = pair(*AMBIGUOUS["a customer scored monthly"])
    key = ("--id", "customer_id", "--id", "date", "--label-id", "customer_id")
    evaluate(*files, *key).failed("equally often")
    assert is_right(evaluate(*files, *key, "--label-id", "date"))


def test_a_key_with_no_usual_name(evaluate, pair):
    key = {"who": list("abcabc"), "month": [1, 1, 1, 2, 2, 2]}
    files = pair(csv(**key, score=SCORES), backwards(**key, label=LABELS))
    evaluate(*files).failed("Repeat them for a key of several columns")
    assert is_right(evaluate(*files, "--id", "who", "--id", "month"))


@pytest.mark.parametrize("dates", [{"date": DAYS}, {}])
def test_an_id_that_repeats_within_one_file(either, write, dates):
    path = write(csv(id=list("abcabc"), **dates, score=SCORES, label=LABELS))
    (apart,) = either(path).failed("6 different predictions for 3 ids").ways_out
    assert is_right(either(path, *apart))


def test_naming_an_id_that_repeats_gives_no_prediction_anothers_label(evaluate, send, server, write):
    path = write(csv(id=list("abcabc"), score=SCORES, label=LABELS))
    evaluate(path, "--id", "id").failed("6 different predictions for 3 ids")
    assert send("repeats", path, "--id", "id").refused_rows == [5, 6, 7]
    accuracy = server.report("repeats")["metrics"]["accuracy"]["value"]
    assert accuracy == pytest.approx(metrics.accuracy_score(LABELS[:3], [own >= 0.5 for own in SCORES[:3]]))


def test_retries_and_versions_are_no_repeats(evaluate, write):
    rows = pd.DataFrame({"id": ORDERS, "score": SCORES, "label": LABELS})
    assert is_right(evaluate(write(csv(**pd.concat([rows] * 3)))))
    both = pd.concat([rows.assign(version="a"), rows.assign(version="b", score=0.5)])
    assert evaluate(write(csv(**both))).report["counts"]["labelled"] == 12


def test_labels_that_meet_no_prediction_show_an_id_of_each_side(either, pair):
    ids = ["a", "b", "007", "d", "e", "f"]
    result = either(*pair(csv(id=ids, score=SCORES), csv(id=[*ids[:2], "7", *ids[3:]], label=LABELS)))
    assert all(part in result.warnings["unmatched_labels"] for part in ("1 label met", "'7'", "'007'"))


def test_the_warning_is_in_the_report_and_before_its_numbers(evaluate, run, pair):
    files = pair(csv(id=ORDERS, score=SCORES), csv(id=[*ORDERS[:5], "x"], label=LABELS))
    assert [warning["code"] for warning in evaluate(*files).report["warnings"]] == ["unmatched_labels"]
    assert run("evaluate", *files).out.splitlines()[1].startswith("Warning (unmatched_labels)")


def test_labels_sent_alone_with_two_ids(send, server, write):
    send("feedback", write(csv(id=range(1, 7), score=SCORES)))
    labels = write(csv(id=range(1, 7), request_id=range(6, 0, -1), label=LABELS[::-1]))
    _, other = send("feedback", labels).failed("'id' and 'request_id'").ways_out
    send("feedback", labels, *other)
    assert server.report("feedback")["metrics"]["roc_auc"]["value"] == pytest.approx(8 / 9)


def test_a_key_joins_across_calls_and_teaches_no_delay(send, server, write):
    key = ("--id", "customer_id", "--id", "date")
    for content in AMBIGUOUS["a customer scored monthly"]:
        result = send("by key", write(content), *key)
    assert "timestamp" not in result.err
    assert server.report("by key")["metrics"]["roc_auc"]["value"] == pytest.approx(8 / 9)


def test_send_warns_before_it_invents_ids(send, server, write):
    path = write(csv(loan_id=ORDERS, score=SCORES))
    result = send("no ids", path)
    assert result.err.startswith("Warning (invented_ids)")
    assert all(part in result.warnings["invented_ids"] for part in ("6 predictions", "--id 'loan_id'"))
    assert not send("with ids", path, "--id", "loan_id").warnings
    send("with ids", write(csv(loan_id=ORDERS, label=LABELS), "labels"), "--id", "loan_id")
    assert server.report("with ids")["counts"]["labelled"] == 6
    assert not send("never labelled", path, "--id", "").warnings
    assert not send("labelled", write(csv(score=SCORES, label=LABELS))).warnings


def capture(score):
    return {"captureData": {"endpointOutput": {"data": json.dumps({"predictions": [{"score": score}]})}}}


CAPTURE = lines(capture(score) | {"label": label} for score, label in zip(SCORES, LABELS, strict=True))
DATA = "captureData.endpointOutput.data"
RESPONSES = [json.dumps({"predictions": [score]}) for score in SCORES]
IN_JSON_TEXT = {
    "CSV": (csv(response=RESPONSES, label=LABELS), "response.predictions"),
    "Parquet": (pd.DataFrame({"response": RESPONSES, "label": LABELS}).to_parquet(), "response.predictions"),
    "a printed dict": (csv(out=[{"ok": True, "p": score} for score in SCORES], label=LABELS), "out.p"),
    "text in text": (csv(a=[json.dumps({"b": each}) for each in RESPONSES], label=LABELS), "a.b.predictions"),
    "a place in a list": (csv(out=[[0.5, 0.5, score] for score in SCORES], label=LABELS), "out.2"),
    **{
        name: (CAPTURE, f"{DATA}.{name}")
        for name in ("predictions", "predictions.score", "predictions[0].score")
    },
}


@pytest.mark.parametrize("case", IN_JSON_TEXT)
@pytest.mark.thinned(4)
def test_a_dotted_name_reaches_into_json_text(evaluate, write, case):
    content, name = IN_JSON_TEXT[case]
    assert is_right(evaluate(write(content), "--score", name))


def test_a_field_that_is_not_there(evaluate, write):
    path = write(csv(response=[*RESPONSES, "Bad gateway"], label=[*LABELS, 1]))
    evaluate(path, "--score", "response.score").failed("no column 'response.score'")
    result = evaluate(path, "--score", "response.predictions")
    assert (result.refused_rows, is_right(result)) == ([8], True)
    assert "row 8" in result.warnings["refused_events"]


def with_classes(name, flip=False):
    def record(row):
        order = -1 if flip and row % 2 else 1
        output = {name: ["1", "0"][::order], "scores": [SCORES[row], 1 - SCORES[row]][::order]}
        return {"instance": {"label": str(LABELS[row])}, "prediction": output}

    return lines(map(record, range(6)))


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.thinned(3)
def test_classes_beside_their_scores(either, write, flip):
    flags = ("--score", "prediction.scores", "--label", "instance.label")
    assert is_right(either(write(with_classes("classes", flip)), *flags))
    path = write(with_classes("names", flip))
    named, numbered = either(path, *flags).failed("may name the classes").ways_out
    assert is_right(either(path, *flags, *named))
    assert not is_right(either(path, *flags, *numbered))


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        (csv(scores=[[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], label=["dog", "ant"]), "dog,cat,ant"),
        ("p0,p1,p2,label\n.8,.1,.1,1\n.1,.8,.1,2\n.1,.1,.8,3\n", "1,2,3"),
    ],
)
@pytest.mark.thinned(2)
def test_classes_named_in_the_flag(either, write, text, classes):
    either(write(text)).failed("--classes NAME,NAME")
    assert either(write(text), "--classes", classes)["accuracy"] == 1
    assert either(write(text), "--classes", "a,b").code == 1


def test_classes_beside_their_scores_in_json_text(either, write):
    responses = [json.dumps({"classes": [1, 0], "scores": [score, 1 - score]}) for score in SCORES]
    path = write(csv(response=responses, label=LABELS))
    assert is_right(either(path, *either(path, "--score", "response").failed("holds fields").ways_out[0]))
    assert is_right(
        either(write(csv(classes="1|0", scores=[[each, 1 - each] for each in SCORES], label=LABELS)))
    )


def test_scores_that_are_no_distribution_get_a_note(evaluate, write):
    assert "does not add up to 1" in evaluate(write(csv(scores=[[0.9, 0.8], [0.1, 0.2]], label=[1, 0]))).err


def test_the_last_column_left_is_no_label_if_it_is_named_like_an_output(evaluate, pair):
    evaluate(*pair(csv(id=ORDERS, score=SCORES), csv(id=ORDERS, prediction=LABELS))).failed("--label")


def test_ids_that_a_32_bit_float_has_rounded(evaluate, pair):
    ids = range(50_000_001, 50_000_031, 5)
    rounded = pd.DataFrame({"id": np.float32(ids), "score": SCORES}).to_parquet()
    evaluate(*pair(rounded, csv(id=ids, label=LABELS))).failed("rounded as a number")


@pytest.mark.thinned(2)
def test_a_top_label_and_its_confidence(either, write):
    names = ["NEGATIVE", "POSITIVE"]
    path = write(
        lines(
            {"label": names[score >= 0.5], "score": max(score, 1 - score), "sentiment": names[label]}
            for score, label in zip(SCORES * 20, LABELS * 20, strict=True)
        )
    )
    flags = ("--label", "sentiment", "--positive", "POSITIVE")
    as_confidence, as_score = either(path, *flags).failed("confidence").ways_out
    assert either(path, *flags, *as_confidence)["recall"] == pytest.approx(2 / 3)
    assert either(path, *flags, *as_score)["recall"] == 1
    either(path, *flags, "--predicted", "label").failed("confidence")
    either(path, *flags[2:]).failed("confidence")


def test_scores_that_are_all_high_must_be_named(either, write):
    path = write(csv(score=[0.9, 0.6, 0.7] * 9, label=[1, 0, 1] * 9))
    either(path).failed("--score 'score'")
    assert not either(path, "--score", "score").warnings


def test_classes_with_no_name_in_common(evaluate, write):
    evaluate(write(csv(predicted=["LABEL_0", "LABEL_1"], label=["neg", "pos"]))).failed("no name in common")


@pytest.mark.parametrize("grades", [[3, 1, 0, 0], [0, 0, 1, 3]])
@pytest.mark.thinned(3)
def test_ties_that_decide_a_ranking(either, write, grades):
    rows = {"query_id": "q", "doc_id": list("abcd"), "score": 0.5, "relevance": grades}
    (by_name,) = either(write(csv(**rows))).failed("--rank").ways_out
    assert either(write(csv(**rows)), *by_name)["ndcg@5"] == pytest.approx(
        metrics.ndcg_score([grades], [[1, 2, 3, 4]])
    )
    served = either(write(csv(**rows, slot=[1, 2, 3, 4])), "--rank", "slot")
    assert served["ndcg@5"] == pytest.approx(metrics.ndcg_score([grades], [[4, 3, 2, 1]]))
    assert not served.warnings


FRAME = pd.DataFrame({"id": ORDERS, "score": SCORES, "label": LABELS})
PARTS = {
    "Parquet": lambda part: part.to_parquet(),
    "CSV": lambda part: part.to_csv(index=False).encode(),
    "gzipped CSV": lambda part: gzip.compress(part.to_csv(index=False).rstrip().encode()),
    "JSON Lines": lambda part: part.to_json(orient="records", lines=True).encode(),
}


@pytest.fixture
def folder(tmp_path):
    def folder(parts):
        for name, content in {
            "_SUCCESS": b"",
            ".part-0.crc": b"crc\0",
            "_temporary/part-9": b"x",
            **parts,
        }.items():
            (path := tmp_path / "out [1]" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "out [1]"

    return folder


@pytest.mark.parametrize("kind", PARTS)
def test_a_folder_of_parts(evaluate, folder, kind):
    parts = {f"part-{at}": PARTS[kind](rows) for at, rows in enumerate((FRAME[:2], FRAME[2:], FRAME[:0]))}
    result = evaluate(folder(parts))
    assert is_right(result)
    assert "header" not in result.err


def test_a_folder_sent_twice_is_counted_once(send, folder):
    path = folder(
        {
            f"part-{at}": PARTS["CSV"](rows.drop(columns="id"))
            for at, rows in enumerate((FRAME[:2], FRAME[2:]))
        }
    )
    assert "6 new predictions" in send("parts", path).out
    assert "0 new predictions (6 already known)" in send("parts", path).out


def test_a_partition_is_a_column(evaluate, folder):
    path = folder({"country=DE/part-0": FRAME[:2].to_parquet(), "country=FR/part-0": FRAME[2:].to_parquet()})
    found = evaluate(path, "--segment", "country").report["segments"]["country"]
    assert {name: report["counts"]["labelled"] for name, report in found.items()} == {"DE": 2, "FR": 4}


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"part-1": FRAME[["id", "label", "score"]].to_csv(index=False).encode()}, "one header"),
        ({"part-1": FRAME.to_parquet()}, "one format"),
        ({"_delta_log/0.json": b"{}"}, "versioned table"),
    ],
)
def test_a_folder_that_is_not_one_table(evaluate, folder, other, said):
    evaluate(folder({"part-0": PARTS["CSV"](FRAME), **other})).failed(said)


@pytest.mark.parametrize(
    "row", ['"{}" {} {}', '"a, {}" {} {}', '"case {}",{},{}', "{}\t{}\t{}", "case{}\t{}\t{}"]
)
def test_a_header_with_no_cell_above_the_row_names(evaluate, write, row):
    header = f'"score"{row[-3]}"label"'
    rows = (row.format(at + 1, *cells) for at, cells in enumerate(zip(SCORES, LABELS, strict=True)))
    assert is_right(evaluate(write("\n".join([header, *rows]))))


def test_an_unquoted_decimal_comma_is_no_row_name(evaluate, write):
    evaluate(write("score,label\n0,9,1\n0,2,0\n1,0,1\n")).failed("more than the header's 2 cells")
