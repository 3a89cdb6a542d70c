"""The Prometheus series: their catalogue, a model's samples from its status, and the collector."""
