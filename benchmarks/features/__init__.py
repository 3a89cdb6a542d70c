"""Features and kept rows: finding the broken feature, false alarms, and what they cost."""

from benchmarks.features import causes, costs, false_alarms, frames, real_drift


def main():
    for part in (causes, false_alarms, real_drift, costs, frames):
        part.main()
