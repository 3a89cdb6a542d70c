"""What changed in one version's scores, classes and features. Most of it needs no label."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import SCORED_TASKS, assemble, scope_variables
from grafana.panels import COUNT, NUMBER, PER_SECOND, QUANTITY, SHARE, Column, Panel, lines, number, rows
from grafana.promql import EVERY, alarms, by, current, growth, per_second, variable
from scorewatch.config import AlarmSettings
from scorewatch.export import catalogue

_PSI_LIMIT = AlarmSettings().max_psi
_MEASURES = {
    "psi": ("PSI", NUMBER, "Population stability index of the scores, over the reference's deciles."),
    "jensen_shannon": ("Jensen-Shannon", NUMBER, "Distance of the scores: 0 is the same, 1 is disjoint."),
    "ks": (
        "Kolmogorov-Smirnov",
        NUMBER,
        "The widest gap between the two cumulative distributions of scores.",
    ),
    "predicted_mix": (
        "Predicted mix",
        SHARE,
        "The share of decisions that would have to change class to match the reference.",
    ),
    "label_mix": (
        "Label mix",
        SHARE,
        "The share of labels that would have to change class to match the reference.",
    ),
}


def _distance(measure: str, **patterns: None) -> str:
    return current(catalogue.DRIFT, measure=measure, **patterns)


def _distances(title: str, *measures: str) -> Panel:
    description = " ".join(f"{_MEASURES[own][0]}: {_MEASURES[own][2]}" for own in measures)
    queries = {_MEASURES[own][0]: _distance(own) for own in measures}
    return lines(title, description, queries, _MEASURES[measures[0]][1])


def _against_estimate(name: str) -> Panel:
    series = catalogue.OVERALL[name].value
    return lines(
        f"{name.capitalize()}, against its estimate",
        "The estimate is what these scores have meant before. If it falls, the traffic has become harder. "
        "If only the other line falls, the scores no longer mean what they did.",
        {"{{basis}}": current(series, basis=f"estimated|{variable('basis')}")},
        width=8,
    )


def _features() -> list[Panel]:
    def measure(name: str) -> str:
        return by("max", "feature", current(catalogue.FEATURE, measure=name))

    columns = [
        Column("Impact", measure("impact"), NUMBER),
        Column("PSI", measure("psi"), NUMBER),
        Column("Jensen-Shannon", measure("jensen_shannon"), NUMBER),
        Column("KS", measure("ks"), NUMBER),
        Column("Mean", measure("mean"), QUANTITY),
        Column("Missing", measure("missing_rate")),
        Column("Unseen", measure("unseen_rate")),
    ]
    impact = "Impact is how far a feature's change should move the score."
    return [
        rows(
            "Features",
            f"{impact} Start at the top: a feature can drift far and change nothing.",
            ["feature"],
            columns,
            highest_first="Impact",
        ),
        *(
            lines(
                title,
                f"{text} The five highest.",
                {"{{feature}}": f"topk(5, {measure(name)})"},
                unit,
                width=8,
            )
            for title, text, name, unit in (
                ("Impact by feature", impact, "impact", NUMBER),
                ("PSI by feature", "How far the values that are not missing have moved.", "psi", NUMBER),
                (
                    "Missing values by feature",
                    "The share of predictions with no value.",
                    "missing_rate",
                    SHARE,
                ),
            )
        ),
    ]


def build() -> Dashboard:
    firing = f"sum({alarms(kind='score_drift')})"
    now = [
        number("Drift alarm", "1 while score_drift fires for this version.", firing, COUNT, red_from=1),
        *(number(title, text, _distance(own), unit) for own, (title, unit, text) in _MEASURES.items()),
    ]
    scores = [
        lines(
            "PSI",
            f"{_MEASURES['psi'][2]} The dashes are the default of max_psi. Unless one is configured, a "
            "window's reference is the period before it, so a lasting shift fades here while it alarms.",
            {"{{window}}": _distance("psi", window=EVERY)},
            NUMBER,
            limit=_PSI_LIMIT,
        ),
        _distances("Other distances of the scores", "jensen_shannon", "ks"),
        _distances("Mix of classes", "predicted_mix", "label_mix"),
        lines(
            "PSI by version",
            "Every version of the model. Drift in all of them points to the inputs.",
            {"{{model_version}}": _distance("psi", model_version=EVERY)},
            NUMBER,
            limit=_PSI_LIMIT,
        ),
    ]
    context = [
        lines(
            "Traffic by version",
            "Predictions stored each second. A rollout shows here.",
            {"{{model_version}}": per_second(catalogue.PREDICTIONS, model_version=EVERY)},
            PER_SECOND,
            stacked=True,
        ),
        lines(
            "Change points found",
            "In the day before each point, by signal. They page no one.",
            {"{{signal}}": f"round({growth(catalogue.CHANGE_POINTS, over='1d')})"},
            COUNT,
        ),
    ]
    return assemble(
        "drift",
        "How far one version's scores, classes and features are from its reference period.",
        scope_variables(tasks="|".join(SCORED_TASKS), bases=("corrected", "observed", "settled")),
        {
            "The last $window against the reference": now,
            "Distances": scores,
            "Features (for a model that logs them)": _features(),
            "Does it cost anything? (recall and precision are estimated for binary models only)": [
                _against_estimate(name) for name in ("accuracy", "recall", "precision")
            ],
            "Context": context,
        },
    )
