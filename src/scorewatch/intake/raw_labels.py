"""Labels as byte strings, one each, in which they wait for their predictions. This is storage format."""

from itertools import accumulate, chain
from typing import Any

import msgspec
import numpy as np

from scorewatch.events import class_name
from scorewatch.intake.batches import REVISION, Labels, NamedLists
from scorewatch.intake.names import ABSENT, Names
from scorewatch.stats.arrays import Array, object_array

_EXACT_FLOATS = 2**53
# A number, a name, or for a list: any name, and its names to their numbers or, from format 2, its hashes.
_Raw = int | float | str | tuple[str | None, dict[str, float] | bytes]
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Raw).decode


def raw_values(batch: Labels) -> Array:
    if batch.numbers is not None:
        distinct, codes = np.unique(batch.numbers, return_inverse=True)
        numbers = (
            int(own) if abs(own) < _EXACT_FLOATS and own == int(own) else own for own in distinct.tolist()
        )
        raw: Array = object_array(list(map(_encode, numbers)))[codes]
        return raw
    names = batch.as_names()
    values = [*names.values, None]
    raw = object_array(list(map(_encode, values)))[names.codes]
    for place, members in _lists_of(batch).items():
        raw[place] = _encode((values[names.codes[place]], members))
    return raw


def _lists_of(batch: Labels) -> dict[int, object]:
    if (lists := batch.lists) is None:
        return {
            place: own
            for place, own in enumerate(() if batch.judgements is None else batch.judgements)
            if own is not None
        }
    names = object_array(lists.names.values)[lists.names.codes].tolist()
    numbers = [1.0] * len(names) if lists.numbers is None else lists.numbers.tolist()
    edges = list(accumulate(lists.lengths.tolist(), initial=0))
    spans = {
        place: slice(edges[place], edges[place + 1]) for place in np.flatnonzero(lists.is_given).tolist()
    }
    return {place: dict(zip(names[own], numbers[own], strict=True)) for place, own in spans.items()}


def labels_of(raw: Array) -> Labels:
    """The reverse of `raw_values`, with no ids or times."""
    values: list[Any] = list(map(_decode, raw))
    count = len(raw)
    zeros = np.zeros(count, np.int64)
    batch = Labels(zeros, zeros, zeros, None, np.zeros(count, bool), revision=REVISION)
    kinds = set(map(type, values))
    if kinds == {float} or (kinds <= {int, float} and np.abs(values).max() < _EXACT_FLOATS):
        batch.numbers = np.array(values)
        return batch
    texts = [
        own[0] if type(own) is tuple else own if type(own) is str else class_name(own, "label")
        for own in values
    ]
    batch.names = _names(texts)
    members = [own[1] if type(own) is tuple else None for own in values]
    if any(type(own) is bytes for own in members):
        batch.judgements = object_array([own if type(own) is bytes else None for own in members])
    if any(is_given := [type(own) is dict for own in members]):
        lists = [own if isinstance(own, dict) else {} for own in members]
        numbers = np.fromiter(chain.from_iterable(map(dict.values, lists)), np.float64)
        names = _names(list(chain.from_iterable(lists)))
        batch.lists = NamedLists(np.array(is_given), np.array(list(map(len, lists))), names, numbers)
    return batch


def _names(texts: list[str | None]) -> Names:
    known: dict[str, int] = {}
    codes = [ABSENT if text is None else known.setdefault(text, len(known)) for text in texts]
    return Names(list(known), np.array(codes, np.int32))
