"""Features and kept rows: finding the broken feature, false alarms, and what they cost."""

from benchmarks.features import causes, costs, false_alarms, frames


def main():
    for part in (causes, false_alarms, costs, frames):
        part.main()
