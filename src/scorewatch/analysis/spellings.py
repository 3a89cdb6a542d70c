"""One value that reached a feature's histograms in two spellings, such as True and 1, is no drift."""

from collections.abc import Sequence
from contextlib import suppress

from scorewatch.counts.features import FeatureCounts
from scorewatch.events.features import NO_VALUE, feature_value
from scorewatch.events.times import spelled_seconds
from scorewatch.stats.histogram_arrays import Readings, respelled
from scorewatch.stats.histograms import EMPTY, HASHED_BINS, FeatureHistogram, hashed

_BOOLEANS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}


def alike(name: str, *sides: FeatureCounts) -> list[FeatureHistogram]:
    """A feature's histogram on each side, with each value spelled in one way."""
    found = readings(name, sides)
    return [respelled(side.histograms.get(name, EMPTY), found) for side in sides]


def readings(name: str, sides: Sequence[FeatureCounts]) -> Readings:
    """The categories that stand for another value, with that value."""
    every = [side.histograms.get(name, EMPTY) for side in sides]
    texts = sorted({text for own in every if not own.is_hashed for text in own.categories.values.tolist()})
    has_numbers = any(own.numbers for own in every)
    found: Readings = {}
    if has_numbers:
        found = {text: number for text in texts if (number := _number(text)) is not None}
    elif all(text.casefold() in _BOOLEANS for text in texts):
        found = {text: "true" if _BOOLEANS[text.casefold()] else "false" for text in texts}
    if any(side.has_guessed_types for side in sides) and not any(own.is_hashed for own in every):
        found = {text: _guessed(text, has_numbers) for text in texts} | found
    return {text: value for text, value in found.items() if value != text}


def _number(text: str) -> float | None:
    """Of a boolean or a duration. Digits as text stay text, as that change of type breaks models."""
    return _BOOLEANS.get(text.casefold()) if text.isalpha() else spelled_seconds(text)


def _guessed(text: str, has_numbers: bool) -> float | str | None:
    """As format 2 may have counted it."""
    if text.strip().casefold() in NO_VALUE and text != "none":
        return None
    with suppress(ValueError):
        if has_numbers:
            return feature_value(float(text))
    return text.strip()


def is_spelled_beyond_recall(name: str, sides: Sequence[FeatureCounts]) -> bool:
    """Whether format 2 had other rules for values that are now hashed, and so cannot be spelled anew."""
    if not any(side.has_guessed_types for side in sides):
        return False
    every = [side.histograms.get(name, EMPTY) for side in sides]
    if not any((own.categories.values < HASHED_BINS).any() for own in every if own.is_hashed):
        return False
    return any(own.numbers or (hashed(own.categories.values) >= HASHED_BINS).any() for own in every)
