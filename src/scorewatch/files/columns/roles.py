"""Which column of a file plays which role."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from scorewatch.events import binary_spelling, shown
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.files import names
from scorewatch.files.columns import cells, joins, outputs, tags
from scorewatch.files.columns.numbers import holds_numbers
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import Column, Table
from scorewatch.files.readers.database import literal

_GRADES = {*"012345", "True", "False"}
_OUTPUTS = ("score", "scores", "tags", "value", "ranking", "rank", "predicted")
_ROLES = (
    "item",
    *_OUTPUTS,
    "classes",
    "label",
    "timestamp",
    "label_timestamp",
    "version",
    "censored",
    "amount",
    "audit",
)


@dataclass
class ColumnRoles:
    """With `item`, the file is a ranking in long form, one row a query and item, and `key` is the query."""

    # The columns of the id.
    key: list[Column] = field(default_factory=list)
    item: Column | None = None
    rank: Column | None = None
    ranking: Column | None = None
    score: Column | None = None
    # All of a row's scores in one cell, as a mapping or a list; and the names of that list's classes.
    scores: Column | None = None
    classes: Column | None = None
    class_scores: dict[str, Column] = field(default_factory=dict)
    # The scores above are of tags; or else this column has the names of the flagged ones.
    is_multilabel: bool = False
    tags: Column | None = None
    predicted: Column | None = None
    value: Column | None = None
    label: Column | None = None
    timestamp: Column | None = None
    label_timestamp: Column | None = None
    version: Column | None = None
    version_name: str | None = None
    censored: Column | None = None
    amount: Column | None = None
    audit: Column | None = None
    segments: dict[str, Column] = field(default_factory=dict)
    features: dict[str, Column] = field(default_factory=dict)

    @property
    def outputs(self) -> list[Column]:
        """The columns that hold what the model answered, the main one first."""
        return [*self.class_scores.values(), *filter(None, (getattr(self, role) for role in _OUTPUTS))]

    def by_role(self) -> dict[str, Column]:
        return {role: column for role in _ROLES if (column := getattr(self, role))}

    def columns(self, *, with_key: bool = True) -> list[Column]:
        groups = (self.by_role(), self.class_scores, self.segments, self.features)
        return [column for group in groups for column in group.values()] + self.key * with_key

    def __str__(self) -> str:
        parts = [f"id = {' + '.join(map(str, self.key))}"] if self.key else []
        parts += [f"{role.replace('_', ' ')} = {column}" for role, column in self.by_role().items()]
        for role in ("class_scores", "segments", "features"):
            if own := list(map(str, getattr(self, role).values())):
                parts.append(
                    f"{role.replace('_', ' ')} = "
                    f"{', '.join(own if len(own) < 7 else [own[0], '...', own[-1]])}"
                )
        if self.version_name:
            parts.append(f"version {shown(self.version_name)} for every row")
        return "; ".join(parts)


def choose(tables: list[Table], options: FileOptions) -> list[ColumnRoles]:
    """The roles in a file of predictions and, if there is a second table, in the file of its labels."""
    table, has_label_file = tables[0], len(tables) > 1
    # A part of a key may be the time or a segment as well.
    reserved = [*options.id[: len(options.id) == 1], *options.prediction_columns]
    picker = ColumnPicker(table, reserved + ([] if has_label_file else options.label_columns))
    if tags.says_tags(picker, options):
        roles = ColumnRoles(is_multilabel=True)
    else:
        roles = _long_form(picker, options) or ColumnRoles(ranking=outputs.take_ranking(picker, options))
    ranked = bool(roles.item or roles.ranking) or options.output == "ranking"
    id_names = names.ID + (names.QUERY + names.USER if ranked else ())
    given_id = options.id if has_label_file else options.id or options.label_id
    roles.key = roles.key or picker.key(given_id, "--id", id_names)
    if has_label_file:
        labels = _label_file(tables[1], picker, roles, ranked, options)
        if own := picker.candidates(names.LABEL):
            table.findings.note(
                f"{table.name}: column {own[0]} was not used, as the labels come from --labels."
            )
    else:
        labels = roles
        _take_label(picker, roles, ranked, options, names.LABEL_TIMESTAMP)
    roles.timestamp = picker.time(options.timestamp, "--timestamp", names.TIMESTAMP)
    if options.version and not table.find(options.version):
        roles.version_name = options.version
    else:
        roles.version = picker.take(options.version, "--model-version", names.VERSION)
    roles.censored = _take_flag(picker, options.censored, "censored")
    # Never by its name alone, as a column "amount" is as often a feature, a label or signed.
    roles.amount = picker.named(options.amount, "--amount") if options.amount else None
    if not roles.item and not roles.ranking:
        values, found = outputs.LabelValues(tables[-1], labels.label), {}
        may_be = options.tags is None and not options.output and tags.holds_sets(tables[-1], labels.label)
        if roles.is_multilabel or may_be:
            picker.free = [own for own in picker.free if own not in map(table.find, options.segments)]
            found = tags.take_tags(picker, values, options)
        roles.is_multilabel |= bool(found)
        for other in picker.candidates(names.PREDICTED) if found else ():
            table.findings.note(
                f"Column {other} was not used, as thresholds decide. --tags {other} would use it."
            )
        vars(roles).update(found if roles.is_multilabel else outputs.take_outputs(picker, values, options))
    if options.label_value and roles.outputs and not has_label_file:
        raise FileError(
            f"--label-value is for a table that lists the ids of one class, and {table.name} has the "
            "predictions: name that table with --labels"
        )
    if not roles.outputs and not has_label_file:
        _as_lone_labels(picker, roles, given_id, options)
    nested = [column.name for column in picker.free if column.name.startswith("segments.")]
    for name in (*nested, *options.segments):
        column = picker.named(name, "--segment")
        roles.segments = {own: each for own, each in roles.segments.items() if each != column}
        roles.segments[name.strip().removeprefix("segments.")] = column
    roles.features = _features(picker, roles, options.features)
    if roles.item or roles.ranking or not (roles.outputs or roles.is_multilabel):
        _check_relevance(tables[-1], labels, options)
    return [roles, labels][: len(tables)]


def _features(picker: ColumnPicker, roles: ColumnRoles, given: tuple[str, ...]) -> dict[str, Column]:
    """A pattern passes over the columns with another role, such as the label, and those that hold fields."""
    table = picker.table
    found: list[Column | None] = []
    others = {each.name for each in (*roles.key, *roles.by_role().values(), *roles.outputs)} | {
        names.ROW_NAMES,
        "",
    }
    others |= {each.name.rpartition(".")[0] for each in table.columns}
    for pattern in given:
        if re.search(r"[*?]", pattern):
            free = (each for each in table.columns if each.name not in others)
            found += [each for each in free if fnmatchcase(each.name.casefold(), pattern.casefold())] or [
                None
            ]
        else:
            found.append(table.find(pattern))
        if None in found:
            raise picker.lacks(f"unused column like {shown(pattern)}", "--feature")
    features = {each.name.removeprefix("features."): each for each in found if each}
    if len(features) > MAX_FEATURES:
        raise FileError(
            f"--feature names {len(features):,} columns, and a model has at most {MAX_FEATURES}: name fewer"
        )
    return features


def _long_form(picker: ColumnPicker, options: FileOptions) -> ColumnRoles | None:
    has = picker.candidates
    # A click log has users, items and scores too, so it takes a query or a rank to make a ranking.
    is_listed = (has(names.QUERY) and not has(names.ID)) or has(names.RANK[:1]) or options.rank
    has_lists = options.predicted or has(names.RANKING + names.PREDICTED)
    is_usual = has(names.ITEM) and (is_listed or (options.output == "ranking" and not has_lists))
    if not (options.item or (options.item is None and is_usual and not options.value)):
        return None
    roles = ColumnRoles(item=picker.take(options.item, "--item", names.ITEM))
    roles.key = picker.key(options.id, "--id", names.LIST + names.USER + names.ID)
    if not roles.key:
        raise picker.lacks("column for the query that each row's item belongs to", "--id")
    if not options.score:
        roles.rank = picker.take(options.rank, "--rank", names.RANK)
    if not roles.rank:
        roles.score = picker.take(options.score, "--score", names.SCORE + names.PREDICTED)
    return roles


def _take_flag(picker: ColumnPicker, given: str | None, field: str) -> Column | None:
    """With no flag, only a column of true and false that has the field's own name."""
    if given is None:
        own = picker.table.find(field)
        is_flag = own in picker.free and own and None not in map(binary_spelling, picker.table.sample(own))
        given = field if is_flag else ""
    return picker.take(given, f"--{field}", ())


def _take_label(
    picker: ColumnPicker, roles: ColumnRoles, ranked: bool, options: FileOptions, time_names: names.Tiers
) -> None:
    tiers = names.RANKING_LABEL if ranked else names.LABEL + names.RELEVANCE[:1]
    roles.audit = _take_flag(picker, options.audit, "audit")
    if options.label and tags.is_pattern(options.label) and not picker.table.find(options.label):
        roles.label_timestamp = picker.time(options.label_timestamp, "--label-timestamp", time_names)
        picker.key((), "--id", names.ID)
        roles.label = tags.take_indicators(picker, options.label)
        return
    roles.label = picker.take(options.label, "--label", () if options.label_value else tiers)
    if options.label_value:
        roles.label = _listed_label(picker, options.label_value, options)
    elif roles.label and options.label is None and not ranked:
        # A less usual name is a rival only if its column holds the same classes, in other rows.
        def classes(column: Column) -> list[str | bool]:
            return [
                text if (side := binary_spelling(text)) is None else side
                for text in picker.table.sample(column)
            ]

        own, others = classes(roles.label), picker.candidates((frozenset().union(*tiers),))
        rivals = [each for each in others if classes(each) != own and set(classes(each)) == set(own)]
        picker.only([roles.label, *rivals], "--label")
    if roles.label or time_names != names.LABEL_TIMESTAMP:
        roles.label_timestamp = picker.time(options.label_timestamp, "--label-timestamp", time_names)


def _listed_label(picker: ColumnPicker, value: str, options: FileOptions) -> Column:
    table = picker.table
    if options.label:
        raise FileError("give --label or --label-value, not both")
    for column in picker.candidates(names.LABEL) if options.label is None else ():
        if set(map(binary_spelling, table.sample(column))) == {False, True}:
            raise FileError(
                f"{table.name} has both classes in column {column}, and --label-value gives all its rows "
                "one: leave the flag out, or add --label '' if that column is something else"
            )
    return table.derived("--label-value", literal(value), "string")


def _label_file(
    table: Table, main: ColumnPicker, predictions: ColumnRoles, ranked: bool, options: FileOptions
) -> ColumnRoles:
    key = options.label_id or options.id
    picker, roles = ColumnPicker(table, [*key, *options.label_columns]), ColumnRoles()
    if ranked and options.item != "":
        name = options.item or (predictions.item and predictions.item.name)
        same = table.find(name) if isinstance(name, str) else None
        roles.item = picker.only([same] if same else picker.candidates(names.ITEM), "--item")
    _take_label(picker, roles, ranked, options, names.LABEL_TIMESTAMP + names.TIMESTAMP)
    tiers = (names.LIST + names.USER if ranked else ()) + names.ID
    predictions.key, roles.key = joins.join_keys(main, picker, predictions.key, tiers, options)
    if len(roles.key) == 1 and not (predictions.item or roles.item):
        joins.check_no_rival(main.table, table, (predictions.key[0], roles.key[0]), options)
    if roles.label or roles.item:
        return roles
    # The one column that is left is the label, unless its name is that of an id or an output.
    left = [each for each in picker.free if each not in joins.id_like(table)] or picker.free
    is_other = any(names.key(each.name) in names.KNOWN and not main.table.find(each.name) for each in left)
    if options.label is not None or len(left) != 1 or is_other:
        raise picker.lacks("column of labels by a usual name", "--label")
    roles.label = left[0]
    return roles


def _as_lone_labels(
    picker: ColumnPicker, roles: ColumnRoles, given_id: tuple[str, ...], options: FileOptions
) -> None:
    """With no predictions at hand, nothing but the names can show which column joins the labels."""
    if roles.key and roles.label and not roles.item and not given_id:
        is_own = joins.counts_rows(picker.table, roles.key[0])
        others = [each for each in joins.id_like(picker.table) if each in picker.free]
        picker.only(
            [*roles.key, *(each for each in others if is_own or names.key(each.name) in names.ANY_ID)], "--id"
        )
    if roles.timestamp in map(picker.table.find, given_id) and options.timestamp is None:
        roles.timestamp = None  # In a key it is the prediction's time, which would teach a delay of 0.


def _check_relevance(table: Table, roles: ColumnRoles, options: FileOptions) -> None:
    """Stop where grades would be read as items, or where they would be overlooked."""
    if roles.label and not roles.item:
        sample = [text for text in table.sample(roles.label) if text.startswith("[")]
        lists = {text: [cells.name(item) for item in cells.listed_items([text])] for text in sample}
        repeating = [text for text, items in lists.items() if len(set(items)) < len(items)]
        if repeating and all(_GRADES.issuperset(items) for items in lists.values()):
            raise FileError(
                f"{table.name}: column {roles.label} has {shown(repeating[0])}, which looks like one grade "
                "a rank: give the relevant items, each once, or a mapping of item to relevance"
            )
    if not roles.item or roles.label or roles.outputs or options.label is not None:
        return
    for column in table.columns:
        if not column.name or column in roles.columns() or names.key(column.name).endswith("id"):
            continue
        sample = table.sample(column)
        if holds_numbers(table, column) or (sample and None not in map(binary_spelling, sample)):
            raise FileError(
                f"{table.name}: column {column} may be the relevance: pass --label {column} if it is, or "
                "--label '' if every item in the file is relevant"
            )
