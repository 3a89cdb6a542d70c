"""Cases for `promtool test rules` on the shipped rules. A series has a sample a minute."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tests.deploy.shipped import GROUPS, RULE_FILES
from tests.deploy.validators import run
from tests.support.needs import program

JOB = {"job": "scorewatch"}
VERSION = {"model": "fraud", "model_version": "v3"}


def series(name, values, **labels):
    labels = {**JOB, "instance": "a", **labels}
    pairs = ",".join(f"{label}={json.dumps(value)}" for label, value in labels.items())
    return {"series": f"{name if name == 'up' else 'scorewatch_' + name}{{{pairs}}}", "values": values}


def fires(alert, minute, labels, summary, severity, **annotations):
    annotations |= {"summary": summary, "runbook": f"docs/runbook.md#{alert.lower()}"}
    expected = {"exp_labels": {**labels, "severity": severity}, "exp_annotations": annotations}
    return {"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": [expected]}


def gives(expression, minute, *samples):
    expected = [{"labels": labels, "value": value} for labels, value in samples]
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": expected}


def only(minute, *alerts):
    """These are firing, and no other alert but the heartbeat."""
    firing = 'group by (alertname) (ALERTS{alertstate="firing", severity!="none"})'
    return gives(firing, minute, *((f'{{alertname="{alert}"}}', 1) for alert in alerts))


def check(inputs, *expectations, external_labels=None):
    test = {
        "interval": "1m",
        "external_labels": external_labels or {},
        "input_series": inputs,
        "alert_rule_test": [own for own in expectations if "alertname" in own],
        "promql_expr_test": [own for own in expectations if "expr" in own],
    }
    content = {
        "rule_files": list(map(str, RULE_FILES)),
        "evaluation_interval": "1m",
        # Left to chance, an alert that reads another group's record may come a minute later.
        "group_eval_order": [group["name"] for group in GROUPS],
        "tests": [test],
    }
    with TemporaryDirectory() as folder:
        file = Path(folder, "test.yml")
        file.write_text(yaml.safe_dump(content), encoding="utf-8")
        assert "SUCCESS" in run(program("promtool"), "test", "rules", file)
