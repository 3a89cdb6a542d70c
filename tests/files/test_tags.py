"""A multilabel log gives one answer, in each way that such logs are saved."""

import json

import pandas as pd
import pytest

import scorewatch

TAGS = ["hate speech", "spam", "gore"]
SCORES = [[0.9, 0.8, 0.1], [0.2, 0.1, 0.1], [0.7, 0.1, 0.2], [0.1, 0.4, 0.6], [0.1, 0.9, 0.1]]
TRUE = [["hate speech", "spam"], [], [], ["spam", "gore"], ["spam"]]
CONFUSION = {
    "gore": {"tn": 4, "fp": 0, "fn": 0, "tp": 1},
    "hate speech": {"tn": 3, "fp": 1, "fn": 0, "tp": 1},
    "spam": {"tn": 2, "fp": 0, "fn": 1, "tp": 2},
}
MAPPINGS = [dict(zip(TAGS, row, strict=True)) for row in SCORES]
MARKS = [[int(tag in own) for tag in TAGS] for own in TRUE]
FLAGGED = [[tag for tag, score in own.items() if score >= 0.5] for own in MAPPINGS]


def wide(prefix, rows):
    return {prefix + tag: [row[place] for row in rows] for place, tag in enumerate(TAGS)}


def csv(**columns):
    return pd.DataFrame({"id": list("abcde"), **columns}).to_csv(index=False)


def lines(**columns):
    rows = pd.DataFrame({"id": list("abcde"), **columns}).to_dict("records")
    return "\n".join(map(json.dumps, rows))


LOGS = {
    "events": (lines(tags=MAPPINGS, label=TRUE), []),
    "likely tags": (
        lines(tags=[{k: v for k, v in own.items() if v > 0.3} for own in MAPPINGS], label=TRUE),
        [],
    ),
    "printed": (csv(scores=MAPPINGS, labels=TRUE), []),
    "a column a score": (csv(**wide("p_", SCORES), label=TRUE), []),
    "columns": (
        csv(**wide("model ", SCORES), **wide("is_", MARKS)),
        ["--tags", "model *", "--label", "is_*"],
    ),
    "matrices": (csv(y_score=SCORES, y_true=MARKS), ["--classes", ",".join(TAGS)]),
    "names": (csv(predicted_tags=FLAGGED, true_tags=TRUE), []),
    "bare": (csv(tags=MAPPINGS, label=["|".join(own) for own in TRUE]), ["--blank-tags", "none"]),
}


@pytest.mark.thinned(3)
@pytest.mark.parametrize("shape", LOGS)
def test_each_shape(either, write, shape):
    text, flags = LOGS[shape]
    result = either(write(text), *flags)
    assert (result.report["task"], result.report["confusion"]) == ("multilabel", CONFUSION)


def test_two_files_with_a_column_for_each_tag(evaluate, write):
    log, labels = write(csv(**wide("", SCORES))), write(csv(**wide("", MARKS), text="Hello"), "labels")
    assert evaluate(log, "--labels", labels, "--tags", "*", "--label", "*").report["confusion"] == CONFUSION


def test_labels_may_be_sent_before_the_model_is_known(send, server, write):
    assert send("tags ahead", write(csv(label=TRUE))).code == 0
    assert send("tags ahead", write(lines(tags=MAPPINGS))).code == 0
    assert server.report("tags ahead")["confusion"] == CONFUSION


def test_a_blank_among_bare_tags_needs_a_flag(evaluate, write):
    log = write(LOGS["bare"][0])
    ways = evaluate(log).failed("names no tag in 2 rows").ways_out
    assert [evaluate(log, *flags).report["counts"]["labelled"] for flags in ways] == [5, 3]


def test_a_tag_that_was_not_judged_costs_the_row_its_label(evaluate, write):
    log = write(csv(**wide("p_", SCORES), **wide("is_", [[-1, -1, -1], *MARKS[1:]])))
    result = evaluate(log, "--label", "is_*")
    assert result.report["counts"]["labelled"] == 4 and "give 1 or 0" in result.err


def test_headers_meet_labels_in_another_case(evaluate, write):
    scores = {name.upper().replace(" ", "_"): own for name, own in wide("p_", SCORES).items()}
    confusion = evaluate(write(csv(**scores, label=TRUE))).report["confusion"]
    assert list(confusion.values()) == list(CONFUSION.values())


def test_labels_that_do_not_say_which_tag_are_not_guessed_at(evaluate, write):
    lacking = csv(**wide("p_", SCORES), is_spam=1, is_gore=0)
    evaluate(write(lacking), "--label", "is_*").failed("for the tag 'hate speech'")
    assert "--classes" in evaluate(write(csv(tags=MAPPINGS, label=MARKS))).err


def test_a_column_of_tags_beside_a_score_is_no_output(evaluate, write):
    log = write(lines(score=[0.9, 0.2, 0.3, 0.8, 0.1], label=[1, 0, 0, 1, 1], tags=MAPPINGS))
    assert evaluate(log).report["task"] == "binary"


def test_a_frame_and_an_export(tmp_path, evaluate):
    found = scorewatch.evaluate(pd.DataFrame({"tags": MAPPINGS, "label": TRUE}), html=tmp_path / "page.html")
    assert found.confusion == CONFUSION and "hate speech" in (tmp_path / "page.html").read_text("utf-8")
    assert ["spam", "2", "0", "1", "2"] in map(str.split, str(found).splitlines())
    with scorewatch.Monitor({"defaults": {"keep_rows": "1d"}}) as monitor:
        monitor.log_predictions("m", range(5), tags=SCORES, classes=TAGS)
        monitor.log_labels("m", range(5), TRUE)
        monitor.export("m", tmp_path / "rows.csv")
    assert evaluate(tmp_path / "rows.csv").report["confusion"] == CONFUSION


def test_a_client_sends_rows_and_matrices(server):
    with scorewatch.Client(server.url, token=server.token) as client:
        for id, tags, label in zip("abcde", MAPPINGS, TRUE, strict=True):
            client.log_prediction("tags sent", id, tags=tags)
            client.log_label("tags sent", id, label)
        client.log_predictions("tags sent", range(5), tags=SCORES, classes=TAGS)
        client.log_predictions("tags sent", range(5, 1000), tags=pd.DataFrame(SCORES * 199, columns=TAGS))
        client.log_labels("tags sent", range(1000), TRUE * 200)
        assert client.flush()
        assert client.report("tags sent").confusion["spam"] == {"tn": 402, "fp": 0, "fn": 201, "tp": 402}


def test_an_empty_cell_is_a_label_even_when_it_is_the_last_to_come(evaluate, write):
    days = ["2024-01-02" if own else "2024-01-09" for own in TRUE]
    labels = write(csv(label=["|".join(own) for own in TRUE], timestamp=days), "labels")
    log = write(csv(tags=MAPPINGS, timestamp="2024-01-01"))
    assert evaluate(log, "--labels", labels, "--blank-tags", "none").report["confusion"] == CONFUSION
