"""The Prometheus series: one catalogue, and the collector that fills it."""
