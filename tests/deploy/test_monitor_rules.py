"""Each alert on the monitor and its feed: firing, quiet, and when its series vanishes."""

from typing import NamedTuple

import pytest

from tests.deploy.promtool import JOB, VERSION, check, fires, gives, only, series
from tests.deploy.shipped import ALERTS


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
    "ScorewatchNotificationsRefused": Case(
        "warning",
        {"receiver": "HOOK"},
        'The receiver "HOOK" refused a notification in the last hour, so no one got it there.',
        [("notifications_refused_total", 0, 1, {"receiver": "HOOK"})],
        [("notifications_refused_total", 7, 0, {"receiver": "HOOK"})],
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
        "85% of limits.disk is in use. At 100%, the oldest predictions can no longer be labelled.",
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
    "ScorewatchEvaluationFailing": Case(
        "warning",
        {**FRAUD, "part": "alarms"},
        'Model "fraud": its alarms cannot be worked out, so the last ones stand. The server has logged why.',
        [("evaluation_failing", 1, 0, {**FRAUD, "part": "alarms"})],
        [],
    ),
    "ScorewatchWarning": Case(
        "warning",
        {**FRAUD, "code": "mixed_codes"},
        'Model "fraud" has the warning mixed_codes, so its numbers may mislead. Its report has the evidence.',
        [("warning", 1, 0, {**FRAUD, "code": "mixed_codes"})],
        [("warning", 1, 0, {**FRAUD, "code": "unmatched_labels"})],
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


def test_each_alert_has_a_case():
    by_name = {"ScorewatchDown", "ScorewatchNotScraped", "ScorewatchHeartbeat", "ScorewatchAlarmVanished"}
    by_name.add("ScorewatchAlarmAcknowledged")
    by_name.add("ScorewatchUnmatchedLabels")
    assert CASES.keys() | by_name == {
        name for name, rule in ALERTS.items() if "dashboard" not in rule["annotations"]
    }


def installation(rows, job="scorewatch", then_down=False):
    """40 minutes of a server with these series. Under jobs of their own, many cases share one run."""
    gone, down = (" stale", " 0x20") if then_down else ("", "")
    own = [series(name, f"{first}+{step}x40{gone}", job=job, **labels) for name, first, step, labels in rows]
    return [series("up", f"1x40{down}", job=job), *own]


@pytest.mark.parametrize("alert", CASES)
@pytest.mark.thinned(4)
def test_an_alert_fires_with_its_numbers(alert):
    case = CASES[alert]
    check(installation(case.firing), fires(alert, 40, {**JOB, **case.labels}, case.summary, case.severity))


def test_every_alert_is_quiet_below_its_line():
    inputs = [own for alert, case in CASES.items() for own in installation(case.quiet, f"scorewatch-{alert}")]
    check(inputs, *map(only, range(41)))


def test_when_an_alerts_series_vanishes_the_server_being_down_pages_without_a_gap():
    jobs = {f"scorewatch-{alert}": case for alert, case in CASES.items()}
    inputs = [own for job, case in jobs.items() for own in installation(case.firing, job, then_down=True)]

    def paging(minute):
        due = [job for job, case in jobs.items() if case.severity == "critical" or minute >= 44]
        firing = 'group by (job) (ALERTS{alertstate="firing", severity="critical"})'
        return gives(firing, minute, *((f'{{job="{job}"}}', 1) for job in due))

    check(inputs, *map(paging, range(40, 61)))


def test_unmatched_labels_alert_only_once_they_have_stayed_unmatched():
    labels = {**FRAUD, "code": "unmatched_labels"}
    summary = (
        'Model "fraud": for 2 hours, many labels have met no prediction, so its numbers may mislead. '
        "Its report has the evidence."
    )
    check(
        [series("up", "1x230"), series("warning", "1x89 stale _x9 1x125 stale", **labels)],
        only(89),
        only(219),
        fires("ScorewatchUnmatchedLabels", 220, {**JOB, **labels}, summary, "warning"),
        only(227),
    )


def test_a_new_models_first_batch_of_refusals_alerts():
    inputs = [series("up", "1x50"), series("refused_events_total", "_x30 80x20", **REFUSAL)]
    check(inputs, only(29), only(30, "ScorewatchEventsRefused"), only(46))


def test_a_model_whose_every_prediction_is_refused_pages():
    inputs = [series("up", "1x20"), series("refused_events_total", "0+9x20", **REFUSAL)]
    check(inputs, only(20, "ScorewatchEventsRefused", "ScorewatchMostEventsRefused"))


def test_drops_reported_after_a_long_outage_alert_with_the_exact_count():
    inputs = [series("up", "1x9 0x119"), series("client_dropped_events_total", "5x9 stale", **FRAUD)]
    inputs += [
        series("up", "_x130 1x20", instance="b"),
        series("client_dropped_events_total", "_x130 905x20", instance="b", **FRAUD),
    ]
    summary = 'Model "fraud": in the last 15 minutes, clients reported 900 events lost.'
    check(
        inputs, fires("ScorewatchClientsDroppingEvents", 131, {**JOB, **FRAUD}, summary, "warning"), only(146)
    )


def test_a_server_that_is_down_pages_and_a_restart_does_not():
    summary = (
        "scorewatch (scorewatch) has not answered a scrape for over 3 minutes. No model is being watched."
    )
    check(
        [series("up", "1x4 0 0 1x4 0x9 1x4")],
        *map(only, range(15)),
        fires("ScorewatchDown", 15, JOB, summary, "critical"),
        only(22),
    )


def test_one_live_server_of_a_cluster_is_enough():
    check([series("up", "0x20"), series("up", "1x20", instance="b")], only(20))


def test_a_target_that_vanishes_or_never_was_pages():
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
def test_the_heartbeat_always_fires(up):
    summary = "Always firing. When it stops, Prometheus or Alertmanager is down and no page can be trusted."
    check([series("up", up)], fires("ScorewatchHeartbeat", 5, {}, summary, "none"))


def test_recorded_ratios_come_from_summed_counts():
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
