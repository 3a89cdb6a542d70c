"""Which column of a file plays which role."""

import math
import re
from dataclasses import dataclass, field

from scorewatch.events import shown
from scorewatch.files import names
from scorewatch.files.columns import cells, class_columns
from scorewatch.files.columns.class_columns import ClassColumns, holds_numbers
from scorewatch.files.columns.numbers import is_no_value, loose_number
from scorewatch.files.columns.times import looks_like_times
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceColumn, SourceTable

_ROLES = "id item rank ranking score scores predicted label timestamp label_timestamp version"


@dataclass
class ColumnRoles:
    """With `item`, the file is a ranking in long form, one row a query and item, and `id` is the query."""

    id: SourceColumn | None = None
    item: SourceColumn | None = None
    rank: SourceColumn | None = None
    ranking: SourceColumn | None = None
    score: SourceColumn | None = None
    # All of a row's scores in one cell, as a list or a mapping.
    scores: SourceColumn | None = None
    class_scores: ClassColumns = field(default_factory=dict)
    predicted: SourceColumn | None = None
    label: SourceColumn | None = None
    timestamp: SourceColumn | None = None
    label_timestamp: SourceColumn | None = None
    version: SourceColumn | None = None
    version_name: str | None = None
    segments: dict[str, SourceColumn] = field(default_factory=dict)

    @property
    def output(self) -> SourceColumn | None:
        """The main column of the model's output, if the file has any."""
        columns = (
            self.score,
            self.scores,
            self.ranking,
            self.rank,
            *self.class_scores.values(),
            self.predicted,
        )
        return next(filter(None, columns), None)

    def by_role(self) -> dict[str, SourceColumn]:
        return {role: column for role in _ROLES.split() if (column := getattr(self, role))}

    def columns(self) -> list[SourceColumn]:
        return [*self.by_role().values(), *self.class_scores.values(), *self.segments.values()]

    def __str__(self) -> str:
        parts = [f"{role.replace('_', ' ')} = {column}" for role, column in self.by_role().items()]
        if scores := list(map(str, self.class_scores.values())):
            parts.append(
                f"class scores = {', '.join(scores if len(scores) < 7 else [scores[0], '...', scores[-1]])}"
            )
        parts += [f"segment = {column}" for column in self.segments.values()]
        if self.version_name:
            parts.append(f"version {shown(self.version_name)} for every row")
        return "; ".join(parts)


class _Chooser:
    """Hands out a table's columns, each at most once. A column that a flag names goes to no other role."""

    def __init__(self, table: SourceTable, options: FileOptions) -> None:
        self.table = table
        reserved = {table.find(name) for name in options.named_columns() if name not in options.segments}
        self.free = [column for column in table.columns if column.name and column not in reserved]

    def named(self, name: str, flag: str) -> SourceColumn:
        if column := self.table.find(name):
            return column
        raise FileError(
            f"{self.table.name} has no column {shown(name)}: give {flag} one of {self.table.listing()}"
        )

    def candidates(self, tiers: names.Tiers) -> list[SourceColumn]:
        matches = ([column for column in self.free if names.key(column.name) in tier] for tier in tiers)
        return next(filter(None, matches), [])

    def take(self, given: str | None, flag: str, tiers: names.Tiers) -> SourceColumn | None:
        if given is not None:
            return self.named(given, flag) if given else None
        return self.only(self.candidates(tiers), flag)

    def only(self, candidates: list[SourceColumn], flag: str) -> SourceColumn | None:
        if len(candidates) > 1:
            self.table.find(candidates[0].name)
            raise FileError(
                f"{self.table.name} has {' and '.join(map(str, candidates))}, and either could be the "
                f"{flag[2:].replace('-', ' ')}: name one with {flag}"
            )
        if candidates:
            self.free.remove(candidates[0])
        return next(iter(candidates), None)

    def time(
        self, given: str | None, flag: str, tiers: names.Tiers, findings: Findings
    ) -> SourceColumn | None:
        if given is not None:
            return self.take(given, flag, tiers)
        while candidates := self.candidates(tiers):
            if dated := [column for column in candidates if looks_like_times(self.table.sample(column))]:
                return self.only(dated, flag)
            for column in candidates:
                self.free.remove(column)
                if self.table.sample(column):
                    findings.note(f"{self.table.name}: column {column} holds no dates, and was not used.")
        return None


def choose(
    table: SourceTable, label_table: SourceTable | None, options: FileOptions, findings: Findings
) -> tuple[ColumnRoles, ColumnRoles | None]:
    """The roles in a file of predictions, and in the file of its labels."""
    chooser = _Chooser(table, options)
    roles = _long_form(chooser, options) or ColumnRoles(id=chooser.take(options.id, "--id", names.ID))
    if not roles.item and options.predicted is None:
        roles.ranking = chooser.only(chooser.candidates(names.RANKING), "--predicted")
    ranked = bool(roles.item or roles.ranking) or _predicts_lists(chooser, options)
    ranked = ranked or options.task == "ranking"
    if ranked and not roles.id:
        roles.id = chooser.take(options.id, "--id", names.QUERY + names.USER)
    label_roles = None
    if label_table:
        label_roles = _label_file(label_table, chooser, roles, ranked, options, findings)
        if own := chooser.candidates(names.LABEL):
            findings.note(f"{table.name}: column {own[0]} was not used, as the labels come from --labels.")
    else:
        roles.label = chooser.take(options.label, "--label", _label_names(ranked))
        if roles.label:
            roles.label_timestamp = chooser.time(
                options.label_timestamp, "--label-timestamp", names.LABEL_TIMESTAMP, findings
            )
    roles.timestamp = chooser.time(options.timestamp, "--timestamp", names.TIMESTAMP, findings)
    if options.version and not table.find(options.version):
        roles.version_name = options.version
    else:
        roles.version = chooser.take(options.version, "--model-version", names.VERSION)
    if not roles.item and not roles.ranking:
        _outputs(chooser, roles, _LabelSource(label_table or table, (label_roles or roles).label), options)
    nested = [column for column in chooser.free if column.name.startswith("segments.")]
    for column in [chooser.named(name, "--segment") for name in options.segments] + nested:
        given = next((name for name in options.segments if table.find(name) == column), column.name)
        roles.segments[given.strip().removeprefix("segments.")] = column
    return roles, label_roles


def _label_names(ranked: bool) -> names.Tiers:
    return (
        names.RELEVANCE[:1] + names.LABEL + names.RELEVANCE[1:]
        if ranked
        else names.LABEL + names.RELEVANCE[:1]
    )


def _long_form(chooser: _Chooser, options: FileOptions) -> ColumnRoles | None:
    has = chooser.candidates
    # A click log has users, items and scores too, so it takes a query or a rank to make a ranking.
    is_listed = (has(names.QUERY) and not has(names.ID)) or has(names.RANK[:1]) or options.rank
    is_declared = options.task == "ranking" and not (
        options.predicted or has(names.RANKING + names.PREDICTED)
    )
    if not (options.item or (options.item is None and has(names.ITEM) and (is_listed or is_declared))):
        return None
    roles = ColumnRoles(item=chooser.take(options.item, "--item", names.ITEM))
    roles.id = chooser.take(options.id, "--id", names.LIST + names.USER + names.ID)
    if not roles.id or not roles.item:
        raise FileError(
            f"{chooser.table.name} has one row an item, but no column for its query: give --id one of "
            f"{chooser.table.listing()}"
        )
    if not options.score:
        roles.rank = chooser.take(options.rank, "--rank", names.RANK)
    if not roles.rank:
        roles.score = chooser.take(options.score, "--score", names.SCORE + names.PREDICTED)
    return roles


def _predicts_lists(chooser: _Chooser, options: FileOptions) -> bool:
    column = chooser.table.find(options.predicted) if options.predicted else None
    candidates = [column] if column else chooser.candidates(names.PREDICTED)
    return any(_nesting(chooser.table, candidate) == "items" for candidate in candidates)


def _label_file(
    table: SourceTable,
    partner: _Chooser,
    predictions: ColumnRoles,
    ranked: bool,
    options: FileOptions,
    findings: Findings,
) -> ColumnRoles:
    chooser = _Chooser(table, options)

    def same_as(column: SourceColumn | None, flag: str, tiers: names.Tiers) -> SourceColumn | None:
        found = column and table.find(column.name)
        if found in chooser.free:
            chooser.free.remove(found)
        return found or chooser.take(None, flag, tiers)

    roles = ColumnRoles()
    if options.id != "":
        roles.id = same_as(predictions.id, "--id", (names.LIST + names.USER if ranked else ()) + names.ID)
    if ranked and options.item != "":
        roles.item = (options.item and table.find(options.item)) or same_as(
            predictions.item, "--item", names.ITEM
        )
    roles.label = chooser.take(options.label, "--label", _label_names(ranked))
    roles.label_timestamp = chooser.time(
        options.label_timestamp, "--label-timestamp", names.LABEL_TIMESTAMP + names.TIMESTAMP, findings
    )
    if not predictions.id and options.id is None:
        unknown = [column for column in chooser.free if names.key(column.name) not in names.KNOWN]
        shared = [each for each in ([roles.id] if roles.id else unknown) if partner.table.find(each.name)]
        if len(shared) == 1:
            roles.id = shared[0] if roles.id else chooser.only(shared, "--id")
            predictions.id = partner.table.find(shared[0].name)
            partner.free = [column for column in partner.free if column != predictions.id]
    by_position = not roles.id and not predictions.id and (len(table.columns) == 1 or options.id == "")
    if not by_position and not (roles.id and predictions.id):
        lacking = table if predictions.id else partner.table
        raise FileError(
            f"{lacking.name} has no id to join predictions and labels by: give --id a column that both files "
            f"have, or --id '' to pair their rows by position. This one has {lacking.listing()}"
        )
    if not roles.label and options.label is None and len(chooser.free) == 1 and not roles.item:
        roles.label = chooser.free[0]
    if not roles.label and not roles.item:
        raise FileError(
            f"{table.name} has no column of labels by a usual name: give --label one of {table.listing()}"
        )
    return roles


@dataclass
class _LabelSource:
    table: SourceTable
    column: SourceColumn | None

    def classes(self) -> list[str]:
        return _classes(self.table, self.column)


def _classes(table: SourceTable, column: SourceColumn | None) -> list[str]:
    return [cells.name(text) for text in table.values(column) if not is_no_value(text)] if column else []


def _nesting(table: SourceTable, column: SourceColumn) -> str | None:
    """Whether the cells hold several "scores", several "items", or one value."""
    for text in table.sample(column):
        try:
            value = cells.nested(text) if cells.is_nested(text) else None
        except ValueError:
            continue
        if value:
            is_scores = isinstance(value, dict) or any(
                "." in str(each) and _is_number(each) for each in value
            )
            return "scores" if is_scores else "items"
    return None


def _is_number(value: object) -> bool:
    return math.isfinite(loose_number(str(value)))


def _outputs(chooser: _Chooser, roles: ColumnRoles, labels: _LabelSource, options: FileOptions) -> None:
    table = chooser.table
    score = chooser.named(options.score, "--score") if options.score else None
    roles.predicted = chooser.take(options.predicted, "--predicted", names.PREDICTED)
    if roles.predicted and (nesting := _nesting(table, roles.predicted)):
        if nesting == "items":
            roles.ranking, roles.predicted = roles.predicted, None
            return
        score, roles.predicted = score or roles.predicted, None
    elif roles.predicted and not options.predicted and _holds_scores(table, roles.predicted, labels):
        chooser.free.append(roles.predicted)
        roles.predicted = None

    if options.score_prefix:
        known = labels.classes() + _classes(table, roles.predicted)
        roles.class_scores = class_columns.with_prefix(table, chooser.free, options.score_prefix, known)
        return
    if not score and options.score is None:
        usual = chooser.candidates(names.SCORE + names.PREDICTED[:2])
        is_nested = len(usual) == 1 and _nesting(table, usual[0])
        if not is_nested and (not usual or class_columns.may_be_prefixed(chooser.free)):
            known = sorted({*labels.classes(), *_classes(table, roles.predicted)})
            roles.class_scores = class_columns.recognised(table, chooser.free, known)
        if not roles.class_scores:
            score = chooser.only(usual or _likely_scores(chooser, roles), "--score")
    if score and _holds_lone_numbers(table, score):
        roles.score = SourceColumn(score.name, f"nullif(trim({score.sql}, '[] '), '')")
    elif score and _nesting(table, score):
        roles.scores = score
    else:
        roles.score = score


def _holds_lone_numbers(table: SourceTable, column: SourceColumn) -> bool:
    """A network with one output gives each score as a list, such as [0.93]."""
    given = [text for text in table.sample(column) if not is_no_value(text)]
    return bool(given) and all(re.fullmatch(r"\[\s*[-+.\deE]+\s*\]", text) for text in given)


def _likely_scores(chooser: _Chooser, roles: ColumnRoles) -> list[SourceColumn]:
    """Columns such as fraud_score. Beside a predicted class, a confidence is no score of the positive one."""
    likely = [column for column in chooser.free if names.SCORE_WORD.search(column.name)]
    likely += [] if roles.predicted else chooser.candidates(names.CONFIDENCE)
    likely = [column for column in likely if not set(chooser.table.sample(column)) <= {"0", "1"}]
    return [column for column in likely if holds_numbers(chooser.table, column, probabilities=True)]


def _holds_scores(table: SourceTable, column: SourceColumn, labels: _LabelSource) -> bool:
    """Whether a column named like "prediction" holds scores rather than classes."""
    values = set(_classes(table, column))
    numbers = {text: number for text in values if math.isfinite(number := loose_number(text))}
    if len(numbers) <= len(values) / 2:
        return False
    classes = set(labels.classes())
    is_fractional = any(not number.is_integer() and text not in classes for text, number in numbers.items())
    return is_fractional or (len(numbers) > 10 and 0 < len(classes) < 4)
