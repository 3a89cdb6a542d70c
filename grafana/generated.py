"""The text of each generated file."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import drift, fleet, health, kafka, performance
from scorewatch.tasks.registry import TASKS

FOLDER = Path(__file__).resolve().parent
_KUSTOMIZATION = """\
# The dashboards as a ConfigMap, with the label that the sidecar of Grafana's Helm chart looks for.
# It is too large for the annotation of a plain apply: use `kubectl apply --server-side -k grafana`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: scorewatch-dashboards
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
    files:
"""


def generated_files() -> dict[Path, str]:
    files, kustomization = {}, _KUSTOMIZATION
    for dashboard in (
        fleet.build(),
        *map(performance.build, TASKS),
        drift.build(),
        health.build(),
        kafka.build(),
    ):
        path = FOLDER / "dashboards" / f"{dashboard.uid.removeprefix('scorewatch-')}.json"
        kustomization += f"      - {dashboard.uid}.json=dashboards/{path.name}\n"
        content = json.loads(json.dumps(dashboard, cls=JSONEncoder))
        # The SDK always sets this to the one value that hides a control in a menu.
        for control in (*content["links"], *content["annotations"]["list"]):
            del control["placement"]
        files[path] = json.dumps(content, indent=1, sort_keys=True) + "\n"
    return files | {FOLDER / "kustomization.yaml": kustomization}
