"""A seeded stream of batches for all three tasks, and the counts that it must come to."""

import numpy as np

SIZE = 300
MODELS = ("binary", "multiclass", "ranking")


def batch(number):
    """(model, kind, columns). Each batch of predictions is followed by its labels."""
    step, is_labels = divmod(number, 2)
    model, random = MODELS[step % 3], np.random.default_rng(step)
    ids, is_right = [f"{step}-{event}" for event in range(SIZE)], (random.random(SIZE) < 0.8).tolist()
    if is_labels:
        labels = {"binary": (0, 1), "multiclass": ("dog", "cat"), "ranking": (["b"], ["a"])}[model]
        return model, "labels", {"id": ids, "label": [labels[right] for right in is_right]}
    outputs = {
        "binary": {"score": random.uniform(0.5, 1, SIZE).tolist()},
        "multiclass": {"scores": {"cat": 0.7, "dog": 0.3}},
        "ranking": {"ranking": ["a", "b"]},
    }
    return model, "predictions", {"id": ids, "segments": {"shop": step % 5}, **outputs[model]}


def post(server, number):
    model, kind, columns = batch(number)
    return server.post(model, kind, {"columns": columns})


def expected(batches):
    """By model, (predictions, labelled, right) after so many batches."""
    totals = {model: [0, 0, 0] for model in MODELS}
    for number in range(batches):
        model, kind, columns = batch(number)
        totals[model][kind == "labels"] += SIZE
        totals[model][2] += sum(label in (1, "cat", ["a"]) for label in columns.get("label", ()))
    return totals


def found(report_of):
    """The same, from a function that gives a model's report as a dict."""
    totals = {}
    for model in MODELS:
        report = report_of(model)
        counts, metrics = report["counts"], report["observed"]
        share = (metrics.get("accuracy") or metrics.get("hit_rate@1") or {"value": 0})["value"] or 0
        totals[model] = [counts["predictions"], counts["labelled"], round(share * counts["labelled"])]
    return totals


CONFIG = "".join(f"[models.{model}]\n" for model in MODELS)
