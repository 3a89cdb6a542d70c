"""Runs the named benchmarks, or all, each in a process of its own."""

import os
import platform
import subprocess
import sys

NAMES = (
    "ingest",
    "sdk_cost",
    "scale",
    "old_ids",
    "slices",
    "fleet",
    "repeated_reads",
    "late_reads",
    "readers",
    "many_classes",
    "tags",
    "steady",
    "evaluate_file",
    "replay_log",
    "send_sql",
    "features",
    "cluster",
    "cluster_faults",
    "early_warning",
    "amounts",
)

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"no benchmark is named {unknown.pop()!r}: choose from {', '.join(NAMES)}")
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
for name in chosen:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)
