"""The kinds of alarm."""

from scorewatch.tasks.registry import alarm_measures

RULE, FLOOR, SCORE_DRIFT = "rule", "recall_floor", "score_drift"
LABELS_STALLED, PREDICTIONS_STALLED = "labels_stalled", "predictions_stalled"
RULE_KINDS = {FLOOR: "Recall is under its floor", RULE: "A rule is broken"}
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
    falls = {kind: measure.title for kind, (measure, _) in alarm_measures().items()}
    return falls | RULE_KINDS | GENERAL_KINDS | FEATURE_KINDS
