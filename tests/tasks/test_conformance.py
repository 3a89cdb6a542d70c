"""What every task must do. A new one needs only its traffic here."""

import inspect
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from scorewatch.analysis.alarms.kinds import GENERAL_KINDS
from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Query, scope_of
from scorewatch.page.address import Address
from scorewatch.page.fleet import fleet_page
from scorewatch.page.live import model_page
from scorewatch.tasks.registry import TASKS, make_task, task_of
from scorewatch.tasks.specs import spec_of, title_of
from tests.support.clock import NEW_YEAR, Clock
from tests.support.monitors import monitor_with, scrape, values
from tests.support.servers import values_of
from tests.support.services import service_with
from tests.tasks.toy import Days

COUNT = 4_000


def binary(rng, is_right):
    labels = rng.integers(0, 2, len(is_right))
    return {"score": ((labels == is_right) + rng.random(len(labels))) / 2}, labels


def multiclass(rng, is_right):
    labels = rng.integers(0, 3, len(is_right))
    scores = rng.random((len(labels), 3)) / 4 + np.eye(3)[(labels + ~is_right) % 3] / 2
    return {"scores": scores, "classes": ["0", "1", "2"]}, labels


def multilabel(rng, is_right):
    true = rng.random((len(is_right), 3)) < 0.4
    is_wrong = np.eye(3, dtype=bool)[rng.integers(0, 3, len(true))] & ~is_right[:, None]
    outputs = {"tags": ((true != is_wrong) + rng.random(true.shape)) / 2, "classes": ["0", "1", "2"]}
    return outputs, np.fromiter((np.flatnonzero(own).tolist() for own in true), object)


def ranking(rng, is_right):
    return {"ranking": [[1, 2, 3]] * len(is_right)}, [[1 if right else 9] for right in is_right]


def regression(rng, is_right):
    labels = rng.lognormal(12, 0.5, len(is_right))
    return {"value": labels + rng.normal(0, np.where(is_right, 10_000, 40_000))}, labels


def days(rng, is_right):
    labels = rng.integers(100, 200, len(is_right))
    return {"predicted": labels + rng.poisson(np.where(is_right, 10, 40))}, labels


TRAFFIC = {own.__name__: own for own in (binary, multiclass, multilabel, ranking, regression, days)}


@pytest.fixture(params=[*TASKS, Days.name])
def task(request, monkeypatch):
    monkeypatch.setitem(TASKS, Days.name, Days)
    return TASKS[request.param]


def log(monitor, task, right_share, start, labelled=True):
    """An hour of traffic."""
    rng = np.random.default_rng(int(start))
    outputs, labels = TRAFFIC[task.name](rng, rng.random(COUNT) < right_share)
    ids, times = [f"{start}-{n}" for n in range(COUNT)], start + np.linspace(0, 3590, COUNT)
    segments = {"country": rng.choice(["DE", "FR"], COUNT)}
    monitor.log_predictions("m", ids, **outputs, timestamp=times, segments=segments)
    if labelled:
        monitor.log_labels("m", ids, labels, timestamp=times + 1)
    return ids, labels


def settings_of(task):
    return {"task": task.name, "costs": {"fn": 9, "fp": 1} if spec_of(task.metrics, "cost") else None}


@pytest.fixture
def monitor(task, tmp_path):
    with closing(monitor_with(Clock(NEW_YEAR), data_dir=tmp_path, **settings_of(task))) as monitor:
        log(monitor, task, 0.9, NEW_YEAR - 7200)
        yield monitor


@pytest.mark.parametrize("name", TASKS)
def test_a_task_imports_no_other(name):
    files = Path(inspect.getfile(TASKS[name])).parent.glob("*.py")
    imported = re.findall(
        r"scorewatch\.tasks(?:\.| import )(\w+)", "".join(own.read_text("utf-8") for own in files)
    )
    assert imported and TASKS.keys() & imported <= {name}


def test_each_metric_has_a_spec_and_lies_in_its_range(task, monitor):
    metrics = monitor.report("m").metrics
    assert {key.partition("@")[0] for key in metrics} == {spec.name for spec in task.metrics}
    for key, metric in metrics.items():
        spec = spec_of(task.metrics, key)
        assert spec.low <= metric.value <= spec.high, key
        assert ("@" in key) == spec.by_cutoff


def test_a_worse_model_moves_the_watched_metrics_the_way_their_specs_say(task, monitor):
    log(monitor, task, 0.5, NEW_YEAR - 3600)
    good, bad = (monitor.report("m", start=NEW_YEAR - age, window="1h").metrics for age in (7200, 3600))
    for measure in make_task(task.name, ModelSettings()).measures():
        fell = bad[measure.metric].value < good[measure.metric].value
        assert fell == spec_of(task.metrics, measure.metric).higher_is_better


def test_with_no_label_nothing_is_defined(task):
    monitor = monitor_with(task=task.name)
    log(monitor, task, 0.9, NEW_YEAR - 3600, labelled=False)
    assert {metric.value for metric in monitor.report("m").metrics.values()} == {None}


def test_slow_labels_are_corrected_for(task, tmp_path):
    """Mistakes are labelled in three hours, and the rest in minutes."""
    rng, count, hours = np.random.default_rng(0), 24_000, 48
    is_right, times = rng.random(count) < 0.7, NEW_YEAR - 3600 * hours * rng.random(count)
    outputs, labels = TRAFFIC[task.name](rng, is_right)
    known, clock = times + rng.exponential(np.where(is_right, 300, 3 * 3600)), Clock(NEW_YEAR)
    with closing(monitor_with(clock, **settings_of(task))) as monitor:

        def report_with(chosen):
            ids = np.flatnonzero(chosen)
            monitor.log_labels("m", ids, np.array(labels)[ids].tolist(), timestamp=known[ids])
            return monitor.report("m", start=NEW_YEAR - 4 * 3600, end=NEW_YEAR)

        monitor.log_predictions("m", range(count), **outputs, timestamp=times)
        early = report_with(known < NEW_YEAR)
        clock.now = known.max()
        final = report_with(known >= NEW_YEAR)
    assert final.metrics == final.observed
    for measure in make_task(task.name, ModelSettings()).measures():
        truth, answer = final.metrics[measure.metric].value, early.metrics[measure.metric]
        assert answer.low <= truth <= answer.high
        assert abs(answer.value - truth) < abs(early.observed[measure.metric].value - truth) / 3


def test_a_correction_and_a_restart_leave_no_trace(task, monitor, tmp_path):
    before = monitor.report("m").metrics
    ids, labels = log(monitor, task, 0.9, NEW_YEAR - 7200)
    monitor.log_labels("m", ids, TRAFFIC[task.name](np.random.default_rng(1), np.zeros(COUNT, bool))[1])
    assert monitor.report("m").metrics != before
    monitor.log_labels("m", ids, labels)
    monitor.close()
    with monitor_with(Clock(NEW_YEAR), data_dir=tmp_path, **settings_of(task)) as again:
        assert again.report("m").metrics == before


def test_a_fall_alarms_with_the_metrics_own_values(task, monitor):
    assert monitor.alarms() == []
    log(monitor, task, 0.5, NEW_YEAR - 3600)
    measures = make_task(task.name, ModelSettings()).measures()
    measure = measures[0]
    (alarm,) = (alarm for alarm in monitor.alarms() if alarm.kind == measure.kind)
    good, bad = (monitor.report("m", start=NEW_YEAR - age, window="1h").metrics for age in (7200, 3600))
    assert alarm.reference == pytest.approx(good[measure.metric].value, rel=0.05)
    assert alarm.value == pytest.approx(bad[measure.metric].value, rel=0.05)
    assert {own.kind for own in monitor.alarms()} <= {*(own.kind for own in measures), *GENERAL_KINDS}
    assert values_of(scrape(monitor), "scorewatch_alarm", model="m", kind=measure.kind) == [1]
    assert alarm in monitor.accept_alarms("m")
    assert monitor.alarms() == []


def test_a_scrape_has_every_metric(task, monitor):
    samples = scrape(monitor)
    for key, metric in monitor.report("m", window="24h").metrics.items():
        name, _, k = key.partition("@")
        labels = {"window": "24h", "basis": "observed"} | ({"k": k} if k else {})
        assert values_of(samples, f"scorewatch_{name}", **labels) == [metric.value]
        by_segment = values_of(samples, f"scorewatch_segment_{name}", **labels)
        assert len(by_segment) == 2 * spec_of(task.metrics, key).by_segment


def test_the_pages_draw(task):
    service = service_with(**settings_of(task))
    log(service, task, 0.9, NEW_YEAR - 7200)
    log(service, task, 0.5, NEW_YEAR - 3600)
    status = service.evaluator.evaluate("m")
    service.evaluator.find_change_points(status.snapshot)
    own = task_of(status.snapshot)
    page = model_page(status, Address("m"))
    assert all(title_of(task.metrics, key) in page for key in own.headline_metrics)
    assert own.measures()[0].title in fleet_page([status], 1, has_token=False)
    # The page ranks segments by a brief evaluation whenever that has the chosen metric.
    totals = scope_of(status.snapshot, Query()).totals
    brief, full = (values(own.evaluate(totals, brief=is_brief).metrics) for is_brief in (True, False))
    assert brief.items() <= full.items()
