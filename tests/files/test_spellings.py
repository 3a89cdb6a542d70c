"""Files as people save them give the clean file's result."""

import bz2
import gzip
import io
import json
import lzma

import pandas as pd
import polars as pl
import pytest

CLEAN = """id,timestamp,city,score,label
007,2024-03-11 10:00:00,Köln,0.91,1
7,2024-03-12 11:30:00,Besançon,0.25,0
07,2024-03-13 12:00:00,Köln,0.55,0
010,2024-03-13 13:00:00,Köln,0.45,1
011,2024-03-15 14:00:00,Besançon,0.125,0
012,2024-03-15 15:00:00,Besançon,0.7,
"""
HEADER, *ROWS = CLEAN.splitlines()
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def lines(*parts):
    return "\n".join(parts) + "\n"


def dated(form):
    return FRAME.assign(timestamp=pd.to_datetime(FRAME.timestamp).map(form)).to_csv(index=False)


def polars_parquet():
    stream = io.BytesIO()
    typed = pl.read_csv(io.StringIO(CLEAN), try_parse_dates=True, schema_overrides={"id": pl.String})
    zoned = pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    typed.with_columns(zoned, pl.col("label").cast(pl.Boolean)).write_parquet(stream)
    return stream.getvalue()


SPELLINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "percentages": FRAME.assign(score=FRAME.score.map("{:.1%}".format)).to_csv(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2).replace("\n", "\r\n", 2).rstrip(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": SEMICOLONS.encode("cp1252"),
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "title": "Scores for March, final\nDate,2024-04-01\n\n" + CLEAN,
    "padded title": "Scores,,,,\n,,,,\n" + CLEAN,
    "blank rows": lines("", HEADER, "", ROWS[0], "  ", ",,,,", *ROWS[1:], "", ""),
    "padded upper-case header": lines(" ID , TimeStamp,CITY ,SCORE, Label", *ROWS),
    "padded cells": CLEAN.replace(",", " , "),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "a line break in the header": lines(HEADER + ',"a\nnote"', *(row + ",x" for row in ROWS)),
    "names of columns in a cell": lines(
        HEADER + ",note", *(row + ',"\nid,y,p,model,ts,obs,rank\n"' for row in ROWS)
    ),
    "a long header": FRAME.join(pd.DataFrame(0, FRAME.index, range(60)).add_prefix("x" * 40)).to_csv(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,,2.985,2\n",
    "two files end to end": lines(HEADER, *ROWS[:2], HEADER, *ROWS[2:]),
    "words for labels": FRAME.assign(label=["TRUE", "No", " false", "Yes", "0.0", "NA"]).to_csv(index=False),
    "quotes as Spark writes them": lines(HEADER + ",note", *(row + r',"a \"b\", c"' for row in ROWS)),
    "day first": dated(lambda time: f"{time:%d.%m.%Y %H:%M}"),
    "month first": dated(lambda time: f"{time.month}/{time.day}/{time:%y %I:%M:%S %p}"),
    "offsets": dated(lambda time: time.tz_localize("UTC").tz_convert("America/New_York").isoformat()),
    "epoch seconds": dated(lambda time: time.timestamp()),
    "epoch nanoseconds": dated(lambda time: int(time.timestamp()) * 10**9),
    "spreadsheet days": dated(lambda time: round(time.timestamp() / 86400 + 25569, 6)),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "JSON Lines in UTF-16": FRAME.to_json(orient="records", lines=True, force_ascii=False).encode("utf-16"),
    "JSON with NaN": json.dumps(FRAME.to_dict("records"), indent=2),
    "JSON objects end to end": "".join(json.dumps(row, indent=1) for row in FRAME.to_dict("records")),
    "JSON lists": json.dumps(FRAME.to_dict("list")),
    "JSON in the server's columns": json.dumps({"columns": FRAME.to_dict("list")}),
    **{f"JSON {shape}": FRAME.to_json(orient=shape) for shape in ("columns", "index", "split", "table")},
    "Parquet": FRAME.to_parquet(),
    "typed Parquet": polars_parquet(),
    "gzipped Parquet": gzip.compress(FRAME.to_parquet()),
}
FLAGS = ("--segment", "city", "--every", "1d")


@pytest.fixture(scope="module")
def clean(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "log"
    path.write_text(CLEAN, encoding="utf-8")
    return run("evaluate", path, "--json", *FLAGS).report


def test_the_clean_file(clean):
    assert clean["confusion"] == {"tn": 2, "fp": 1, "fn": 1, "tp": 1}
    assert (clean["counts"]["predictions"], clean["counts"]["pending"]) == (6, 1)
    assert clean["metrics"]["roc_auc"]["value"] == pytest.approx(5 / 6)
    assert list(clean["segments"]["city"]) == ["Besançon", "Köln"]
    days = {chunk["start"][:10]: chunk["counts"]["predictions"] for chunk in clean["chunks"]}
    assert days == {"2024-03-11": 1, "2024-03-12": 1, "2024-03-13": 2, "2024-03-15": 2}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.thinned(4)
def test_a_spelling_changes_nothing(evaluate, write, clean, spelling):
    result = evaluate(write(SPELLINGS[spelling]), *FLAGS)
    assert result.report | {"notes": [], "warnings": []} == clean | {"notes": []}
    assert not result.warnings
    assert "Refused" not in result.err


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_chinese_headers_and_classes(evaluate, write, encoding):
    text = "编号,预测类别,真实标签\n1,猫,猫\n2,狗,猫\n3,鸟,鸟\n4,狗,狗\n"
    result = evaluate(write(text.encode(encoding)))
    assert result.report["confusion"]["猫"]["狗"] == 1
    assert result["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["正常", "欺诈"]), ("cp932", ["ねこ", "いぬ"]), ("cp1251", ["кошка", "собака"])],
)
def test_an_encoding_is_guessed_and_named(evaluate, write, encoding, classes):
    result = evaluate(write(lines("pred,label", *(f"{name},{name}" for name in classes)).encode(encoding)))
    assert set(result.report["classes"]) == set(classes)
    assert "--encoding" in result.err


def test_the_encoding_flag_settles_it(evaluate, write):
    path = write("pred,label\nżółw,żółw\nkoń,koń\n".encode("cp1250"))
    assert set(evaluate(path, "--encoding", "cp1250").report["classes"]) == {"żółw", "koń"}


def test_an_accent_far_down_a_file(evaluate, write):
    path = write(("pred,label\n" + "apple pie,apple pie\n" * 60_000 + "café,café\n").encode("cp1252"))
    assert set(evaluate(path).report["classes"]) == {"apple pie", "café"}


MOMENTS = [
    "2024/3/5 14:30",
    "2024-03-05 2:30 PM",
    "2024-03-05 15:30:00,000 +0100",
    "2024-03-05T15:30+01:00",
    "2024-03-05 14:30:00 UTC",
    "2024-03-05 15:30:00 +0100 CET",
    "2024-03-05 09:30:00 America/New_York",
    "5 Mar 2024 14:30",
    "05-MAR-24 14:30",
    "March 5th, 2024 at 2:30 p.m.",
    "Tue, 05 Mar 2024 14:30:00 GMT",
    "Tue Mar  5 14:30:00 2024",
    "05/Mar/2024:07:30:00 -0700",
    "2024年3月5日 下午2:30",
    "20240305T143000Z",
    "20240305143000",
    "1709649000000000",
]


# The first row picks the quick way, if there is one, in which the others are tried first.
@pytest.mark.parametrize(
    "first", ["2024/3/5 14:30", "2024-03-05 2:30 PM", "2024-03-05 14:30:00", "1709649000000000"]
)
@pytest.mark.thinned(4)
def test_spellings_of_one_moment(evaluate, write, first):
    rows = [f'"{text}",0.9,1' for text in (first, *MOMENTS)]
    report = evaluate(write(lines("timestamp,score,label", *rows))).report
    assert (report["start"], report["end"]) == ("2024-03-05T14:30:00Z", "2024-03-05T14:30:01Z")
    assert report["counts"]["labelled"] == len(rows)


def test_what_is_no_moment(evaluate, write):
    texts = ["14:30", "2024-02-30", "2024-03-05 25:00", "2024-03-05 14:30 CST", "1969-12-31", "12.5", "soon"]
    path = write(lines("timestamp,score,label", *(f"{text},0.9,1" for text in ["2024-03-05"] * 8 + texts)))
    assert evaluate(path).refused_rows == list(range(10, 17))


def test_day_and_month_are_not_swapped(evaluate, write):
    path = write("date,score,label\n11-03-2024,0.9,1\n12-03-2024,0.2,0\n13-03-2024,0.4,1\n")
    starts = [chunk["start"][:10] for chunk in evaluate(path, "--every", "1d").report["chunks"]]
    assert starts == ["2024-03-11", "2024-03-12", "2024-03-13"]


def test_the_last_row_can_settle_the_date_order(evaluate, write):
    path = write("date,score,label\n" + "11-03-2024,0.9,1\n" * 70_000 + "13-03-2024,0.4,1\n")
    assert evaluate(path).report["start"].startswith("2024-03-11")


def test_names_and_paths_are_only_text(evaluate, write):
    write("score,label\n0.1,1\n", "run1.csv")
    odd = "x'); DROP TABLE t; --\"$[*]/~"
    path = write(json.dumps([{odd: 0.9, "label": 1}]), "run[1].csv")
    assert evaluate(path, "--score", odd)["recall"] == 1
    path = write(pd.DataFrame({odd: [0.9], "label": [1]}).to_parquet(), "run?'.csv")
    assert evaluate(path, "--score", odd)["recall"] == 1
    path = write(pd.DataFrame({odd: [0.9], "label": [1]}).to_csv(), "*.csv")
    assert evaluate(path, "--score", odd)["recall"] == 1
