"""Alarms on a history so large that its older scores are read as sketches."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.clock import DAY, Clock
from tests.support.monitors import monitor_with

A_DAY, SHOPS = 20_000, 10


def test_a_steady_history_is_quiet_and_a_fall_has_its_true_levels():
    random, clock = np.random.default_rng(0), Clock()
    monitor, aucs = monitor_with(clock), []

    def log_day(gap):
        ids, truth = np.arange(A_DAY) + A_DAY * len(aucs), random.random(A_DAY) < 0.3
        scores = 1 / (1 + np.exp(-random.normal(np.where(truth, gap, -1), 1.5)))
        clock.now += DAY
        monitor.log_predictions("m", ids, score=scores, segments={"shop": ids % SHOPS})
        monitor.log_labels("m", ids, truth)
        aucs.append(roc_auc_score(truth, scores))

    for _ in range(50):
        log_day(2)
    assert monitor.alarms("m") == []
    for _ in range(2):
        log_day(-1)
    alarms = {alarm.kind: alarm for alarm in monitor.alarms("m")}
    assert alarms["auc_drop"].reference == pytest.approx(np.mean(aucs[:50]), abs=0.003)
    assert alarms["auc_drop"].value == pytest.approx(np.mean(aucs[50:]), abs=0.003)
    assert "score_drift" in alarms
