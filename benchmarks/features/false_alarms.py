"""Alarms on features where nothing broke: a simulated year with rhythms, and two real years of bookings."""

import numpy as np
import pandas as pd

from benchmarks.features.causes import Hotel
from scorewatch import Monitor
from tests.support.clock import DAY, HOUR, Clock
from tests.support.needs import data_file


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


def real_bookings():
    hotel, found = Hotel(), {}
    bookings = pd.read_parquet(data_file("hotel_bookings.parquet"))
    days = bookings["timestamp"].astype("datetime64[s]").astype("int64")
    features, clock = bookings[hotel.features.columns], Clock(int(days.min()))
    scores, monitor = (
        hotel.scores(features),
        Monitor({"models": {"m": {"categorical": ["agent"]}}}, clock=clock),
    )
    for day, rows in bookings.groupby(days).indices.items():
        clock.now = day + DAY
        monitor.log_predictions(
            "m", rows, score=scores[rows], features=features.iloc[rows], timestamp=day + 12 * HOUR
        )
        raised(monitor, found)
    return list(found.values())


def main():
    for title, run in (
        ("100 steady features for a year", steady_year),
        ("Two years of real bookings", real_bookings),
    ):
        alarms = run()
        print(f"{title}: {len(alarms)} alarms")
        for alarm in alarms:
            print(f"  {alarm.message}")
