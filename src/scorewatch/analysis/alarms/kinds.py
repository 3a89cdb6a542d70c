"""The kinds of alarm."""

from scorewatch.tasks.registry import TASKS

FLOOR, SCORE_DRIFT = "recall_floor", "score_drift"
LABELS_STALLED, PREDICTIONS_STALLED = "labels_stalled", "predictions_stalled"
# These watch no metric, and belong to no task.
GENERAL_KINDS = {
    SCORE_DRIFT: "Scores drifted",
    LABELS_STALLED: "Labels stopped",
    PREDICTIONS_STALLED: "Predictions stopped",
}
FEATURE_DRIFT, FEATURE_MISSING = "feature_drift", "feature_missing"
FEATURE_KINDS = {FEATURE_DRIFT: "A feature drifted", FEATURE_MISSING: "A feature went missing"}


def alarm_titles() -> dict[str, str]:
    """By kind. Falls in performance come first, as drift and stalls at most explain them."""
    return (
        {kind: title for task in TASKS.values() for kind, title in task.alarm_titles.items()}
        | GENERAL_KINDS
        | FEATURE_KINDS
    )
