"""What the forked commands need, imported once: also what they would load only on first use."""

# ruff: noqa: F401
import gc
import warnings
from contextlib import suppress

import duckdb
import pandas  # DuckDB loads it for the first rows that are kept.
import scipy.optimize
import scipy.spatial.distance

import scorewatch.cli.main
import scorewatch.cli.tables
import scorewatch.files.evaluate
import scorewatch.monitor
import scorewatch.server.api
import scorewatch.server.run

with suppress(ImportError), warnings.catch_warnings(record=True):
    import scorewatch.cluster.service
    import scorewatch.cluster.worker

# Or each fork's first collection would copy every page.
gc.freeze()
