"""A regression model's cases: the value to half an octave, and the error's sign and octave."""

import numpy as np

from scorewatch.counts.cases import Cases, case_tables
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import RAW_SCORES
from scorewatch.tasks.cases import CaseRules, Count, in_digits
from scorewatch.tasks.regression.tables import (
    BINS_AN_OCTAVE,
    ERRORS,
    LABEL,
    SQUARED_LABEL,
    SUMS,
    ZERO_LABELS,
    error_bins,
)

_BINS_A_LEVEL = 256
_OCTAVES = ERRORS.shape[1] // BINS_AN_OCTAVE
TABLES = case_tables(
    1, 2 * _OCTAVES, RAW_SCORES.size // _BINS_A_LEVEL, (SUMS, ERRORS, ZERO_LABELS), 2 * _OCTAVES
)


def cases_of(values: Array, value_bins: Array, labels: Array | None) -> Cases:
    results = nothing = np.zeros(len(values), np.int64)
    if labels is not None:
        results = (values >= labels) * _OCTAVES + error_bins(np.abs(values - labels)) // BINS_AN_OCTAVE
    return Cases(nothing, results, value_bins // _BINS_A_LEVEL)


class RegressionCases(CaseRules):
    def kept_by_kind(self, counts: list[Count]) -> list[Count]:
        """Each quantity to three figures or more, without the low part of a square. R² needs more of two."""
        sums = {int(np.max(count.indices)): count for count in reversed(counts) if count.table == SUMS}
        return [
            *(count for count in counts if count.table != SUMS),
            *(
                in_digits(own, 3 if at in (LABEL, SQUARED_LABEL) else 1, is_wide=True)
                for at, own in sums.items()
            ),
        ]

    def families(self, cases: Cases) -> Array:
        return cases.result // _OCTAVES

    def sizes(self, cases: Cases) -> Array:
        return cases.result % _OCTAVES
