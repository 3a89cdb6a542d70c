"""What classifiers share: the order of their classes, and the silent class, which gets no labels."""

from collections.abc import Callable

from scorewatch.config import ModelSettings
from scorewatch.counts.scope import Scope
from scorewatch.counts.totals import PENDING, Totals
from scorewatch.events import shown
from scorewatch.intake.names import Names
from scorewatch.stats.arrays import Array


def class_order(settings: ModelSettings) -> Callable[[str], tuple[int, str]]:
    """A sort key: the order of the `classes` setting, else of the names. Ties and reports follow it."""
    places = {name: place for place, name in enumerate(settings.classes or ())}
    return lambda name: (places.get(name, len(places)), name)


def tie_places(settings: ModelSettings, classes: Names) -> Array:
    """Of two equal scores, the one with the lower place ranks first."""
    place = {name: place for place, name in enumerate(sorted(classes.values, key=class_order(settings)))}
    return classes.translate([place[name] for name in classes.values])


def awaits_silent_class(settings: ModelSettings, totals: Totals) -> bool:
    return settings.missing_label is not None and totals.count(PENDING) > 0


def labelled_scope(scope: Scope) -> Scope:
    """Without pending predictions, if they would all pass for the silent class."""
    return scope.settled if awaits_silent_class(scope.snapshot.settings, scope.totals) else scope


def silent_class_note(settings: ModelSettings, totals: Totals) -> str:
    return (
        f"{totals.count(PENDING):,} predictions are pending, and missing_label says that class "
        f"{shown(settings.missing_label)} gets no labels. The observed metrics that need it are "
        "undefined until they settle."
    )
