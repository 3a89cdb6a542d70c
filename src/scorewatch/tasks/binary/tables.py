"""What a binary model counts."""

from scorewatch.config import ModelSettings
from scorewatch.counts.amounts import histogram_table, trend_table
from scorewatch.counts.schema import Outcome, Scores
from scorewatch.counts.tables import FEW_DIGITS, Table
from scorewatch.stats.drift import DECILES
from scorewatch.stats.grid import PROBABILITIES, RAW_SCORES, ScoreGrid
from scorewatch.tasks.checks import grid_of

# A decision is 0, 1, or this: a raw score with no threshold.
UNDECIDED = 2

# By (decision, actual). Flattened, it starts with the cells of `Confusion`.
CONFUSION = Table("confusion", (3, 2))
OUTCOMES = (
    Outcome("tn", "True negatives", "plain"),
    Outcome("fn", "False negatives", "warm"),
    Outcome("fp", "False positives", "violet"),
    Outcome("tp", "True positives", "main"),
    Outcome("undecided", "Negatives, undecided", "plain", is_usual=False),
    Outcome("undecided", "Positives, undecided", "main", is_usual=False),
)
AMOUNTS, TREND = histogram_table(len(OUTCOMES)), trend_table(len(OUTCOMES))
# For each tenth of the probability scale: predictions, positives, and the sum of their scores.
CALIBRATION = Table("calibration", (DECILES, 3), is_real=True, amount_digits=FEW_DIGITS)
# The sums of log loss and of squared error.
LOSSES = Table("losses", (2,), is_real=True)


_SCORES: dict[ScoreGrid, Scores] = {
    grid: Scores(
        Table("scores", (*CONFUSION.shape, grid.size), coarsening=32, amount_digits=FEW_DIGITS), grid
    )
    for grid in (PROBABILITIES, RAW_SCORES)
}


def scores_of(settings: ModelSettings) -> Scores:
    return _SCORES[grid_of(settings)]
