"""Find the columns that hold one score a class."""

import math
import re
from collections import defaultdict

from scorewatch.events import binary_spelling, shown
from scorewatch.files import names
from scorewatch.files.columns import cells
from scorewatch.files.columns.numbers import is_no_value, loose_number
from scorewatch.files.findings import FileError
from scorewatch.files.readers import SourceColumn, SourceTable

ClassColumns = dict[str, SourceColumn]


def holds_numbers(table: SourceTable, column: SourceColumn, *, probabilities: bool = False) -> bool:
    numbers = [loose_number(text) for text in table.sample(column)[:50] if not is_no_value(text)]
    good = sum(0 <= number <= 1.001 if probabilities else math.isfinite(number) for number in numbers)
    return good > len(numbers) * (0.9 if probabilities else 0.5)


def with_prefix(
    table: SourceTable, free: list[SourceColumn], prefix: str, classes: list[str]
) -> ClassColumns:
    start = re.compile(re.escape(prefix.strip()) + r"[_.:\s]*(.+)", re.IGNORECASE)
    found = [(match[1], column) for column in free if (match := start.fullmatch(column.name))]
    chosen = _by_class(table, found, classes)
    if len(chosen) < 2:
        raise FileError(
            f"--score-prefix {shown(prefix)} must start the names of two or more columns of numbers, one a "
            f"class. {table.name} has {table.listing()}"
        )
    return chosen


def class_of(column: SourceColumn) -> str | None:
    """The "cat" of prob_cat."""
    match = names.CLASS_SCORE.fullmatch(column.name)
    return match[2] or match[3] or match[4] if match else None


def may_be_prefixed(free: list[SourceColumn]) -> bool:
    return sum(class_of(column) is not None for column in free) > 1


def recognised(table: SourceTable, free: list[SourceColumn], classes: list[str]) -> ClassColumns:
    """Columns such as p0 and p1, or prob_cat and prob_dog; failing those, columns named after the classes."""
    groups = defaultdict(list)
    for column in free:
        if match := names.CLASS_SCORE.fullmatch(column.name):
            groups[match[1].casefold()].append((class_of(column) or "", column))
    candidates = {
        prefix: _by_class(table, found, classes) for prefix, found in groups.items() if len(found) > 1
    }
    fitting = {prefix: found for prefix, found in candidates.items() if _fits(found, classes)}
    if len(fitting) > 1:
        choices = " or ".join(f"--score-prefix {prefix}" for prefix in fitting)
        raise FileError(f"{table.name} has more than one set of class scores: pass {choices}")
    if fitting:
        return next(iter(fitting.values()))
    spelled = _spellings(classes)
    named = [(column.name, column) for column in free if cells.name(column.name).casefold() in spelled]
    if len(named) < 2:
        return {}
    # A class that never occurs is known only by the probability that the others lack.
    whole = [(column.name, column) for column in free if holds_numbers(table, column, probabilities=True)]
    if not _adds_up(table, named) and _adds_up(table, whole):
        named = whole
    found = _by_class(table, named, classes)
    return found if len(found) > 1 else {}


def _fits(found: ClassColumns, classes: list[str]) -> bool:
    if len(found) < 2:
        return False
    is_binary_pair = len(found) == 2 and set(map(binary_spelling, found)) == {True, False}
    return not classes or is_binary_pair or len(found.keys() & set(classes)) >= min(len(classes), 2)


def _adds_up(table: SourceTable, found: list[tuple[str, SourceColumn]]) -> bool:
    firsts = [loose_number(text) for _, column in found for text in table.sample(column)[:20]]
    return bool(found) and math.isclose(sum(firsts), len(firsts) / len(found), rel_tol=1e-3)


def _spellings(classes: list[str]) -> dict[str, str]:
    return {name.casefold(): name for name in classes}


def _by_class(table: SourceTable, found: list[tuple[str, SourceColumn]], classes: list[str]) -> ClassColumns:
    """Key columns by the class as the labels spell it, since a header is often in another case."""
    exact, spelled = set(classes), _spellings(classes)
    chosen: ClassColumns = {}
    for suffix, column in found:
        name = cells.name(suffix)
        name = name if name in exact else spelled.get(name.casefold(), name)
        if not holds_numbers(table, column):
            continue
        if name in chosen:
            raise FileError(
                f"{table.name} has two score columns for the class {shown(name)}, "
                f"{chosen[name]} and {column}: rename one"
            )
        chosen[name] = column
    return chosen
