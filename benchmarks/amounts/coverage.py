"""How often a 95% interval by amount holds the true value."""

from functools import partial

import numpy as np
from scipy.special import expit

from scorewatch import Monitor

DAY, NOW = 86_400, 1_800_000_000
SIGMA = 1.5
COSTS = {"fn": {"per_amount": 1}, "fp": {"fixed": 4, "per_amount": 0.02}}


def draw(rng, task, count, tie):
    """Outputs, labels and amounts; and by metric, the (values, weights) of which it is the mean.

    With a `tie`, the model is worse on large amounts.
    """
    size = rng.normal(size=count)
    amounts = np.exp(4 + SIGMA * size)
    if task == "regression":
        labels = rng.normal(100, 10, count)
        errors = rng.normal(0.3, 1, count) * np.exp(tie * size / 2)
        means = {"mae": abs(errors), "mse": errors**2, "bias": errors, "mape": abs(errors) / labels}
        return (
            {"value": labels + errors},
            labels,
            amounts,
            {key: (own, amounts) for key, own in means.items()},
        )
    margin = rng.normal(1.05 - 0.5 * tie * size, 1.2)
    if task == "binary":
        labels = rng.random(count) < 0.2
        scores, amounts = expit(np.where(labels, margin, rng.normal(-2, 1.2, count))), amounts * (1 + labels)
        flagged = scores >= 0.5
        costs = np.where(labels, ~flagged * amounts, flagged * (4 + 0.02 * amounts))
        means = {"recall": (flagged, amounts * labels), "precision": (labels, amounts * flagged)}
        means |= {"accuracy": (flagged == labels, amounts), "cost": (costs, None)}
        order = np.argsort(scores)
        beaten = np.empty(count)
        beaten[order] = (amounts * ~labels)[order].cumsum() / amounts[~labels].sum()
        return {"score": scores}, labels, amounts, means | {"roc_auc": (beaten, amounts * labels)}
    labels = rng.integers(2, 7, count)
    chosen = np.where(margin > 0, labels, labels + 1)
    if task == "multiclass":
        return {"predicted": chosen}, labels, amounts, {"accuracy": (margin > 0, amounts)}
    rankings = np.stack([chosen, 2 * labels + 1 - chosen], axis=1)
    gains = np.where(margin > 0, 1, 1 / np.log2(3))
    return {"ranking": rankings}, labels[:, None], amounts, {"ndcg@5": (gains, amounts)}


def covered(task, count, tie, runs):
    """By metric, the share of runs whose interval holds the value over two million cases."""
    rng = np.random.default_rng(0)
    truth = {
        key: np.average(own, weights=by) for key, (own, by) in draw(rng, task, 2_000_000, tie)[3].items()
    }
    outputs, labels, amounts, _ = draw(rng, task, count * runs, tie)
    ids, settings = np.arange(count * runs), {"task": task} | ({"costs": COSTS} if task == "binary" else {})
    with Monitor({"defaults": settings}, clock=lambda: NOW) as monitor:
        monitor.log_predictions("m", ids, amount=amounts, segments={"run": ids % runs}, **outputs)
        monitor.log_labels("m", ids, labels)
        found = [own.metrics | own.by_amount for own in monitor.report("m", by="run").groups.values()]
    return {key: np.mean([holds(own[key], value) for own in found]) for key, value in truth.items()}


def holds(metric, value):
    return metric.low is not None and metric.low <= value <= metric.high


def with_all_labels():
    for task in ("binary", "multiclass", "ranking", "regression"):
        for count in (200, 1_000):
            for tie in (0, 1):
                shares = ", ".join(f"{key} {own:.1%}" for key, own in covered(task, count, tie, 300).items())
                print(f"{task}, {count} cases, {'worse on large amounts' if tie else 'alike'}: {shares}")


def chargebacks(rng, count=60_000, hurry=0.0, evade=0.0):
    """Blocked payments are censored, but for 10%. A large fraud comes back sooner by `hurry`, and in the last
    30 days scores lower by `evade`."""
    made, is_fraud, size = (
        NOW - rng.uniform(0, 120 * DAY, count),
        rng.random(count) < 0.1,
        rng.normal(size=count),
    )
    amounts, recent = np.exp(4 + 0.7 * is_fraud + 1.2 * size), made >= NOW - 30 * DAY
    scores = expit(rng.normal(np.where(is_fraud, 1.05 - evade * recent * (size > 1), -3), 1.2))
    is_blocked = (scores >= 0.5) & (rng.random(count) > 0.1)
    came = made + rng.gamma(2, 5 * DAY, count) * np.exp(-hurry * size)
    came[~is_fraud | is_blocked] = np.inf
    columns = {"score": scores, "censored": is_blocked, "timestamp": made, "amount": amounts}
    flagged = scores >= 0.5
    means = {"recall": (flagged, amounts * is_fraud), "precision": (is_fraud, amounts * flagged)}
    means["cost"] = np.where(is_fraud, ~flagged * amounts, flagged * (4 + 0.02 * amounts)), np.ones(count)
    return {"missing_label": 0, "horizon": "60d", "costs": COSTS}, columns, is_fraud, came, means


def late_mistakes(rng, task, count=20_000):
    """The model is worse on large amounts, and the labels of its mistakes take four times as long."""
    outputs, labels, amounts, means = draw(rng, task, count, 1)
    made = NOW - rng.uniform(0, 120 * DAY, count)
    is_slow = outputs["value"] < labels if task == "regression" else next(iter(means.values()))[0] < 1
    came = made + rng.gamma(2, 2 * DAY, count) * np.where(is_slow, 4, 1)
    means = {key: own for key, own in means.items() if key != "cost"}
    return {"task": task}, outputs | {"timestamp": made, "amount": amounts}, labels, came, means


def audited(rng, count=60_000):
    """Flagged cases are reviewed, and large misses are reported. A tenth of the rest is audited."""
    outputs, labels, amounts, means = draw(rng, "binary", count, 1)
    made = NOW - rng.uniform(0, 60 * DAY, count)
    is_queued = (outputs["score"] >= 0.5) | (labels & (amounts > 400))
    is_audit = ~is_queued & (rng.random(count) < 0.1)
    came = np.where(is_queued | is_audit, made + 3600, np.inf)
    columns = outputs | {"timestamp": made, "amount": amounts, "audit": is_audit}
    return {}, columns, labels, came, {key: means[key] for key in ("recall", "accuracy")}


def last_month(scene, seed):
    """By metric: the report's answer for the last 30 days, and what it will turn out to be."""
    settings, columns, labels, came, means = scene(np.random.default_rng(seed))
    is_audit = columns.pop("audit", np.zeros(len(came), bool))
    ids, has_come = np.arange(len(came)), came < NOW
    with Monitor({"defaults": settings}, clock=lambda: NOW) as monitor:
        monitor.log_predictions("m", ids, **columns)
        monitor.log_labels(
            "m", ids[has_come], labels[has_come], timestamp=came[has_come], audit=is_audit[has_come]
        )
        report = monitor.report("m", window="30d")
    own, found = columns["timestamp"] >= report.start.timestamp(), report.metrics | report.by_amount
    return {key: (found[key], np.average(each[own], weights=by[own])) for key, (each, by) in means.items()}


SCENES = {
    "chargebacks": chargebacks,
    "chargebacks, large frauds evade": partial(chargebacks, evade=2),
    "chargebacks, large ones come sooner": partial(chargebacks, hurry=0.5),
    "an audit, beside reports of large misses": audited,
    **{
        f"{own}, late mistakes": partial(late_mistakes, task=own)
        for own in ("binary", "multiclass", "regression")
    },
}


def with_missing_labels(runs=20):
    for name, scene in SCENES.items():
        results = [last_month(scene, seed) for seed in range(runs)]
        print(f"{name}:")
        for key in results[0]:
            pairs = [own[key] for own in results if own[key][0].value is not None]
            value, truth, width = np.mean(
                [(own.value, true, own.high - own.low) for own, true in pairs], axis=0
            )
            held = sum(holds(*own) for own in pairs)
            print(f"  {key} covers {held} of {len(pairs)}: {value:.3f} for {truth:.3f}, width {width:.3f}")
