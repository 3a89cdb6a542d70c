"""The event rules, one event at a time and in plain Python. It shares no code with the engine."""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

from tests.support.clock import DAY, HOUR


@dataclass
class Held:
    since: int
    label: object = None
    label_time: int | None = None
    predictions: dict = field(default_factory=dict)


class Reference:
    def __init__(self, horizon, retention, missing_label):
        self.horizon, self.retention, self.missing_label = horizon, retention, missing_label
        self.held = {}
        self.predictions = []
        self.orphans = self.duplicates = 0

    def advance(self, now):
        for id, held in list(self.held.items()):
            if held.since + self.horizon <= now:
                self.orphans += not held.predictions
                del self.held[id]

    def predict(self, now, event):
        """False if the event is refused."""
        if event["timestamp"] < now - self.retention:
            return False
        held = self.held.setdefault(str(event["id"]), Held(now))
        if event["version"] in held.predictions:
            self.duplicates += 1
        else:
            held.predictions[event["version"]] = event
            self.predictions.append((event, held))
        return True

    def label(self, now, event):
        if event["timestamp"] < now - self.retention:
            return False
        held = self.held.setdefault(str(event["id"]), Held(now))
        if held.label_time is None or event["timestamp"] >= held.label_time:
            held.label, held.label_time = event["label"], event["timestamp"]
        return True

    def outcome(self, now, start=0, version=None, segments=None):
        """The counts by state, and the (prediction, label) pairs that are scored."""
        counts = Counter(predictions=0, labelled=0, defaulted=0, pending=0, expired=0)
        pairs = []
        for event, held in self.predictions:
            time = event["timestamp"]
            is_retained = time // DAY * DAY + DAY > now - self.retention
            in_slice = version in (None, event["version"]) and segments in (None, event["segments"])
            if not (is_retained and in_slice and time >= start):
                continue
            counts["predictions"] += 1
            if held.label_time is not None:
                counts["labelled"] += 1
                pairs.append((event, held.label))
            elif time >= (now - self.horizon) // HOUR * HOUR:
                counts["pending"] += 1
            elif self.missing_label is None:
                counts["expired"] += 1
            else:
                counts["defaulted"] += 1
                pairs.append((event, self.missing_label))
        return dict(counts), pairs


def mean(numbers):
    return sum(numbers) / len(numbers) if numbers else None


def binary_answers(pairs):
    cells = Counter((event["score"] >= 0.5, label) for event, label in pairs)
    confusion = {"tn": cells[False, 0], "fp": cells[True, 0], "fn": cells[False, 1], "tp": cells[True, 1]}
    positives, negatives = ([event["score"] for event, label in pairs if label == side] for side in (1, 0))
    return confusion, {
        "roc_auc": mean([(high > low) + (high == low) / 2 for high in positives for low in negatives]),
        "brier": mean([(event["score"] - label) ** 2 for event, label in pairs]),
    }


def multiclass_answers(pairs):
    confusion, places = {}, []
    for event, label in pairs:
        ranked = sorted(event["scores"], key=lambda name: (-event["scores"][name], name))
        row = confusion.setdefault(label, {})
        row[ranked[0]] = row.get(ranked[0], 0) + 1
        places.append(ranked.index(label) + 1 if label in ranked else math.inf)
    return confusion, {
        "top_k_accuracy@2": mean([place <= 2 for place in places]),
        "ndcg@2": mean([1 / math.log2(place + 1) if place <= 2 else 0 for place in places]),
    }


def ranking_answers(pairs):
    def discounted(gains):
        return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:2]))

    ndcg, reciprocal_ranks = [], []
    for event, label in pairs:
        relevant = {item: grade for item, grade in label.items() if grade > 0}
        if relevant:
            gains = [relevant.get(item, 0) for item in event["ranking"]]
            ndcg.append(discounted(gains) / discounted(sorted(relevant.values(), reverse=True)))
            reciprocal_ranks.append(next((1 / place for place, gain in enumerate(gains, 1) if gain), 0))
    return {}, {"ndcg@2": mean(ndcg), "mrr": mean(reciprocal_ranks)}


def regression_answers(pairs):
    errors = [Fraction(event["value"] - label) for event, label in pairs]
    labels = [Fraction(label) for _, label in pairs]
    variance = mean([(label - mean(labels)) ** 2 for label in labels])
    mse = mean([error**2 for error in errors])
    answers = {
        "mae": mean([abs(error) for error in errors]),
        "bias": mean(errors),
        "mse": mse,
        "mape": mean([abs(error / label) for error, label in zip(errors, labels, strict=True) if label]),
        "r2": 1 - mse / variance if variance else None,
    }
    return {}, {name: None if value is None else float(value) for name, value in answers.items()}
