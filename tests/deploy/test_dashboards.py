"""What can be checked of the generated files without running anything."""

import re
from itertools import combinations

import pytest

from deploy.generated import generated_files as deploy_files
from grafana.generated import generated_files as grafana_files
from scorewatch.export.catalogue import CATALOGUE
from tests.deploy.shipped import ALERTS, DASHBOARDS, GRAFANA, RULE_FILES, RULES, queries_of
from tests.deploy.validators import read_yaml
from tests.support.needs import ROOT

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)
# From Grafana's list of value formats. The SDK takes any text.
UNITS = {"percentunit", "none", "short", "s", "cps", "reqps", "bytes", "dateTimeFromNow", "string"}
MANUALS = [ROOT / "docs" / f"{name}.md" for name in ("prometheus", "operations", "runbook")]


@pytest.mark.parametrize(("package", "files"), [("grafana", grafana_files), ("deploy", deploy_files)])
def test_no_generated_file_is_stale(package, files):
    for path, text in files().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `python -m {package}`"


def test_each_dashboard_is_generated_and_in_the_config_map():
    files = set(GRAFANA.glob("dashboards/*"))
    assert {*files, GRAFANA / "kustomization.yaml"} == grafana_files().keys()
    (generator,) = read_yaml(GRAFANA / "kustomization.yaml")["configMapGenerator"]
    assert {GRAFANA / entry.partition("=")[2] for entry in generator["files"]} == files


def test_only_exported_series_are_named():
    known = {"scorewatch_token", *CATALOGUE}
    for series in CATALOGUE.values():
        if series.type == "histogram":
            known |= {f"{series.name}_{part}" for part in ("bucket", "sum", "count")}
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    for path in [*RULE_FILES, *GRAFANA.glob("dashboards/*"), *MANUALS]:
        named = re.findall(r"(?:\w+:)?\bscorewatch_\w*[a-z0-9]\b(?::\w+)?", path.read_text(encoding="utf-8"))
        assert set(named) - known - recorded == set(), path.name


def test_no_query_averages():
    expressions = [target["expr"] for own in DASHBOARDS.values() for _, target in queries_of(own)]
    assert [text for text in expressions + [rule["expr"] for rule in RULES] if "avg" in text] == []


@each_dashboard
def test_each_panel_has_a_description_a_known_unit_and_the_chosen_data_source(dashboard):
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    for panel in panels:
        fields = panel["fieldConfig"]
        overridden = [
            own["value"] for row in fields["overrides"] for own in row["properties"] if own["id"] == "unit"
        ]
        assert {fields["defaults"]["unit"], *overridden} <= UNITS, panel["title"]
        assert panel["description"].endswith("."), panel["title"]
        assert {own["datasource"]["uid"] for own in (panel, *panel["targets"])} == {"${datasource}"}


@each_dashboard
def test_the_panels_have_their_own_ids_and_tile_the_grid(dashboard):
    panels = dashboard["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        {(box["x"] + x, box["y"] + y) for x in range(box["w"]) for y in range(box["h"])}
        for box in (panel["gridPos"] for panel in panels)
    ]
    assert not any(first & second for first, second in combinations(cells, 2))
    covered = set().union(*cells)
    for y in {y for _, y in covered}:
        assert {x for x, own in covered if own == y} == set(range(24))


@each_dashboard
def test_links_lead_to_dashboards_and_carry_variables_that_both_have(dashboard):
    def variables(own):
        return {variable["name"] for variable in own["templating"]["list"]}

    by_uid = {own["uid"]: own for own in DASHBOARDS.values()}
    assert len(dashboard["links"]) == len(DASHBOARDS) - 1
    for link in dashboard["links"]:
        other = by_uid[re.match(r"/d/([\w-]+)\?", link["url"])[1]]
        assert set(re.findall(r"\$\{(\w+):queryparam\}", link["url"])) <= variables(dashboard) & variables(
            other
        )


def test_each_alert_has_a_section_in_the_runbook():
    headings = re.findall(
        r"(?m)^#+ (Scorewatch\w+)$", (ROOT / "docs" / "runbook.md").read_text(encoding="utf-8")
    )
    assert sorted(headings) == sorted(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
