"""What a multiclass model counts."""

import numpy as np

from scorewatch.counts.schema import Outcome
from scorewatch.counts.tables import CLASS_AXIS, FEW_DIGITS, Table
from scorewatch.events import MAX_CLASSES
from scorewatch.stats.grid import ScoreGrid

OUTCOMES = Outcome("incorrect", "Wrong", "warm"), Outcome("correct", "Right", "main")
WRONG, RIGHT = range(2)
# What a prediction's scores are held as, best first.
HELD_SCORE = np.dtype([("class", "<i2"), ("score", "<f4")])
# Each scored class of each label is one more count, so AUC stops at this many.
MAX_AUC_CLASSES = 100

PREDICTED = Table("predicted", (CLASS_AXIS,), class_axes=(0,), amount_digits=0)
# By (actual, predicted).
CONFUSION = Table("confusion", (CLASS_AXIS, CLASS_AXIS), class_axes=(0, 1))
# By the place of the true class among the scores, from 1; 0 when it has no score.
RANKS = Table("ranks", (MAX_CLASSES + 1,))
LOG_LOSS = Table("log_loss", (1,), is_real=True)
# The true classes of the predictions that `class_scores` covers.
AUC_SUPPORT = Table("auc_support", (CLASS_AXIS,), class_axes=(0,), is_limited=True, pooling=1)
# Predictions whose true class has no score, by how many scores they have.
UNSCORED = Table("unscored", (MAX_CLASSES + 1,), amount_digits=0)
# Predictions whose true class ties with others: by the first place of the tie, from 0, and by its last.
TIES = Table("ties", (2, MAX_CLASSES), amount_digits=0)


def class_score_table(grid: ScoreGrid) -> Table:
    """By (class, is the true class, score bin)."""
    shape = CLASS_AXIS, 2, grid.size
    return Table(
        "class_scores",
        shape,
        class_axes=(0,),
        is_limited=True,
        coarsening=32,
        pooling=256,
        amount_digits=FEW_DIGITS,
    )
