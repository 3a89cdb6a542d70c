"""Alarms on features where nothing broke: a simulated year with rhythms."""

import numpy as np

from scorewatch import Monitor
from tests.support.clock import DAY, HOUR, Clock


def raised(monitor, found):
    for alarm in monitor.alarms():
        if alarm.feature:
            found.setdefault((alarm.kind, alarm.feature, alarm.since), alarm)


def steady_year(features=100, days=365, a_day=2_000, step=29 * HOUR, seed=0):
    """Each feature moves by up to 1.5 standard deviations at weekends, and by up to 0.5 through the day.

    A fifth are categories, a fifth have more gaps at weekends, and all of them count towards the score.
    The alarms are looked at every `step`, which falls on every hour of the week in turn.
    """
    random, clock, found = np.random.default_rng(seed), Clock(), {}
    monitor, count = Monitor(clock=clock), a_day * step // DAY
    weekly, daily, weights = (
        random.uniform(-size, size, features) for size in (1.5, 0.5, 2 / np.sqrt(features))
    )
    for look in range(days * DAY // step + 1):
        times = clock.now - 4 * HOUR + np.sort(random.uniform(0, step, count))
        clock.now += step
        is_weekend = ((times // DAY + 3) % 7 >= 5)[:, None]
        values = random.normal(size=(count, features)) + is_weekend * weekly
        values += np.sin(times * 2 * np.pi / DAY)[:, None] * daily
        scores = 1 / (1 + np.exp(-values @ weights))
        gaps = random.random(values.shape) < 0.02 + 0.15 * is_weekend
        columns = {f"f{place}": own for place, own in enumerate(values.T)}
        for place in range(0, features, 5):
            columns[f"f{place}"] = np.array(list("abcde"))[np.digitize(values[:, place], [-1, 0, 1, 2])]
            columns[f"f{place + 1}"] = np.where(gaps[:, place + 1], np.nan, values[:, place + 1])
        monitor.log_predictions(
            "m", np.arange(count) + look * count, score=scores, features=columns, timestamp=times
        )
        raised(monitor, found)
    return list(found.values())


def main():
    alarms = steady_year()
    print(f"100 steady features for a year: {len(alarms)} alarms")
    for alarm in alarms:
        print(f"  {alarm.message}")
