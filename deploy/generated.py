"""The text of each generated file."""

import re
from pathlib import Path
from typing import Any

import yaml

from deploy.alarm_rules import alarm_rules
from scorewatch.export import catalogue

ROOT = Path(__file__).resolve().parents[1]
RULES = ROOT / "deploy" / "prometheus"
_ALARMS = RULES / "alarms.rules.yml"
# The Operator's own stack has a heartbeat already.
_NOT_FOR_KUBERNETES = ("heartbeat.rules.yml",)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(content: dict[str, Any], source: str) -> str:
    text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=110)
    return f"# Written by `python -m deploy` from {source}. Do not edit.\n{text}"


def _prometheus_rule() -> dict[str, Any]:
    groups = alarm_rules()["groups"]
    for path in sorted(RULES.glob("*.rules.yml")):
        if path != _ALARMS and path.name not in _NOT_FOR_KUBERNETES:
            groups += yaml.safe_load(path.read_text(encoding="utf-8"))["groups"]
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "scorewatch"},
        "spec": {"groups": groups},
    }


def _metric_lists() -> str:
    def listed(group: dict[str, catalogue.MetricSeries]) -> str:
        return ", ".join(f"`{own.value.name}`" + "±" * bool(own.lower) for own in group.values())

    return (
        f"- **Overall:** {listed(catalogue.OVERALL)}.\n"
        f"- **By segment:** {listed(catalogue.BY_SEGMENT)}.\n"
        f"- **By class:** {listed(catalogue.BY_CLASS)}.\n"
        "- **By amount:** each of the first two lists but `cost`, as in `scorewatch_amount_recall`."
    )


def _series_table() -> str:
    """Those that are no metric, with a heading for the labels that each group shares."""
    groups = (catalogue.OVERALL, catalogue.BY_SEGMENT, catalogue.BY_CLASS, *catalogue.BY_AMOUNT)
    metrics = {series for group in groups for own in group.values() for series in own}
    left = [series for series in catalogue.CATALOGUE.values() if series not in metrics]
    lines = []
    for shared in (catalogue.WINDOW, catalogue.VERSION, catalogue.MODEL, ()):
        title = f"By {', '.join(f'`{label}`' for label in shared)}" if shared else "Of the server"
        lines += ["", f"| {title} | Meaning |", "|---|---|"]
        for series in [own for own in left if own.labels[: len(shared)] == shared]:
            left.remove(series)
            more = ",".join(series.labels[len(shared) :])
            name = f"`{series.name}{{{more}}}`" if more else f"`{series.name}`"
            lines.append(f"| {name}{', a histogram' * (series.type == 'histogram')} | {series.help} |")
    return "\n".join(lines[1:])


def _caps_table() -> str:
    return "\n".join(
        [
            "| Label | Cap | Past the cap |",
            "|---|---|---|",
            f"| `segment_value` | The {catalogue.MOST_SEGMENT_VALUES} busiest, by segment and version "
            "| The rest are added into `__other__`, so sums stay right. |",
            f"| `class` | The {catalogue.MOST_CLASSES} commonest in the window "
            "| The rest have no metrics. Their support is added into `__other__`. |",
            f"| `feature` | The {catalogue.MOST_FEATURES} of the highest impact in the window "
            "| The rest have no series. Their alarms still fire. |",
            f"| `model_version` | The {catalogue.MOST_VERSIONS_IN_DETAIL} with the newest predictions "
            "| The rest have no series by segment, class or feature. |",
            f"| `model_version` | The {catalogue.MOST_VERSIONS} with the newest predictions "
            "| The rest have no series by window, so a sum over versions leaves them out. "
            "Their counters and alarms stay. |",
        ]
    )


def _with_tables(page: str, **tables: str) -> str:
    for name, table in tables.items():
        marked = re.compile(f"(<!-- {name}: .*? -->\n).*?(<!-- end -->)", re.DOTALL)
        before, start, end, after = marked.split(page)
        page = f"{before}{start}{table}\n{end}{after}"
    return page


def generated_files() -> dict[Path, str]:
    manual = ROOT / "docs" / "prometheus.md"
    return {
        _ALARMS: _yaml(alarm_rules(), "deploy/alarm_rules.py"),
        ROOT / "deploy/kubernetes/monitoring/prometheusrule.yaml": _yaml(
            _prometheus_rule(), "deploy/prometheus/*.rules.yml"
        ),
        manual: _with_tables(
            manual.read_text(encoding="utf-8"),
            metrics=_metric_lists(),
            series=_series_table(),
            caps=_caps_table(),
        ),
    }
