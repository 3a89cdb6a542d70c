"""`amount_recall_drop`, on a model that catches 81% of frauds. Labels come within hours, unless said."""

import numpy as np
from scipy.special import ndtri

from benchmarks.early_warning.streams import DAY, HOUR, START, daily_traffic
from scorewatch import Monitor

KIND, RECALL = "amount_recall_drop", 0.81
# With this spread, the largest 3.7% of frauds hold 28% of the money. If they all get through, recall falls to
# 0.78, and recall by amount to 0.58.
SIGMA, LARGE = 1.22, ndtri(1 - 0.037)


class Frauds:
    """So many a day, with two honest payments for each. `size` is the log amount in standard deviations."""

    def __init__(self, seed, days, a_day, sigma=SIGMA):
        self.rng = rng = np.random.default_rng(seed)
        self.times, self.is_fraud = daily_traffic(rng, np.full(days, a_day), np.full(days, 2 * a_day))
        self.size = rng.normal(size=len(self.times))
        self.amounts = np.exp(4 + sigma * self.size).round(2)
        self.flagged = rng.random(len(self.times)) < np.where(self.is_fraud, RECALL, 0.05)
        self.label_times = self.times + rng.exponential(2 * HOUR, len(self.times))
        self.censored = np.zeros(len(self.times), bool)
        self.days, self.settings, self.segments = days, {}, {}

    def looks(self, first_day, step=1):
        """From that day on, each day's number and alarms."""
        now, before = START, 0
        with Monitor({"defaults": self.settings}, clock=lambda: now) as monitor:
            for day in range(first_day, self.days + 1, step):
                now = START + day * DAY
                new, come = (
                    np.flatnonzero((own > before) & (own <= now)) for own in (self.times, self.label_times)
                )
                columns = {"predicted": self.flagged, "amount": self.amounts, "timestamp": self.times}
                columns["censored"] = self.censored
                segments = {name: own[new] for name, own in self.segments.items()}
                monitor.log_predictions(
                    "m", new, segments=segments, **{name: own[new] for name, own in columns.items()}
                )
                monitor.log_labels("m", come, self.is_fraud[come], timestamp=self.label_times[come])
                before = now
                yield day, {alarm.kind: alarm for alarm in monitor.alarms()}


def incident(seed, a_day):
    """The days until the alarm, up to 28, and the alarms then."""
    frauds = Frauds(seed, 88, a_day)
    frauds.flagged &= ~(frauds.is_fraud & (frauds.size > LARGE) & (frauds.times > START + 60 * DAY))
    return next(((day - 60, alarms) for day, alarms in frauds.looks(61) if KIND in alarms), (np.inf, {}))


def incidents(runs=20):
    for a_day in (50, 100, 200):
        days, alarms = zip(*(incident(seed, a_day) for seed in range(runs)), strict=True)
        print(
            f"{a_day} frauds a day: found in a median of {np.median(days):.0f} days, "
            f"the latest in {max(days)}; "
            f"{np.sum(np.less_equal(days, 14))} of {runs} within two weeks; "
            f"recall_drop had fired in {sum('recall_drop' in own for own in alarms)}"
        )


def steady_year(seed):
    """The days with an amount alarm. The kinds of traffic take turns."""
    frauds = Frauds(seed, 365, (20, 100, 300, 100, 300)[seed % 5], sigma=(SIGMA, 2.0)[seed % 2])
    rng, is_fraud, size = frauds.rng, frauds.is_fraud, frauds.size
    if seed % 5 == 1:  # Large frauds were always harder to catch.
        frauds.flagged &= ~(is_fraud & (size > 1) & (rng.random(len(size)) < 0.4))
    if seed % 5 == 2:  # Each month, one missed fraud is as large as a year's.
        frauds.amounts[rng.choice(np.flatnonzero(is_fraud & ~frauds.flagged), 12)] = frauds.amounts.sum()
    if seed % 5 == 3:
        frauds.segments = {"country": rng.integers(0, 10, len(size))}
    if seed % 5 == 4:  # Misses come back as chargebacks, large ones sooner. Honest payments get no label.
        frauds.settings = {"missing_label": 0, "horizon": "60d"}
        frauds.label_times += ~frauds.flagged * rng.gamma(2, 5 * DAY, len(size)) * np.exp(-size / 2)
        if seed % 10 == 9:  # Flagged payments are blocked, but for a tenth.
            frauds.censored = frauds.flagged & (rng.random(len(size)) > 0.1)
        frauds.label_times[~is_fraud | frauds.censored] = np.inf
    return [day for day, alarms in frauds.looks(2, step=8) if KIND in alarms]


def steady_years(years=20):
    fired = {seed: days for seed in range(years) if (days := steady_year(seed))}
    print(f"{years} steady years, looked at every eighth day: an amount alarm in {len(fired)}", fired or "")
