"""The team of an alert, and where Alertmanager sends it."""

from tests.deploy.promtool import VERSION, check, gives, only, series
from tests.deploy.shipped import DEPLOY
from tests.deploy.validators import run
from tests.support.needs import program

ALARM = {**VERSION, "kind": "recall_drop"}
REFUSAL = {"model": "fraud", "event": "label", "reason": "invalid"}


def teams_alerted(minute, *teams):
    firing = 'group by (team) (ALERTS{alertname="ScorewatchRecallDrop"})'
    return gives(firing, minute, *((f'{{team="{team}"}}', 1) for team in teams))


def test_an_alert_keeps_its_team_through_an_outage():
    inputs = [series("up", "1x4 0x30"), series("alarm", "1x4 stale", team="risk", **ALARM)]
    check(inputs, teams_alerted(3, "risk"), teams_alerted(30, "risk"))


def test_a_model_that_changes_team_takes_its_alert_along_and_raises_no_other():
    inputs = [
        series("up", "1x69 0x9"),
        series("alarm", "1x29 stale", team="risk", **ALARM),
        series("alarm", "_x30 1x24 0x14 stale", team="ads", **ALARM),
        series("refused_events_total", "80x29 stale", team="risk", **REFUSAL),
        series("refused_events_total", "_x30 80x39 stale", team="ads", **REFUSAL),
    ]
    moved = [
        own
        for minute in (30, 50)
        for own in (teams_alerted(minute, "ads"), only(minute, "ScorewatchRecallDrop"))
    ]
    check(inputs, teams_alerted(29, "risk"), *moved, only(56), only(78, "ScorewatchDown"))


def test_a_teams_alerts_go_to_its_receivers_and_to_the_general_ones():
    command = [
        program("amtool"),
        "config",
        "routes",
        "test",
        f"--config.file={DEPLOY}/alertmanager/alertmanager.yml",
    ]
    routes = {
        "team=risk severity=critical": "risk-page,page",
        "team=risk severity=critical alertname=ScorewatchFurtherFall": "risk-page,page",
        "team=risk severity=warning": "risk-ticket,ticket",
        "team=risk alertname=ScorewatchAlarmAcknowledged": "nobody",
        "team=ads severity=critical": "page",
    }
    assert {labels: run(*command, *labels.split()).strip() for labels in routes} == routes
