"""The event rules, one event at a time and in plain Python. It shares no code with the engine."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

from tests.support.clock import DAY, HOUR


@dataclass(eq=False)
class Case:
    """The predictions of one id that share a label."""

    start: int
    by_version: dict = field(default_factory=dict)


@dataclass
class Label:
    time: int
    value: object
    case: Case | None = None


@dataclass
class Held:
    cases: list = field(default_factory=list)
    # In the order in which they came.
    labels: list = field(default_factory=list)
    waiting_since: int | None = None

    def case_at(self, time):
        earlier = [case for case in self.cases if case.start <= time]
        by_start = max if earlier else min
        return by_start(earlier or self.cases, key=lambda case: case.start, default=None)


class Reference:
    def __init__(self, horizon, retention, missing_label, repeated_ids=None):
        self.horizon, self.retention, self.missing_label = horizon, retention, missing_label
        self.repeated_ids, self.gap = repeated_ids, 0 if repeated_ids == "each" else horizon
        self.held = defaultdict(Held)
        self.predictions = []
        self.orphans = self.duplicates = self.longest_offset = 0
        self.has_counted = False

    def advance(self, now):
        oldest = now - self.retention
        oldest = (oldest // DAY * DAY if self.has_counted else oldest) - self.longest_offset
        for held in self.held.values():
            if held.waiting_since is not None and held.waiting_since + self.horizon <= now:
                self.orphans, held.waiting_since = self.orphans + 1, None
            held.cases = [case for case in held.cases if case.start >= oldest]
            held.labels = [
                own for own in held.labels if max(own.time, own.case.start if own.case else 0) >= oldest
            ]

    def predict(self, now, event, output):
        """False if the event is refused."""
        time, version, held = event["timestamp"], event["version"], self.held[str(event["id"])]
        if time < now - self.retention:
            return False
        self.has_counted = True
        earlier = [case.by_version[version] for case in held.cases if version in case.by_version]
        nearest = min(earlier, key=lambda own: (abs(own["timestamp"] - time), own["timestamp"]), default=None)
        if nearest and abs(nearest["timestamp"] - time) <= self.gap:
            is_duplicate = self.repeated_ids == "first" or nearest[output] == event[output]
            self.duplicates += is_duplicate
            return is_duplicate
        open_cases = [
            own for own in held.cases if abs(own.start - time) <= self.gap and version not in own.by_version
        ]
        case = min(open_cases, key=lambda own: (abs(own.start - time), own.start), default=None)
        if case is None:
            held.cases.append(case := Case(time))
            for label in held.labels:
                is_free = label.case is None or label.case.start > max(label.time, time)
                if (held.case_at(label.time) is case and (is_free or time <= label.time)) or (
                    label.case and label.case.start == time
                ):
                    label.case = case
        case.by_version[version], held.waiting_since = event, None
        self.longest_offset = max(self.longest_offset, abs(time - case.start))
        self.predictions.append((event, held, case))
        return True

    def label(self, now, event):
        time, held = event["timestamp"], self.held[str(event["id"])]
        if time < now - self.retention:
            return False
        if not held.cases and not any(own.case is None for own in held.labels):
            held.waiting_since = now
        held.labels = [own for own in held.labels if own.time != time]
        held.labels.append(Label(time, event["label"], held.case_at(time)))
        return True

    def delete(self, version, start, end):
        """Returns the predictions that went."""
        going = [
            own
            for own in self.predictions
            if version in (None, own[0]["version"]) and start <= own[0]["timestamp"] < end
        ]
        self.predictions = [own for own in self.predictions if not any(own is other for other in going)]
        for event, held, case in going:
            del case.by_version[event["version"]]
            if case in held.cases and not case.by_version:
                held.cases.remove(case)
                held.labels *= bool(held.cases)
        return [event for event, _, _ in going]

    def label_of(self, held, case):
        """The latest of the case's own. With "each", one that has none takes a later case's."""
        cases = [case]
        if self.repeated_ids == "each":
            cases += sorted(
                {own.case for own in held.labels if own.case and own.case.start > case.start},
                key=lambda own: own.start,
            )
        for one in cases:
            if labels := [own for own in held.labels if own.case and own.case.start == one.start]:
                return max(reversed(labels), key=lambda own: own.time)
        return None

    def outcome(self, now, start=0, version=None, segments=None):
        """The counts by state, and the (prediction, label) pairs that are scored."""
        counts = Counter(predictions=0, labelled=0, defaulted=0, pending=0, expired=0)
        pairs = []
        for event, held, case in self.predictions:
            time = event["timestamp"]
            is_retained = time // DAY * DAY + DAY > now - self.retention
            in_slice = version in (None, event["version"]) and segments in (None, event["segments"])
            if not (is_retained and in_slice and time >= start):
                continue
            counts["predictions"] += 1
            if label := self.label_of(held, case):
                counts["labelled"] += 1
                pairs.append((event, label.value))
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
        own = event["scores"].get(label)
        places.append([at for at, name in enumerate(ranked, 1) if event["scores"][name] == own] or [math.inf])
    return confusion, {
        "top_k_accuracy@2": mean([mean([place <= 2 for place in tied]) for tied in places]),
        "ndcg@2": mean([mean([(place <= 2) / math.log2(place + 1) for place in tied]) for tied in places]),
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
