"""Every alert under `promtool test rules`: firing, quiet, and with its series gone. A sample a minute."""

import json
from typing import NamedTuple

import pytest
import yaml

from scorewatch.alarms.step import KINDS
from tests.deploy.shipped import ALERTS, GROUPS, RULE_FILES
from tests.deploy.validators import run
from tests.support.needs import program

JOB = {"job": "scorewatch"}
VERSION = {"model": "fraud", "model_version": "v3"}
NOT_A_RECOVERY = " scorewatch has stopped reporting this alarm, which is not a recovery."


def series(name, values, **labels):
    labels = {**JOB, "instance": "a", **labels}
    pairs = ",".join(f"{label}={json.dumps(value)}" for label, value in labels.items())
    return {"series": f"{name if name == 'up' else 'scorewatch_' + name}{{{pairs}}}", "values": values}


def fires(alert, minute, labels, summary, severity, **annotations):
    annotations |= {"summary": summary, "runbook": f"docs/runbook.md#{alert.lower()}"}
    expected = {"exp_labels": {**labels, "severity": severity}, "exp_annotations": annotations}
    return {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": [expected]}


def gives(expression, minute, *samples):
    expected = [{"labels": labels, "value": value} for labels, value in samples]
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": expected}


def only(minute, *alerts):
    """These are firing, and no other alert but the heartbeat."""
    firing = 'group by (alertname) (ALERTS{alertstate="firing", severity!="none"})'
    return gives(firing, minute, *((f'{{alertname="{alert}"}}', 1) for alert in alerts))


@pytest.fixture
def check(tmp_path):
    def check(inputs, *expectations):
        test = {
            "interval": "1m",
            "input_series": inputs,
            "alert_rule_test": [own for own in expectations if "alertname" in own],
            "promql_expr_test": [own for own in expectations if "expr" in own],
        }
        content = {
            "rule_files": list(map(str, RULE_FILES)),
            "evaluation_interval": "1m",
            # Left to chance, an alert that reads another group's record may come a minute later.
            "group_eval_order": [group["name"] for group in GROUPS],
            "tests": [test],
        }
        (tmp_path / "test.yml").write_text(yaml.safe_dump(content), encoding="utf-8")
        assert "SUCCESS" in run(program("promtool"), "test", "rules", tmp_path / "test.yml")

    return check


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
    "precision_drop": Alarm("ScorewatchPrecisionDrop", "critical", "precision fell to 0.612 from 0.8"),
    "accuracy_drop": Alarm("ScorewatchAccuracyDrop", "critical", "accuracy fell to 0.612 from 0.8"),
    "ndcg_drop": Alarm("ScorewatchNdcgDrop", "critical", "NDCG fell to 0.612 from 0.8"),
    "auc_drop": Alarm("ScorewatchAucDrop", "warning", "ROC AUC fell to 0.612 from 0.8"),
    "score_drift": Alarm(
        "ScorewatchScoreDrift",
        "warning",
        "the scores drifted to a PSI of 0.9 against a limit of 0.25",
        0.9,
        0.25,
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


def test_each_kind_of_alarm_has_an_alert_and_each_alert_a_test():
    assert set(KINDS) == ALARMS.keys() - {"from_a_later_release"}
    by_name = {"ScorewatchDown", "ScorewatchNotScraped", "ScorewatchHeartbeat", "ScorewatchAlarmVanished"}
    assert {alarm.alert for alarm in ALARMS.values()} | CASES.keys() | by_name == ALERTS.keys()


@pytest.mark.parametrize("kind", ALARMS)
def test_an_alarm_alerts_with_its_numbers_until_it_is_zero(check, kind):
    alarm, is_of_model = ALARMS[kind], kind == "predictions_stalled"
    who = {"model": "fraud"} if is_of_model else VERSION
    subject = 'Model "fraud"' if is_of_model else 'Model "fraud" version "v3"'
    link = f"/d/scorewatch-{alarm.dashboard}?var-job=scorewatch&var-model=fraud"
    check(
        [
            series("up", "1x40"),
            series("model_info", "1x40", model="fraud", task="binary"),
            *alarm_series(kind, "0x4 1x4 0x30", "_x5 {}x4 stale", who),
        ],
        only(4),
        only(5, alarm.alert),
        fires(
            alarm.alert,
            5,
            {**JOB, **who, "kind": kind},
            f"{subject}: {alarm.words}, since 2026-01-01 12:00 UTC.",
            alarm.severity,
            dashboard=link + ("" if is_of_model else "&var-version=v3"),
        ),
        only(10),
        only(40),
    )


@pytest.mark.parametrize("outage", ["0x119", "stale _x119"], ids=["scrapes fail", "the target is gone"])
def test_every_alarm_keeps_alerting_through_an_outage(check, outage):
    inputs = [series("up", f"1x4 {outage}"), series("up", "_x125 1x20", instance="b")]
    for kind in ALARMS:
        inputs += alarm_series(kind, "1x4 stale", "{}x4 stale")
        inputs += alarm_series(kind, "_x125 1x4 0x15", "_x125 {}x4 stale", instance="b")
    alerts = [alarm.alert for alarm in ALARMS.values()]
    minutes_firing = 'sum by (alertname) (count_over_time(ALERTS{kind!="", alertstate="firing"}[129m30s]))'
    check(
        inputs,
        gives(minutes_firing, 129, *((f'{{alertname="{alert}"}}', 130) for alert in alerts)),
        only(8, *alerts, "ScorewatchDown"),
        only(126, *alerts),
        only(130),
        only(145),
    )


def test_a_held_alarm_says_that_it_has_not_recovered(check):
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


def test_an_alarm_that_a_running_server_forgets_becomes_a_ticket(check):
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


def test_the_ticket_for_a_vanished_alarm_ends_when_the_alarm_is_back_or_after_six_hours(check):
    up, vanished = series("up", "1x390"), "ScorewatchAlarmVanished"
    check(
        [up, series("alarm", "1x4 stale _x24 0x9", kind="auc_drop", **VERSION)], only(29, vanished), only(30)
    )
    check([up, series("alarm", "1x4 stale", kind="auc_drop", **VERSION)], only(370, vanished), only(390))


def test_a_quiet_alarm_that_vanishes_raises_nothing(check):
    check(
        [series("up", "1x30"), series("alarm", "0x4 stale", kind="recall_drop", **VERSION)],
        only(10),
        only(30),
    )


def test_a_server_that_is_up_does_not_release_the_alarm_of_one_that_is_down(check):
    inputs = [series("up", "1x4 0x60"), series("up", "1x60", job="scorewatch-staging")]
    inputs += alarm_series("recall_drop", "1x4 stale", "{}x4 stale")
    check(inputs, only(60, "ScorewatchRecallDrop", "ScorewatchDown"))


def test_names_stay_text_and_two_servers_page_once(check):
    who = {"model": 'a"} or {x="\\\n{{ .Value }}', "model_version": "v&3 `%s`"}
    inputs = [series("up", "1x5"), series("model_info", "1x5", model=who["model"], task="multiclass")]
    for instance in "ab":
        inputs += alarm_series("recall_drop", "1x5", "{}x5", who, where='class "<b>"', instance=instance)
    summary = (
        r'Model "a\"} or {x=\"\\\n{{ .Value }}" version "v&3 `%s`": recall fell to 0.612 from 0.8 '
        r'in "class \"<b>\"", since 2026-01-01 12:00 UTC.'
    )
    link = (
        "/d/scorewatch-multiclass?var-job=scorewatch"
        "&var-model=a%22%7D+or+%7Bx%3D%22%5C%0A%7B%7B+.Value+%7D%7D&var-version=v%263+%60%25s%60"
    )
    labels = {**JOB, **who, "kind": "recall_drop"}
    check(inputs, fires("ScorewatchRecallDrop", 5, labels, summary, "critical", dashboard=link))


class Case(NamedTuple):
    """A series is (name, first value, step, labels). The alert is judged after 40 minutes."""

    severity: str
    labels: dict
    summary: str
    firing: list
    quiet: list


def requests(status, each_minute):
    return ("ingest_requests_total", 0, each_minute, {"status": status})


def replies(**each_minute):
    bounds = {"quick": "2.5", "slow": "10.0", "every": "+Inf"}
    return [
        ("ingest_duration_seconds_bucket", 0, count, {"le": bounds[name]})
        for name, count in each_minute.items()
    ]


FRAUD = {"model": "fraud"}
REFUSAL = {**FRAUD, "event": "prediction", "reason": "score"}
CASES = {
    "ScorewatchStorageFailing": Case(
        "critical",
        {},
        "About 10 writes to the store failed in 5 minutes. The disk may be full.",
        [("storage_failures_total", 0, 2, {})],
        [("storage_failures_total", 7, 0, {})],
    ),
    "ScorewatchRequestsTurnedAway": Case(
        "critical",
        {},
        "40% of requests with events get 429 or 503. Clients drop events once their queues fill.",
        [requests("200", 60), requests("429", 30), requests("503", 10)],
        [requests("200", 95), requests("429", 5)],
    ),
    "ScorewatchBadRequests": Case(
        "warning",
        {"status": "401"},
        "About 30 requests with events got 401 in 15 minutes, and their events were not stored.",
        [requests("401", 2), requests("400", 0)],
        [requests("200", 60), requests("413", 5), requests("401", 0)],
    ),
    "ScorewatchIngestSlow": Case(
        "warning",
        {},
        "The slowest 1% of requests with events take 8.5 s or more.",
        replies(quick=95, slow=100, every=100),
        replies(quick=999, slow=1000, every=1000),
    ),
    "ScorewatchHeldLimitNear": Case(
        "warning",
        {},
        "85% of limits.held_events is in use. At 100%, predictions are turned away.",
        [("held_limit_used_ratio", 0.85, 0, {})],
        [("held_limit_used_ratio", 0.75, 0, {})],
    ),
    "ScorewatchEventsRefused": Case(
        "warning",
        REFUSAL,
        'Model "fraud": 45 predictions were refused in 15 minutes. The reason is "score".',
        [("refused_events_total", 0, 3, REFUSAL), ("predictions_total", 0, 100, VERSION)],
        [("refused_events_total", 500, 0, REFUSAL), ("predictions_total", 0, 100, VERSION)],
    ),
    "ScorewatchMostEventsRefused": Case(
        "critical",
        {**FRAUD, "event": "prediction"},
        'Model "fraud": 75% of predictions are being refused, so its metrics cannot be trusted.',
        [
            ("refused_events_total", 0, 90, REFUSAL),
            ("predictions_total", 0, 30, VERSION),
            ("labels_total", 0, 900, FRAUD),
        ],
        [("refused_events_total", 0, 0, REFUSAL), ("predictions_total", 0, 0, VERSION)],
    ),
    "ScorewatchClientsDroppingEvents": Case(
        "warning",
        FRAUD,
        'Model "fraud": in the last 15 minutes, clients reported 150 events lost.',
        [("client_dropped_events_total", 0, 10, FRAUD)],
        [("client_dropped_events_total", 500, 0, FRAUD)],
    ),
    "ScorewatchOrphanLabels": Case(
        "warning",
        FRAUD,
        'Model "fraud": about 1200 labels met no prediction in 6 hours, over a tenth as many as came.',
        [("orphan_labels_total", 0, 30, FRAUD), ("labels_total", 0, 100, FRAUD)],
        [("orphan_labels_total", 0, 5, FRAUD), ("labels_total", 0, 100, FRAUD)],
    ),
    "ScorewatchShardStale": Case(
        "critical",
        {},
        "Shards with stale or missing counts for over 5 minutes: 2. No alarm can start or end meanwhile.",
        [("shard_up", state, 0, {"shard": str(shard)}) for shard, state in enumerate((0, 1, 0))],
        [("shard_up", 1, 0, {"shard": "0"})],
    ),
    "ScorewatchKafkaMessagesLost": Case(
        "warning",
        {},
        "In the last hour, Kafka deleted about 120 messages before a worker read them.",
        [("shard_lost_messages_total", 0, step, {"shard": str(step)}) for step in (1, 2)],
        [("shard_lost_messages_total", 9, 0, {"shard": "0"})],
    ),
    "ScorewatchDeadLetters": Case(
        "warning",
        {},
        "About 80 messages went to the dead-letter topic in the last hour.",
        [("dead_letters_total", 0, 2, {})],
        [("dead_letters_total", 9, 0, {})],
    ),
}


def installation(rows, job="scorewatch", then_down=False):
    """40 minutes of a server with these series. Under jobs of their own, many cases share one run."""
    gone, down = (" stale", " 0x20") if then_down else ("", "")
    own = [series(name, f"{first}+{step}x40{gone}", job=job, **labels) for name, first, step, labels in rows]
    return [series("up", f"1x40{down}", job=job), *own]


@pytest.mark.parametrize("alert", CASES)
def test_an_alert_fires_with_its_numbers(check, alert):
    case = CASES[alert]
    check(installation(case.firing), fires(alert, 40, {**JOB, **case.labels}, case.summary, case.severity))


def test_every_alert_is_quiet_below_its_line(check):
    inputs = [own for alert, case in CASES.items() for own in installation(case.quiet, f"scorewatch-{alert}")]
    check(inputs, *map(only, range(41)))


def test_when_an_alerts_series_vanishes_the_server_being_down_pages_without_a_gap(check):
    jobs = {f"scorewatch-{alert}": case for alert, case in CASES.items()}
    inputs = [own for job, case in jobs.items() for own in installation(case.firing, job, then_down=True)]

    def paging(minute):
        due = [job for job, case in jobs.items() if case.severity == "critical" or minute >= 44]
        firing = 'group by (job) (ALERTS{alertstate="firing", severity="critical"})'
        return gives(firing, minute, *((f'{{job="{job}"}}', 1) for job in due))

    check(inputs, *map(paging, range(40, 61)))


def test_a_new_models_first_batch_of_refusals_alerts(check):
    inputs = [series("up", "1x50"), series("refused_events_total", "_x30 80x20", **REFUSAL)]
    check(inputs, only(29), only(30, "ScorewatchEventsRefused"), only(46))


def test_a_model_whose_every_prediction_is_refused_pages(check):
    inputs = [series("up", "1x20"), series("refused_events_total", "0+9x20", **REFUSAL)]
    check(inputs, only(20, "ScorewatchEventsRefused", "ScorewatchMostEventsRefused"))


def test_drops_reported_after_a_long_outage_alert_with_the_exact_count(check):
    inputs = [series("up", "1x9 0x119"), series("client_dropped_events_total", "5x9 stale", **FRAUD)]
    inputs += [
        series("up", "_x130 1x20", instance="b"),
        series("client_dropped_events_total", "_x130 905x20", instance="b", **FRAUD),
    ]
    summary = 'Model "fraud": in the last 15 minutes, clients reported 900 events lost.'
    check(
        inputs, fires("ScorewatchClientsDroppingEvents", 131, {**JOB, **FRAUD}, summary, "warning"), only(146)
    )


def test_a_server_that_is_down_pages_and_a_restart_does_not(check):
    summary = (
        "scorewatch (scorewatch) has not answered a scrape for over 3 minutes. No model is being watched."
    )
    check(
        [series("up", "1x4 0 0 1x4 0x9 1x4")],
        *map(only, range(15)),
        fires("ScorewatchDown", 15, JOB, summary, "critical"),
        only(22),
    )


def test_one_live_server_of_a_cluster_is_enough(check):
    check([series("up", "0x20"), series("up", "1x20", instance="b")], only(20))


def test_a_target_that_vanishes_or_never_was_pages(check):
    summary = "Prometheus has had no scorewatch target for over 10 minutes. No model is being watched."
    check(
        [series("up", "1x4 stale")],
        only(8, "ScorewatchDown"),
        only(15, "ScorewatchDown", "ScorewatchNotScraped"),
    )
    check(
        [series("up", "1x20", job="other")],
        only(9),
        fires("ScorewatchNotScraped", 10, {}, summary, "critical"),
    )


@pytest.mark.parametrize("up", ["1x5", "1 stale"])
def test_the_heartbeat_always_fires(check, up):
    summary = "Always firing. When it stops, Prometheus or Alertmanager is down and no page can be trusted."
    check([series("up", up)], fires("ScorewatchHeartbeat", 5, {}, summary, "none"))


def test_recorded_ratios_come_from_summed_counts(check):
    window = {"model": "fraud", "window": "1h"}
    outcomes = {
        "big": {"tp": 60, "fn": 20, "fp": 20},
        "small": {"tp": 0, "fn": 10, "fp": 20},
        "waiting": {"tp": 15, "fn": 45},
    }
    inputs = []
    for instance in "ab":
        for version, counts in outcomes.items():
            own = {**window, "model_version": version, "instance": instance}
            inputs += [
                series("confusion", f"{n}x5", basis="observed", outcome=name, **own)
                for name, n in counts.items()
            ]
            inputs += [
                series("window_predictions", f"{counts['tp']}x5", state="labelled", **own),
                series("window_predictions", "75x5", state="pending", **own),
                series(
                    "predictions_total", "0+60x5", model="fraud", model_version=version, instance=instance
                ),
            ]
    inputs += [
        series("confusion", "0x5", model="idle", model_version="v", outcome=name)
        for name in ("tp", "fn", "fp")
    ]
    expected = {
        "recall:ratio": 75 / 150,
        "precision:ratio": 60 / 100,
        "label_coverage:ratio": 75 / 300,
        "predictions:rate5m": 3,
    }
    check(
        inputs,
        *(
            gives(f"sum by (model) (model:scorewatch_{name})", 5, ('{model="fraud"}', own))
            for name, own in expected.items()
        ),
    )
