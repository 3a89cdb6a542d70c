"""The files that are shipped, as the tests read them."""

import json
import re

import yaml

from tests.deploy.validators import read_yaml
from tests.support.needs import ROOT

DEPLOY, GRAFANA = ROOT / "deploy", ROOT / "grafana"
RULE_FILES = sorted((DEPLOY / "prometheus").glob("*.rules.yml"))
GROUPS = [group for path in RULE_FILES for group in read_yaml(path)["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
DASHBOARDS = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(GRAFANA.glob("dashboards/*.json"))
}


def queries_of(dashboard):
    """Each query of a panel or an annotation, as (where it is, its target)."""
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            yield f"{panel['title']} {target['refId']}", target
    for annotation in dashboard["annotations"]["list"]:
        yield annotation["name"], {"expr": annotation["expr"], "instant": False}


def alertmanager_with_examples():
    """Alertmanager's configuration with every example destination uncommented."""
    text = (DEPLOY / "alertmanager" / "alertmanager.yml").read_text(encoding="utf-8")
    return yaml.safe_load(re.sub(r"(?m)^    # ", "    ", text))
