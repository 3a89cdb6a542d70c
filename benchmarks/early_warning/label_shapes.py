"""Ways in which labels come, for every task, each with the truth that all its outcomes would give."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.metrics import average_precision_score, log_loss, r2_score, recall_score, roc_auc_score

from benchmarks.early_warning.streams import DAY, HOUR, MODEL, START
from scorewatch import Monitor


@dataclass
class Traffic:
    """Predictions in time order. A delay of infinity is a label that never comes."""

    times: np.ndarray
    outputs: dict
    labels: np.ndarray
    delays: np.ndarray
    # By metric, a function of a mask of the predictions.
    truths: dict[str, Callable]
    settings: dict = field(default_factory=dict)
    segments: dict = field(default_factory=dict)
    audits: np.ndarray | None = None
    # The labels' timestamps, if they are not when the labels are sent.
    stamps: np.ndarray | None = None
    # When each label is uploaded, if that is later than its timestamp.
    sent: np.ndarray | None = None


def _binary(rng, times, prevalence=0.1, recall=0.7):
    """Scores that are normal in log-odds. Returns traffic with labels in hours, the flags and the truth."""
    actual = rng.random(len(times)) < prevalence
    means = {0.7: 0.63, 0.76: 0.85, 0.81: 1.05}[recall], -2.0 if prevalence >= 0.1 else -3.0
    scores = 1 / (1 + np.exp(-rng.normal(np.where(actual, *means), 1.2)))
    flagged = scores >= 0.5
    truths = {
        "recall": lambda own: flagged[own & actual].mean(),
        "precision": lambda own: actual[own & flagged].mean(),
        "roc_auc": lambda own: roc_auc_score(actual[own], scores[own]),
        "average_precision": lambda own: average_precision_score(actual[own], scores[own]),
        "log_loss": lambda own: log_loss(actual[own], scores[own]),
    }
    delays = rng.exponential(3 * HOUR, len(times))
    return Traffic(times, {"score": scores}, actual.astype(int), delays, truths), flagged, actual


def _never(traffic, unlabelled):
    traffic.delays[unlabelled] = np.inf
    return traffic


def prompt_and_random(rng, times):
    return _never(_binary(rng, times)[0], rng.random(len(times)) < 0.6)


def late_misses(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    traffic.delays = np.where(actual & ~flagged, rng.uniform(10 * DAY, 30 * DAY, len(times)), traffic.delays)
    return traffic


def stamped_with_the_prediction(rng, times):
    return replace(late_misses(rng, times), stamps=times)


def misses_uploaded_late(rng, times):
    """They are known in hours, and stamped so, but sent ten days later."""
    traffic, flagged, actual = _binary(rng, times)
    stamps = times + traffic.delays
    return replace(traffic, stamps=stamps, delays=traffic.delays + 10 * DAY * (actual & ~flagged))


def only_positives(rng, times):
    traffic, flagged, actual = _binary(rng, times)
    traffic.delays = np.where(flagged, traffic.delays, rng.exponential(5 * DAY, len(times)))
    return _never(traffic, ~actual)


def review_queue(rng, times):
    traffic, flagged, _ = _binary(rng, times)
    return _never(traffic, ~flagged & (rng.random(len(times)) > 0.05))


def by_score(rng, times):
    traffic = _binary(rng, times)[0]
    return _never(traffic, rng.random(len(times)) > traffic.outputs["score"])


def by_segment(rng, times):
    """A hard country has a tenth of the labels of the others."""
    traffic, _, actual = _binary(rng, times)
    countries = rng.choice(["DE", "FR", "BR"], len(times))
    is_hard = (countries == "BR") & ~(traffic.outputs["score"] >= 0.5) & (rng.random(len(times)) < 0.1)
    actual |= is_hard
    traffic.labels, traffic.segments = actual.astype(int), {"country": countries}
    return _never(traffic, (countries == "BR") & (rng.random(len(times)) > 0.1))


def none_for_flagged(rng, times):
    traffic, flagged, _ = _binary(rng, times)
    return _never(traffic, flagged)


def blocked_unmarked(rng, times):
    """Chargebacks take weeks. Flagged payments are blocked, but for 2%."""
    traffic, flagged, actual = _binary(rng, times, 0.1, 0.81)
    traffic.delays, traffic.settings = rng.gamma(2, 5 * DAY, len(times)), {"missing_label": 0}
    traffic.outputs["censored"] = flagged & (rng.random(len(times)) > 0.02)
    return _never(traffic, ~actual | traffic.outputs.pop("censored"))


def fraud(rng, times):
    traffic, flagged, actual = _binary(rng, times, 0.1, 0.81)
    traffic.delays, traffic.settings = rng.gamma(2, 5 * DAY, len(times)), {"missing_label": 0}
    traffic.outputs["censored"] = flagged & (rng.random(len(times)) > 0.02)
    return _never(traffic, ~actual | traffic.outputs["censored"])


def moderation(rng, times):
    """The flagged are reviewed, and so is what users report. An audit looks at 5% of the rest."""
    traffic, flagged, actual = _binary(rng, times, 0.1, 0.76)
    is_reported = rng.random(len(times)) < np.where(actual, 0.4, 0.01)
    traffic.audits = ~flagged & ~is_reported & (rng.random(len(times)) < 0.05)
    traffic.delays += traffic.audits * DAY
    return _never(traffic, ~flagged & ~is_reported & ~traffic.audits)


def deliveries(rng, times):
    """The label is the days that a delivery took, and comes when it ends."""
    values = rng.lognormal(0.9, 0.3, len(times))
    labels = values * rng.lognormal(0.05, 0.4, len(times))
    errors = values - labels
    truths = {
        "mae": lambda own: np.abs(errors[own]).mean(),
        "rmse": lambda own: np.sqrt((errors[own] ** 2).mean()),
        "bias": lambda own: errors[own].mean(),
        "r2": lambda own: r2_score(labels[own], values[own]),
        "absolute_error_p90": lambda own: np.quantile(np.abs(errors[own]), 0.9),
    }
    return Traffic(times, {"value": values}, labels, labels * DAY, truths)


def _tickets(rng, times):
    actual = rng.choice(4, len(times), p=[0.4, 0.3, 0.2, 0.1])
    scores = np.exp(1.5 * (rng.normal(size=(len(times), 4)) + 1.9 * np.eye(4)[actual]))
    scores /= scores.sum(axis=1, keepdims=True)
    chosen = scores.argmax(axis=1)
    truths = {
        "accuracy": lambda own: (chosen == actual)[own].mean(),
        "recall": lambda own: recall_score(actual[own], chosen[own], average="macro"),
        "log_loss": lambda own: log_loss(actual[own], scores[own]),
        "roc_auc": lambda own: roc_auc_score(actual[own], scores[own], multi_class="ovr"),
    }
    traffic = Traffic(times, {"scores": scores}, actual, rng.exponential(DAY / 2, len(times)), truths)
    return traffic, chosen != actual


def misrouted_tickets(rng, times):
    traffic, is_wrong = _tickets(rng, times)
    traffic.delays[is_wrong] = rng.gamma(2, 3 * DAY, is_wrong.sum())
    return traffic


def unsure_tickets_reviewed(rng, times):
    traffic, _ = _tickets(rng, times)
    return _never(traffic, (traffic.outputs["scores"].max(axis=1) > 0.7) & (rng.random(len(times)) > 0.1))


def slow_searches(rng, times):
    """The lower the relevant item stands, the longer it takes to be found."""
    places = np.minimum(rng.geometric(0.4, len(times)), 8)
    truths = {
        "ndcg@5": lambda own: ((places <= 5) / np.log2(places + 1))[own].mean(),
        "mrr": lambda own: (1 / places[own]).mean(),
    }
    ranking = np.tile(np.arange(1, 9), (len(times), 1))
    return Traffic(times, {"ranking": ranking}, places[:, None], rng.exponential(places * DAY), truths)


SHAPES = {
    "Prompt, for a random 40%": prompt_and_random,
    "Misses after 10 to 30 days, the rest in hours": late_misses,
    "Only positives, and misses in days": only_positives,
    "All flagged cases, and 5% of the rest": review_queue,
    "By a chance equal to the score": by_score,
    "A tenth of a hard country's": by_segment,
    "None for the flagged": none_for_flagged,
    "Chargebacks, and 98% of the flagged blocked; `missing_label`": blocked_unmarked,
    "The same, with `censored`": fraud,
    "A queue fed by users' reports, with an `audit`": moderation,
    "When a delivery ends": deliveries,
    "Misrouted tickets close late": misrouted_tickets,
    "Unsure tickets, and 10% of the rest": unsure_tickets_reviewed,
    "Poor searches end late": slow_searches,
}


def traffic_of(shape, seed, days, a_day):
    rng = np.random.default_rng(seed)
    return shape(rng, START + np.sort(rng.random(days * a_day)) * days * DAY)


def log_predictions(monitor, traffic, rows):
    outputs = {name: column[rows] for name, column in traffic.outputs.items()}
    if "scores" in outputs:
        outputs["classes"] = list(range(outputs["scores"].shape[1]))
    segments = {name: column[rows] for name, column in traffic.segments.items()}
    monitor.log_predictions(MODEL, rows, timestamp=traffic.times[rows], segments=segments, **outputs)


def log_labels(monitor, traffic, rows, stamps):
    if len(rows):
        audits = {} if traffic.audits is None else {"audit": traffic.audits[rows]}
        labels = traffic.labels[rows] if traffic.labels.ndim == 1 else traffic.labels[rows].tolist()
        monitor.log_labels(MODEL, rows, labels, timestamp=stamps[rows], **audits)


def looks(traffic, days, window="7d", **settings):
    """On each of these days: the monitor, its report, and a mask of the predictions that the report is of."""
    now, known = START, traffic.times + traffic.delays
    stamps = known if traffic.stamps is None else traffic.stamps
    with Monitor({"models": {MODEL: traffic.settings | settings}}, clock=lambda: now) as monitor:
        for day in days:
            before, now = now, START + day * DAY
            log_predictions(
                monitor, traffic, np.flatnonzero((traffic.times >= before) & (traffic.times < now))
            )
            log_labels(monitor, traffic, np.flatnonzero((known >= before) & (known < now)), stamps)
            report = monitor.report(MODEL, window=window)
            yield monitor, report, (traffic.times >= report.start.timestamp()) & (traffic.times < now)


# History suffices from this day on.
FIRST_WEEKS, LATER = (3, 8, 14, 21, 28), (64, 71, 78, 85, 92, 99)


def run(name, seed, a_day=2000):
    """By metric, a row for each look: the day, the truth, the observed value, the answer and its interval."""
    traffic, found = traffic_of(SHAPES[name], seed, LATER[-1], a_day), {}
    for day, (_, report, window) in zip(
        FIRST_WEEKS + LATER, looks(traffic, FIRST_WEEKS + LATER), strict=True
    ):
        for key, truth in traffic.truths.items():
            own = report.metrics[key]
            row = day, truth(window), report.observed[key].value, own.value, own.low, own.high
            found.setdefault(key, []).append(row)
    return {key: np.array(rows, float) for key, rows in found.items()}


def figures(rows):
    """The errors and the width are once history suffices. The coverage is of every look with an interval."""
    _, truth, _, _, low, high = rows[~np.isnan(rows[:, 4])].T
    covers = np.mean((low <= truth) & (truth <= high)) if len(truth) else None
    later = rows[rows[:, 0] >= LATER[0]]
    _, truth, observed, value, low, high = later[~np.isnan(later[:, 3])].T
    if len(truth) == 0:
        return {"truth": later[:, 1].mean(), "defined": 0.0}
    return {
        "truth": truth.mean(),
        "defined": len(truth) / len(later),
        "error": np.abs(value - truth).mean(),
        "observed": np.abs(observed - truth).mean(),
        "covers": covers,
        "width": np.mean(high - low),
    }
