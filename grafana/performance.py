"""One version of one model. Each task has its own dashboard, so that none has panels which stay empty."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.frame import Variable, assemble, choice, scope_variables
from grafana.panels import (
    COUNT,
    NUMBER,
    QUANTITY,
    SHARE,
    Column,
    Panel,
    band,
    firing_alarms,
    lines,
    number,
    rows,
)
from grafana.promql import EVERY, Choice, alarms, by, coverage, current, pooled, select, variable
from scorewatch.config import ModelSettings
from scorewatch.export import catalogue
from scorewatch.export.catalogue import BY_AMOUNT, BY_CLASS, BY_SEGMENT, OVERALL, Series
from scorewatch.tasks.registry import make_task

_PERCENTILES = [f"absolute_error_p{percent}" for percent in (50, 90, 99)]
_NOT_SHARES = ("f1", "mcc", "roc_auc", "average_precision", "log_loss", "brier", "ndcg", "mrr", "r2")
_FROM_LABELS = ("corrected", "observed", "settled")
_SEGMENT = "segment, segment_value, basis"
_PLOTTED = 5
_BASIS_NOTE = "The estimated basis has no segments, so for that one it shows corrected."


def _title(name: str) -> str:
    return catalogue.METRICS[name].title.removesuffix(", macro")


def _unit(name: str) -> str:
    if name in _NOT_SHARES:
        return NUMBER
    # MAPE has no upper end, but is a fraction of the label.
    return SHARE if catalogue.METRICS[name].high == 1 or name == "mape" else QUANTITY


def _meaning(name: str) -> str:
    return f"{catalogue.METRICS[name].help}."


def _at_k(series: Series, is_ranking: bool) -> dict[str, Choice]:
    return {"k": variable("k")} if is_ranking and "k" in series.labels else {}


def _headline(names: list[str], is_ranking: bool = False) -> list[Panel]:
    panels: list[Panel] = [
        number(
            "Alarms firing",
            "Of this version, and of the whole model.",
            f"sum({alarms()})",
            COUNT,
            width=3,
            red_from=1,
        ),
        number(
            "Predictions", "In the window.", f"sum({current(catalogue.WINDOW_PREDICTIONS)})", COUNT, width=3
        ),
        number("Labelled", "The share of those that have a label so far.", coverage(""), width=3),
    ]
    for name in names:
        series = OVERALL[name].value
        query = current(series, **_at_k(series, is_ranking))
        panels.append(number(_title(name), _meaning(name), query, _unit(name), width=15 // len(names)))
    return [*panels, firing_alarms()]


def _band(name: str, width: int, **patterns: Choice) -> Panel:
    return band(_title(name), _meaning(name), OVERALL[name], _unit(name), width, **patterns)


def _metrics(title: str, names: list[str], width: int = 8) -> Panel:
    description = " ".join(f"{_title(name)}: {_meaning(name)}" for name in names)
    queries = {_title(name): current(OVERALL[name].value) for name in names}
    return lines(title, description, queries, _unit(names[0]), width=width)


def _each_basis(name: str, **patterns: Choice) -> Panel:
    return lines(
        f"{_title(name)} on each basis",
        "Corrected allows for missing labels. Observed is biased while some outcomes are labelled "
        "sooner than others, and settled is one horizon old. A basis that is undefined has no line.",
        {"{{basis}}": current(OVERALL[name].value, basis=EVERY, **patterns)},
        _unit(name),
    )


def _each_version(name: str, together: str | None = None, width: int = 12, **patterns: Choice) -> Panel:
    queries = {"{{model_version}}": current(OVERALL[name].value, model_version=EVERY, **patterns)}
    description = "Every version of the model."
    if together:
        queries["all versions"] = together
        description += " The line for all of them is from their summed counts."
    return lines(f"{_title(name)} by version", description, queries, _unit(name), width=width)


def _outcomes() -> Panel:
    return lines(
        "Outcomes in the window",
        "The counts behind the metrics. Click one in the legend to see it alone.",
        {"{{outcome}}": current(catalogue.CONFUSION)},
        COUNT,
    )


def _states() -> Panel:
    return lines(
        "Predictions in the window",
        "Pending ones may still get a label. After the horizon they default to missing_label, or expire.",
        {"{{state}}": current(catalogue.WINDOW_PREDICTIONS)},
        COUNT,
        stacked=True,
    )


def _in_segments(series: Series, operator: str = "max", when: str = "", **patterns: Choice) -> str:
    """On the chosen basis, or on corrected where that has no segments."""
    chosen, corrected = (
        by(
            operator,
            _SEGMENT,
            by("max", ", ".join(series.labels), select(series, basis=basis, **patterns) + when),
        )
        for basis in (variable("basis"), "corrected")
    )
    return f"({chosen} or on () {corrected})"


def _segments(
    main: str, others: list[str], is_ranking: bool = False, labelled: str | None = None
) -> list[Panel]:
    """`labelled` is the outcomes that the main metric is a share of."""

    def metric(series: Series, when: str = "") -> str:
        return _in_segments(series, when=when, **_at_k(series, is_ranking))

    own = BY_SEGMENT[main]
    columns = [Column(_title(main), metric(own.value), _unit(main))]
    if own.lower and own.upper:
        columns += [
            Column("At least", metric(own.lower), _unit(main)),
            Column("At most", metric(own.upper), _unit(main)),
        ]
    if labelled:
        columns.append(
            Column("Out of", _in_segments(catalogue.SEGMENT_CONFUSION, "sum", outcome=labelled), COUNT)
        )
    columns += [Column(_title(name), metric(BY_SEGMENT[name].value), _unit(name)) for name in others]
    # By the good end of the interval where there is one, so that a tiny segment is not worst by chance.
    is_error = catalogue.METRICS[main].higher_is_better is False
    pick, end, column = ("topk", own.lower, "At least") if is_error else ("bottomk", own.upper, "At most")
    worst = f"{pick}({_PLOTTED}, {metric(end or own.value, ' @ end()')})"
    order = column if end else _title(main)
    return [
        rows(
            "Segments",
            f"The worst first. {_BASIS_NOTE}",
            ["segment", "segment_value", "basis"],
            columns,
            lowest_first=None if is_error else order,
            highest_first=order if is_error else None,
        ),
        lines(
            f"{_title(main)} in the {_PLOTTED} worst segments",
            f"The worst at the end of the time range. {_BASIS_NOTE}",
            {"{{segment}}={{segment_value}} ({{basis}})": f"{metric(own.value)} and {worst}"},
            _unit(main),
            width=24,
        ),
    ]


def _by_amount(*names: str, is_ranking: bool = False) -> dict[str, list[Panel]]:
    """A section with these metrics, and the first of them by segment."""
    panels: list[Panel] = []
    for name in names:
        own, title = BY_AMOUNT.overall[name], f"{_title(name)} by amount"
        panels.append(
            band(title, own.value.help, own, _unit(name), 24 // len(names), **_at_k(own.value, is_ranking))
        )
    main = names[0]
    series, title = BY_AMOUNT.by_segment[main].value, f"{_title(main)} by amount"
    column = Column(title, _in_segments(series, **_at_k(series, is_ranking)), _unit(main))
    is_error = catalogue.METRICS[main].higher_is_better is False
    table = rows(
        "Segments by amount",
        f"The worst first. {_BASIS_NOTE}",
        ["segment", "segment_value", "basis"],
        [column],
        lowest_first=None if is_error else title,
        highest_first=title if is_error else None,
    )
    return {"By amount, if the model logs one": [*panels, table]}


def _dashboard(
    task: str, variables: list[Variable], now: list[Panel], sections: dict[str, list[Panel]]
) -> Dashboard:
    description = (
        f"One version of a {task} model. A point is the window that ended then, as it was known then."
    )
    return assemble(task, description, variables, {"The last $window, $basis": now, **sections})


def binary() -> Dashboard:
    versions = [
        _each_version(name, pooled("tp", bad, "", model_version=EVERY))
        for name, bad in (("recall", "fn"), ("precision", "fp"))
    ]
    return _dashboard(
        "binary",
        scope_variables(tasks="binary"),
        _headline(["recall", "precision", "f1", "roc_auc", "accuracy"]),
        {
            "Decisions": [
                _band("recall", 12),
                _band("precision", 12),
                _band("f1", 8),
                _band("accuracy", 8),
                _metrics("False positives and prevalence", ["false_positive_rate", "prevalence"]),
            ],
            "Late labels": [_each_basis("recall"), _each_basis("precision"), _outcomes(), _states()],
            "Scores": [
                _band("roc_auc", 8),
                _metrics("Average precision", ["average_precision"]),
                _metrics("Calibration", ["log_loss", "brier", "calibration_error"]),
            ],
            "Versions": versions,
            "Segments": _segments("recall", ["precision", "f1"], labelled="tp|fn"),
            **_by_amount("recall", "precision"),
        },
    )


def _classes() -> list[Panel]:
    recall = BY_CLASS["recall"]
    assert recall.lower and recall.upper

    def of_classes(series: Series, when: str = "") -> str:
        return by("max", "class", select(series) + when)

    columns = [
        Column("Labels", of_classes(catalogue.CLASS_SUPPORT), COUNT),
        Column("Recall", of_classes(recall.value)),
        Column("At least", of_classes(recall.lower)),
        Column("At most", of_classes(recall.upper)),
        *(
            Column(_title(name), of_classes(BY_CLASS[name].value), _unit(name))
            for name in ("precision", "f1", "roc_auc")
        ),
    ]
    worst = f"bottomk({_PLOTTED}, {of_classes(recall.upper, ' @ end()')})"
    return [
        rows(
            "Classes",
            "Each against the rest, the worst recall first.",
            ["class"],
            columns,
            lowest_first="At most",
        ),
        lines(
            f"Recall of the {_PLOTTED} worst classes",
            "The worst at the end of the time range, by the top of the 95% interval.",
            {"{{class}}": f"{of_classes(recall.value)} and {worst}"},
            width=24,
        ),
    ]


def _each_k(name: str, width: int = 8) -> Panel:
    queries = {"K = {{k}}": current(OVERALL[name].value)}
    title = "Top-K accuracy" if name == "top_k_accuracy" else f"{_title(name)} at each K"
    return lines(title, _meaning(name), queries, _unit(name), width=width)


def multiclass() -> Dashboard:
    return _dashboard(
        "multiclass",
        scope_variables(tasks="multiclass", bases=_FROM_LABELS),
        _headline(["accuracy", "recall", "precision", "f1", "roc_auc"]),
        {
            "Decisions": [
                _band("accuracy", 12),
                _metrics("Macro averages over the classes", ["recall", "precision", "f1"], 12),
            ],
            "Late labels": [_each_basis("accuracy"), _states()],
            "Scores": [_each_k("top_k_accuracy"), _each_k("ndcg"), _metrics("Log loss", ["log_loss"])],
            "Classes": _classes(),
            "Versions": [
                _each_version("accuracy", pooled("correct", "incorrect", "", model_version=EVERY)),
                _each_version("f1"),
            ],
            "Segments": _segments("accuracy", ["f1"], labelled="correct|incorrect"),
            **_by_amount("accuracy"),
        },
    )


def multilabel() -> Dashboard:
    return _dashboard(
        "multilabel",
        scope_variables(tasks="multilabel", bases=_FROM_LABELS),
        _headline(["f1_micro", "recall", "precision", "hamming_loss", "roc_auc"]),
        {
            "Decisions": [
                _band("f1_micro", 12),
                _metrics("Pooled over the tags", ["recall_micro", "precision_micro"], 12),
                _metrics("Macro averages over the tags", ["recall", "precision", "f1"], 12),
                _metrics("All tags right", ["accuracy"], 12),
            ],
            "Late labels": [_each_basis("f1_micro"), _states()],
            "Tags": _classes(),
            "Versions": [_each_version("f1_micro"), _each_version("recall")],
            "Segments": _segments("f1_micro", ["recall_micro"], labelled="correct|incorrect"),
        },
    )


def ranking() -> Dashboard:
    cutoffs = select(OVERALL["ndcg"].value, model_version=EVERY, window=EVERY, basis=EVERY)
    k = variable("k")
    return _dashboard(
        "ranking",
        [
            *scope_variables(tasks="ranking", bases=_FROM_LABELS),
            choice("k", cutoffs, "k", highest_first=True),
        ],
        _headline(["ndcg", "hit_rate", "precision", "recall", "mrr"], is_ranking=True),
        {
            "Quality of the top K": [
                _band("ndcg", 12, k=k),
                _metrics("MRR", ["mrr"], 12),
                *(_each_k(name) for name in ("hit_rate", "precision", "recall")),
            ],
            "Late labels": [_each_basis("ndcg", k=k), _states()],
            "Versions": [_each_version("ndcg", k=k), _each_version("mrr")],
            "Segments": _segments("ndcg", ["precision"], is_ranking=True),
            **_by_amount("ndcg", is_ranking=True),
        },
    )


def regression() -> Dashboard:
    return _dashboard(
        "regression",
        scope_variables(tasks="regression", bases=_FROM_LABELS),
        _headline(["mae", "rmse", "mape", "bias", "r2"]),
        {
            "Errors": [
                _band("mae", 12),
                _band("bias", 12),
                _band("rmse", 12),
                _band("mape", 12),
                _metrics("Percentiles of the absolute error", _PERCENTILES, 12),
                _metrics("R²", ["r2"], 12),
            ],
            "Late labels": [_each_basis("mae"), _states()],
            "Versions": [_each_version("mae"), _each_version("bias")],
            "Segments": _segments("mae", ["mape", "bias"]),
            **_by_amount("mae", "bias"),
        },
    )


def general(task: str) -> Dashboard:
    """From the task's headline metrics and its first measure."""
    own = make_task(task, ModelSettings())
    main = own.measures()[0].metric.partition("@")[0]
    names = list(dict.fromkeys([main, *(key.partition("@")[0] for key in own.headline_metrics)]))
    by_cutoff = [spec.name for spec in own.metrics if spec.by_cutoff and spec.name in names]
    variables = scope_variables(tasks=task, bases=_FROM_LABELS)
    if by_cutoff:
        cutoffs = select(OVERALL[by_cutoff[0]].value, model_version=EVERY, window=EVERY, basis=EVERY)
        variables.append(choice("k", cutoffs, "k", highest_first=True))
    at_k = _at_k(OVERALL[main].value, main in by_cutoff)
    sections = {
        "Metrics": [
            _each_k(name, 24) if name in by_cutoff else _metrics(_title(name), [name], 24) for name in names
        ],
        "Late labels": [_each_basis(main, **at_k), _states()],
        "Versions": [_each_version(main, width=24, **at_k)],
    }
    if any(spec.name == main and spec.by_segment for spec in own.metrics):
        sections["Segments"] = _segments(main, [], is_ranking=main in by_cutoff)
    return _dashboard(task, variables, _headline([main], is_ranking=main in by_cutoff), sections)


def build(task: str) -> Dashboard:
    """A task gets the general dashboard, unless one is laid out for it here."""
    laid_out = {own.__name__: own for own in (binary, multiclass, multilabel, ranking, regression)}
    return laid_out[task]() if task in laid_out else general(task)
