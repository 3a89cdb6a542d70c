"""`send`, into a real server."""

import socket
import time

import pytest

from tests.support.needs import ROOT, data_file
from tests.support.servers import wait_for


def counted(report):
    return report["task"], report["counts"]["predictions"], report["counts"]["labelled"], report["confusion"]


def values(report):
    return {name: metric["value"] for name, metric in report["metrics"].items()}


@pytest.mark.parametrize(
    ("model", "files"),
    [
        ("history", ["car_loan_predictions.csv.gz", "car_loan_labels.csv.gz"]),
        ("hpc", ["hpc_cv.csv"]),
        ("trec", ["trec_run.txt", "trec_qrels.txt"]),
    ],
)
@pytest.mark.thinned(3)
def test_a_server_reports_what_evaluate_does(send, evaluate, server, model, files):
    arguments = [data_file(files[0]), *(["--labels", data_file(files[1])] if files[1:] else [])]
    assert send(model, *arguments).code == 0
    served, evaluated = server.report(model), evaluate(*arguments).report
    assert counted(served) == counted(evaluated)
    assert values(served) == pytest.approx(values(evaluated), abs=1e-9)


def test_a_file_with_no_ids_and_no_times_sent_twice(send, server, write):
    example = ROOT / "examples" / "roc_example.csv"
    assert "18 new predictions and 18 new labels" in send("twice", example).out
    first = server.report("twice")
    assert first["metrics"]["roc_auc"]["value"] == pytest.approx(60 / 77)
    for again in (example, write(example.read_text().replace("\n", "\r\n").encode("utf-16"))):
        assert (
            "0 new predictions (18 already known) and 0 new labels (18 already known)"
            in send("twice", again).out
        )
    second = server.report("twice")
    assert (counted(second), values(second)) == (counted(first), values(first))
    send("twice", write("score,label\n0.11,0\n"))
    assert server.report("twice")["counts"]["labelled"] == 19


def test_a_correction_without_a_time_is_not_replayed(send, server, write):
    path = write("id,score,label\na,0.9,0\na,0.9,1\na,0.9,NA\n")
    send("corrected", path)
    assert "0 new labels" in send("corrected", path).out
    assert server.report("corrected")["confusion"]["tp"] == 1


def delays_taught(server, model):
    name = "scorewatch_label_delay_seconds"
    samples = {found: value for found, labels, value in server.scrape() if labels.get("model") == model}
    return samples[f"{name}_count"], samples[f"{name}_sum"]


def test_only_a_label_with_a_time_teaches_a_delay(send, server, write):
    then = int(time.time()) - 7200
    send("delays", write(f"timestamp,label_time,score,label\n{then},{then + 600},0.9,1\n{then},,0.1,0\n"))
    assert server.report("delays")["counts"]["labelled"] == 2
    wait_for(
        lambda: any(labels.get("model") == "delays" for _, labels, _ in server.scrape()), "a fresh scrape"
    )
    assert delays_taught(server, "delays") == (1, 600)


def test_labels_may_come_in_a_later_call(send, server, write):
    send(
        "later",
        write("id,score,country\n007,0.9,DE\n7,0.2,FR\n"),
        "--model-version",
        "v2",
        "--segment",
        "country",
    )
    assert "0 new predictions and 1 new label" in send("later", write("id,label\n007,yes\n")).out
    report = server.report("later", version="v2", segment="country:DE")
    assert (report["confusion"]["tp"], report["counts"]["predictions"]) == (1, 1)


@pytest.mark.parametrize(
    ("model", "text", "flags"),
    [
        ("unnamed", "0.4,fraud\n0.2,ok\n", ["--positive", "fraud"]),
        ("named", "0.4,fraud\n0.2,ok\n", []),
        ("inverted", "0.4,0\n0.2,1\n", []),
        ("points", "700,1\n0,0\n", ["--score-type", "raw"]),
    ],
)
def test_flags_work_with_or_without_the_servers_settings(send, server, write, model, text, flags):
    assert send(model, write("score,label\n" + text), "--threshold", 0.3, *flags).code == 0
    assert server.report(model)["confusion"] == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}


def test_nothing_is_sent_that_the_server_would_misread(send, server, write):
    send("misread", write("score,label\n0.4,1\n"), "--score-type", "raw").failed('score_type = "raw"')
    send("misread", write("pred,label\nyes,no\nmaybe,maybe\n")).failed('task = "multiclass"')
    send("named", write("score,label\n0.4,ok\n"), "--positive", "ok").failed("'fraud'")
    assert "misread" not in [model["model"] for model in server.get("/v1/models").json()]


def test_the_servers_refusals_name_their_rows(send, server, write):
    now = int(time.time())
    rows = [f"{now},0.9,1"] * 6000
    rows[5500] = "2001-01-01,0.9,1"
    result = send("refusals", write("timestamp,score,label\n" + "\n".join(rows)))
    assert result.refused_rows == [5502]
    assert "5,999 new predictions and 5,999 new labels; 1 row refused" in result.out
    send("too old", write("timestamp,score,label\n2001-01-01,0.9,1\n")).failed("nothing of", "retention")


def test_a_server_that_is_not_there_or_wants_a_token(run, server, write, monkeypatch):
    monkeypatch.delenv("SCOREWATCH_TOKEN", raising=False)
    command = ("send", write("score,label\n0.9,1\n"), "--model", "m", "--url")
    run(*command, server.url).failed("SCOREWATCH_TOKEN")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run(*command, f"http://127.0.0.1:{closed.getsockname()[1]}").failed("cannot reach")


# In each, the label that stands is 1.
CORRECTIONS = {
    "newest first": "id,timestamp,score,label\na,{later},,1\na,{earlier},,0\na,{earlier},0.9,\n",
    "the last is refused": "id,score,label\na,0.9,1\na,0.9,x\na,oops,0\n",
    "at one time": "id,score,label,label_time\na,0.9,0,{later}\na,0.9,1,{later}\n",
}


@pytest.mark.parametrize("case", CORRECTIONS)
def test_send_keeps_the_label_that_evaluate_does(send, evaluate, server, write, case):
    now = int(time.time())
    path = write(CORRECTIONS[case].format(earlier=now - 200, later=now - 100))
    send(case, path)
    assert "0 new labels" in send(case, path).out
    assert server.report(case)["confusion"]["tp"] == evaluate(path).report["confusion"]["tp"] == 1


# Files sent one after the other, and a metric that is then 0.5.
IN_TURN = {
    "labels first": (
        ["id,label\na,yes\nb,no\n", "id,p_yes,p_no,p_maybe\na,.8,.1,.1\nb,.1,.1,.8\n"],
        "accuracy",
    ),
    "a class called none": (["id,pred\na,cat\nb,none\n", "id,label\na,dog\nb,none\n"], "accuracy"),
    "a class called None": (
        ["id,pred,label\na,cat,None\nb,None,\n", "id,label\nb,None\n"],
        "accuracy",
    ),
    "hourly events": (["id,score\na,0.9\n", "id,score,label\nb,0.9,0\na,,1\n"], "accuracy"),
    "relevant items": (["id,ranking\nq,a|b|c\n", "id,label\nq,b|c\n"], "mrr"),
    "judgements": (["id,ranking\nq,a|b|c\n", "id,item_id,relevance\nq,a,0\nq,b,1\n"], "mrr"),
}


@pytest.mark.parametrize("case", IN_TURN)
@pytest.mark.thinned(2)
def test_labels_are_read_as_their_model_needs(send, server, write, case):
    files, metric = IN_TURN[case]
    for text in files:
        assert send(case, write(text)).code == 0
    assert values(server.report(case))[metric] == 0.5
