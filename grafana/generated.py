"""The text of each generated file."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import drift, fleet, health, kafka, performance

FOLDER = Path(__file__).resolve().parent
_DASHBOARDS = (
    fleet.build,
    performance.binary,
    performance.multiclass,
    performance.ranking,
    performance.regression,
    drift.build,
    health.build,
    kafka.build,
)


def generated_files() -> dict[Path, str]:
    files = {}
    for build in _DASHBOARDS:
        dashboard = build()
        path = FOLDER / "dashboards" / f"{dashboard.uid.removeprefix('scorewatch-')}.json"
        content = json.loads(json.dumps(dashboard, cls=JSONEncoder))
        # The SDK always sets this to the one value that hides a control in a menu.
        for control in (*content["links"], *content["annotations"]["list"]):
            del control["placement"]
        files[path] = json.dumps(content, indent=1, sort_keys=True) + "\n"
    return files
