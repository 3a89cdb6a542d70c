"""The demo's models. Each learns from a part of a data set that river ships, and answers for the rest."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from river import datasets, linear_model, naive_bayes, optim, preprocessing

from scorewatch.stats.arrays import Array, object_array

Example = tuple[dict[str, Any], Any]

# The fault: this feature always reads as it does on a harmless page.
STUCK_FEATURE = "popup_window"
_RANKED_ITEMS = 5


@dataclass(frozen=True)
class ModelOutputs:
    """What one version says of each held-out example. `field` is the argument that logs it."""

    field: str
    outputs: Array
    labels: Array
    classes: list[str] | None = None
    # By name, the inputs that it saw.
    features: dict[str, Array] | None = None


def _split(examples: Iterable[Any], learned: int) -> tuple[list[Example], list[Example]]:
    shuffled = list(examples)
    random.Random(1).shuffle(shuffled)
    return shuffled[:learned], shuffled[learned:]


def _taught(model: Any, examples: list[Example], passes: int = 1) -> Any:
    for features, label in examples * passes:
        model.learn_one(features, label)
    return model


def _regions() -> Iterable[Any]:
    return datasets.ImageSegments()  # type: ignore[no-untyped-call]


def _bayes() -> Any:
    return naive_bayes.GaussianNB()  # type: ignore[no-untyped-call]


def _scaled(model: Any) -> Any:
    return preprocessing.StandardScaler() | model


def phishing() -> dict[str, ModelOutputs]:
    """Two versions of a logistic regression, and the second again with its STUCK_FEATURE."""
    learned, held_out = _split(datasets.Phishing(), 500)
    first = _taught(_scaled(linear_model.LogisticRegression()), learned[:400], passes=3)
    second = _taught(_scaled(linear_model.LogisticRegression()), learned, passes=3)
    labels = np.array(["phishing" if label else "safe" for _, label in held_out])

    def answers(model: Any, stuck: dict[str, float]) -> ModelOutputs:
        seen = [features | stuck for features, _ in held_out]
        scores = np.array([model.predict_proba_one(features)[True] for features in seen])
        columns = {name: np.array([features[name] for features in seen]) for name in seen[0]}
        return ModelOutputs("score", scores, labels, features=columns)

    return {
        "v1": answers(first, {}),
        "v2": answers(second, {}),
        "v2 stuck": answers(second, {STUCK_FEATURE: 1.0}),
    }


def image_regions() -> dict[str, ModelOutputs]:
    """Naive Bayes and softmax regression, on seven kinds of region in outdoor photographs."""
    learned, held_out = _split(_regions(), 1000)
    labels = np.array([label for _, label in held_out])
    classes = sorted(set(labels.tolist()))

    def answers(model: Any) -> ModelOutputs:
        chances = (model.predict_proba_one(features) for features, _ in held_out)
        return ModelOutputs(
            "scores", np.array([[own[name] for name in classes] for own in chances]), labels, classes
        )

    softmax = _scaled(linear_model.SoftmaxRegression(optimizer=optim.SGD(0.1)))
    return {
        "bayes": answers(_taught(_bayes(), learned)),
        "softmax": answers(_taught(softmax, learned)),
    }


def region_tags() -> dict[str, ModelOutputs]:
    """Two weak classifiers as rankers: they suggest tags for a region, and the true one is relevant."""
    learned, held_out = _split(_regions(), 1000)
    labels = object_array([[label] for _, label in held_out])

    def answers(prefixes: tuple[str, ...]) -> ModelOutputs:
        def seen(examples: list[Example]) -> list[Example]:
            return [
                ({name: value for name, value in features.items() if name.startswith(prefixes)}, label)
                for features, label in examples
            ]

        model = _taught(_bayes(), seen(learned))
        chances = (model.predict_proba_one(features) for features, _ in seen(held_out))
        rankings = [sorted(own, key=own.get, reverse=True)[:_RANKED_ITEMS] for own in chances]
        return ModelOutputs("ranking", object_array(rankings), labels)

    return {"shape": answers(("region", "vedge")), "shape-and-hue": answers(("region", "vedge", "hue"))}
