"""Every model at a glance."""

import json

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import assemble, scope_variables, url_of
from grafana.panels import (
    COUNT,
    NUMBER,
    PER_SECOND,
    QUANTITY,
    Column,
    Panel,
    firing_alarms,
    lines,
    number,
    red_when_positive,
    rows,
    with_link,
    without_columns,
)
from grafana.promql import UNQUOTABLE, alarms, by, coverage, current, growth, matchers, per_second, pooled
from scorewatch.export import catalogue
from scorewatch.export.catalogue import OVERALL

_VERSION = "model, model_version"
_POOLED = "From the counts of the chosen versions, summed. Shadow versions are left out."


# The hidden columns that a row's link is made of: the label that each copies, and its stand-in.
_LINK = {
    "link_task": ("task", "fleet"),
    "link_model": ("model", "All"),
    "link_version": ("model_version", "All"),
}


def _with_link_labels(query: str) -> str:
    """A row whose names cannot travel in a link leads back to this dashboard, with every model chosen."""
    # Besides what it cannot quote, Grafana's sanitizer decodes a table's links and strips some escapes.
    unquotable = UNQUOTABLE.encode().decode("unicode_escape")
    unsafe = json.dumps(rf"(?s).*([{unquotable}%&#+]|\\[nrt]).*")
    query = f'label_join({query}, "names", "", "model", "model_version")'
    for label, (source, stand_in) in _LINK.items():
        query = f'label_join({query}, "{label}", "", "{source}")'
        query = f'label_replace({query}, "{label}", "{stand_in}", "names", {unsafe})'
    return f"max without (names) ({query})"


def _versions() -> Panel:
    def metric(name: str, **patterns: str) -> str:
        return by("max", _VERSION, current(OVERALL[name].value, **patterns))

    predictions = by("sum", _VERSION, current(catalogue.WINDOW_PREDICTIONS))
    panel = rows(
        "Models",
        "Each recent version. Recall and precision are macro averages for a multiclass model. "
        "A blank is undefined, or does not apply. Click a model for its dashboard.",
        ["model", "model_version", "task", *_LINK],
        [
            Column(
                "Predictions",
                _with_link_labels(
                    f"{predictions} * on (model) group_left (task) {current(catalogue.MODEL_INFO)}"
                ),
                COUNT,
            ),
            Column("Alarms", f"{by('sum', _VERSION, current(catalogue.ALARM))} and {predictions}", COUNT),
            Column("Labelled", coverage(_VERSION)),
            Column("Recall", metric("recall", k="")),
            Column("Precision", metric("precision", k="")),
            Column("Accuracy", metric("accuracy")),
            Column("ROC AUC", metric("roc_auc"), NUMBER),
            Column("MRR", metric("mrr"), NUMBER),
            Column("MAE", metric("mae"), QUANTITY),
            Column("PSI", by("max", _VERSION, current(catalogue.DRIFT, measure="psi")), NUMBER),
        ],
        height=10,
    )
    url = (
        url_of("${__data.fields.link_task}", "window")
        + "&var-model=${__data.fields.link_model:percentencode}"
        + "&var-version=${__data.fields.link_version:percentencode}"
        + "&${__url_time_range}"
    )
    without_columns(panel, [*_LINK])
    return red_when_positive(with_link(panel, "model", "Open this version", url), "Alarms")


def build() -> Dashboard:
    lost = f"sum({growth(catalogue.REFUSED)}) + sum({growth(catalogue.CLIENT_DROPS)})"
    accuracy = f"{pooled('tp|tn', 'fp|fn', 'model')} or {pooled('correct', 'incorrect', 'model')}"
    rankers = current(catalogue.MODEL_INFO, task="ranking")
    ndcg = f"{current(OVERALL['ndcg'].value)} and on (model) {rankers}"
    now = [
        number(
            "Servers down",
            "Those that missed the last scrape. With none up, the other panels are blank, not healthy.",
            f"sum(1 - up{matchers()})",
            COUNT,
            red_from=1,
        ),
        number("Alarms firing", "Of the chosen models and versions.", f"sum({alarms()})", COUNT, red_from=1),
        number("Models", "Of those chosen.", f"count({current(catalogue.MODEL_INFO)})", COUNT),
        number("Predictions", "Stored each second.", f"sum({per_second(catalogue.PREDICTIONS)})", PER_SECOND),
        number("Labels", "Stored each second.", f"sum({per_second(catalogue.LABELS)})", PER_SECOND),
        number(
            "Events lost", "Refused, or dropped by clients, in the time range.", lost, COUNT, red_from=1
        ).decimals(0),
        firing_alarms(),
        _versions(),
    ]
    trends = [
        lines("Recall of binary models", _POOLED, {"{{model}}": pooled("tp", "fn", "model")}),
        lines("Precision of binary models", _POOLED, {"{{model}}": pooled("tp", "fp", "model")}),
        lines("Accuracy of classifiers", _POOLED, {"{{model}}": accuracy}),
        lines(
            "NDCG of rankers",
            "Each version on its own, at each cutoff.",
            {"{{model}} {{model_version}} @{{k}}": ndcg},
            NUMBER,
        ),
        lines(
            "MAPE of regression models",
            "Each version on its own. Unlike MAE, it is on one scale for all models.",
            {"{{model}} {{model_version}}": current(OVERALL["mape"].value)},
            width=24,
        ),
    ]
    return assemble(
        "fleet",
        "Every model: its alarms, its main metrics and its traffic.",
        scope_variables(),
        {"Now": now, "Over the last $window, $basis": trends},
    )
