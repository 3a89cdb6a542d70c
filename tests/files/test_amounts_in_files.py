"""--amount."""

import pandas as pd
import pytest

import scorewatch

ROWS = "id,score,label,amount\n1,0.9,1,{}\n2,0.2,1,{}\n3,0.1,0,{}\n"


@pytest.mark.parametrize(
    "text",
    [
        ROWS.format("300.5", "1201.5", "0"),
        ROWS.format("$300.50", '"$1,201.50"', "$0.00"),
        "id;score;label;amount\n1;0,9;1;300,50 €\n2;0,2;1;1.201,50 €\n3;0,1;0;0\n",
    ],
)
def test_money_as_it_is_written(either, write, text):
    found = either(write(text), "--amount", "amount").report["by_amount"]
    assert found["recall"]["value"] == pytest.approx(300.5 / 1502)


def test_a_column_is_no_amount_by_its_name_alone(evaluate, write):
    assert evaluate(write(ROWS.format(1, -2, 3))).report["by_amount"] == {}
    evaluate(write(ROWS.format(1, 2, 3)), "--amount", "sum").failed("--amount", "'sum'")
    evaluate(write(ROWS.format("a", "b", "c")), "--amount", "amount").failed("--amount", "finite number")
    assert "is empty" in evaluate(write(ROWS.format("", "", "")), "--amount", "amount").err


def test_a_bad_cell_is_named_and_an_empty_one_leaves_no_number(evaluate, write):
    more = "".join(f"{10 + own},0.9,1,5\n" for own in range(20))
    result = evaluate(write(ROWS.format("(12.00)", "lots", 3) + more), "--amount", "amount")
    assert sorted(result.refused_rows) == [2, 3]
    assert "no sign" in result.err
    report = evaluate(write(ROWS.format(1, "", 3)), "--amount", "amount").report
    assert (report["metrics"]["recall"]["value"], report["by_amount"]["recall"]["value"]) == (0.5, None)
    assert "1 of 3 predictions have no amount" in " ".join(report["notes"])


def test_the_terminal_and_a_frame(run, write):
    path = write(ROWS.format(1, 3, 4))
    table = run("evaluate", path, "--amount", "amount").out.partition("by amount")[2]
    assert ["recall", "0.2500"] in [line.split()[:2] for line in table.splitlines()]
    report = scorewatch.evaluate(pd.read_csv(path).assign(shop="a"), amount="amount", segment="shop")
    assert report.segments["shop"]["a"].by_amount == report.by_amount
    assert report.to_frame().query("basis == 'by_amount' and metric == 'recall'")["value"].item() == 0.25
