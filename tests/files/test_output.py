"""What the commands print and write."""

import io
import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest
from rich.console import Console
from sklearn import metrics

from scorewatch import Alarm, Metric, Report
from scorewatch.cli.tables import print_report
from tests.support.needs import data_file


def test_calendar_months(evaluate, run):
    predictions, labels = data_file("car_loan_predictions.csv.gz"), data_file("car_loan_labels.csv.gz")
    report = evaluate(predictions, "--labels", labels, "--every", "1mo").report
    found = {chunk["start"][:10]: chunk["metrics"]["recall"]["value"] for chunk in report["chunks"]}
    rows = pd.read_csv(predictions).merge(pd.read_csv(labels))
    months = rows.groupby(rows.timestamp.str[:7] + "-01")
    assert found == pytest.approx(
        {month: metrics.recall_score(own.repaid, own.y_pred) for month, own in months}
    )
    assert (round(found["2019-03-01"], 3), round(found["2019-04-01"], 3)) == (0.926, 0.906)
    assert [chunk["end"] for chunk in report["chunks"][:-1]] == [
        chunk["start"] for chunk in report["chunks"][1:]
    ]
    assert not report["warnings"]


def test_a_month_ends_at_midnight_in_utc(run, write):
    path = write(
        "timestamp,score,label\n2024-02-29T23:59:59.9Z,0.9,1\n2024-03-01T00:30:00+01:00,0.1,0\n,0.1,0\n"
    )
    assert run("evaluate", path, "--every", "1mo").out.splitlines()[-1].split()[:2] == ["2024-02", "2"]


def test_silence_counts_only_past_the_horizon_in_every_chunk(evaluate, write):
    now = datetime.now(UTC).timestamp()
    path = write("timestamp,score,label\n" + f"{now - 9 * 86400},0.1,\n{now - 60},0.1,\n,0.1,\n" * 2)
    config = write("[models.m]\nmissing_label = 0\n", "config")
    report = evaluate(path, "--config", config, "--chunk", 3).report
    states = [(own["counts"]["defaulted"], own["counts"]["pending"]) for own in (report, *report["chunks"])]
    assert states == [(4, 2), (2, 1), (2, 1)]


def test_the_page_is_written_when_nothing_reads_the_output(write, tmp_path):
    path, page = write("score,label\n" + "0.9,1\n0.2,0\n" * 20), tmp_path / "page.html"
    command = [sys.executable, "-m", "scorewatch", "evaluate", path, "--chunk", "2", "--html", page]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert page.read_text(encoding="utf-8").rstrip().endswith("</html>")


def printed(report, alarms=None, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_report(report, console, alarms)
    return console.file.getvalue()


def test_alarms_and_warnings_come_before_any_number_and_corrected_has_its_interval():
    report = Report(
        model="m",
        task="binary",
        start=None,
        end=None,
        counts={"predictions": 9},
        confusion={},
        observed={"recall": Metric(0.9, 0.8, 0.95)},
        metrics={"recall": Metric(0.7, 0.61, 0.78)},
        warnings=[{"code": "mixed_codes", "message": "Mind the -1."}],
    )
    since = datetime.now(UTC)
    alarm = Alarm(
        model="m", version=None, kind="recall_drop", since=since, value=0, reference=1, message="It fell."
    )
    lines = printed(report, [alarm]).splitlines()
    assert lines[1:3] == ["ALARM recall_drop  It fell.", "Warning (mixed_codes): Mind the -1."]
    assert ["recall", "0.7000", "0.6100", "to", "0.7800", "0.9000"] in map(str.split, lines)


@pytest.mark.parametrize("width", ["40", "80"])
def test_no_name_is_broken(run, write, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", width)
    classes = [f"a_rather_long_name_for_class_{number}" for number in range(5)]
    path = write(
        pd.DataFrame({"predicted": classes, "label": classes, "acquisition_channel": classes}).to_csv()
    )
    out = run("evaluate", path, "--segment", "acquisition_channel").out
    # In the matrix, the table of classes and the table of segments.
    assert [out.count(name) for name in classes] == [3] * 5
    assert all(word in out for word in ("acquisition_channel", "precision", "top_k_accuracy@10"))


@pytest.mark.parametrize("is_relative", [False, True])
def test_a_report_names_files_without_their_folders(evaluate, tmp_path, monkeypatch, is_relative):
    home = tmp_path / "private-folder"
    for name, text in {
        "scores/export/part-0": "Titel\nid,score\ncafé,0.9\nb,0.1\nc,high\nbroken\n",
        "labels/export": "id,label\ncafé,1\nb,0\nstray,1\n",
    }.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_bytes(text.encode("cp1252"))
    monkeypatch.chdir(tmp_path)
    start = home.relative_to(tmp_path) if is_relative else home
    result = evaluate(start / "scores/export", "--labels", start / "labels/export", "--html", "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert set(result.warnings) == {"refused_events", "unmatched_labels"}
    for text in (page, result.out):
        assert "export/part-0 is not UTF-8" in text
        assert "export (labels) has the id" in text
        assert "private-folder" not in text
        assert str(tmp_path) not in text
