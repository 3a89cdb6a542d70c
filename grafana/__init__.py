"""Writes the Grafana dashboards from the catalogue of series: `python -m grafana`."""

import warnings

# The classic format is the one that both Grafana 12 and 13 read.
warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
