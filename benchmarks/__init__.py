"""Measurements beside peers, in the same run. `make bench` runs them; docs/benchmarks.md has the figures."""
