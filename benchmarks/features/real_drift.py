"""Drift alarms on real streams: how many fire with nothing broken, and whether injected faults are found."""

import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.features.causes import SHARES, Hotel, faults
from scorewatch import Monitor
from tests.support.clock import DAY, HOUR, Clock
from tests.support.needs import data_file

KINDS = ("score_drift", "feature_drift", "feature_missing")
# The other public streams have no scores.
SCORED = ("returns", "hotel", "shelter_stay", "shelter_outcome")
SETTINGS = {"models": {"m": {"categorical": ["agent"]}}}
DAYS_BEFORE_A_FAULT, DAYS_LOOKED = 120, (2, 4, 7, 14)


def read(name):
    """In order of time. Bare dates are scattered over their day."""
    rows = pd.read_parquet(data_file(name))
    times = (rows["timestamp"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    if not (times % DAY).any():
        times = times + np.random.default_rng(0).uniform(0, DAY, len(times))
    return rows.assign(time=times).sort_values("time", ignore_index=True)


def log(monitor, rows, features=None, version=None):
    outputs = {name: rows[name] for name in ("score", "value") if name in rows}
    if classes := [name for name in rows if name.startswith("score_")]:
        outputs = {"scores": rows[classes].to_numpy(), "classes": classes}
    inputs = None if features is None else rows[features]
    monitor.log_predictions(
        "m", rows.index, timestamp=rows["time"], features=inputs, version=version, **outputs
    )


def alarms_on(rows, features=None, step=DAY, version_lasts=None):
    """Each drift alarm as it first fired, with a look after every step that had predictions."""
    clock, found = Clock(rows["time"].iloc[0]), {}
    with Monitor(SETTINGS, clock=clock) as monitor:
        for look, part in rows.groupby(rows["time"] // step):
            clock.now = (look + 1) * step
            log(monitor, part, features, version_lasts and f"v{look * step // version_lasts:.0f}")
            for alarm in monitor.alarms():
                if alarm.kind in KINDS:
                    found.setdefault(alarm.id, alarm)
    return list(found.values())


def scored_bookings(hotel):
    rows = read("hotel_bookings.parquet")
    return rows.assign(score=hotel.scores(rows[hotel.features.columns]))


def streams(hotel):
    """Each with the arguments of `alarms_on`."""
    for name in SCORED:
        yield name, read(f"late_labels/{name}.parquet"), {}
    returns, bookings = read("late_labels/returns.parquet"), scored_bookings(hotel)
    yield "returns, looked at hourly", returns, {"step": HOUR}
    yield "returns, a version a week", returns, {"version_lasts": 7 * DAY}
    yield "hotel_bookings", bookings, {"features": hotel.features.columns}


def injected(hotel):
    """For each fault that moves the mean booking's score by 0.02, the days to an alarm on its feature.

    Each begins on a random day of the real bookings. The alarm, or its worsening, must be dated to within
    three days of that. It is infinite for a fault that is missed.
    """
    rows, random, columns = scored_bookings(hotel), np.random.default_rng(0), hotel.features.columns
    cases = ((name, *own, share) for name in hotel.inputs for own in faults(rows[name]) for share in SHARES)
    for name, fault, broken, share in cases:
        start = rows["time"].iloc[0] // DAY * DAY + random.integers(DAYS_BEFORE_A_FAULT, 700) * DAY
        days = (rows["time"] - start) / DAY
        healthy = rows[days.between(0, max(DAYS_LOOKED))]
        is_hit = random.random(len(healthy)) < share
        after = healthy.assign(**{name: broken[healthy.index].where(is_hit, healthy[name])})
        after["score"] = hotel.scores(after[columns])
        if (after["score"] - healthy["score"]).abs().mean() < 0.02:
            continue
        clock, delay = Clock(start), np.inf
        with Monitor(SETTINGS, clock=clock) as monitor:
            log(monitor, rows[days.between(-DAYS_BEFORE_A_FAULT, 0)], columns)
            for first, last in itertools.pairwise((0, *DAYS_LOOKED)):
                clock.now = start + last * DAY
                log(monitor, after[days[after.index].between(first, last)], columns)
                fired = [alarm for alarm in monitor.alarms() if alarm.feature == name]
                starts = [time for alarm in fired for time in re.findall(r"since (\S+Z)", alarm.message)]
                if any(abs(pd.Timestamp(time).timestamp() - start) <= 3 * DAY for time in starts):
                    delay = last
                    break
        yield f"{name} {fault}", share, delay


def main():
    hotel = Hotel()
    for name, rows, arguments in streams(hotel):
        kinds = Counter(alarm.kind for alarm in alarms_on(rows, **arguments))
        years = np.ptp(rows["time"]) / (365 * DAY)
        print(f"{name}: {kinds.total() / years:.1f} alarms a year, {dict(kinds)}")
    found = pd.DataFrame(injected(hotel), columns=["fault", "share", "days"])
    for share, own in found.groupby("share"):
        within = ", ".join(f"{(own['days'] <= days).sum()} within {days} days" for days in DAYS_LOOKED)
        print(f"{len(own)} faults in {share:.0%} of bookings: {within}")
