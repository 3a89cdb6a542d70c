"""Seeded events for each task, with duplicates, corrections and early labels; and comparing reports."""

import math
import random

DAY = 86400
MODELS = """
[models.fraud]
classes = ["ok", "fraud"]
positive = "fraud"
horizon = "2d"

[models.images]
task = "multiclass"
horizon = "2d"

[models.search]
task = "ranking"
horizon = "2d"

[models.prices]
task = "regression"
horizon = "2d"
"""
_CLASSES = [f"class-{number}" for number in range(7)]
_ITEMS = [f"item-{number}" for number in range(12)]


def _binary(draw, names=(0, 1)):
    is_positive = draw.random() < 0.3
    score = 1 / (1 + math.exp(-draw.gauss(1 if is_positive else -1, 1.2)))
    return {"score": score}, names[is_positive], names[not is_positive]


def _multiclass(draw):
    # Each event scores other classes, so that every shard learns them in another order.
    scored = draw.sample(_CLASSES, 3)
    weights = [draw.random() for _ in scored]
    scores = {name: weight / sum(weights) for name, weight in zip(scored, weights, strict=True)}
    return {"scores": scores}, draw.choices(scored, weights)[0], draw.choice(_CLASSES)


def _ranking(draw):
    judged = {item: draw.randrange(3) for item in draw.sample(_ITEMS, 3)}
    return {"ranking": draw.sample(_ITEMS, 5)}, judged, draw.sample(_ITEMS, 2)


def _regression(draw):
    price = draw.lognormvariate(12, 0.5)
    return {"value": price * draw.gauss(1, 0.1)}, price, 1e30


_MAKERS = {
    "prices": _regression,
    "fraud": lambda draw: _binary(draw, ("ok", "fraud")),
    "images": _multiclass,
    "search": _ranking,
}


def traffic(model, count, now, seed=0, size=200, days=4):
    """A list of (kind, events). A model that is not in MODELS is binary."""
    draw, events = random.Random(seed), []
    for number in range(count):
        time = round(now - DAY / 2 - draw.random() * days * DAY, 3)
        output, label, mistake = _MAKERS.get(model, _binary)(draw)
        shared = {"id": f"{seed}-{number}", "timestamp": time}
        segments = {"country": draw.choice(["DE", "FR", "US"])}
        segments |= {"channel": draw.choice(["app", "web"])} if draw.random() < 0.7 else {}
        own = [("predictions", shared | output | {"version": "v1", "segments": segments})]
        if draw.random() < 0.3:
            own.append(("predictions", own[0][1] | _MAKERS.get(model, _binary)(draw)[0] | {"version": "v2"}))
        if draw.random() < 0.8:
            delay = round(draw.random() * DAY / 4)
            own.append(("labels", shared | {"label": label, "timestamp": time + delay + 1}))
            if draw.random() < 0.15 and mistake != label:
                own.append(("labels", shared | {"label": mistake, "timestamp": time + delay / 2}))
        events += [*own, *(event for event in own if draw.random() < 0.1)]
    draw.shuffle(events)
    batches = []
    for start in range(0, len(events), 2 * size):
        for wanted in ("labels", "predictions"):
            batches.append(
                (wanted, [event for kind, event in events[start : start + 2 * size] if kind == wanted])
            )
    return [batch for batch in batches if batch[1]]


def log_all(target, model, batches):
    """Into a Monitor or a Client."""
    for kind, events in batches:
        columns = {name: [event.get(name) for event in events] for name in set().union(*events)}
        if kind == "labels":
            target.log_labels(model, columns["id"], columns["label"], timestamp=columns.get("timestamp"))
        else:
            target.log_predictions(model, columns.pop("id"), **columns)


def differences(found, expected, tolerance, path=""):
    """Where two JSON values differ. Whole numbers must be equal, and others within a relative tolerance."""
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        return [
            place
            for key in found
            for place in differences(found[key], expected[key], tolerance, f"{path}/{key}")
        ]
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return differences(dict(enumerate(found)), dict(enumerate(expected)), tolerance, path)
    if isinstance(found, float) and isinstance(expected, float):
        is_same = math.isclose(found, expected, rel_tol=tolerance, abs_tol=1e-12)
    else:
        is_same = found == expected
    return [] if is_same else [f"{path}: {found!r} is not {expected!r}"]
