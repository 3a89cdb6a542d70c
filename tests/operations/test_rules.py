"""Rules: a floor or a ceiling on any metric, judged on its interval."""

import re

import numpy as np
import pytest
from sklearn.metrics import log_loss, precision_score, recall_score

from scorewatch import ConfigError, Monitor
from tests.early.scenes import LATE, QUICK, Replay, at, minutes_of, scene
from tests.operations.scenes import Hook, log_hour, serve
from tests.support.clock import DAY, HOUR, Clock
from tests.support.monitors import monitor_with, scrape
from tests.support.servers import run_command, values_of

CAUGHT = {"name": "caught", "metric": "recall", "below": 0.7}


def ruled(*rules, clock=None, data_dir=None, **settings):
    return monitor_with(clock or Clock(), data_dir, alarms={"rules": list(rules)}, **settings)


def broken(monitor):
    return [alarm for alarm in monitor.alarms() if alarm.kind == "rule"]


def log_countries(monitor, recalls, count=1000, first=0, **more):
    """Half of each country's cases are positive, and no negative is flagged."""
    for place, (country, recall) in enumerate(recalls.items()):
        ids, actual = np.arange(count) + (first + place) * count, np.arange(count) < count / 2
        flagged = np.arange(count) < recall * count / 2
        monitor.log_predictions("m", ids, predicted=flagged * 1, segments={"country": country}, **more)
        monitor.log_labels("m", ids, actual * 1)


@pytest.mark.parametrize("window", [{}, {"window": "24h"}])
@pytest.mark.parametrize("side", ["below", "above"])
def test_it_fires_when_the_whole_interval_is_past_the_limit(side, window):
    random = np.random.default_rng(0)
    actual, flagged = random.random((2, 600)) < 0.5

    def logged(*rules):
        monitor = ruled(*rules)
        monitor.log_predictions("m", range(600), predicted=flagged * 1)
        monitor.log_labels("m", range(600), actual * 1)
        return monitor

    metric = logged().report("m", window="24h").metrics["precision"]
    end, outwards = (metric.high, 0.002) if side == "below" else (metric.low, -0.002)
    limits = {"past": end + outwards, "within": end - outwards}
    (alarm,) = broken(
        logged(*({"name": key, "metric": "precision", side: limits[key], **window} for key in limits))
    )
    assert (alarm.rule, alarm.version, alarm.reference) == ("past", "default", limits["past"])
    assert alarm.value == pytest.approx(precision_score(actual, flagged), abs=0.001)
    assert alarm.message.startswith("Rule 'past' is broken. Precision of model 'm'")


@pytest.mark.ci
def test_late_labels_break_no_rule_and_hide_no_breach():
    rules = [
        {"name": "too good", "metric": "recall", "above": 0.88, "window": "15m"},
        {"name": "too bad", "metric": "recall", "below": 0.7},
    ]
    replay = Replay(scene(200, {0: 0.8, 150: 0.4}, delays=LATE), {**QUICK, "alarms": {"rules": rules}})
    assert not replay.advance(at(150)).alarms("rule")
    assert replay.report(window="15m").observed["recall"].low > 0.88
    (alarm,) = replay.advance(at(190)).alarms("rule")
    assert (alarm.rule, minutes_of(alarm.since)) == ("too bad", pytest.approx(150, abs=6))
    assert alarm.value == pytest.approx(0.4, abs=0.08)


def test_each_value_of_a_segment_has_its_own_alarm():
    monitor = ruled(CAUGHT | {"by": "country"})
    log_countries(monitor, {"DE": 0.5, "FR": 0.9, "IT": 0.6, "ES": 0.69})
    germany, italy = broken(monitor)
    assert [(own.segment, own.value) for own in (germany, italy)] == [
        ({"country": "DE"}, 0.5),
        ({"country": "IT"}, 0.6),
    ]
    monitor.acknowledge("m", id=germany.id)
    assert [own.acknowledged for own in broken(monitor)] == [True, False]
    monitor.accept_alarms("m", id=italy.id)
    assert [own.id for own in broken(monitor)] == [germany.id]


@pytest.mark.parametrize("metric", ["recall", "selection_rate"])
def test_a_ratio_between_groups_leaves_out_the_small_ones(metric):
    monitor = ruled({"name": "four fifths", "metric": metric, "ratio_by": "country", "below": 0.8})
    log_countries(monitor, {"DE": 0.85, "FR": 0.9})
    log_countries(monitor, {"LI": 0.1}, count=20, first=1000)
    assert broken(monitor) == []
    log_countries(monitor, {"IT": 0.45}, first=2)
    (alarm,) = broken(monitor)
    assert alarm.value == 0.5 and "'IT' over 'FR'" in alarm.message


def test_by_amount_sees_the_money_that_is_missed():
    monitor, ids = ruled(CAUGHT, CAUGHT | {"name": "money", "by_amount": True}), np.arange(4000)
    actual, flagged, amounts = ids % 2, (ids % 2) * (ids % 10 != 1), np.where(ids % 10 == 1, 500, 100)
    monitor.log_predictions("m", ids, predicted=flagged, amount=amounts)
    monitor.log_labels("m", ids, actual)
    (alarm,) = broken(monitor)
    assert (alarm.rule, alarm.value) == (
        "money",
        round(recall_score(actual, flagged, sample_weight=amounts), 3),
    )


def test_a_metric_with_no_interval_is_judged_by_how_it_varies():
    random, clock = np.random.default_rng(0), Clock()
    scores = random.uniform(0.05, 0.95, 800)
    actual = (random.random(800) < scores) * 1
    loss = log_loss(actual, scores)
    limits = {"far": loss - 0.1, "near": loss - 0.005}
    monitor = ruled(
        *({"name": key, "metric": "log_loss", "above": limits[key]} for key in limits), clock=clock
    )
    for ids in np.arange(800).reshape(16, -1):
        clock.now += HOUR
        monitor.log_predictions("m", ids, score=scores[ids])
        monitor.log_labels("m", ids, actual[ids])
    assert monitor.report("m").metrics["log_loss"].low is None
    assert [own.rule for own in broken(monitor)] == ["far"]


@pytest.mark.parametrize(
    ("rule", "outputs", "labels"),
    [
        ({"metric": "mae", "above": 1.5}, {"value": [10, 20] * 150}, [12, 17] * 150),
        ({"metric": "ndcg@1", "below": 0.7}, {"ranking": [["a", "b"]] * 300}, [["a"], ["b"]] * 150),
        ({"metric": "f1", "below": 0.7}, {"predicted": ["a", "b", "c"] * 100}, ["a", "c", "b"] * 100),
    ],
    ids=["regression", "ranking", "multiclass"],
)
def test_every_task_has_rules(rule, outputs, labels):
    monitor = ruled({"name": "r", **rule})
    monitor.log_predictions("m", range(300), **outputs)
    monitor.log_labels("m", range(300), labels)
    (alarm,) = broken(monitor)
    assert alarm.value == pytest.approx(monitor.report("m").metrics[rule["metric"]].value, abs=0.001)


@pytest.mark.parametrize("window", [{}, {"window": "2h"}])
def test_only_a_recovery_ends_it_and_receivers_hear_of_both(window, tmp_path):
    clock = Clock()
    with Hook().listen() as hook:
        config = {
            "models": {"m": {"alarms": {"rules": [CAUGHT | window], "min_drop": 1, "stall_after": "9d"}}}
        }
        config["notify"] = [{"url": hook.url}]
        with Monitor(config, tmp_path, clock) as monitor:
            serve(monitor, clock, 3, 0.5)
            (alarm,) = monitor.alarms()
            hook.wait_for(1)
        clock.now += 3 * DAY
        with Monitor(config, tmp_path, clock) as monitor:
            assert [own.id for own in monitor.alarms()] == [alarm.id]
            log_hour(monitor, clock.now, 1, count=4)
            assert [own.id for own in monitor.alarms()] == [alarm.id]
            serve(monitor, clock, 3, 0.8)
            assert monitor.alarms() == []
            assert hook.wait_for(2)[-1] == "resolved"
            assert [own.status for own in monitor.alarm_history()] == ["firing", "resolved"]
    assert "Rule 'caught'" in hook.received[0]["text"]


def test_a_breach_that_outlasts_versions_is_one_alarm():
    monitor, found = ruled(CAUGHT, clock=(clock := Clock())), []
    for version, recall in [("v1", 0.5), ("v2", 0.55), ("v3", 0.5), ("v4", 0.9)]:
        for _ in range(3):
            clock.now += DAY
            log_hour(monitor, clock.now, recall, version, count=400)
            alarms = broken(monitor)
            found += alarms
    assert len({own.id for own in found}) == 1 and alarms == []
    assert (found[0].version, found[-1].version, found[-1].first_version) == ("v1", None, "v1")


@pytest.mark.parametrize(("before", "version", "days"), [(0.5, None, 2), (0.9, "v2", 0)])
def test_a_breach_that_a_release_took_over_is_the_models(before, version, days):
    monitor = ruled(CAUGHT, clock=(clock := Clock()))
    for name, recall in [("v1", 0.9)] * 4 + [("v1", before)] * 2 + [("v2", 0.5)]:
        clock.now += DAY
        log_hour(monitor, clock.now, recall, name, count=400)
    (alarm,) = broken(monitor)
    assert (alarm.version, round((clock.now - alarm.since.timestamp()) / DAY)) == (version, days)


def test_a_canary_breaks_it_alone():
    monitor = ruled(CAUGHT)
    log_countries(monitor, {"DE": 0.9}, 4000, version="v1")
    log_countries(monitor, {"DE": 0.5}, 400, first=100, version="canary")
    assert [own.version for own in broken(monitor)] == ["canary"]


@pytest.mark.parametrize("rules", [[], [CAUGHT | {"below": 0.4}], [CAUGHT | {"by": "shop"}]])
def test_a_rule_that_is_removed_or_eased_ends_its_alarm(rules, tmp_path):
    with ruled(CAUGHT, data_dir=tmp_path) as monitor:
        log_countries(monitor, {"DE": 0.5})
        assert broken(monitor)
    with ruled(*rules, data_dir=tmp_path) as monitor:
        assert broken(monitor) == []


def test_each_rule_has_its_own_series():
    monitor = ruled(CAUGHT, {"name": "kept", "metric": "precision", "below": 0.7})
    log_countries(monitor, {"DE": 0.5})
    samples = scrape(monitor)
    assert [values_of(samples, "scorewatch_alarm", kind="rule", rule=own) for own in ("caught", "kept")] == [
        [1],
        [0],
    ]
    assert values_of(samples, "scorewatch_alarm_value", rule="caught") == [0.5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metric": "mae", "below": 3}, "a binary model does not have"),
        ({"by": "contry"}, "'contry'"),
        ({"by_amount": True}, "log `amount`"),
    ],
)
def test_a_rule_that_the_events_do_not_fit_is_warned_of(change, cause):
    monitor = ruled(CAUGHT | change)
    log_countries(monitor, {"DE": 0.5})
    assert broken(monitor) == []
    assert cause in {own["code"]: own["message"] for own in monitor.report("m").warnings}["idle_rules"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metric": "recal"}, "does not have: did you mean 'recall'?"),
        ({"metric": "mae"}, "a binary model does not have"),
        ({"metric": "cost"}, "has no costs"),
        ({"below": 70}, "runs from 0 to 1"),
        ({"below": None}, "either below or above"),
        ({"above": 0.9}, "either below or above"),
        ({"window": "soon"}, "window"),
        ({"window": "900d"}, "longer than the retention"),
        ({"by": "a", "ratio_by": "a"}, "two rules"),
        ({"ratio_by": "a", "metric": "mcc"}, "has no ratio"),
        ({"by_amount": True, "metric": "selection_rate"}, "cannot be weighted"),
        ({"bellow": 1}, "did you mean 'below'?"),
        ({"name": "other"}, "two rules are named 'other'"),
    ],
)
def test_a_rule_that_could_never_fire_is_refused(change, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        ruled(CAUGHT | {"name": "other"}, CAUGHT | change, task="binary")


def test_check_config_refuses_a_metric_that_does_not_exist(tmp_path):
    path = tmp_path / "scorewatch.toml"
    path.write_text('[[models.fraud.alarms.rules]]\nname = "x"\nmetric = "precison"\nbelow = 0.5\n')
    done = run_command("check-config", path)
    assert done.returncode == 1
    assert "models.fraud, rule 'x' names the metric 'precison', which does not exist" in done.stderr


def test_a_rule_breaks_when_time_alone_takes_a_good_batch_out_of_its_window():
    monitor = ruled(CAUGHT | {"window": "5d"}, clock=(clock := Clock()))
    log_countries(monitor, {"DE": 0.95}, count=5000)
    clock.now += 2 * DAY
    log_countries(monitor, {"DE": 0.3}, count=500, first=10)
    clock.now += 3 * DAY
    for has_left in (False, False, False, True):
        clock.now += 0.3 * HOUR
        assert len(broken(monitor)) == has_left
