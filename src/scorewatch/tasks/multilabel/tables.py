"""What a multilabel model holds and counts. This is stored format."""

from dataclasses import replace

import numpy as np

from scorewatch.counts.schema import Outcome
from scorewatch.counts.tables import CLASS_AXIS, FEW_DIGITS, Table
from scorewatch.counts.totals import Totals
from scorewatch.stats.arrays import Array
from scorewatch.stats.grid import ScoreGrid

# A prediction's scores are held in the order of their tags' codes. So are its flagged tags, and a label's.
TAG = np.dtype("<i2")
HELD_SCORE = np.dtype([("tag", TAG), ("score", "<f4")])

# A prediction's decision is NO_TAG, or else one more than the code of its highest flagged tag.
NO_TAG = 0
# Its result: the label is empty; it has just the flagged tags; only some of them; or else MISSED plus
# the code of the first tag, by name, that was missed.
EMPTY, SAME, FEWER, MISSED = range(4)
# By (flagged any, result up to MISSED). With nothing flagged, SAME and FEWER cannot be.
OUTCOMES = (
    Outcome("correct", "Rightly flagged nothing", "plain"),
    *[Outcome("incorrect", "", "plain")] * 2,
    Outcome("incorrect", "Flagged nothing, and missed a tag", "warm"),
    Outcome("incorrect", "Flagged, with no true tag", "violet"),
    Outcome("correct", "Flagged just the true tags", "main"),
    Outcome("incorrect", "Flagged a tag too many", "teal"),
    Outcome("incorrect", "Flagged some tags, and missed one", "bad"),
)
CORRECT = [0, 5]

# By (tag, outcome of the prediction, cell of `Confusion`). True negatives are the rest, and are not counted.
CELLS = Table("tag_cells", (CLASS_AXIS, len(OUTCOMES), 4), class_axes=(0,))
# The miss that a result names is counted here instead, as it follows from the case.
FIRST_MISSES = replace(CELLS, name="first_misses")
# By (outcome, i, j), for i <= j: the sum of x[i] * x[j], where x is 1 and then a prediction's fn, fp and tp.
# So it counts the predictions, and shows how far the tags of one are right or wrong together.
PRODUCTS = Table("tag_products", (len(OUTCOMES), 4, 4))
# The predictions that gave each tag a score.
SCORED = Table("tags_scored", (CLASS_AXIS,), class_axes=(0,))
# The predictions that `tag_score_table` covers.
AUC_SUPPORT = Table("auc_support", (1,), is_limited=True)


def tag_cells(totals: Totals, *states: int) -> tuple[Array, Array, Array]:
    """Tags, cells and counts, of CELLS and FIRST_MISSES together."""
    parts = (totals.flat(table, states) for table in (CELLS, FIRST_MISSES))
    places, counts = map(np.concatenate, zip(*parts, strict=True))
    return places // (4 * len(OUTCOMES)), places % 4, counts


def tag_score_table(grid: ScoreGrid) -> Table:
    """By (tag, cell of `Confusion`, score bin). A true tag that was given no score is in the lowest bin."""
    shape = CLASS_AXIS, 4, grid.size
    return Table(
        "tag_scores", shape, class_axes=(0,), is_limited=True, coarsening=32, amount_digits=FEW_DIGITS
    )
