"""The warning `unmatched_labels`.

A label with no prediction may just be early. So labels are judged only once they have waited longer than
this model's early labels usually do, and not while its predictions are held up.
"""

from scorewatch.counts.arrivals import Arrivals, Hours, hour_of
from scorewatch.counts.snapshot import Snapshot

_SHARE, _FEWEST = 0.05, 10
_DAY_HOURS, _WEEK_HOURS = 24, 168
# Predictions that came in each of this many hours in a row, and then stopped, are taken to be held up.
_STEADY_HOURS = 3


def unmatched_labels(snapshot: Snapshot) -> str | None:
    feed = snapshot.feed
    hours = feed.labels.hours
    if not (feed.predictions.stored or feed.orphans) or not any(any(own.unmatched) for own in hours.values()):
        return None
    now = hour_of(snapshot.now)
    last = min(now - _patience(hours), _before_a_pause(feed.predictions.hours, now))
    judged = [hour for hour, own in hours.items() if own.labels and last - _WEEK_HOURS <= hour <= last]
    if not judged:
        return None
    newest = max(judged)
    day = sum((hours[hour] for hour in judged if hour > newest - _DAY_HOURS), Arrivals())
    week = sum((hours[hour] for hour in judged), Arrivals())
    # The day says that it goes on. On a quiet model, it takes the week to show that it is no accident.
    fewest = min(_FEWEST, max(feed.labels.stored / _FEWEST, 1))
    if _classes_over(day, _FEWEST) or _classes_over(day, 1) & _classes_over(week, fewest):
        return _message(snapshot, day)
    return None


def _patience(hours: Hours) -> int:
    """The hours that a label is given to meet its prediction. 0 unless labels often come first."""
    met = [own for own in hours.values() if own.met]
    unmatched = sum(sum(own.unmatched) for own in hours.values())
    total = sum(own.met for own in met)
    if not total or total < _SHARE * unmatched:
        return 0
    # The longest wait of any hour that has its fair part of them, so that one straggler does not count.
    wait = max(own.longest_wait for own in met if 2 * own.met * len(met) >= total)
    return min(wait + wait // 2 + 2, _WEEK_HOURS)


def _before_a_pause(predictions: Hours, now: int) -> int:
    """The last hour before steady predictions stopped, for up to a day. Otherwise it is `now`."""
    last = max((hour for hour in predictions if hour <= now), default=now)
    was_steady = all(last - back in predictions for back in range(_STEADY_HOURS))
    return last - 1 if was_steady and 0 < now - last <= _DAY_HOURS else now


def _classes_over(arrivals: Arrivals, fewest: float) -> set[int]:
    """The classes of which a real share is unmatched. -1 stands for all labels together."""
    pairs = dict(enumerate(zip(arrivals.unmatched, arrivals.labels, strict=False)))
    pairs[-1] = sum(arrivals.unmatched), sum(arrivals.labels)
    return {group for group, (alone, labels) in pairs.items() if alone >= max(fewest, _SHARE * labels)}


def _message(snapshot: Snapshot, day: Arrivals) -> str:
    unmatched, labels = sum(day.unmatched), sum(day.labels)
    shares = [day.unmatched[group] / day.labels[group] for group in _classes_over(day, _FEWEST) - {-1}]
    worst = max(shares, default=0)
    of_one_class = f", {worst:.0%} of those of one class" if worst > 1.5 * unmatched / labels else ""
    sentences = [
        f"{unmatched:,} of the last {labels:,} labels have met no prediction{of_one_class}, "
        "so the metrics leave them out."
    ]
    prediction, label = snapshot.id_shapes
    if label is not None:
        other = "the same" if prediction == label else prediction
        beside = f", and a prediction's has {other}" if other else ""
        sentences.append(f"One's id has {label}{beside}.")
    sentences.append("Check that both sides spell ids alike, and that every prediction is logged.")
    return " ".join(sentences)
