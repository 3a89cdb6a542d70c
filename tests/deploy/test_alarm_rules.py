"""The alert of each alarm: firing, quiet, and when its series vanishes."""

from typing import NamedTuple

import pytest

from scorewatch.analysis.alarms.kinds import alarm_titles
from tests.deploy.promtool import JOB, VERSION, check, fires, gives, only, series
from tests.deploy.shipped import ALERTS

NOT_A_RECOVERY = " scorewatch has stopped reporting this alarm, which is not a recovery."


class Alarm(NamedTuple):
    alert: str
    severity: str
    words: str
    value: float = 0.612345
    reference: float = 0.8
    dashboard: str = "binary"


ALARMS = {
    "recall_drop": Alarm("ScorewatchRecallDrop", "critical", "recall fell to 0.612 from 0.8"),
    "recall_floor": Alarm(
        "ScorewatchRecallFloor", "critical", "recall is too low at 0.612 against a floor of 0.8"
    ),
    "amount_recall_drop": Alarm(
        "ScorewatchAmountRecallDrop", "critical", "recall by amount fell to 0.612 from 0.8"
    ),
    "rule": Alarm("ScorewatchRule", "critical", 'rule "caught" is broken at 0.612345 against a limit of 0.8'),
    "precision_drop": Alarm("ScorewatchPrecisionDrop", "critical", "precision fell to 0.612 from 0.8"),
    "accuracy_drop": Alarm("ScorewatchAccuracyDrop", "critical", "accuracy fell to 0.612 from 0.8"),
    "f1_drop": Alarm("ScorewatchF1Drop", "critical", "F1 fell to 0.612 from 0.8"),
    "ndcg_drop": Alarm("ScorewatchNdcgDrop", "critical", "NDCG fell to 0.612 from 0.8"),
    "error_rise": Alarm("ScorewatchErrorRise", "critical", "MAE rose to 24810 from 12.5", 24810, 12.5),
    "auc_drop": Alarm("ScorewatchAucDrop", "warning", "ROC AUC fell to 0.612 from 0.8"),
    "score_drift": Alarm(
        "ScorewatchScoreDrift",
        "warning",
        "the scores drifted to a PSI of 0.9 against a limit of 0.25",
        0.9,
        0.25,
        "drift",
    ),
    "feature_drift": Alarm(
        "ScorewatchFeatureDrift",
        "warning",
        "an input drifted to a PSI of 0.9 against a limit of 0.25",
        0.9,
        0.25,
        "drift",
    ),
    "feature_missing": Alarm(
        "ScorewatchFeatureMissing",
        "warning",
        "the share of missing values rose to 0.4 from 0.01",
        0.4,
        0.01,
        "drift",
    ),
    "predictions_stalled": Alarm(
        "ScorewatchPredictionsStalled",
        "critical",
        "no prediction has come for 20m 0s against a limit of 15m 0s",
        1200,
        900,
        "health",
    ),
    "labels_stalled": Alarm(
        "ScorewatchLabelsStalled",
        "warning",
        "no label has come for 2h 0m 0s against a limit of 1h 0m 0s",
        7200,
        3600,
        "health",
    ),
    "from_a_later_release": Alarm(
        "ScorewatchOtherAlarm", "warning", "from_a_later_release is firing at 0.612 against 0.8"
    ),
}


def alarm_series(kind, states, details, who=VERSION, where="overall", **labels):
    """`details` is the values of the series that exist only while it fires, with {} for the number."""
    alarm, labels = ALARMS[kind], {**who, "kind": kind, **labels}
    numbers = {"value": alarm.value, "reference": alarm.reference, "since_timestamp_seconds": 1767268800}
    return [
        series("alarm", states, **labels),
        *(
            series(f"alarm_{name}", details.format(own), where=where, **labels)
            for name, own in numbers.items()
        ),
    ]


def test_each_kind_of_alarm_has_an_alert_and_each_alert_a_case():
    assert set(alarm_titles()) == ALARMS.keys() - {"from_a_later_release"}
    assert {alarm.alert for alarm in ALARMS.values()} == {
        name for name, rule in ALERTS.items() if "dashboard" in rule["annotations"]
    } - {"ScorewatchFurtherFall"}


@pytest.mark.parametrize("kind", ALARMS)
@pytest.mark.thinned(4)
def test_an_alarm_alerts_with_its_numbers_until_it_is_zero(kind):
    alarm, is_of_model = ALARMS[kind], kind == "predictions_stalled"
    who = {"model": "fraud"} if is_of_model else VERSION | ({"rule": "caught"} if kind == "rule" else {})
    subject = 'Model "fraud"' if is_of_model else 'Model "fraud" version "v3"'
    link = f"/d/scorewatch-{alarm.dashboard}?var-job=scorewatch&var-model=fraud"
    minute = 7 if kind.endswith("_stalled") else 5
    check(
        [
            series("up", "1x40"),
            series("model_info", "1x40", model="fraud", task="binary"),
            *alarm_series(kind, "0x4 1x4 0x30", "_x5 {}x4 stale", who),
        ],
        only(minute - 1),
        only(minute, alarm.alert),
        fires(
            alarm.alert,
            minute,
            {**JOB, **who, "kind": kind},
            f"{subject}: {alarm.words}, since 2026-01-01 12:00 UTC.",
            alarm.severity,
            dashboard=link + ("" if is_of_model else "&var-version=v3"),
        ),
        only(10),
        only(40),
    )


def test_a_fall_of_the_whole_model_alerts_with_no_version():
    who = {"model": "fraud"}
    check(
        [
            series("up", "1x10"),
            series("model_info", "1x10", model="fraud", task="binary"),
            series("alarm", "0x10", kind="recall_drop", **VERSION),
            *alarm_series("recall_drop", "1x10", "{}x10", who),
        ],
        fires(
            "ScorewatchRecallDrop",
            5,
            {**JOB, **who, "kind": "recall_drop"},
            'Model "fraud": recall fell to 0.612 from 0.8, since 2026-01-01 12:00 UTC.',
            "critical",
            dashboard="/d/scorewatch-binary?var-job=scorewatch&var-model=fraud",
        ),
    )


@pytest.mark.parametrize("kind", ["recall_drop", "auc_drop"])
def test_each_further_fall_alerts_and_lasts_through_an_outage_until_the_alarm_ends(kind):
    alarm, labels = ALARMS[kind], {**VERSION, "kind": kind}
    further = f'ALERTS{{alertname="ScorewatchFurtherFall", severity="{alarm.severity}"}}'
    check(
        [
            series("up", "1x14 0x9 1x20"),
            series("model_info", "1x45", model="fraud", task="binary"),
            *alarm_series(kind, "1x14 stale _x9 1x4 0x15", "{0}x14 stale _x9 {0}x4 stale"),
            series("alarm_further_fall", "_x5 1x9 stale _x9 1x4 stale", number="1", **labels),
            series("alarm_further_fall", "_x10 1x4 stale _x9 1x4 stale", number="2", **labels),
        ],
        only(4, alarm.alert),
        fires(
            "ScorewatchFurtherFall",
            6,
            {**JOB, **labels, "number": "1"},
            f'Model "fraud" version "v3": {kind} has got worse again and is at 0.612 against 0.8, '
            "since 2026-01-01 12:00 UTC.",
            alarm.severity,
            dashboard="/d/scorewatch-binary?var-job=scorewatch&var-model=fraud&var-version=v3",
        ),
        gives(f"count({further})", 11, ("{}", 2)),
        gives(f"count({further})", 22, ("{}", 2)),
        only(32),
    )


@pytest.mark.parametrize("outage", ["0x119", "stale _x119"], ids=["scrapes fail", "the target is gone"])
@pytest.mark.thinned(2)
def test_every_alarm_keeps_alerting_through_an_outage(outage):
    inputs = [series("up", f"1x4 {outage}"), series("up", "_x125 1x20", instance="b")]
    for kind in ALARMS:
        inputs += alarm_series(kind, "1x4 stale", "{}x4 stale")
        inputs += alarm_series(kind, "_x125 1x4 0x15", "_x125 {}x4 stale", instance="b")
    alerts = [alarm.alert for alarm in ALARMS.values()]
    minutes_firing = 'sum by (alertname) (count_over_time(ALERTS{kind!="", alertstate="firing"}[129m30s]))'
    # A stall waits out its first two minutes, and not again on the new server.
    minutes = {alert: 128 if alert.endswith("Stalled") else 130 for alert in alerts}
    check(
        inputs,
        gives(minutes_firing, 129, *((f'{{alertname="{alert}"}}', minutes[alert]) for alert in alerts)),
        only(8, *alerts, "ScorewatchDown"),
        only(126, *alerts),
        only(130),
        only(145),
    )


def test_a_held_alarm_says_that_it_has_not_recovered():
    check(
        [series("up", "1x4 0x10"), *alarm_series("recall_drop", "1x4 stale", "{}x4 stale")],
        fires(
            "ScorewatchRecallDrop",
            10,
            {**JOB, **VERSION, "kind": "recall_drop"},
            f'Model "fraud" version "v3": recall fell.{NOT_A_RECOVERY}',
            "critical",
            dashboard="/d/scorewatch-fleet?var-job=scorewatch&var-model=fraud&var-version=v3",
        ),
    )


def test_a_link_names_the_data_source_that_an_external_label_gives():
    inputs = [series("up", "1x5"), *alarm_series("recall_drop", "1x5", "{}x5")]
    summary = 'Model "fraud" version "v3": recall fell to 0.612 from 0.8, since 2026-01-01 12:00 UTC.'
    link = "/d/scorewatch-fleet?var-job=scorewatch&var-datasource=eu+1&var-model=fraud&var-version=v3"
    labels = {**JOB, **VERSION, "kind": "recall_drop"}
    alert = fires("ScorewatchRecallDrop", 5, labels, summary, "critical", dashboard=link)
    check(inputs, alert, external_labels={"grafana_datasource": "eu 1"})


def test_an_alarm_that_a_running_server_forgets_becomes_a_ticket():
    kind = "recall_drop"
    summary = (
        f'Model "fraud" version "v3": {kind} ended without a recovery. '
        "scorewatch stopped reporting it while it fired."
    )
    check(
        [series("up", "1x30"), *alarm_series(kind, "1x4 stale", "{}x4 stale")],
        only(18, ALARMS[kind].alert),
        only(20, "ScorewatchAlarmVanished"),
        fires("ScorewatchAlarmVanished", 30, {**JOB, **VERSION, "kind": kind}, summary, "warning"),
    )


@pytest.mark.ci
def test_the_ticket_for_a_vanished_alarm_ends_when_the_alarm_is_back_or_after_six_hours():
    up, vanished = series("up", "1x390"), "ScorewatchAlarmVanished"
    check(
        [up, series("alarm", "1x4 stale _x24 0x9", kind="auc_drop", **VERSION)], only(29, vanished), only(30)
    )
    check([up, series("alarm", "1x4 stale", kind="auc_drop", **VERSION)], only(370, vanished), only(390))


def test_a_quiet_alarm_that_vanishes_raises_nothing():
    check(
        [series("up", "1x30"), series("alarm", "0x4 stale", kind="recall_drop", **VERSION)],
        only(10),
        only(30),
    )


def test_a_server_that_is_up_does_not_release_the_alarm_of_one_that_is_down():
    inputs = [series("up", "1x4 0x60"), series("up", "1x60", job="scorewatch-staging")]
    inputs += alarm_series("recall_drop", "1x4 stale", "{}x4 stale")
    check(inputs, only(60, "ScorewatchRecallDrop", "ScorewatchDown"))


def test_names_stay_text_and_two_servers_page_once():
    who = {"model": 'a"} or {x="\\\n{{ .Value }}', "model_version": "v&3 `%s`"}
    inputs = [series("up", "1x5"), series("model_info", "1x5", model=who["model"], task="multiclass")]
    for instance in "ab":
        inputs += alarm_series("recall_drop", "1x5", "{}x5", who, where='class "<b>"', instance=instance)
    summary = (
        r'Model "a\"} or {x=\"\\\n{{ .Value }}" version "v&3 `%s`": recall fell to 0.612 from 0.8 '
        r'in "class \"<b>\"", since 2026-01-01 12:00 UTC.'
    )
    labels, link = {**JOB, **who, "kind": "recall_drop"}, "/d/scorewatch-fleet?var-job=scorewatch"
    check(inputs, fires("ScorewatchRecallDrop", 5, labels, summary, "critical", dashboard=link))


@pytest.mark.parametrize(
    ("version", "link"),
    [
        ("v&3 %s", "multiclass?var-job=scorewatch&var-model=a%22%7D+%5C&var-version=v%263+%25s"),
        ("v`3", "fleet?var-job=scorewatch"),
    ],
)
def test_a_link_names_only_what_grafana_can_quote(version, link):
    who = {"model": 'a"} \\', "model_version": version}
    inputs = [series("up", "1x5"), series("model_info", "1x5", model=who["model"], task="multiclass")]
    inputs += alarm_series("recall_drop", "1x5", "{}x5", who)
    summary = (
        rf'Model "a\"}} \\" version "{version}": recall fell to 0.612 from 0.8, since 2026-01-01 12:00 UTC.'
    )
    labels, link = {**JOB, **who, "kind": "recall_drop"}, f"/d/scorewatch-{link}"
    check(inputs, fires("ScorewatchRecallDrop", 5, labels, summary, "critical", dashboard=link))


def test_an_acknowledgement_stands_beside_the_alert_even_through_an_outage_until_it_ends():
    kind = "recall_drop"
    summary = f'Model "fraud" version "v3": {kind} is acknowledged. It pages no one, and has not recovered.'
    acknowledged = 'ALERTS{alertname="ScorewatchAlarmAcknowledged"}'
    check(
        [
            series("up", "1x9 0x79 1x20"),
            *alarm_series(kind, "1x9 stale _x79 1x14 0x5", "{0}x9 stale _x79 {0}x14 stale"),
            series("alarm_acknowledged", "0x4 1x4 stale _x79 1x4 0x4 1x4 stale", **VERSION, kind=kind),
        ],
        only(4, "ScorewatchRecallDrop"),
        only(5, "ScorewatchRecallDrop"),
        fires("ScorewatchAlarmAcknowledged", 5, {**JOB, **VERSION, "kind": kind}, summary, "none"),
        only(85, "ScorewatchDown", "ScorewatchRecallDrop"),
        *(only(minute, "ScorewatchRecallDrop") for minute in (94, 96, 101)),
        *(gives(f"count({acknowledged})", minute, ("{}", 1)) for minute in (85, 94, 101)),
        *(gives(acknowledged, minute) for minute in (4, 96, 106)),
    )


def test_pooled_numbers_leave_a_shadow_out():
    counts = {"v3": {"tp": 83, "fn": 17}, "next": {"tp": 50, "fn": 50}}
    inputs = [
        series("confusion", f"{count}x2", model="fraud", model_version=version, outcome=outcome)
        for version, own in counts.items()
        for outcome, count in own.items()
    ]
    labels = '{__name__="model:scorewatch_recall:ratio", job="scorewatch", model="fraud"}'
    shadow = series("shadow_version", "1x2", model="fraud", model_version="next")
    check([*inputs, shadow], gives("model:scorewatch_recall:ratio", 1, (labels, 0.83)))
