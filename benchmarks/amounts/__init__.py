"""Metrics by amount: how often the intervals cover, and how the alarm does. Amounts are log-normal."""

import sys

from benchmarks.amounts import alarm, coverage, pace

PARTS = {
    "coverage": coverage.with_all_labels,
    "corrected": coverage.with_missing_labels,
    "incident": alarm.incidents,
    "steady": alarm.steady_years,
    "pace": pace.main,
}


def main():
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
