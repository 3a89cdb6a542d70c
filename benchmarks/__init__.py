"""Measurements beside peers, in the same run. `make bench` runs them; README.md has the figures."""
