"""What is ambiguous stops with the column, the row and the flag. What is bad costs only its own row."""

import gzip
import random

import pytest

from tests.support.servers import run_command

AMBIGUOUS = {
    "dates": (
        "date,score,label\n01-01-2024,0.9,1\n11-03-2024,0.9,1\n12-03-2024,0.2,0\n",
        ["row 3", "'date'", "--date-order dmy (11 March 2024)", "--date-order mdy (03 November 2024)"],
        ["--date-order", "dmy"],
    ),
    "named classes": (
        "score,label\n0.9,sick\n0.2,ok\n0.1,ok\n",
        ["row 3", "'label'", "--positive 'sick'"],
        ["--positive", "SICK"],
    ),
    "classes 1 and 2": (
        "score,label\n0.9,1\n0.2,2\n",
        ["row 3", "'label'", "--positive '1'"],
        ["--positive", "1"],
    ),
    "logits": (
        "score,label\n0.9,0\n-1,0\n1.2,1\n3,1\n",
        ["row 3", "'score'", "--score-type raw", "score_type"],
        ["--score-type", "raw"],
    ),
    "two label columns": (
        "score,label,target\n0.9,1,0\n0.1,0,1\n",
        ["'label' and 'target'", "--label"],
        ["--label", "label"],
    ),
    "two score columns": (
        "a_score,b_score,label\n0.9,0.1,1\n0.1,0.9,0\n",
        ["'b_score'", "--score"],
        ["--score", "a_score"],
    ),
    "unknown names": ("out,label\n0.9,1\n0.1,0\n", ["'out', 'label'", "--score"], ["--score", "out"]),
    "the other class's score": (
        "prob_0,label\n0.9,0\n0.1,1\n",
        ["'prob_0'", "--positive '0'"],
        ["--positive", "0"],
    ),
    "rounded ids": (
        "id,score,label\n1.23E+15,0.9,1\n1.23E+15,0.1,0\n",
        ["row 2", "'id'", "--id ''"],
        ["--id", ""],
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
@pytest.mark.thinned(3)
def test_an_ambiguity_names_the_flag_that_settles_it(evaluate, write, case):
    text, said, flags = AMBIGUOUS[case]
    evaluate(write(text)).failed(*said)
    assert evaluate(write(text), *flags)["roc_auc"] == 1


def test_a_comma_that_may_mark_thousands(evaluate, write):
    raw = ("--score-type", "raw")
    path = write("score;label\n950;0\n1,200;1\n")
    evaluate(path, *raw).failed("row 3", "'score'", "'1,200'", "--decimal")
    assert evaluate(path, *raw, "--decimal", "point")["roc_auc"] == 1
    assert evaluate(path, *raw, "--decimal", "comma")["roc_auc"] == 0
    assert evaluate(write("score;label\n950,5;0\n1.200;1\n"), *raw)["roc_auc"] == 1
    assert evaluate(write("score;label\n950.5;0\n1,200;1\n"), *raw)["roc_auc"] == 1


UNUSABLE = {
    "empty": ("\n", [], "is empty"),
    "header only": ("score,label\n", [], "no data rows"),
    "no header": ("0.9,1\n0.1,0\n", [], "no header"),
    "no labels": ("id,score\n1,0.9\n", [], "--labels"),
    "twin columns": ("score,score,label\n0.9,0.1,1\n", [], "2 columns named 'score'"),
    "noise": (random.Random(0).randbytes(5000), [], "is not text"),
    "workbook": (b"PK\x03\x04" + bytes(100), [], "save the sheet as CSV"),
    "cut gzip": (gzip.compress(b"score,label\n" + b"0.9,1\n" * 99)[:-12], [], "cut short"),
    "cut Parquet": (b"PAR1\x15\x04" + bytes(100), [], "cannot be read"),
    "cut JSON": ('[{"score": 0.9, "label": 1}, {"sco', [], "Malformed JSON"),
    "deep JSON": ('{"a":' * 100_000 + "1" + "}" * 100_000, [], "nested too deeply"),
    "no records": ("[]", [], "no records"),
    "open quote": ('score,label,note\n0.9,1,"a\n0.1,0,b\n0.2,0,c\n', [], "row 2: a quote is never closed"),
    "mixed date orders": (
        "date,score,label\n13/03/2024,0.9,1\n03/14/2024,0.1,0\n",
        [],
        "row 3: column 'date'",
    ),
    "every row bad": ("score,label\nhigh,1\nlow,0\n", [], "row 2: column 'score' is 'high'"),
    "misspelt column": ("score,label\n0.9,1\n", ["--label", "lable"], "no column 'lable'"),
    "misspelt class": ("score,label\n0.9,sick\n0.1,ok\n", ["--positive", "sik"], "'sick', 'ok'"),
    "misspelt encoding": ("score,label\n0.9,1\n", ["--encoding", "hex"], "not a text encoding"),
    "regression": ("score,label\n1.5,1.7\n2.5,2.2\n3.1,3.3\n4.4,4.1\n", [], "--value 'score'"),
    "no times": ("score,label\n0.9,1\n", ["--every", "1d"], "--timestamp"),
    "bad duration": ("score,label\n0.9,1\n", ["--every", "daily"], "such as"),
    "bad threshold": ("score,label\n0.9,1\n", ["--threshold", "50"], "threshold"),
    "classes without scores": (
        "p_a,p_b,label\n0.9,0.1,cat\n",
        ["--score-prefix", "p_"],
        "row 2: column 'label'",
    ),
}


@pytest.mark.parametrize("case", UNUSABLE)
@pytest.mark.thinned(3)
def test_an_unusable_file_gets_its_cause(evaluate, write, case):
    content, flags, said = UNUSABLE[case]
    evaluate(write(content), *flags).failed(said)


def test_a_path_that_is_no_file(evaluate, tmp_path):
    evaluate(tmp_path / "absent.csv").failed("absent.csv does not exist")
    evaluate(tmp_path).failed("is a folder")


def test_each_bad_row_is_named_as_a_spreadsheet_numbers_it(evaluate, write):
    rows = [
        "An export",
        "",
        "score,label,timestamp,note",
        '0.9,1,2024-03-11,"three\n\nlines"',
        "",
        "#DIV/0!,1,2024-03-11,",
        "0.5,1",
        "0.5,1,2024-03-11,a,b",
        ",,,",
        "1.7,1,2024-03-11,",
        "0.5,maybe,2024-03-11,",
        "0.5,1,yesterday,",
        ",1,2024-03-11,",
        "0.1,0,2024-03-11,",
    ]
    result = evaluate(write("\n".join(rows)))
    assert result.refused_rows == [6, 7, 8, 10, 11, 12, 13]
    assert result.report["confusion"] == {"tn": 1, "fp": 0, "fn": 0, "tp": 1}
    assert (result.report["counts"]["pending"], result.report["counts"]["refused"]) == (1, 7)


def test_row_numbers_hold_far_down_a_file(evaluate, write):
    rows = ["score,label,note"] + [f"0.5,1,{'x' * 60}"] * 150_000
    for number, text in {10: "", 70_000: "broken", 140_000: "", 140_005: "a,b,c,d", 149_000: "2,1,"}.items():
        rows[number - 1] = text
    result = evaluate(write("\n".join(rows)))
    assert result.refused_rows == [70_000, 140_005, 149_000]
    assert result.report["counts"]["labelled"] == 150_000 - 5


def test_bad_json_lines(evaluate, write):
    good = '{"score": 0.9, "label": 1}'
    result = evaluate(
        write("\n".join(['{"sco', good, "", " ", "[1]", '{"score": [], "label": 1}', good, "{"]))
    )
    assert result.refused_rows == [1, 5, 6, 8]
    assert result.report["counts"]["labelled"] == 2


def test_many_refusals_are_all_counted(evaluate, write):
    result = evaluate(write("score,label\n" + "0.9,1\n" * 100 + "?,1\n" * 25))
    assert result.refused_rows == list(range(102, 112))
    assert "15 more rows" in result.err
    assert result.report["counts"]["refused"] == 25


def test_a_users_text_stays_text_in_the_terminal(run, write):
    odd = "[bold red]a[/]\x1b[31m:smile:"
    path = write(f"pred,label,{odd}\n{odd},{odd},{odd}\nb,b,x\nc,c,x\n")
    result = run("evaluate", path, "--segment", odd)
    assert result.code == 0
    assert "[bold red]a[/]" in result.out
    assert "\x1b" not in result.out + result.err


def test_a_terminal_that_cannot_show_a_class(write):
    done = run_command("evaluate", write("pred,label\n猫,猫\n狗,猫\n"), PYTHONIOENCODING="ascii")
    assert done.returncode == 0, done.stderr
    assert "\\u732b" in done.stdout
