"""Writes the Grafana dashboards from the catalogue of series: `python -m grafana`."""
