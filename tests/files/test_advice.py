"""Each way out that a message offers is followed here, and gives the right result.

Advice on joins is followed in test_joins.py, and that on ambiguous columns in test_mistakes.py too.
"""

import gzip
import json
import re

import pytest

from tests.support.servers import Server

GOOD = "score,label\n0.9,1\n0.1,0\n"
THREE = "p_a,p_b,p_c,pred,label\n.8,.1,.1,a,a\n.1,.8,.1,b,b\n.1,.1,.8,c,c\n"
ONE_SCORE = (
    "score,out_a,out_b,out_c,guess,label\n" + ".8,.8,.1,.1,a,a\n.4,.1,.8,.1,b,b\n.7,.1,.1,.8,c,c\n" * 2
)
BY_QUERY = "who,item,rank,relevance\nq,a,1,1\nq,b,2,0\nr,a,1,1\n"
PERFECT = {"binary": "roc_auc", "multiclass": "accuracy", "ranking": "mrr", "regression": "r2"}


def is_perfect(result):
    metric = PERFECT[result.report["task"]]
    value = result["accuracy"] if result[metric] is None else result[metric]
    return value == 1 and not result.refused_rows


# The file, its flags, the advice, and the flags that follow it.
BY_FLAGS = [
    ("out,label\n0.9,1\n0.1,0\n", "", "give --score", "--score out"),
    ("out,label\na,a\nb,b\n", "", "--predicted or", "--predicted out"),
    ("out,label\n1.5,1.5\n2.5,2.5\n", "", "--value one of", "--value out"),
    ("out_a,out_b,label\n.9,.1,a\n.1,.9,b\n", "", "--score-prefix,", "--score-prefix out"),
    ("score,fraud\n0.9,1\n0.1,0\n", "", "give --label one of 'score', 'fraud'", "--label fraud"),
    (GOOD, "--label lable", "give --label one of", "--label label"),
    (THREE, "--score-prefix q", "must start the names", "--score-prefix p"),
    (THREE, "--positive a", "leave it out", ""),
    ("p0,p1,logit0,logit1,label\n.1,.9,-2,2,1\n.9,.1,2,-2,0\n", "", "--score-prefix p", "--score-prefix p"),
    (ONE_SCORE, "", "with --predicted", "--predicted guess"),
    (ONE_SCORE, "", "with --score-prefix", "--score-prefix out"),
    ("p_a,p_b,label\n.9,.1,a\n.1,.9,b\n", "--positive c", "give one of 'a', 'b'", "--positive b"),
    (
        "p_x,p_y,label\n.9,.1,a\n.1,.9,b\n",
        "--score-prefix p --positive a",
        "one column with --score",
        "--score p_x --positive a",
    ),
    ("p_x,p_y,label\n.9,.1,a\n.1,.9,b\n", "--score-prefix p", "--classes", "--score-prefix p --classes a,b"),
    (GOOD, "--classes a,b", "leave it out", ""),
    ("prob_0,label\n0.9,1\n0.1,0\n", "", "or --score 'prob_0'", "--score prob_0"),
    ("score,out,label\n7,0.9,1\n9,0.1,0\n", "", "another column with --score", "--score out"),
    (GOOD, "--threshold 50", "give 0 to 1", "--threshold 0.5"),
    (GOOD, "--encoding hex", "such as utf-8", "--encoding utf-8"),
    (GOOD, "--every daily", "such as 1mo", "--chunk 1"),
    (GOOD, "--every 1d", "with --chunk", "--chunk 1"),
    (
        "at,score,label\n2024-03-11,0.9,1\n2024-03-12,0.1,0\n",
        "--every 1d",
        "with --timestamp",
        "--every 1d --timestamp at",
    ),
    (BY_QUERY, "", "give --id one of", "--id who"),
    ("id,score,label\n1.23E+15,0.9,1\n1.23E+15,0.1,0\n", "", "--id ''", "--id="),
    (
        "score;label\n950;0\n1,200;1\n",
        "--score-type raw",
        "--decimal point",
        "--score-type raw --decimal point",
    ),
]


@pytest.mark.parametrize(
    ("text", "flags", "advice", "followed"), BY_FLAGS, ids=[case[2] for case in BY_FLAGS]
)
@pytest.mark.thinned(4)
def test_a_flag_that_is_advised_works(evaluate, write, text, flags, advice, followed):
    evaluate(write(text), *flags.split()).failed(advice)
    assert is_perfect(evaluate(write(text), *followed.split()))


def ranked(ranking, label):
    return json.dumps({"ranking": ranking, "label": label})


# The file, the advice that stops the command or refuses a row, and the file once it is followed.
BY_MENDING = [
    ("0.9,1\n0.1,0\n", "such as score,label", "score,label\n0.9,1\n0.1,0\n"),
    ("[]", '{"score": 0.9, "label": 1}', '{"score": 0.9, "label": 1}'),
    ("score,score,label\n0.9,0.1,1\n", "rename one", "score,other,label\n0.9,0.1,1\n"),
    ("p_a,P_A,p_b,label\n.9,.9,.1,a\n", "rename one", "p_a,other,p_b,label\n.9,.9,.1,a\n"),
    (
        'score,label,note\n0.9,1,"a\n0.1,0,b\n0.2,0,c\n',
        "mend that row",
        'score,label,note\n0.9,1,"a"\n0.1,0,b\n',
    ),
    (GOOD + "0.8\n", "add the missing separators", GOOD + "0.8,\n"),
    ("score,label\n0.9,1\n0,1,0\n", "quote any that hold a separator", 'score,label\n0.9,1\n"0,1",0\n'),
    (
        'note,score,label\nx,0.9,1\n"a"b",0.1,0\n',
        "double any quote",
        'note,score,label\nx,0.9,1\n"a""b",0.1,0\n',
    ),
    (GOOD + "label,score\n1,0.8\n", "export them in one order", GOOD + "score,label\n0.8,1\n"),
    (GOOD + "0.8,1\n" * 9 + "0.7,maybe\n", "1/0, true/false or yes/no", GOOD + "0.8,true\n0.7,yes\n"),
    (GOOD + "high,1\n", "give a finite number", GOOD + "0.7,1\n"),
    (
        "date,score,label\n2024-03-11,0.9,1\n2024-03-11,0.9,1\nsoon,0.1,0\n",
        "such as 2026-01-31 12:00:00+01:00, or epoch seconds",
        "date,score,label\n2026-01-31 12:00:00+01:00,0.9,1\n1769857200,0.1,0\n",
    ),
    ("p_a,p_b,label\n.9,.1,a\n.1,,b\n", "a score for every class", "p_a,p_b,label\n.9,.1,a\n.1,.9,b\n"),
    ("pred,label\nL0,neg\nL1,pos\n", "write them alike", "pred,label\nneg,neg\npos,pos\n"),
    (
        "id,score,label\n1.23E+15,0.9,1\n1.23E+15,0.1,0\n",
        "export the ids as text",
        "id,score,label\n1230000000000001,0.9,1\n",
    ),
    (ranked([5, 7, 9], [1, 0, 0]), "the relevant items, each once", ranked([5, 7, 9], [5])),
    (ranked([5, 7, 9], [1, 0, 0]), "a mapping of item to relevance", ranked([5, 7, 9], {5: 1, 7: 0, 9: 0})),
    (
        "ranking,label\na|b,a\n[a b ... z],a\n",
        "save it as JSON",
        'ranking,label\na|b,a\n"[""a"", ""z""]",a\n',
    ),
    (
        '{"score": [0.9, 0.1], "label": [1]}',
        "a value or null in every row",
        '{"score": [0.9, 0.1], "label": [1, null]}',
    ),
    (b"\x28\xb5\x2f\xfd" + bytes(9), "pipe it in", GOOD),
    (gzip.compress(GOOD.encode())[:-6], "copy it again", gzip.compress(GOOD.encode())),
]


@pytest.mark.parametrize(("broken", "advice", "mended"), BY_MENDING, ids=[case[1] for case in BY_MENDING])
@pytest.mark.thinned(4)
def test_a_change_that_is_advised_works(evaluate, write, broken, advice, mended):
    assert advice in evaluate(write(broken)).err
    assert is_perfect(evaluate(write(mended)))


def test_advice_in_notes(evaluate, write):
    path = write("score,predicted,label\n0.4,0,1\n0.2,0,0\n")
    assert "add --predicted ''" in evaluate(path, "--threshold", 0.3).err
    assert evaluate(path, "--threshold", 0.3, "--predicted", "")["accuracy"] == 1
    path = write("user,visit,item,rank,clicked\nu,1,a,1,1\nu,2,b,1,1\n")
    assert "tells them apart with --id" in evaluate(path).err
    assert evaluate(path, "--id", "user", "--id", "visit").report["counts"]["labelled"] == 2


def test_dates_in_two_orders(evaluate, write):
    path = write("date,score,label\n13/03/2024,0.9,1\n03/14/2024,0.1,0\n")
    evaluate(path).failed("choose the order with --date-order")
    assert evaluate(path, "--date-order", "dmy").refused_rows == [3]


def test_labels_in_a_file_of_their_own(evaluate, write):
    path = write("id,score\na,0.9\nb,0.1\n")
    evaluate(path).failed("with --labels")
    labels = write("id,fraud,amount\nb,0,7\na,1,9\n", "labels")
    evaluate(path, "--labels", labels).failed("give --label one of")
    assert is_perfect(evaluate(path, "--labels", labels, "--label", "fraud"))


def test_a_configuration_is_blamed_for_its_own_mistakes(evaluate, write):
    path = write("score,label\n0.9,sick\n0.1,ok\n")

    def configured(text, *flags):
        return evaluate(path, "--config", write(text, "config"), *flags)

    configured("").failed("has no model's settings", "[models.NAME]")
    wrong = configured('[models.m]\npositive = "sik"').failed(
        "`positive` in the configuration", "'sick', 'ok'"
    )
    assert "--positive" not in wrong.err
    configured('[models.m]\ntask = "classification"').failed(
        "'classification'", "binary, multiclass, multilabel, ranking"
    )
    two = '[models.m]\npositive = "sick"\ntask = "binary"\n[models.n]'
    configured(two).failed("name one with --model")
    assert is_perfect(configured(two, "--model", "m"))


def test_a_limit_that_a_warning_says_to_raise(evaluate, write):
    path = write("shop,score,label\n" + "".join(f"s{row},0.9,1\n" for row in range(1100)))
    assert "raise the limit" in evaluate(path, "--segment", "shop").warnings["folded_segments"]
    result = evaluate(
        path, "--segment", "shop", "--config", write("[limits]\nsegment_values = 2000", "config")
    )
    assert (len(result.report["segments"]["shop"]), result.warnings) == (1100, {})


def test_labels_for_one_decision_only(evaluate, write):
    path = write("score,label\n" + "0.9,1\n0.8,0\n0.1,\n0.2,\n" * 100 + "0.3,1\n")
    assert (evaluate(path)["recall"], evaluate(path)["precision"]) == (None, 0.5)
    result = evaluate(path, "--config", write("[models.m]\nmissing_label = 0", "config"))
    assert (result["accuracy"], result.warnings) == (pytest.approx(300 / 401), {})


def test_labels_for_a_sample_of_one_decision(evaluate, write):
    # Every positive decision has a label, and one negative decision in ten.
    path = write("score,label\n" + ("0.9,1\n" * 10 + "0.1,1\n0.1,0\n" + "0.1,\n" * 18) * 100)
    result = evaluate(path)
    assert (result["recall"], result.warnings) == (pytest.approx(0.5, abs=0.01), {})
    assert result.report["observed"]["recall"]["value"] == pytest.approx(10 / 11)
    assert result.report["corrected"]["recall"]["value"] == pytest.approx(0.5, abs=0.01)


def test_the_settings_that_send_asks_for(send, run, write, tmp_path):
    cases = {
        "logits": ("score,label\n4,1\n-2,0\n", "--score-type", "raw"),
        "three": ("pred,label\nyes,yes\nmaybe,maybe\n",),
    }
    config = ""
    for model, (text, *flags) in cases.items():
        (setting,) = re.findall(r'set (\w+ = "\w+")', send(model, write(text), *flags).failed().err)
        config += f"[models.{model}]\n{setting}\n"
    with Server(tmp_path / "server", config) as server:
        for model, (text, *flags) in cases.items():
            assert run("send", write(text), *flags, "--model", model, "--url", server.url).code == 0
            found = server.report(model)
            assert found["metrics"][PERFECT[found["task"]]]["value"] == 1
