"""What the dashboards share: variables, annotations, links and layout."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from grafana.panels import DATASOURCE, Panel
from grafana.promql import EVERY, UNQUOTABLE, alarms, growth, select
from scorewatch.config import ModelSettings
from scorewatch.export import catalogue
from scorewatch.tasks.registry import TASKS, make_task

Variable = dashboard.QueryVariable | dashboard.CustomVariable | dashboard.DatasourceVariable

TITLES = {
    "fleet": "Fleet",
    **{task: f"{task.capitalize()} model" for task in TASKS},
    "drift": "Drift",
    "health": "Feed and server",
    "kafka": "Kafka",
}
# The tasks whose predictions have a score, which can drift.
SCORED_TASKS = [task for task in TASKS if make_task(task, ModelSettings()).schema.scores]
_ANY_TEXT = "(?s:.*)"
# Grafana offers the data source that is marked as the default only if a dashboard is saved with it.
_DEFAULT_SOURCE = model.VariableOption(text="default", value="default")
_BASES = {
    "corrected": "all predictions, as they will be once their outcomes are known",
    "observed": "the labels so far",
    "settled": "the window that ended one horizon ago",
    "estimated": "from the scores alone",
}


def choice(
    name: str,
    selector: str,
    label: str,
    *,
    several: bool = False,
    default: str | None = None,
    highest_first: bool = False,
) -> dashboard.QueryVariable:
    """A variable over the values of a label. Grafana takes the first if the default is not among them."""
    # Not `label_values`: for the series endpoint, Grafana requotes its selector and breaks the escapes.
    query = f"query_result(group by ({label}) (last_over_time({selector}[$__range])))"
    variable = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .regex(f'/^{{{label}="([^{UNQUOTABLE}]*)"}} [^"]*$/')
        .allow_custom_value(False)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_DESC if highest_first else model.VariableSort.NATURAL_ASC)
    )
    if several:
        everything = model.VariableOption(text="All", value="$__all")
        return variable.multi(True).include_all(True).all_value(_ANY_TEXT).current(everything)
    return variable.current(model.VariableOption(text=default, value=default)) if default else variable


def scope_variables(*, tasks: str | None = None, bases: tuple[str, ...] = tuple(_BASES)) -> list[Variable]:
    """They choose one version of one model of `tasks`, a pattern; or without it, any number of any."""
    several = tasks is None
    models = select(catalogue.MODEL_INFO, model=EVERY, task=tasks)
    exported = select(catalogue.WINDOW_PREDICTIONS, model_version=EVERY, window=EVERY)
    variables: list[Variable] = [
        choice("model", models, "model", several=several),
        choice("version", exported, "model_version", several=several, highest_first=True),
        choice("window", exported, "window", default="24h"),
    ]
    if bases:
        options = [model.VariableOption(selected=name == bases[0], text=name, value=name) for name in bases]
        variables.append(
            dashboard.CustomVariable("basis")
            .label("Basis")
            .description(" ".join(f"{name}: {_BASES[name]}." for name in bases))
            .values(",".join(bases))
            .options(options)
            .current(options[0])
            .allow_custom_value(False)
        )
    return variables


def _annotation(name: str, colour: str, query: str, title: str, tags: str) -> dashboard.AnnotationQuery:
    # Users' names go in tags, which Grafana shows as text. It reads an annotation's text as HTML.
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color(colour)
        .expr(query)
        .step("1m")
        .title_format(title)
        .text_format(name)
        .tag_keys(tags)
    )


def _annotations() -> list[dashboard.AnnotationQuery]:
    who = "model,model_version"
    began = f"1000 * {alarms(catalogue.ALARM_SINCE)}"
    changes = growth(catalogue.CHANGE_POINTS, over="$__rate_interval")
    return [
        _annotation("Alarm firing", "red", f"{alarms()} == 1", "{{kind}}", who),
        _annotation("Trouble began", "orange", began, "{{kind}}", f"{who},where").use_value_for_time(True),
        _annotation("Change point found", "purple", f"{changes} > 0", "{{signal}}", who),
    ]


def url_of(name: str, *carried: str) -> str:
    return f"/d/scorewatch-{name}?" + "&".join(
        f"${{{own}:queryparam}}" for own in ("datasource", "job", *carried)
    )


def _links(own: str, is_of_one_model: bool) -> list[dashboard.DashboardLink]:
    """A model is carried only to a dashboard that can show it."""
    can_drift = own in SCORED_TASKS or own not in TASKS
    takes_model = {"health", *["drift"] * can_drift} if is_of_one_model else set()
    return [
        dashboard.DashboardLink(title)
        .type(model.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(url_of(name, *(("model", "version", "window") if name in takes_model else ())))
        .keep_time(True)
        for name, title in TITLES.items()
        if name != own
    ]


def assemble(
    name: str, description: str, variables: list[Variable], sections: dict[str, list[Panel]]
) -> model.Dashboard:
    """`sections` is by the title of its row. The panels' widths must fill whole lines of 24."""
    built = [variable.build() for variable in variables]
    models = [variable for variable in built if variable.name == "model"]
    board = (
        dashboard.Dashboard(f"scorewatch / {TITLES[name]}")
        .uid(f"scorewatch-{name}")
        .description(description)
        .tags(["scorewatch"])
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links(_links(name, is_of_one_model=bool(models) and not models[0].multi))
        .with_variable(
            dashboard.DatasourceVariable("datasource")
            .label("Data source")
            .type("prometheus")
            .current(_DEFAULT_SOURCE)
        )
        .with_variable(choice("job", 'up{job=~"scorewatch.*"}', "job", default="scorewatch"))
        .annotations(_annotations() if models else [])
    )
    for variable in variables:
        board.with_variable(variable)
    for title, panels in sections.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    result = board.build()
    for position, panel in enumerate(result.panels, 1):
        panel.id_val = position
    return result
