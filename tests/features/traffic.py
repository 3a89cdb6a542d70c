"""A model whose score depends on `income` and `channel`, and not on `browser` or `noise`."""

import numpy as np

from tests.support.clock import DAY, HOUR


class Traffic:
    def __init__(self, monitor, clock, seed=0, a_day=1200):
        self.monitor, self.clock, self.a_day = monitor, clock, a_day
        self.random = np.random.default_rng(seed)
        self.logged = 0

    def features(self, count):
        random = self.random
        return {
            "income": random.lognormal(10, 0.5, count),
            "channel": random.choice(["web", "dealer", "phone"], count, p=[0.6, 0.3, 0.1]).astype(object),
            "browser": random.choice(["a", "b", "c"], count).astype(object),
            "noise": random.normal(size=count),
        }

    @staticmethod
    def scores(features):
        income = np.nan_to_num(features["income"], nan=np.exp(11))
        logits = -3 * (np.log(income) - 10) + 1.5 * (features["channel"] == "dealer") - 0.5
        return 1 / (1 + np.exp(-logits))

    def run(self, days, fault=None, version=None, labels=True):
        """`fault` changes the features that the model sees, and not the truth."""
        step = DAY if days >= 1 else HOUR
        for _ in range(round(days * DAY / step)):
            count = self.a_day * step // DAY
            features, ids = self.features(count), np.arange(count) + self.logged
            truth = self.random.random(count) < self.scores(features)
            if fault:
                fault(features)
            times = self.clock.now + np.sort(self.random.uniform(0, step, count))
            self.clock.now += step
            self.logged += count
            self.monitor.log_predictions(
                "m", ids, score=self.scores(features), features=features, timestamp=times, version=version
            )
            if labels:
                self.monitor.log_labels("m", ids, truth, timestamp=times)


def stuck_income(features):
    features["income"][:] = 60_000


def harmless_drift(features):
    features["noise"] += 50
    features["browser"][:] = "new"


def stuck_beside_harmless(features):
    features["income"][::2] = 60_000
    harmless_drift(features)
