"""Format 2 counted too little of a model that is not binary to correct for its late labels.

The kept store was written by running this file with that release's package. Do not write it again.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np
import pytest

from scorewatch import Monitor

KEPT = Path(__file__).parent / "stores" / "late-labels-2.db.xz"
START, DAY, UPGRADE, DAYS, A_DAY = 1_736_121_600, 86_400, 40, 80, 80
MODELS = {"deliveries": "mae", "tickets": "accuracy", "prompt": "accuracy"}
# That release discarded later labels.
CONFIG = {"models": {model: {"horizon": "30d"} for model in MODELS}}


def traffic(model):
    """Times, outputs, labels, their times, and what each prediction adds to the model's metric."""
    random, count = np.random.RandomState(0), DAYS * A_DAY
    times = START + np.arange(count) * DAY // A_DAY
    if model == "deliveries":
        values = random.randint(2, 6, count)
        labels = np.ceil(values * random.lognormal(0, 0.5, count))
        return times, {"value": values}, labels, times + labels * DAY, np.abs(values - labels)
    chosen, is_wrong = random.randint(0, 3, count), random.random_sample(count) < 0.25
    names, delays = np.array(["billing", "login", "refund"]), random.exponential(DAY / 4, count)
    if model == "tickets":
        delays += is_wrong * random.uniform(3 * DAY, 12 * DAY, count)
    else:
        delays[random.random_sample(count) < 0.5] = np.inf
    return times, {"predicted": names[chosen]}, names[(chosen + is_wrong) % 3], times + delays, ~is_wrong


def opened(folder, first_day, day):
    """On a day, with what has happened since the first."""
    start, now = START + first_day * DAY, START + day * DAY
    monitor = Monitor(CONFIG, folder, clock=lambda: now)
    for model in MODELS if day > first_day else ():
        times, outputs, labels, known, _ = traffic(model)
        new = np.flatnonzero((times >= start) & (times < now))
        monitor.log_predictions(model, new, timestamp=times[new], **{k: v[new] for k, v in outputs.items()})
        new = np.flatnonzero((known >= start) & (known < now))
        monitor.log_labels(model, new, labels[new], timestamp=known[new])
    return monitor


def look(monitor, model, first_day, day):
    """The report of those days, its metric, and the truth."""
    report = monitor.report(model, start=START + first_day * DAY, end=START + day * DAY)
    return report, report.metrics[MODELS[model]], traffic(model)[4][first_day * A_DAY : day * A_DAY].mean()


def test_old_counts_give_the_right_number_or_none(tmp_path):
    (tmp_path / "scorewatch.db").write_bytes(lzma.decompress(KEPT.read_bytes()))
    late = "deliveries", "tickets"
    for before, day in ((UPGRADE, UPGRADE), (UPGRADE, UPGRADE + 1)):
        with opened(tmp_path, before, day) as monitor:
            for model in late:
                report, metric, truth = look(monitor, model, day - 7, day)
                assert abs(report.observed[MODELS[model]].value - truth) > 0.1
                assert metric.value is None
                assert "earlier release" in report.notes[0]
                _, metric, truth = look(monitor, model, 0, 10)
                assert metric.value == pytest.approx(truth)
            report, metric, truth = look(monitor, "prompt", day - 7, day)
            assert report.metrics == report.observed
            assert metric.low < truth < metric.high

    with opened(tmp_path, UPGRADE + 1, UPGRADE + 5) as monitor:
        for model in late:
            _, metric, truth = look(monitor, model, UPGRADE, UPGRADE + 5)
            assert metric.value is None or metric.low <= truth <= metric.high

    with opened(tmp_path, UPGRADE + 5, DAYS) as monitor:
        for model in late:
            _, metric, truth = look(monitor, model, UPGRADE - 7, UPGRADE)
            assert metric.value == pytest.approx(truth)
            report, metric, truth = look(monitor, model, DAYS - 7, DAYS)
            assert metric.low <= truth <= metric.high
            assert abs(metric.value - truth) < abs(report.observed[MODELS[model]].value - truth) / 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        opened(folder, 0, UPGRADE).close()
        KEPT.write_bytes(lzma.compress(Path(folder, "scorewatch.db").read_bytes()))
