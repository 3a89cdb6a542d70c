"""The Grafana dashboard that a new task gets with no code of its own."""

import json

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.performance import general
from scorewatch.config import ModelSettings
from scorewatch.tasks.registry import TASKS, make_task


@pytest.mark.parametrize("task", TASKS)
def test_it_plots_each_headline_metric_in_whole_lines(task):
    board = json.loads(json.dumps(general(task), cls=JSONEncoder))
    panels = [panel for panel in board["panels"] if panel["type"] != "row"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    for key in make_task(task, ModelSettings()).headline_metrics:
        assert f"scorewatch_{key.partition('@')[0]}{{" in queries
    for top in {panel["gridPos"]["y"] for panel in panels}:
        assert sum(panel["gridPos"]["w"] for panel in panels if panel["gridPos"]["y"] == top) == 24
    assert ("${k" in queries or "$k" in queries) <= any(
        own["name"] == "k" for own in board["templating"]["list"]
    )
