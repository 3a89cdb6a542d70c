"""PromQL over the catalogue's series, narrowed by a dashboard's variables."""

from scorewatch.export import catalogue
from scorewatch.export.catalogue import Series

# The variable that narrows each label, wherever a series has that label.
_VARIABLES = {"model": "model", "model_version": "version", "window": "window", "basis": "basis"}
EVERY = None
RATE_INTERVAL = "$__rate_interval"
# A backtick would end the string that a name goes into, and Grafana reads a variable's query as one line.
UNQUOTABLE = r"`\n\r\u2028\u2029"

Choice = str | None


def variable(name: str) -> str:
    """A pattern that matches the variable's values as text.

    Grafana's own escaping lets a double quote through unless a feature flag is set. Between backticks only a
    backtick is special, and the variables offer no name that has one.
    """
    return f"${{{name}:regex}}"


def matchers(**patterns: Choice) -> str:
    patterns = {"job": variable("job"), **patterns}
    return "{" + ", ".join(f"{name}=~`{own}`" for name, own in patterns.items() if own is not EVERY) + "}"


def select(series: Series, suffix: str = "", **patterns: Choice) -> str:
    """Keywords are patterns that replace the variables' or add to them. EVERY lifts a variable's."""
    if unknown := patterns.keys() - set(series.labels):
        raise ValueError(f"{series.name} has no label {sorted(unknown)}")
    chosen = {label: variable(name) for label, name in _VARIABLES.items() if label in series.labels}
    return series.name + suffix + matchers(**chosen | patterns)


def by(operator: str, labels: str, expression: str) -> str:
    return f"{operator} by ({labels}) ({expression})" if labels else f"{operator}({expression})"


def current(series: Series, **patterns: Choice) -> str:
    """One copy of each series: a cluster's servers all export it, and a new pod has a new address."""
    return by("max", ", ".join(series.labels), select(series, **patterns))


def per_second(series: Series, **patterns: Choice) -> str:
    return by("max", ", ".join(series.labels), f"rate({select(series, **patterns)}[{RATE_INTERVAL}])")


def growth(series: Series, over: str = "$__range", **patterns: Choice) -> str:
    return by("max", ", ".join(series.labels), f"increase({select(series, **patterns)}[{over}])")


def share(part: str, whole: str) -> str:
    """Undefined, not NaN, where the whole is 0."""
    return f"{part} / ({whole} > 0)"


def live(series: Series, **patterns: Choice) -> str:
    """Without the shadow versions, for a sum over versions."""
    shadows = select(catalogue.SHADOW, model_version=EVERY)
    return f"({current(series, **patterns)} unless on (model, model_version) {shadows})"


def pooled(good: str, bad: str, labels: str, **patterns: Choice) -> str:
    """The share of good outcomes, such as "tp|tn", from counts summed over versions.

    A version that lacks one of the outcomes, as under missing_label while labels are due, is left out whole.
    """
    both = f"{good}|{bad}"
    every = live(catalogue.CONFUSION, outcome=both, **patterns)
    is_complete = f"count without (outcome) ({every}) == {both.count('|') + 1}"
    part, whole = (
        by("sum", labels, f"{counts} and ignoring (outcome) {is_complete}")
        for counts in (live(catalogue.CONFUSION, outcome=good, **patterns), every)
    )
    return share(part, whole)


def coverage(labels: str, **patterns: Choice) -> str:
    read = live if labels == "model" else current
    labelled = read(catalogue.WINDOW_PREDICTIONS, state="labelled", **patterns)
    every = read(catalogue.WINDOW_PREDICTIONS, **patterns)
    return share(by("sum", labels, labelled), by("sum", labels, every))


def alarms(series: Series = catalogue.ALARM, **patterns: Choice) -> str:
    """Of the chosen versions, and of the model as a whole, which have no version."""
    return current(series, model_version=variable("version") + "|", **patterns)
