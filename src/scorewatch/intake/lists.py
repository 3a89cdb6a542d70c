"""Readers of the fields that hold a list for each event: class scores, rankings and labels."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from scorewatch.errors import TooLarge
from scorewatch.events import (
    MAX_CLASSES,
    MAX_RANKING_LENGTH,
    BadValue,
    class_name,
    finite_number,
    id_text,
    is_missing,
    plain,
    shown,
)
from scorewatch.events.columns import Column, Constant
from scorewatch.events.containers import as_mapping, listed, ranking_items, relevance_by_item, scores_row
from scorewatch.intake.batches import INDICATOR_ROW, ClassScores, NamedLists, Refusals
from scorewatch.intake.fields import FieldReader, distinct_values, encoded_ids, numbers_of
from scorewatch.intake.names import ABSENT, Names
from scorewatch.intake.table import MOST_REPEATED_VALUES
from scorewatch.stats.arrays import Array, object_array, spread

_NONE: tuple[Any, Any] = (), ()


def class_scores(reader: FieldReader, column: Column, names: list[str] | None, field: str) -> ClassScores:
    """`scores` or `tags`: a mapping for each event, or rows of numbers with a class in `names` for each."""
    is_matrix = isinstance(column, np.ndarray) and column.ndim == 2 and column.dtype.kind in "fiu"
    if names is not None and is_matrix and column.shape[1] == len(names) and np.isfinite(column).all():
        codes = np.tile(np.arange(len(names), dtype=np.int16), reader.length)
        lengths = np.full(reader.length, len(names))
        return ClassScores(lengths, Names(names, codes), column.astype(np.float64).ravel())

    if isinstance(column, Constant) and isinstance(column.value, Mapping):
        _check_repeats(len(column.value) * reader.length)
    pairs: list[tuple[Any, Any]] = reader.each(
        column, lambda value: _pairs(value, names, field), "score", _NONE
    )
    lengths = np.array([len(keys) for keys, _ in pairs], np.int64)
    owners, _ = spread(lengths)
    flat = FieldReader(len(owners), Refusals())
    keys = list(chain.from_iterable(keys for keys, _ in pairs))
    values = list(chain.from_iterable(values for _, values in pairs))
    codes_by_name = flat.names(keys, lambda name: class_name(name, f"a class in {field}"), "class")
    flat.refusals.add(
        np.flatnonzero(codes_by_name.codes == ABSENT), "class", f"a class in {field} is null: name it"
    )
    scores = numbers_of(values)
    if scores is None or not np.isfinite(scores).all():
        scores = np.array(
            flat.each(values, lambda value: finite_number(value, f"a value in {field}"), "score", 0.0)
        )
    if names is None:
        _refuse_repeated_classes(flat.refusals, owners, codes_by_name, field)
    for position, (cause, reason) in sorted(flat.refusals.items()):
        reader.refusals.add(int(owners[position]), cause, reason)
    is_empty = (lengths == 0) & np.array([own is not _NONE for own in pairs], bool)
    return ClassScores(lengths, codes_by_name, scores, is_empty if is_empty.any() else None)


def _check_repeats(values: int) -> None:
    if values > MOST_REPEATED_VALUES:
        raise TooLarge(f"one value for the whole column comes to {values:,} entries: send smaller batches")


def _pairs(value: Any, names: list[str] | None, field: str) -> tuple[Any, Any]:
    if type(value) is not dict:
        value = (names is None and as_mapping(value)) or listed(value) or plain(value)
    if is_missing(value):
        return _NONE
    # A model that logs only its likely tags may have none.
    if isinstance(value, Mapping) and (value or field == "tags") and len(value) <= MAX_CLASSES:
        return value.keys(), value.values()
    if isinstance(value, list) and names is not None:
        return names, scores_row(value, names, field)
    raise BadValue(
        f"{field} is {shown(value)}: give 1 to {MAX_CLASSES:,} classes with a score each, "
        "or rows of numbers with `classes` beside them"
    )


def _refuse_repeated_classes(refusals: Refusals, owners: Array, classes: Names, field: str) -> None:
    """7 and "7" are two keys of a mapping but one class."""
    keys = owners * (len(classes.values) + 1) + classes.codes + 1
    order = np.argsort(keys, kind="stable")
    for position in order[1:][np.diff(keys[order]) == 0].tolist():
        if position not in refusals:
            name = classes.values[classes.codes[position]]
            refusals.add(position, "class", f"{field} names the class {shown(name)} twice: give it once")


def _item_names(items: Any, field: str) -> list[bytes]:
    """As UTF-8."""
    if len(items) > MAX_RANKING_LENGTH:
        raise BadValue(f"{field} has {len(items):,} items: cut it to {MAX_RANKING_LENGTH:,}")
    return encoded_ids(list(items)) or [id_text(item, f"an item in {field}").encode() for item in items]


def item_hashes(names: list[str]) -> Array:
    """As those of a ranking."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), "<u8", len(names))


def _packed_ranking(value: Any) -> bytes | None:
    """The hashes of a ranking's items, best first. None if the event has no ranking."""
    if (items := ranking_items(value)) is None:
        return None
    hashes = list(map(xxh3_64_intdigest, _item_names(items, "ranking")))
    if len(set(hashes)) < len(hashes):
        # A repeated item fills its place but earns nothing, or NDCG could pass 1.
        first = {item: place for place, item in reversed(list(enumerate(hashes)))}
        hashes = [item if first[item] == place else 0 for place, item in enumerate(hashes)]
    return np.array(hashes, "<u8").tobytes()


def rankings(reader: FieldReader, column: Column) -> Array:
    packed = reader.each(column, _packed_ranking, "ranking", None)
    if isinstance(column, Constant) and packed and packed[0]:
        _check_repeats(len(packed[0]) // 8 * reader.length)
    return object_array(packed)


def numbers_by_name(label: Any) -> dict[bytes, float] | None:
    """Of a mapping or a list. None for a label that is neither."""
    if (by_item := relevance_by_item(label)) is not None:
        numbers = [finite_number(number, "a relevance in label") for number in by_item.values()]
        return dict(zip(_item_names(by_item, "label"), numbers, strict=True))
    if (items := listed(label)) is None:
        return None
    found = dict.fromkeys(_item_names(items, "label"), 1.0)
    is_indicator = len(found) < len(items) and found.keys() <= {b"0", b"1"}
    return found | {INDICATOR_ROW.encode(): 0.0} if is_indicator else found


def named_lists(
    reader: FieldReader, column: Column, read: Callable[[Any], dict[bytes, float] | None]
) -> NamedLists:
    found = reader.each(column, read, "ranking", None)
    if isinstance(column, Constant) and found and found[0]:
        _check_repeats(len(found[0]) * reader.length)
    lengths = np.array([len(own or ()) for own in found], np.int16)
    given = list(filter(None, found))
    flat = list(chain.from_iterable(given))
    distinct, codes = distinct_values(flat, len(flat))
    names = Names(list(map(bytes.decode, distinct)), codes.astype(np.min_scalar_type(-len(distinct) - 1)))
    numbers = np.fromiter(chain.from_iterable(map(dict.values, given)), np.float64, len(flat))
    is_given = np.array([own is not None for own in found], bool)
    return NamedLists(is_given, lengths, names, None if (numbers == 1).all() else numbers)
