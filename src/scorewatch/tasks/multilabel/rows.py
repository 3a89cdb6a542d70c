"""A multilabel model's kept rows. The number of a set of tags is a hash, so equal sets have equal ones."""

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from scorewatch.intake.batches import Predictions
from scorewatch.stats.arrays import Array, object_array, unpack_lists
from scorewatch.stats.grid import logistic
from scorewatch.tasks.base import Rows
from scorewatch.tasks.multilabel.tables import HELD_SCORE, TAG
from scorewatch.tasks.row_rules import DECISION_NAMES, LABEL_NAMES, RowRules, scores_as_json

_FLAGGED, _TRUE = (f"from_json({column}, '[\"VARCHAR\"]')" for column in (DECISION_NAMES, LABEL_NAMES))
_EXACT_BITS = 52


class MultilabelRows(RowRules):
    outputs = {"tags": "scores", "predicted": DECISION_NAMES}
    label = LABEL_NAMES
    mistakes = {"fn": "Missed a tag", "fp": "Flagged a wrong tag"}
    outcomes = {
        **RowRules.outcomes,
        "fn": f"NOT list_has_all({_FLAGGED}, {_TRUE})",
        "fp": f"NOT list_has_all({_TRUE}, {_FLAGGED})",
    }

    def __init__(self, tags: list[str], has_missing_label: bool, is_raw: bool) -> None:
        super().__init__(None, _number("[]") if has_missing_label else None)
        self._tags, self._is_raw = tags, is_raw

    def same_outputs(self, batch: Predictions, held: Rows, earlier: Rows) -> Array:
        # The thresholds may have changed since.
        return np.asarray(held["tags"] == earlier["tags"])

    def levels(self, held: Rows) -> Array:
        highest = held["highest"].astype(np.float64)
        return np.asarray(np.nan_to_num(highest if self._is_raw else logistic(highest)))

    def classes_in(self, held: Rows) -> Array:
        return unpack_lists(held["tags"], HELD_SCORE)[0]["tag"]

    def classes_in_labels(self, held: Array) -> Array:
        return unpack_lists(held, TAG)[0]

    def columns(self, batch: Predictions, held: Rows) -> Rows:
        assert batch.tags is not None
        flagged, scores = held["flagged"], scores_as_json(batch.tags, "{}")
        return {"scores": scores, "decision": self.labels(flagged), DECISION_NAMES: self.label_names(flagged)}

    def labels(self, held: Array) -> Array:
        return np.array(list(map(_number, self.label_names(held))), np.float64)

    def label_names(self, held: Array) -> Array:
        sets = {
            own: sorted(self._tags[code] for code in np.frombuffer(own, TAG).tolist()) for own in set(held)
        }
        as_json = {own: msgspec.json.encode(names).decode() for own, names in sets.items()}
        return object_array([as_json[own] for own in held])


def _number(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) >> (64 - _EXACT_BITS)
