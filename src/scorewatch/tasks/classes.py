"""What classifiers share: their classes' codes and order, and the silent class, which gets no labels."""

from collections.abc import Callable, Container
from dataclasses import replace

import numpy as np

from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import PENDING, Totals
from scorewatch.events import MAX_CLASSES, shown
from scorewatch.intake.batches import Refusals
from scorewatch.intake.names import ABSENT, Names
from scorewatch.results import UNDEFINED, Metric, Metrics
from scorewatch.stats.arrays import Array
from scorewatch.stats.confusion import Confusion, f1, precision, recall, specificity
from scorewatch.tasks.base import FREE_CLASS, Evaluation, Task

SCORES_DROPPED = (
    "the oldest scores in this range were dropped at limits.class_score_megabytes. "
    "Ask for a more recent range, and raise that limit to keep more from now on."
)
_CLASS_RATES = {"precision": precision, "recall": recall, "f1": f1, "specificity": specificity}


class ClassCodes:
    """Gives each new class a code, which is its place in a task's `classes`. It changes that list."""

    def __init__(self, settings: ModelSettings, classes: list[str]) -> None:
        self._settings, self._classes, self._configured = settings, classes, set(settings.classes or ())
        self.known = {name: code for code, name in enumerate(classes) if name != FREE_CLASS}
        self._free = [code for code, name in enumerate(classes) if name == FREE_CLASS][::-1]
        for name in settings.classes or ():
            self.learn(name)

    def learn(self, name: str) -> int:
        if name not in self.known:
            code = self.known[name] = self._free.pop() if self._free else len(self._classes)
            self._classes[code : code + 1] = [name]
        return self.known[name]

    def coded(
        self, names: Names, field: str, refusals: Refusals, length: int, owners: Array | None = None
    ) -> Array:
        """`owners` gives each name's event, where an event has several. A refused event makes no class."""
        kept = refusals.kept(length)
        codes = [ABSENT] * len(names.values)
        errors = {}
        for position in names.in_order_seen(kept if owners is None else kept[owners]):
            name = names.values[position]
            if self._configured and name not in self._configured:
                errors[position] = (
                    f"{field} {shown(name)} is not in this model's classes {shown(self._settings.classes)}: "
                    "mend the value, or add it to the setting"
                )
            elif name not in self.known and len(self.known) >= MAX_CLASSES:
                errors[position] = (
                    f"{field} {shown(name)} is one class more than the {MAX_CLASSES:,} allowed: "
                    "group rare classes before logging, and remove mistaken ones with delete_events"
                )
            else:
                codes[position] = self.learn(name)
        refusals.add_by_code(names.codes, "class", errors, owners)
        return names.translate(codes).astype(np.int16)


def meaning_of(settings: ModelSettings) -> dict[str, object]:
    """For `Schema.meaning`."""
    return {"score_type": settings.score_type, "missing_label": settings.missing_label}


def class_order(settings: ModelSettings) -> Callable[[str], tuple[int, str]]:
    """A sort key: the order of the `classes` setting, else of the names. Ties and reports follow it."""
    places = {name: place for place, name in enumerate(settings.classes or ())}
    return lambda name: (places.get(name, len(places)), name)


def tie_places(settings: ModelSettings, classes: Names) -> Array:
    """Of two equal scores, the one with the lower place ranks first."""
    place = {name: place for place, name in enumerate(sorted(classes.values, key=class_order(settings)))}
    return classes.translate([place[name] for name in classes.values])


def class_metrics(cells: Confusion, area: Metric) -> Metrics:
    """Of one class against the rest."""
    rates = {name: of(cells) for name, of in _CLASS_RATES.items()}
    return rates | {"roc_auc": area, "support": Metric(cells.tp + cells.fn)}


def awaits_silent_class(settings: ModelSettings, totals: Totals) -> bool:
    return settings.missing_label is not None and totals.count(PENDING) > 0


def labelled_scope(scope: Scope) -> Scope:
    """Without pending predictions, if they would all pass for the silent class."""
    return scope.settled if awaits_silent_class(scope.snapshot.settings, scope.totals) else scope


def while_pending(task: Task, totals: Totals, found: Evaluation) -> Evaluation:
    """Only what needs no label of the silent class, if some predictions may yet turn out to be of it."""
    if not awaits_silent_class(task.settings, totals):
        return found

    def only(metrics: Metrics, keys: Container[str]) -> Metrics:
        return {key: metric if key in keys else UNDEFINED for key, metric in metrics.items()}

    rules, silent = task.case_rules, task.settings.missing_label
    known = rules.known_without(rules.presumed or 0)
    note = (
        f"{totals.count(PENDING):,} predictions are pending, and missing_label says that class "
        f"{shown(silent)} gets no labels. The observed metrics that need it are undefined until they settle."
    )
    return replace(
        found,
        metrics=only(found.metrics, known),
        classes={
            name: only(own, () if name == silent else ("recall", "support"))
            for name, own in found.classes.items()
        },
        outcomes={name: count for name, count in found.outcomes.items() if name in known},
        notes=[*found.notes, note],
    )
