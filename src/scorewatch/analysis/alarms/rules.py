"""The alarms of a model's rules: a floor or a ceiling on a metric, judged on the interval of its answer.

A rule is held by each version that serves, and by all versions together. As with a fall, one incident is one
alarm: it passes from its version to the model if the versions that follow break the rule too.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from scorewatch.analysis.alarms.history import ModelHistory
from scorewatch.analysis.alarms.kinds import FLOOR, RULE, RULE_KINDS
from scorewatch.analysis.alarms.rule_readings import Readings, readings
from scorewatch.analysis.alarms.state import Firing, Subject, WorkingState
from scorewatch.config import Rule
from scorewatch.counts.scope import Query, as_datetime, scope_of
from scorewatch.events import iso, shown
from scorewatch.results import UNDEFINED, Alarm, GroupRatio, Metric
from scorewatch.stats.arrays import Array
from scorewatch.stats.ratios import trials_behind
from scorewatch.stats.scan import FEWEST_TRIALS
from scorewatch.tasks.base import Task
from scorewatch.tasks.rules import SELECTION_RATE
from scorewatch.tasks.specs import spec_of, title_of

# A rule with no window is tried on ranges of many lengths, again and again. On each, the limit must be so
# many times as far off as the end of the interval, which is about 3.7 standard errors.
_MANY_LOOKS = 1.9
# Each range has this many times the predictions of the one before. Groups cost more, and get fewer ranges.
_RANGE_STEP, _RANGE_STEP_OF_GROUPS, _MOST_RANGES = 3, 9, 10
_FEWEST_PREDICTIONS = 100
_STARTS_TRIED = 7
# For one rule and version, when many segment values or classes break it at once.
_MOST_FIRING = 10


def rules_of(task: Task) -> dict[Subject, Rule]:
    """By the subject of each one's alarm on the whole model. `recall_floor` is a rule with its own kind."""
    alarms = task.settings.alarms
    rules = {Subject(RULE, None, rule=rule.name): rule for rule in alarms.rules}
    if alarms.recall_floor is not None and any(own.metric == "recall" for own in task.measures()):
        rules[Subject(FLOOR, None)] = Rule(name=FLOOR, metric="recall", below=alarms.recall_floor)
    return rules


def rule_alarms(state: WorkingState, history: ModelHistory, active: Mapping[str, bool]) -> list[Alarm]:
    watches = [_Watch(state, history, whole, rule) for whole, rule in rules_of(history.task).items()]
    for subject in [own for own in state.firing if own.kind in RULE_KINDS]:
        if not any(watch.owns(subject) for watch in watches):
            del state.firing[subject]
    if watches and history.snapshot.buckets:
        serving = [
            name for name, is_active in active.items() if is_active and not _is_replaced(history, name)
        ]
        for watch in watches:
            watch.step([*serving, None] if serving and len(active) > 1 else serving)
    return [watch.alarm(firing) for watch in watches for firing in watch.firing() if not firing.muted]


class _Watch:
    """One step of one rule. A *part* is a segment's value or a class, or None for the whole."""

    def __init__(self, state: WorkingState, history: ModelHistory, whole: Subject, rule: Rule) -> None:
        self._state, self._history, self._whole, self._rule = state, history, whole, rule
        task = history.task
        self._by_class = whole.kind == FLOOR and any(
            x.by_class for x in task.measures() if x.metric == "recall"
        )
        self._spec = spec_of([SELECTION_RATE, *task.metrics], rule.metric)
        self._may_be_brief = not (
            rule.window or self._by_class or (self._spec and self._spec.needs_histogram)
        )
        # With this sign, a lower value is the worse for a ceiling too.
        self._sign = 1 if rule.above is None else -1
        self._read = cache(partial(_read, history, rule, self._by_class))

    def owns(self, subject: Subject) -> bool:
        return subject == self._subject(subject.version, _part(subject))

    def firing(self) -> list[Firing]:
        return [firing for subject, firing in self._state.firing.items() if self.owns(subject)]

    def _subject(self, version: str | None, part: str | None) -> Subject:
        segment = (self._rule.by, part or "") if self._rule.by else None
        return replace(
            self._whole, version=version, segment=segment, class_name=part if self._by_class else None
        )

    def step(self, versions: Sequence[str | None]) -> None:
        for firing in self.firing():
            self._follow(firing)
        if self._spec:
            for version in versions:
                self._find(version)

    def _starts(self, version: str | None, earliest: float) -> dict[float, float]:
        """Of the ranges to try, the shortest first, each with how far past the limit it must read."""
        snapshot, window = self._history.snapshot, self._rule.window_seconds
        if window is not None:
            return {max(snapshot.timeline.floor(snapshot.now - window), earliest): 1}
        starts, onwards = self._traffic(version, earliest)
        if not len(starts):
            return {}
        step = (
            _RANGE_STEP_OF_GROUPS if self._rule.by or self._rule.ratio_by or self._by_class else _RANGE_STEP
        )
        sizes = onwards[0] / step ** np.arange(_MOST_RANGES)
        rows = np.append(0, (-onwards).searchsorted(-sizes[sizes >= _FEWEST_PREDICTIONS], side="right") - 1)
        found = dict.fromkeys(starts[rows].tolist(), _MANY_LOOKS)
        # The longest window is what a report shows, so there the interval is taken as it is.
        shown_from = starts[-1] - max(snapshot.settings.window_seconds.values())
        return dict(sorted((found | {float(starts[starts >= shown_from][0]): 1}).items(), reverse=True))

    def _traffic(self, version: str | None, earliest: float) -> tuple[Array, Array]:
        """Of the last baseline span's buckets with predictions: the starts, and the count from each on."""
        starts, sizes = self._history.ages.starts, self._history.cohorts(version).events.sum(axis=1)
        rows = (sizes > 0) & (starts >= earliest)
        rows &= starts >= starts[rows].max(initial=0) - self._history.snapshot.baseline_span
        return starts[rows], sizes[rows][::-1].cumsum()[::-1]

    def _past(self, metric: Metric, limit: float | None = None) -> float:
        """How far a reading is past a limit, in half-widths of its interval; negative on the good side."""
        if metric.value is None or metric.low is None or metric.high is None:
            return 0.0
        is_rate = self._spec and (self._spec.low, self._spec.high) == (0, 1) and not self._rule.ratio_by
        if (
            self._rule.window is None
            and is_rate
            and metric.low < metric.high
            and trials_behind(metric) < FEWEST_TRIALS
        ):
            return 0.0
        gap = (self._rule.limit if limit is None else limit) - metric.value
        width = metric.high - metric.value if gap > 0 else metric.value - metric.low
        return self._sign * gap / max(width, 1e-12)

    def _holds(self, test: Callable[[Metric], bool], subject: Subject, start: float) -> bool:
        """What a brief answer finds, the full one must confirm."""
        return all(test(self._metric(subject, start, brief)) for brief in (True, False))

    def _metric(self, subject: Subject, start: float, brief: bool = True) -> Metric:
        return self._read(subject.version, start, brief and self._may_be_brief).get(_part(subject), UNDEFINED)

    def _is_broken(self, subject: Subject, start: float, needed: float) -> bool:
        return self._holds(lambda metric: self._past(metric) > needed, subject, start)

    def _is_mended(self, firing: Firing, subject: Subject, start: float, needed: float) -> bool:
        """It reads within the limit, and has surely made up half of the way, so that it does not flap."""
        halfway = (firing.value + self._rule.limit) / 2
        return self._holds(lambda x: self._past(x) < 0 and self._past(x, halfway) < -needed, subject, start)

    def _find(self, version: str | None) -> None:
        state, found = self._state, list[Firing]()
        taken = [own.subject for own in self.firing()]
        starts = self._starts(version, self._retired(version))
        for part in self._read(version, min(starts), self._may_be_brief) if starts else ():
            subject = self._subject(version, part)
            if not any(self._covers(own, subject) for own in taken):
                found += [self._traced_back(own) for own in self._breach(subject)]
        room = _MOST_FIRING - sum(own.version in (version, None) for own in taken)
        for firing in sorted(found, key=lambda own: self._sign * own.value)[: max(room, 0)]:
            state.firing[firing.subject] = firing

    def _retired(self, version: str | None) -> float:
        return max((time for name, time in self._state.retired.items() if version in (None, name)), default=0)

    def _traced_back(self, firing: Firing) -> Firing:
        """A breach that a version took over from the one before is the model's, and began earlier."""
        subject = firing.subject
        for earlier in self._history.predecessors(subject.version)[:1] if subject.version else ():
            if any(self._covers(own.subject, subject.of_version(None)) for own in self.firing()):
                break
            for whole in self._breach(subject.of_version(None)):
                if whole.since < firing.since and self._is_broken(
                    subject.of_version(earlier), whole.since, 1
                ):
                    return whole
        return firing

    def _covers(self, firing: Subject, other: Subject) -> bool:
        """Also during a handover, before it is clear that the version with the alarm has stopped."""
        old, new = (self._history.serving.get(own.version or "") for own in (firing, other))
        shortest = min(self._history.snapshot.settings.window_seconds.values())
        is_handover = (
            old is not None and new is not None and old.first + shortest <= old.last <= new.first + shortest
        )
        return firing.overlaps(other.of_version(None) if is_handover else other)

    def _breach(self, subject: Subject) -> Iterator[Firing]:
        ended = [own.end for own in self._state.episodes_of(subject) if _part(own.subject) == _part(subject)]
        earliest = max([self._retired(subject.version), *ended])
        for start, needed in self._starts(subject.version, earliest).items():
            if self._past(self._metric(subject, start)) < -_MANY_LOOKS:
                return  # Whatever a longer range shows is over.
            if self._is_broken(subject, start, needed):
                since = self._likeliest_start(subject, start, earliest)
                value = self._metric(subject, start if self._rule.window else since, brief=False).value
                yield Firing(
                    subject=subject, since=since, value=_rounded(value or 0), reference=self._rule.limit
                )
                return

    def _likeliest_start(self, subject: Subject, broken_from: float, earliest: float) -> float:
        """The one with the most evidence after it, by a search that narrows twice."""
        starts, onwards = self._traffic(subject.version, broken_from if self._rule.window else earliest)
        best, low, high = min(int(starts.searchsorted(broken_from)), len(starts) - 1), onwards[-1], onwards[0]
        for _ in range(3):
            sizes = np.geomspace(low, high, _STARTS_TRIED)
            rows = np.union1d((-onwards).searchsorted(-sizes).clip(max=len(starts) - 1), best)
            values = np.array([self._metric(subject, start).value for start in starts[rows].tolist()], float)
            gaps = np.nan_to_num(self._sign * (self._rule.limit - values))
            place = int((gaps * np.sqrt(onwards[rows])).argmax())
            best, low, high = (
                rows[place],
                onwards[rows[min(place + 1, len(rows) - 1)]],
                onwards[rows[max(place - 1, 0)]],
            )
        since = float(starts[best])
        return since if self._is_broken(subject, since, 1) else max(broken_from, float(starts[0]))

    def _follow(self, firing: Firing) -> None:
        """Only evidence ends an alarm, never a lack of data."""
        state, subject, earliest = self._state, firing.subject, firing.since
        if subject.version is not None and subject.version not in self._history.versions:
            return
        if firing.reference != self._rule.limit and self._past(Metric(*[firing.value] * 3)) <= 0:
            del state.firing[subject]  # The limit was moved past it.
            return
        if is_replaced := subject.version is not None and _is_replaced(self._history, subject.version):
            last = self._history.serving[subject.version or ""].last
            subject, earliest = subject.of_version(None), self._history.snapshot.timeline.floor(last - 1e-3)
        starts = self._starts(subject.version, 0 if self._rule.window and not is_replaced else earliest)
        for start, needed in starts.items():
            if self._is_mended(firing, subject, start, needed):
                state.end(firing.subject, start)
                return
            if self._past(self._metric(subject, start)) > needed:
                break
        longest = min(starts, default=earliest)
        if self._past(metric := self._metric(subject, longest)) > 1:
            firing = replace(firing, value=_rounded(metric.value or 0))
            if is_replaced and self._history.predictions(
                firing.subject.version, longest
            ) * 2 < self._history.predictions(None, longest):
                version = state.firing.pop(firing.subject).subject.version
                firing = state.firing.get(subject) or replace(firing, subject=subject, first_version=version)
        state.firing[firing.subject] = replace(firing, reference=self._rule.limit)

    def alarm(self, firing: Firing) -> Alarm:
        rule, subject, model = self._rule, firing.subject, self._history.snapshot.model
        what = title_of([SELECTION_RATE, *self._history.task.metrics], rule.metric).partition(",")[0]
        what += " by amount" * rule.by_amount
        owner = f"model {shown(model)}" + (
            "" if subject.version is None else f" version {shown(subject.version)}"
        )
        if subject.class_name is not None:
            what = f"{what} of class {shown(subject.class_name)} in {owner}"
        elif subject.segment:
            what = f"{what} of {owner} in segment {shown(rule.by)} = {shown(subject.segment[1])}"
        else:
            what = f"{what} of {owner}"
        if rule.ratio_by:
            what += f", in the lowest {shown(rule.ratio_by)} over the highest{self._extremes(firing)},"
        value = f"{firing.value:.3f}" if 0.01 <= abs(firing.value) < 10 else f"{firing.value:,.12g}"
        window = f" over the last {rule.window}" if rule.window else ""
        side = "under its floor" if rule.above is None else "over its ceiling"
        opening = "" if subject.rule is None else f"Rule {shown(rule.name)} is broken. "
        return Alarm(
            model=model,
            version=subject.version,
            first_version=firing.first_version,
            kind=subject.kind,
            rule=subject.rule,
            since=as_datetime(firing.since),
            value=firing.value,
            reference=firing.reference,
            message=f"{opening}{what} is {value}{window}, {side} of {rule.limit:,.12g}, "
            f"since {iso(firing.since)}.",
            segment=dict([subject.segment]) if subject.segment else None,
            class_name=subject.class_name,
        )

    def _extremes(self, firing: Firing) -> str:
        starts = self._starts(firing.subject.version, firing.since) if self._history.snapshot.buckets else {}
        ratio = self._metric(firing.subject, min(starts)) if starts else None
        if isinstance(ratio, GroupRatio) and ratio.value is not None:
            return f" ({shown(ratio.lowest)} over {shown(ratio.highest)})"
        return ""


def _is_replaced(history: ModelHistory, version: str) -> bool:
    """Versions whose batches come one just after the other serve side by side."""
    edge = history.serving[version].last + min(history.snapshot.settings.window_seconds.values())
    return any(history.serving[name].last > edge for name in history.successors(version))


def _read(
    history: ModelHistory, rule: Rule, by_class: bool, version: str | None, start: float, brief: bool
) -> Readings:
    scope = scope_of(history.snapshot, Query(start=start, version=version))
    return readings(scope, history.task, rule, by_class=by_class, brief=brief) if scope.buckets else {}


def _part(subject: Subject) -> str | None:
    return subject.segment[1] if subject.segment else subject.class_name


def _rounded(value: float) -> float:
    """Coarse, so that the state is not stored again for every label."""
    return (
        round(value, 3)
        if 0.1 <= abs(value) < 10
        else float(f"{value:.4g}" if abs(value) >= 10 else f"{value:.3g}")
    )
