"""Public streams with real label delays, and a simulated one that wanders, judged by what turned out true."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from benchmarks.early_warning.streams import DAY, START, WEEK, Delays, Replay, Stream, exponential, simulate

# An alarm is true if the eventual recall since its start is this far, and this many standard errors, under
# that of the baseline span before.
TRUE_FALL, TRUE_ERRORS = 0.02, 2.0
_FEWEST_CASES = 20
WANDERING_DAYS, COLLAPSE_DAY = 2000, 1850


@dataclass(frozen=True)
class Setup:
    """Lengths are in days. The files have dates, which are scattered over `scatter` days to make times."""

    file: str
    horizon: int
    positives_only: bool = True
    window: int = 7
    scatter: int = 1
    days_a_look: int = 2

    @property
    def span(self):
        return max(8 * self.window, 2 * self.horizon) * DAY

    @property
    def settings(self):
        settings = {"horizon": f"{self.horizon}d", "windows": [f"{self.window}d"]}
        return settings | ({"missing_label": 0} if self.positives_only else {})


STREAMS = {
    "hotel": Setup("hotel", 61, positives_only=False),
    "covid_ages": Setup("covid_ages", 41),
    "covid_steady": Setup("covid_steady", 41),
    "covid_steady, bare dates": Setup("covid_steady", 41, scatter=0),
    "dengue_steady": Setup("dengue_steady", 70, window=28, scatter=7, days_a_look=7),
}
WANDERING = Setup("", 30, positives_only=False, window=28, days_a_look=7)


def read_stream(folder, setup, first_day=0, last_day=np.inf):
    rows = pd.read_parquet(folder / "late_labels" / f"{setup.file}.parquet")
    dates, label_dates = (
        ((pd.to_datetime(rows[name]) - pd.Timestamp(0)) / pd.Timedelta(seconds=1)).to_numpy()
        for name in ("timestamp", "label_timestamp")
    )
    offsets, label_offsets = np.random.default_rng(0).uniform(0, setup.scatter * DAY, (2, len(rows)))
    # A label of the same date still comes after its prediction.
    rest_of_date = label_offsets * (1 - offsets / max(setup.scatter * DAY, 1))
    times = dates + offsets
    label_times = np.where(label_dates == dates, times + rest_of_date, label_dates + label_offsets)
    actual, decisions = rows["label"].to_numpy() == 1, rows["predicted"].to_numpy() == 1
    is_sent = (label_times - times < setup.horizon * DAY) & (actual | (not setup.positives_only))
    scores = rows["score"].to_numpy() if "score" in rows else None
    days = (dates - dates.min()) / DAY
    kept = np.flatnonzero((days >= first_day) & (days < last_day))
    kept = kept[times[kept].argsort(kind="stable")]
    return Stream(
        times[kept],
        None if scores is None else scores[kept],
        (actual & is_sent)[kept],
        np.where(is_sent, label_times, np.inf)[kept],
        decisions=decisions[kept],
    )


def wandering_stream(seed, days=WANDERING_DAYS):
    """Recall drifts about 0.45 by the week and jumps by the day. 150 days from the end it collapses."""
    rng = np.random.default_rng(seed)
    weeks = [0.0]
    for shock in rng.normal(0, 0.2, days // 7):
        weeks.append(0.9 * weeks[-1] + shock)
    log_odds = np.repeat(weeks, 7)[:days] + rng.normal(-0.2, 0.5, days)
    log_odds[days - (WANDERING_DAYS - COLLAPSE_DAY) :] -= 3
    day = np.repeat(np.arange(days), rng.poisson(rng.gamma(2, 30, days)))
    times = np.sort(START + (day + rng.random(len(day))) * DAY)
    recall, delays = 1 / (1 + np.exp(-log_odds[day])), Delays(*[exponential(2 * DAY)] * 4)
    stream = simulate(rng, times, rng.random(len(day)) < 0.5, recall, 0.2, delays)
    return replace(stream, scores=None, decisions=stream.flagged)


@dataclass(frozen=True)
class Page:
    """A `recall_drop` as it first fired, beside the eventual recall before and since its start."""

    time: float
    alarm: object
    before: float
    since: float
    is_true: bool


@dataclass
class Result:
    errors: dict = field(default_factory=dict)
    covered: list = field(default_factory=list)
    pages: list = field(default_factory=list)
    # When an alarm fired, or a further fall was announced.
    announcements: list = field(default_factory=list)

    def error(self, method):
        return float(np.mean(self.errors[method]))


def _page(stream, setup, alarm, now):
    start = alarm.since.timestamp()
    before, since = (
        stream.flagged[stream.between(*period) & stream.actual]
        for period in ((start - setup.span, start), (start, now))
    )
    pooled = np.concatenate([before, since]).mean()
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(before) + 1 / len(since)))
    is_true = before.mean() - since.mean() > max(TRUE_FALL, TRUE_ERRORS * error)
    return Page(now, alarm, float(before.mean()), float(since.mean()), bool(is_true))


def look_times(stream, setup):
    """Just before midnight, so that a date's events are all in or all still to come."""
    step = setup.days_a_look * DAY
    return np.arange(stream.times[0] // DAY * DAY + step, stream.times[-1] + DAY, step) - 1e-3


def run(stream, setup, with_reports=True, replay=None, with_alarms=True):
    result, escalations = Result(), None
    replay = replay or Replay(stream, setup.settings)
    for now in look_times(stream, setup):
        replay.advance(now)
        alarm = next(iter(replay.alarms("recall_drop")), None) if with_alarms else None
        if alarm and escalations is None:
            result.pages.append(_page(stream, setup, alarm, now))
        if alarm and alarm.escalations != escalations:
            result.announcements.append(now)
        escalations = alarm and alarm.escalations
        if with_reports and now - stream.times[0] >= (setup.horizon + setup.window) * DAY:
            _score(result, stream, replay.report(window=f"{setup.window}d"), now)
    return result


def _score(result, stream, report, now):
    start, corrected = report.start.timestamp(), report.corrected["recall"]
    window, arrived = stream.between(start, now), stream.label_times <= now
    if min((window & stream.actual).sum(), (window & stream.flagged).sum()) < _FEWEST_CASES:
        return
    truth = stream.recall(window)
    readings = {
        "corrected": corrected.value,
        "labels so far": stream.recall(window & arrived),
        "labels by arrival": stream.recall(arrived & (stream.label_times >= start)),
    }
    if None not in readings.values():
        result.covered.append(corrected.low <= truth <= corrected.high)
        for method, value in readings.items():
            result.errors.setdefault(method, []).append(abs(value - truth))


def run_public(folder, name):
    return run(read_stream(folder, STREAMS[name]), STREAMS[name], with_alarms=False)


def run_wandering(seed, days=WANDERING_DAYS):
    """The result, and the days from the collapse to its announcement."""
    result = run(wandering_stream(seed, days), WANDERING, with_reports=False)
    collapse = START + (days - (WANDERING_DAYS - COLLAPSE_DAY)) * DAY
    return result, min(
        (time - collapse for time in result.announcements if time > collapse), default=52 * WEEK
    ) / DAY
