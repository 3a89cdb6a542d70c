"""The one answer for a range: the task's metrics on counts in which the missing labels are made up for."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from scorewatch.analysis.correction import notes
from scorewatch.analysis.correction.additions import RESAMPLED, RESOLVED, additions
from scorewatch.analysis.correction.expected import Variants
from scorewatch.analysis.correction.fill import Fill
from scorewatch.analysis.correction.parts import Part, parts_of
from scorewatch.analysis.correction.past import Past, past_of
from scorewatch.analysis.correction.stock import Stock
from scorewatch.counts.cases import CENSORED, Cases
from scorewatch.counts.delays.learned import FEWEST_LABELS
from scorewatch.counts.scope import Scope
from scorewatch.counts.tables import EVENTS, LABELLED
from scorewatch.counts.totals import EVERY_STATE, OVERDUE, PENDING, Totals
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.replicates import REPLICATES, Shocks, intervals
from scorewatch.tasks.base import Evaluation, Task
from scorewatch.tasks.doubts import withheld
from scorewatch.tasks.specs import spec_of

FEWEST_UNLABELLED = 100
# Only so many replicates work out the metrics that need a histogram, and a brief answer has no more.
_FEW_REPLICATES = 8
# A metric is undefined if cases that nothing stands for could move it by more than this. Of a decision that
# never gets a label, far less is borne. With no bound at all, that share of the predictions is.
_MOST_UNKNOWN, _MOST_BLIND = 0.1, 0.01
_LABELS_LOOKED_AT = 5_000
# An interval keeps this much of the width that it would have with every label in.
_LEAST_CHANCE = 0.8

# A class's name, or None; and the key of a metric or an outcome.
Key = tuple[str | None, str]


@dataclass
class Answer:
    """`confusion` is exact in both evaluations. `corrected` has the counts of outcomes among its metrics."""

    observed: Evaluation
    expected: Evaluation
    counts: Metrics
    notes: list[str] = field(default_factory=list)
    # What the way that labels come leaves unknown, on every basis.
    unknowable: frozenset[Key] = frozenset()
    # None where nothing was made up for, or where some counts are unknown.
    totals: Totals | None = None
    is_corrected: bool = False

    @property
    def metrics(self) -> Metrics:
        return self.expected.metrics

    @property
    def corrected(self) -> Metrics:
        return self.metrics | {
            name: own for name, own in self.counts.items() if name in self.observed.confusion
        }

    def knowable(self, metrics: Metrics, of_class: str | None = None) -> Metrics:
        """Those of another basis."""
        return {
            name: UNDEFINED if (of_class, name) in self.unknowable else own for name, own in metrics.items()
        }

    def knowable_in(self, other: Evaluation) -> Evaluation:
        return replace(
            other,
            metrics=self.knowable(other.metrics),
            classes={name: self.knowable(own, name) for name, own in other.classes.items()},
            outcomes={
                name: own for name, own in other.outcomes.items() if (None, name) not in self.unknowable
            },
        )


def answer_of(scope: Scope, task: Task, totals: Totals | None = None, *, brief: bool = False) -> Answer:
    """`totals` are the scope's, where they are at hand. `brief` is as for `Task.evaluate`."""
    if totals is not None:
        return _answer(scope, task, totals, brief)
    # A report, its drift and its curves all ask.
    key = (Answer, scope.start, scope.end, scope.mask.tobytes(), brief, *scope.query.segments.items())
    if not scope.totals.count(OVERDUE, PENDING):
        return _answer(scope, task, scope.totals, brief)
    return scope.snapshot.derived(key, lambda: _answer(scope, task, scope.totals, brief))


def _answer(scope: Scope, task: Task, totals: Totals, brief: bool) -> Answer:
    observed, settings = task.evaluate(totals, brief=brief), scope.snapshot.settings
    counts = {name: Metric(*[own] * 3) for name, own in observed.outcomes.items()}
    unknown = {name: UNDEFINED for name, *_ in task.schema.outcomes if name in observed.confusion}
    as_observed = Answer(observed, observed, unknown | (counts if totals.count() else {}))
    if not totals.count(OVERDUE, PENDING):
        return as_observed
    past = past_of(scope.snapshot, task)
    is_told = settings.missing_label is not None or settings.label_sampling or past.marks
    # In a small example, the answer is the plain one. Predictions that were long unlabelled count too.
    if (
        past.is_whole.all()
        and past.unlabelled < FEWEST_UNLABELLED
        and not (past.labels >= FEWEST_LABELS and (is_told or past.development().differs_by_outcome))
    ):
        return as_observed
    if not past.is_whole.all() and _lacks_cases(past, scope, totals):
        values = dict.fromkeys(_flattened(observed), UNDEFINED)
        return _assembled(observed, observed, values, [notes.OLD_COUNTS])
    if (
        not past.labels
        or not past.is_whole[scope.snapshot.rows_before(scope.start) :][: len(scope.buckets)].any()
    ):
        return as_observed
    correction = _Correction(past, scope, task, totals, brief)
    if correction.is_needed():
        return correction.answer(observed)
    return correction.in_doubt(as_observed) if past.may_hide_slow_labels else as_observed


def _lacks_cases(past: Past, scope: Scope, totals: Totals) -> bool:
    """Whether labels that matter are missing, with no cases or too short a history to make them up from."""
    first, is_any = scope.snapshot.rows_before(scope.start), past.is_newly_upgraded
    old = tuple(own for row, own in enumerate(scope.buckets, first) if is_any or not past.is_whole[row])
    unlabelled = scope.snapshot.sums(old, scope.mask).dense(EVENTS)[0, 0, :, 0]
    missing = unlabelled[PENDING] + unlabelled[OVERDUE] * (past.rules.presumed is None)
    is_many = missing >= FEWEST_UNLABELLED and missing >= _MOST_BLIND * totals.count(*EVERY_STATE)
    return bool(is_many) and (past.rules.presumed is not None or past.old_delays_differ)


class _Correction:
    def __init__(self, past: Past, scope: Scope, task: Task, totals: Totals, brief: bool) -> None:
        self._past, self._scope, self._task, self._totals, self._brief = past, scope, task, totals, brief
        self._silent = past.silent_class
        self._is_blind = np.bincount(past.group_of, past.blind_decisions) > 0
        self._notes: list[str] = []
        self._replicates = _FEW_REPLICATES if brief else REPLICATES
        self._parts: list[Part] = []
        is_segment = bool(scope.query.segments)
        if not (brief and is_segment) or self._silent is not None or past.marks or self._is_model_biased():
            # With a silent class, a segment's labelled share is only how common the other classes are in it.
            self._parts = parts_of(past, scope, totals, by_segment=self._silent is None and not brief)

    def _is_model_biased(self) -> bool:
        return self._past.development().differs_by_outcome or self._was_uneven()

    def _was_uneven(self) -> bool:
        """In the newest labels of the whole model, since a short range shows little."""
        past, snapshot = self._past, self._scope.snapshot

        def test() -> bool:
            labels = past.development().triangle.seen.sum(axis=1)[::-1].cumsum()[::-1]
            first = max(int((labels >= _LABELS_LOOKED_AT).sum()) - 1, 0)
            buckets = tuple(
                own for row, own in enumerate(snapshot.buckets) if row >= first and past.is_whole[row]
            )
            return Stock(past, snapshot.sums(buckets, snapshot.slices.matching()).totals(), None).is_uneven

        return bool(snapshot.settings.label_sampling) or snapshot.derived(Stock, test)

    def is_needed(self) -> bool:
        """Whether there is sure evidence that the labels so far are no fair sample."""
        totals, parts, settings = self._totals, self._parts, self._scope.snapshot.settings
        if not parts:
            return False
        if totals.has_marks:
            return True
        if self._past.rules.presumed is not None:
            if totals.count(PENDING):
                return True
            # Past a learned horizon, a few labels are still to come.
            is_early = settings.horizon is None and parts[0].nowcast.coming.sum() >= 0.5
            return is_early or self._looks_censored()
        if self._silent is not None:
            return True
        if not totals.count(LABELLED):
            return False
        if self._past.marks or settings.label_sampling:
            return True
        if parts[0].development.differs_by_outcome and parts[0].nowcast.coming.sum() >= 0.5:
            return True
        if parts[0].new_mix.is_sure and parts[0].nowcast.coming.sum() >= FEWEST_UNLABELLED:
            return True
        return (totals.count(LABELLED) < _LABELS_LOOKED_AT and self._was_uneven()) or self._is_uneven()

    def _is_uneven(self) -> bool:
        return len(self._parts) > 1 or self._parts[0].own_stock.is_uneven

    def _looks_censored(self) -> bool:
        return self._silent == 0 and not self._totals.has_marks and self._parts[0].looks_censored

    def _evaluated(self, totals: Totals, brief: bool = False) -> dict[Key, Metric]:
        return _flattened(self._task.evaluate(totals, brief=brief or self._brief))

    def _filled(self, probed: Array) -> tuple[Fill, ...]:
        shocks = Shocks(self._replicates)
        fills, added = zip(*(part.fill(self._is_blind, shocks, probed) for part in self._parts), strict=True)
        self._variants = Variants(
            self._totals, lambda table: (own for part in added for own in part.of(table))
        )
        return fills

    def in_doubt(self, plain: Answer) -> Answer:
        """Nothing shows a bias yet, but nothing could. So the values stay, and their intervals admit it."""
        if not self._parts or not self._totals.count(LABELLED):
            return plain
        cases, counts = _joined([fill.unknown(may_be_late=True) for fill in self._filled(np.zeros(0))])
        if counts.sum() < max(FEWEST_UNLABELLED, _MOST_BLIND * self._totals.count(*EVERY_STATE)):
            return plain
        values = _flattened(plain.observed)
        values |= dict.fromkeys(self._bounded(values, cases, counts, np.inf, are_in=True), UNDEFINED)
        expected = _rebuilt(plain.observed, plain.observed, values)
        return replace(plain, expected=expected, notes=[notes.too_little_history(counts.sum())])

    def answer(self, observed: Evaluation) -> Answer:
        past, parts, is_blind = self._past, self._parts, self._is_blind
        if self._looks_censored():
            values = dict.fromkeys(_flattened(observed), UNDEFINED)
            return _assembled(observed, observed, values, [notes.LOOKS_CENSORED], frozenset(values))
        probed = np.unique(past.families[np.any([part.too_early for part in parts], axis=0)])
        fills = self._filled(probed)
        expected = self._task.evaluate(totals := self._variants.totals(0), brief=self._brief)
        values = self._with_intervals(_flattened(expected), _flattened(observed))

        unknowable = self._without_silent_class(values)
        cases, counts = _joined([fill.unknown(may_be_late=False) for fill in fills])
        if (blind := is_blind[past.group_of[cases.decision]]).any():
            moved = self._bounded(dict(values), cases.where(blind), counts[blind], _MOST_BLIND)
            names = [past.rules.decision_name(code) for code in np.unique(cases.decision[blind]).tolist()]
            self._notes += [notes.never_labelled(names)] * bool(moved)
            unknowable |= moved
        undefined = self._bounded(values, cases, counts, _MOST_UNKNOWN) if counts.sum() >= 0.5 else set()
        if undefined - unknowable:
            self._notes.append(notes.nothing_stands_for(counts.sum(), CENSORED in past.marks))
        if self._silent is None and not past.marks:
            undefined |= self._allowing_for_late_labels(
                values, [fill.unknown(may_be_late=True) for fill in fills]
            )
        undefined |= self._too_early(values, len(probed))

        values |= dict.fromkeys(undefined | unknowable, UNDEFINED)
        said = [notes.rests_on(self._totals.count(LABELLED), self._totals.count(*EVERY_STATE)), *self._notes]
        found = _assembled(observed, expected, values, said, frozenset(unknowable))
        if doubts := self._task.doubts(self._totals, brief=self._brief):
            known = found.counts if observed.outcomes else dict.fromkeys(found.counts, UNDEFINED)
            found = replace(found, expected=withheld(found.expected, doubts), counts=known)
        is_whole = all(own.value is not None for own in found.counts.values())
        return replace(found, totals=totals if is_whole else None)

    def _rough(self, variant: int, brief: bool = False) -> dict[Key, Metric]:
        return self._evaluated(self._variants.totals(variant, is_rough=True), brief)

    def _range_of(self, key: Key) -> tuple[float, float]:
        spec = spec_of(self._task.metrics, key[1])
        return (spec.low, spec.high) if spec else (0.0, np.inf)

    def _is_far(self, key: Key, metric: Metric, move: float, most: float) -> bool:
        """For a rate, by its own scale. For any other metric, as a share of its value."""
        return abs(move) > most * (1 if self._range_of(key)[1] == 1 else abs(metric.value or 0))

    def _with_intervals(self, values: dict[Key, Metric], observed: dict[Key, Metric]) -> dict[Key, Metric]:
        """Each is at least as wide as the chance in the labels so far makes it."""
        keys = [key for key, metric in values.items() if metric.value is not None]

        def numbers(metrics: dict[Key, Metric]) -> Array:
            return np.array([metrics.get(key, UNDEFINED).value for key in keys], np.float64)

        middles = numbers(values)
        moves = np.array(
            [numbers(self._rough(place, place > _FEW_REPLICATES)) for place in range(1, 1 + self._replicates)]
        ) - (middles if self._brief else numbers(self._rough(0)))
        if not self._brief:
            # Where the task's formula has no interval, the chance in the labels so far is found likewise.
            others = np.array([numbers(self._rough(place)) for place in RESAMPLED])
            has_none = [values[key].low is None and bool(spec_of(self._task.metrics, key[1])) for key in keys]
            moves = np.hypot(moves, np.nan_to_num(others.std(axis=0, ddof=1)) * has_none)
        ranges = {name: self._range_of((None, name)) for name in {name for _, name in keys}}
        bounds = np.reshape([ranges[name] for _, name in keys], (-1, 2)).T
        lows, highs = (own.tolist() for own in intervals(middles, moves, bounds, middles - numbers(observed)))
        return values | {
            key: _widened(_by_chance(values[key], observed.get(key, UNDEFINED)), *ends)
            for key, *ends in zip(keys, lows, highs, strict=True)
        }

    def _without_silent_class(self, values: dict[Key, Metric]) -> set[Key]:
        """What needs the class that gets no labels, unless silence is known to stand for it."""
        past, silent = self._past, self._silent
        if silent is None or past.silence_is_a_label:
            return set()
        name, known = past.rules.classes[silent], past.rules.known_without(silent)
        self._notes.append(notes.silent_class(name, past.snapshot))
        return {
            (own, key)
            for own, key in values
            if not (key in known if own is None else own != name and key in ("recall", "support"))
        }

    def _bounded(
        self, values: dict[Key, Metric], cases: Cases, counts: Array, most: float, *, are_in: bool = False
    ) -> set[Key]:
        """Widen the intervals to however some cases could turn out, and name what they move by over `most`.

        `are_in` says that the estimate has counts for them already.
        """
        rules, size = self._past.rules, counts.sum() / self._totals.count(*EVERY_STATE)
        extremes = []
        for added in rules.extremes(cases):
            one = partial(
                additions, counts=added, cells=0 * cases.level, shares=counts, weights=np.ones((1, 1))
            )
            more = Variants(self._totals, one)
            extremes.append(self._evaluated(self._variants.totals(RESOLVED if are_in else 0, more=more)))
        moved = set()
        for key, metric in values.items():
            found = [extreme.get(key, UNDEFINED) for extreme in extremes]
            ends = [own.value for own in found if own.value is not None]
            if are_in:
                # Which of the unlabelled are only late is itself an estimate, so the bounds have errors too.
                ends += [end for own in found for end in (own.low, own.high) if end is not None]
            if not extremes or key[1] in rules.unbounded:
                if size > min(most / 2, 2 * _MOST_BLIND if are_in else 1):
                    moved.add(key)
            elif metric.value is None:
                moved |= {key} if ends and not are_in else set()
            elif ends:
                low, high = min(*ends, metric.value), max(*ends, metric.value)
                if not are_in and self._is_far(key, metric, high - low, most):
                    moved.add(key)
                values[key] = _widened(metric, low, high)
        return moved

    def _allowing_for_late_labels(
        self, values: dict[Key, Metric], unknown: list[tuple[Cases, Array]]
    ) -> set[Key]:
        """While late cannot be told from never, the unlabelled could be anything."""
        cases, counts = _joined(unknown)
        if counts.sum() < 1:
            return set()
        if not self._past.tells_late_from_never(
            self._parts[0].development, is_uneven=lambda: self._was_uneven() or self._is_uneven()
        ):
            note = notes.too_little_history(counts.sum())
        elif overdue := sum(part.overdue.sum() for part in self._parts):
            note = notes.overdue(overdue)
        else:
            return set()
        self._notes += [note] * bool(counts.sum() > _MOST_BLIND * self._totals.count(*EVERY_STATE))
        return self._bounded(values, cases, counts, np.inf, are_in=True)

    def _too_early(self, values: dict[Key, Metric], families: int) -> set[Key]:
        """What would only echo history, as the labels that it needs are not due."""
        moved = set()
        for place in range(1 + self._replicates, 1 + self._replicates + families):
            probes = self._rough(place), self._rough(place + families)
            for key, metric in values.items():
                more, fewer = (probe.get(key, UNDEFINED).value for probe in probes)
                if (
                    more is not None
                    and fewer is not None
                    and self._is_far(key, metric, more - fewer, _MOST_UNKNOWN)
                ):
                    moved.add(key)
        self._notes += [notes.TOO_EARLY] * bool(moved)
        return moved


def _joined(parts: list[tuple[Cases, Array]]) -> tuple[Cases, Array]:
    cases = Cases(*map(np.concatenate, zip(*(cases for cases, _ in parts), strict=True)))
    return cases, np.concatenate([counts for _, counts in parts])


def _by_chance(metric: Metric, observed: Metric) -> Metric:
    """With the part of its sampling error that is in the labels so far. The replicates have the rest.

    Variance falls with the number of labels, so the two widths say what share of this metric's labels is in.
    """
    if metric.value is None or metric.low is None or metric.high is None:
        return metric
    if (
        observed.low is None
        or observed.high is None
        or observed.high - observed.low <= metric.high - metric.low
    ):
        return metric
    scale = max((metric.high - metric.low) / (observed.high - observed.low), _LEAST_CHANCE)
    low, high = (metric.value + scale * (end - metric.value) for end in (metric.low, metric.high))
    return Metric(metric.value, low, high, metric.error_bound)


def _widened(metric: Metric, low: float, high: float) -> Metric:
    if metric.low is not None and metric.high is not None:
        low, high = min(low, metric.low), max(high, metric.high)
    return Metric(metric.value, low, high, metric.error_bound)


def _flattened(evaluation: Evaluation) -> dict[Key, Metric]:
    found: dict[Key, Metric] = {(None, name): Metric(own) for name, own in evaluation.outcomes.items()}
    for name, metrics in ((None, evaluation.metrics), *evaluation.classes.items()):
        found |= {(name, key): metric for key, metric in metrics.items()}
    return found


def _rebuilt(observed: Evaluation, evaluation: Evaluation, values: dict[Key, Metric]) -> Evaluation:
    outcomes = {name: values[None, name].value for name in evaluation.outcomes}
    return replace(
        observed,
        metrics={name: values[None, name] for name in evaluation.metrics},
        classes={name: {key: values[name, key] for key in own} for name, own in evaluation.classes.items()},
        outcomes={name: count for name, count in outcomes.items() if count is not None},
    )


def _assembled(
    observed: Evaluation,
    expected: Evaluation,
    values: dict[Key, Metric],
    said: list[str],
    unknowable: frozenset[Key] = frozenset(),
) -> Answer:
    counts = {name: UNDEFINED for name in observed.confusion if (None, name) in values}
    counts |= {name: values[None, name] for name in expected.outcomes}
    seen = _flattened(observed) | dict.fromkeys(unknowable, UNDEFINED)
    both = _rebuilt(observed, observed, seen), _rebuilt(observed, expected, values)
    return Answer(*both, counts, said, unknowable, is_corrected=True)
