"""`scorewatch replay` against a Monitor that gets the same events as they happen, and `--label-value`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from scorewatch import Monitor
from tests.support.logs import DAY, NEW_YEAR, shop_log

LABELS = ["id", "label", "label_timestamp"]
FLAGS = ["--segment", "shop", "--feature", "income", "--feature", "age"]


@pytest.fixture
def replay(run):
    return lambda *arguments: run("replay", *arguments, "--model", "m", "--json")


def lived_through(predictions, labels, outputs, step=DAY, **settings):
    """The alarm history of a Monitor. `outputs` gives the keywords for some predictions."""
    now = predictions.timestamp.min() // step * step
    predictions, labels = predictions.sort_values("timestamp"), labels.sort_values("label_timestamp")
    with Monitor({"models": {"m": settings}}, clock=lambda: now) as monitor:
        while now <= max(predictions.timestamp.max(), labels.label_timestamp.max()):
            now += step
            if len(new := predictions[predictions.timestamp.between(now - step, now, "left")]):
                monitor.log_predictions("m", new.id, timestamp=new.timestamp, **outputs(new))
            if len(new := labels[labels.label_timestamp.between(now - step, now, "left")]):
                monitor.log_labels("m", new.id, new.label, timestamp=new.label_timestamp)
            monitor.alarms("m")
        return [event.to_dict() for event in monitor.alarm_history("m")]


def labels_so_far(rows):
    return rows.loc[rows.label_timestamp <= rows.timestamp.max(), LABELS]


def falls(result, kind="recall_drop"):
    return [own for own in result.report["alarms"] if own["alarm"]["kind"] == kind]


def in_order(events):
    return sorted(events, key=lambda own: (own["time"], own["alarm"]["id"]))


@pytest.mark.ci
def test_its_alarms_are_a_monitors_whatever_the_order_of_the_rows(replay, write):
    rows = shop_log(20_000, 34, broken=(14, 22))
    labels = labels_so_far(rows)
    shuffled = rows.drop(columns=LABELS[1:]).sample(frac=1, random_state=0)
    files = write(shuffled.to_parquet()), "--labels", write(labels.to_csv(index=False), "labels")
    result = replay(*files, *FLAGS, "--step", "2d")
    expected = lived_through(
        rows,
        labels,
        lambda new: {"score": new.score, "segments": new[["shop"]], "features": new[["income", "age"]]},
        2 * DAY,
    )
    assert in_order(result.report["alarms"]) == in_order(expected)
    fired, ended = falls(result)
    assert (fired["alarm"]["segment"], ended["status"]) == ({"shop": "Market"}, "resolved")
    assert "2019-01-14" <= fired["alarm"]["since"] < "2019-01-17"
    assert result.report["counts"] == {"predictions": 20_000, "labels": len(labels), "refused": 0}


def other_task(task):
    """Twelve days, of which the last five are worse: the columns of outputs, and the labels."""
    random, rows = np.random.default_rng(0), shop_log(3_000, 12)[["id", "timestamp"]]
    is_wrong = random.random(len(rows)) < np.where(rows.timestamp > NEW_YEAR + 7 * DAY, 0.6, 0.1)
    truth, names = random.integers(3, size=len(rows)), np.array(["a", "b", "c"])
    guess = (truth + is_wrong) % 3
    columns = {
        "multiclass": {"predicted": names[guess], "label": names[truth]},
        "regression": {"value": guess + random.random(len(rows)), "label": truth + 0.5},
        "ranking": {"ranking": [[names[at], "z"] for at in guess], "label": [[names[at]] for at in truth]},
        "multilabel": {
            "tags": [dict(zip(names, np.eye(3)[at].tolist(), strict=True)) for at in guess],
            "label": [[names[at]] for at in truth],
        },
    }[task]
    return rows.assign(**columns, label_timestamp=np.minimum(rows.timestamp + 600, rows.timestamp.max()))


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("multiclass", "accuracy_drop"),
        ("regression", "error_rise"),
        ("ranking", "ndcg_drop"),
        ("multilabel", "recall_drop"),
    ],
)
@pytest.mark.thinned(2)
def test_every_task(replay, write, task, kind):
    rows = other_task(task)
    output = rows.columns[2]
    result = replay(write(rows.to_parquet()), "--step", "1d")
    assert in_order(result.report["alarms"]) == in_order(
        lived_through(rows, rows, lambda new: {output: new[output]})
    )
    assert "2019-01-07T18" <= falls(result, kind)[0]["alarm"]["since"] <= "2019-01-08T06"


def test_the_terminal_names_each_alarms_days_segment_and_feature(run, write):
    result = run("replay", write(shop_log(9_000, 14, broken=[8]).to_parquet()), *FLAGS, "--step", "1d")
    (row,) = (line.split() for line in result.out.splitlines() if "recall_drop" in line)
    assert row[2:3] + row[4:] == ["2019-01-09", "not", "yet", "shop=Market", "income"]
    assert "2019-01-10" <= row[3] <= "2019-01-15"
    # The labels outlast the predictions, and old alarms are not logged as if they were new.
    assert "predictions_stalled" not in result.out
    assert "FIRING" not in result.err


def test_settings_apply_and_no_one_is_notified(replay, write):
    config = '[[notify]]\nurl_env = "NOT_SET"\n[models.m]\nkeep_rows = "7d"\nalarms.recall_floor = 0.95\n'
    rows = shop_log(2_000, 3).drop(columns="label_timestamp")
    result = replay(write(rows.to_parquet()), "--config", write(config, "config"), "--step", "1d")
    assert falls(result, "recall_floor")[0]["time"] == "2019-01-02T00:00:00Z"
    assert "each was played with its prediction" in result.report["notes"][0]


def test_bare_dates_a_stray_date_and_a_row_with_none(replay, write):
    rows = shop_log(1_500, 5).drop(columns="label_timestamp")
    days = pd.to_datetime(rows.timestamp, unit="s").dt.strftime("%Y-%m-%d").tolist()
    result = replay(write(rows.assign(timestamp=["1970-01-02", None, *days[2:]]).to_csv(index=False)))
    assert (result.report["alarms"], result.report["step_seconds"]) == ([], DAY)
    assert result.report["counts"]["predictions"] == 1_499
    assert "1 prediction with no time" in result.report["notes"][0]


@pytest.mark.ci
def test_a_gap_inside_the_log_is_a_stall(replay, write):
    rows = shop_log(3_000, 12)
    rows = rows[~rows.timestamp.between(NEW_YEAR + 7 * DAY, NEW_YEAR + 10 * DAY)]
    stalls = falls(replay(write(rows.to_parquet()), "--step", "1d"), "predictions_stalled")
    assert [own["status"] for own in stalls] == ["firing", "resolved"]


def test_what_cannot_be_replayed(replay, write):
    replay(write("when,score,label\n2019-01-01,0.9,1\n")).failed("needs times", "--timestamp", "'when'")
    log, labels = write("id,date,score\na,2019-01-01,0.9\n"), write("id,label\nb,1\n", "labels")
    replay(log, "--labels", labels).failed("met no prediction")
    replay(log, "--label", "", "--step", "soon").failed("--step")


@pytest.mark.parametrize(
    ("value", "flags", "listed"),
    [("1", [], 1), ("0", [], 0), ("fraud", [], 1), ("ok", ["--positive", "fraud"], 0)],
)
def test_a_table_that_lists_one_class(evaluate, write, value, flags, listed):
    rows = shop_log(300, 3)
    # Even the newest predictions are of the other class.
    log = write(rows[["id", "score"]].assign(timestamp=pd.Timestamp.now("UTC")).to_parquet())
    ids = write(rows.loc[rows.label == listed, ["id", "age"]].to_csv(index=False), "labels")
    result = evaluate(log, "--labels", ids, "--label-value", value, *flags)
    expected = metrics.confusion_matrix(rows.label, rows.score >= 0.5).ravel().tolist()
    assert list(result.report["confusion"].values()) == expected
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows.label, rows.score), abs=1e-3)


@pytest.mark.ci
def test_chargebacks_are_replayed_as_a_server_with_missing_label_takes_them(replay, write):
    rows = shop_log(8_000, 32, broken=[20])
    listed = labels_so_far(rows[rows.label == 1])
    table = write(listed[["id", "label_timestamp"]].to_csv(index=False), "labels")
    log = write(rows[["id", "timestamp", "score", "shop"]].to_parquet())
    result = replay(log, "--labels", table, "--label-value", 1, "--segment", "shop", "--step", "2d")
    expected = lived_through(
        rows, listed, lambda new: {"score": new.score, "segments": new[["shop"]]}, 2 * DAY, missing_label=0
    )
    assert falls(result)
    assert in_order(result.report["alarms"]) == in_order(expected)


@pytest.mark.ci
def test_chargebacks_that_are_still_to_come_are_allowed_for_in_every_part(evaluate, write):
    rows = shop_log(20_000, 90)
    rows["label_timestamp"] += 4 * (rows.label_timestamp - rows.timestamp)
    table = write(labels_so_far(rows[rows.label == 1]).drop(columns="label").to_parquet(), "labels")
    log = write(rows[["id", "timestamp", "score", "shop"]].to_parquet())
    report = evaluate(
        log, "--labels", table, "--label-value", 1, "--segment", "shop", "--every", "1mo"
    ).report
    march = rows.timestamp >= NEW_YEAR + 59 * DAY
    parts = (
        (report, rows),
        (report["segments"]["shop"]["Web"], rows[rows.shop == "Web"]),
        (report["chunks"][2], rows[march]),
    )
    for found, own in parts:
        truth = metrics.precision_score(own.label, own.score >= 0.5)
        assert found["observed"]["precision"]["value"] < truth - 0.02
        assert found["metrics"]["precision"]["value"] == pytest.approx(truth, abs=0.012)
        assert (found["counts"]["pending"], "pending" in " ".join(found["notes"])) == (0, False)


def test_an_id_that_comes_back_goes_by_the_models_rule(evaluate, write):
    rows = shop_log(600, 90).assign(id=np.arange(600) % 200, label_timestamp=lambda own: own.timestamp + 60)
    log = write(rows.sample(frac=1, random_state=0).to_parquet())
    evaluate(log).failed("different predictions")
    report = evaluate(log, "--config", write('[models.m]\nrepeated_ids = "each"\n', "config")).report
    assert (
        list(report["confusion"].values())
        == metrics.confusion_matrix(rows.label, rows.score >= 0.5).ravel().tolist()
    )


def test_send_gives_each_listed_id_the_label(send, server, write):
    assert send("listed", write("id,score\na,0.9\nb,0.1\nc,0.2\n")).code == 0
    assert send("listed", write("id\na\nb\n", "labels"), "--label-value", 1).code == 0
    assert server.report("listed")["confusion"] == {"tn": 0, "fp": 0, "fn": 1, "tp": 1}


def test_where_a_label_value_makes_no_sense(evaluate, write):
    log, flag = write("id,score\na,0.9\nb,0.1\n"), ("--label-value", 1)
    evaluate(log, *flag).failed("--labels")
    evaluate(log, "--labels", write("id,label\na,1\nb,0\n", "labels"), *flag).failed("both classes")
    evaluate(log, "--labels", write("id,amount\n,5\n", "labels"), *flag).failed("lists no id")
    classes = write(json.dumps([{"id": "a", "scores": [0.2, 0.3, 0.5]}]))
    evaluate(classes, "--labels", write("id\na\n", "labels"), *flag).failed("missing_label")


def test_the_report_tells_each_rule_in_its_own_terms(run, write, tmp_path):
    """Large amounts are always missed, and one shop has them all."""
    random, rows = np.random.default_rng(0), shop_log(2_000, 4)[["id", "timestamp"]]
    is_large, label = random.random((2, len(rows))) < [[0.2], [0.5]]
    rows = rows.assign(amount=np.where(is_large, 40, 10), shop=is_large, score=0.9 * (label & ~is_large))
    rule = '[[models.m.alarms.rules]]\nmetric = "recall"\nbelow = 0.7\nname = "{0}"\n{0} = {1}\n'
    config = write(rule.format("by_amount", "true") + rule.format("ratio_by", '"shop"'), "config")
    # Some predictions are still waiting for a label, so the answer is a full one.
    labels = rows[["id", "timestamp"]].assign(label=label * 1)[random.random(len(rows)) < 0.9]
    flags = ["--config", config, "--segment", "shop", "--amount", "amount", "--html", tmp_path / "out.html"]
    flags += ["--step", "1d", "--every", "1d"]
    run("replay", write(rows.to_parquet()), "--labels", write(labels.to_parquet(), "labels"), *flags)
    findings = (tmp_path / "out.html").read_text().partition('id="findings"')[2].partition("</section>")[0]
    said = re.search(r"Recall by amount was ([\d.]+) since .*, against a floor of 0.7", findings)[1]
    expected = metrics.recall_score(label, rows.score > 0.5, sample_weight=rows.amount)
    assert float(said) == pytest.approx(expected, abs=0.03)
    assert "over the highest" in findings and "no sure change" not in findings
