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


_BY_AMOUNT = "scorewatch_amount_"


def _series_table() -> str:
    """A metric's two bounds share its row, and the twins by amount share one."""
    groups = (catalogue.OVERALL, catalogue.BY_SEGMENT, catalogue.BY_CLASS)
    with_bounds = [metric for group in groups for metric in group.values() if metric.lower]
    bounds = {bound for metric in with_bounds for bound in (metric.lower, metric.upper)}
    bounded = {metric.value for metric in with_bounds}
    rows = ["| Series | Type | Labels | Meaning |", "|---|---|---|---|"]
    for series in catalogue.CATALOGUE.values():
        if series not in bounds and not series.name.startswith(_BY_AMOUNT):
            name = f"`{series.name}`" + (", `_lower`, `_upper`" if series in bounded else "")
            rows.append(f"| {name} | {series.type} | {', '.join(series.labels)} | {series.help} |")
    twins = f"Each metric but `cost`, overall and by segment, weighted by amount, as `{_BY_AMOUNT}recall`."
    return "\n".join([*rows, f"| `{_BY_AMOUNT}*` | gauge | As for the plain series | {twins} |"])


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
        manual: _with_tables(manual.read_text(encoding="utf-8"), series=_series_table(), caps=_caps_table()),
    }
