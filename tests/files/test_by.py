"""One answer by group, from a file, a frame, a Client and the terminal."""

import pandas as pd
import pytest

import scorewatch
from tests.files.conftest import TOKEN

FRAME = pd.DataFrame(
    {
        "id": range(200),
        "score": [0.9] * 40 + [0.1] * 60 + [0.9] * 80 + [0.1] * 20,
        "label": 1,
        "land": ["[red]DE"] * 100 + ["FR"] * 100,
    }
)


def test_every_way_gives_the_same_ratios(run, evaluate, write, send, server):
    log = write(FRAME.to_csv(index=False))
    ratios = evaluate(log, "--by", "land").report["ratios"]
    assert ratios["recall"]["value"] == pytest.approx(0.5) and ratios["recall"]["lowest"] == "[red]DE"
    assert scorewatch.evaluate(FRAME, by="land").to_dict()["ratios"] == ratios
    assert send("lands", log, "--segment", "land").code == 0
    with scorewatch.Client(server.url, token=TOKEN) as client:
        report = client.report("lands", by="land")
        assert report.to_dict()["ratios"] == ratios and report.groups["FR"].metrics["recall"].value == 0.8
        with pytest.raises(scorewatch.InvalidQuery, match="use one of 'land'"):
            client.report("lands", by="country")
    for command in (("evaluate", log), ("report", "lands", "--url", server.url)):
        lines = [line.split() for line in run(*command, "--by", "land").out.splitlines()]
        assert ["[red]DE", "100", "0.4000", "0.4000", "1.0000", "0.4000"] in lines
        assert any(line[:2] == ["recall", "0.5000"] and line[-2:] == ["[red]DE", "FR"] for line in lines)


def test_a_column_that_is_not_there_is_named(evaluate, write):
    evaluate(write(FRAME.to_csv(index=False)), "--by", "country").failed("country")
