"""The few kinds of panel that the dashboards are made of."""

from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from grafana.promql import Choice, alarms, current
from scorewatch.export import catalogue

DATASOURCE = options.DataSourceRef("prometheus", "${datasource}")
Panel = stat.Panel | table.Panel | timeseries.Panel | heatmap.Panel

SHARE, NUMBER, COUNT, SECONDS, PER_SECOND = "percentunit", "none", "short", "s", "cps"
# In the unit of a model's label, at any size. Grafana chooses the decimals.
QUANTITY = "short"
_DECIMALS = {SHARE: 1, NUMBER: 3}
_UNDEFINED = "undefined"
# In pixels. At Grafana's 150, the columns past the eighth fall off a laptop's screen.
_MIN_COLUMN_WIDTH = 80


class Column(NamedTuple):
    title: str
    query: str
    unit: str = SHARE


def _query(position: int, expression: str) -> prometheus.Dataquery:
    query = prometheus.Dataquery().ref_id(ascii_uppercase[position]).datasource(DATASOURCE)
    return query.expr(expression).editor_mode(QueryEditorMode.CODE)


def _settings(**properties: Any) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in properties.items() if value is not None]


def _custom(**properties: Any) -> list[model.DynamicConfigValue]:
    return _settings(**{f"custom.{name}": value for name, value in properties.items()})


def _thresholds(base: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    limits = [model.Threshold(None, base), *(model.Threshold(*step) for step in steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(limits)


def _framed(panel: Any, title: str, description: str, unit: str, width: int, height: int) -> Any:
    panel.title(title).description(description).datasource(DATASOURCE).unit(unit).span(width).height(height)
    return panel.decimals(_DECIMALS[unit]) if unit in _DECIMALS else panel


def number(
    title: str,
    description: str,
    query: str,
    unit: str = SHARE,
    *,
    width: int = 4,
    red_from: float | None = None,
) -> stat.Panel:
    """The value now. An instant query, or one that has become undefined would show its last value."""
    # With no value Grafana takes the first colour, which must not say that all is well.
    colours = _thresholds("text", *([] if red_from is None else [(0, "green"), (red_from, "red")]))
    return (
        _framed(stat.Panel(), title, description, unit, width, 4)
        .with_target(_query(0, query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .thresholds(colours)
        .no_value(_UNDEFINED if red_from is None else "no data")
    )


def lines(
    title: str,
    description: str,
    queries: dict[str, str],
    unit: str = SHARE,
    *,
    width: int = 12,
    stacked: bool = False,
    limit: float | None = None,
) -> timeseries.Panel:
    """`queries` is by legend. An undefined stretch is a gap."""
    panel = (
        _framed(timeseries.Panel(), title, description, unit, width, 8)
        .targets(
            [_query(i, query).range().legend_format(name) for i, (name, query) in enumerate(queries.items())]
        )
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(options.LegendDisplayMode.LIST)
            .placement(options.LegendPlacement.BOTTOM)
        )
        .tooltip(
            common.VizTooltipOptions()
            .mode(options.TooltipDisplayMode.MULTI)
            .sort(options.SortOrder.DESCENDING)
        )
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .line_width(2)
        .fill_opacity(40 if stacked else 0)
        .span_nulls(False)
    )
    if unit != SHARE:
        panel.axis_soft_min(0)
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL).group("A"))
    if limit is not None:
        style = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_thresholds("transparent", (limit, "red"))).thresholds_style(style).axis_soft_max(
            limit
        )
    return panel


def band(
    title: str, description: str, metric: catalogue.MetricSeries, unit: str, width: int, **patterns: Choice
) -> timeseries.Panel:
    """One version's metric inside its 95% interval."""
    assert metric.lower and metric.upper
    series = {"value": metric.value, "upper": metric.upper, "lower": metric.lower}
    queries = {name: current(own, **patterns) for name, own in series.items()}
    panel = lines(title, f"{description} The band is its 95% interval.", queries, unit, width=width)
    edge = {
        "lineWidth": 0,
        "showPoints": "never",
        "hideFrom": {"legend": True, "tooltip": False, "viz": False},
    }
    return (
        panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
        .override_by_name("upper", _custom(**edge, fillBelowTo="lower", fillOpacity=20))
        .override_by_name("lower", _custom(**edge))
    )


def rows(
    title: str,
    description: str,
    labels: list[str],
    columns: list[Column],
    *,
    lowest_first: str | None = None,
    highest_first: str | None = None,
    width: int = 24,
    height: int = 8,
) -> table.Panel:
    """A row for each value of the labels, and a column for each query."""
    # Grafana's own sorting puts blank cells before the lowest. So Prometheus sorts, in the first query,
    # and Grafana's merge adds the rows that only later queries have below those.
    order = lowest_first or highest_first
    asked = sorted(columns, key=lambda column: column.title != order)
    queries = [column.query for column in asked]
    if order:
        queries[0] = f"{'sort' if lowest_first else 'sort_desc'}({queries[0]})"
    # Grafana names a query's column after its letter, unless it is the only one to return anything.
    fields = [f"Value #{ascii_uppercase[asked.index(column)]}" for column in columns]
    names = {field: column.title for field, column in zip(fields, columns, strict=True)}
    layout = {
        "excludeByName": {name: True for name in ("Time", "window", "k") if name not in labels},
        "indexByName": {name: place for place, name in enumerate([*labels, *fields])},
        "renameByName": names
        | {"Value": columns[0].title, "model_version": "version", "segment_value": "value"},
    }
    panel = (
        _framed(table.Panel(), title, description, COUNT, width, height)
        .targets(
            [_query(i, query).instant().format(PromQueryFormat.TABLE) for i, query in enumerate(queries)]
        )
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .min_width(_MIN_COLUMN_WIDTH)
    )
    # As text, or a version or class named 1000 would show as "1 K".
    panel.override_by_field_type("string", [*_settings(unit="string"), *_custom(filterable=True)])
    if "model" in labels:
        panel.override_by_name("model", _custom(width=2 * _MIN_COLUMN_WIDTH))
    for column in columns:
        panel.override_by_name(column.title, _settings(unit=column.unit, decimals=_DECIMALS.get(column.unit)))
    return panel


def with_link(panel: table.Panel, column: str, title: str, url: str) -> table.Panel:
    return panel.override_by_name(column, _settings(links=[{"title": title, "url": url}]))


def without_columns(panel: table.Panel, columns: list[str]) -> table.Panel:
    """Links can still use them."""
    for column in columns:
        panel.override_by_name(column, _custom(**{"hideFrom.viz": True}))
    return panel


def red_when_positive(panel: table.Panel, column: str) -> table.Panel:
    colours = _settings(thresholds=_thresholds("green", (1, "red")).build(), color={"mode": "thresholds"})
    return panel.override_by_name(column, [*colours, *_custom(cellOptions={"type": "color-text"})])


def firing_alarms() -> table.Panel:
    return rows(
        "Firing alarms",
        "What scorewatch raises now. Empty when nothing fires, and also when the server is down. "
        "For a stall, the level and the reference are seconds of silence.",
        ["model", "model_version", "kind", "rule", "where"],
        [
            Column("Since", f"1000 * {alarms(catalogue.ALARM_SINCE)}", "dateTimeFromNow"),
            Column("Level", alarms(catalogue.ALARM_VALUE), NUMBER),
            Column("Reference", alarms(catalogue.ALARM_REFERENCE), NUMBER),
        ],
        height=6,
    )


def histogram(title: str, description: str, query: str, width: int = 12) -> heatmap.Panel:
    """Of durations. The query gives cumulative counts by `le`."""
    return (
        _framed(heatmap.Panel(), title, description, COUNT, width, 8)
        .with_target(_query(0, query).range().format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))
        .calculate(False)
        .color(
            heatmap.HeatmapColorOptions()
            .mode(HeatmapColorMode.SCHEME)
            .scheme("Blues")
            .fill("blue")
            .exponent(0.5)
            .steps(64)
        )
        .y_axis(heatmap.YAxisConfig().unit(SECONDS))
        .max_data_points(100)
    )
