"""Which column of a file plays which role."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from scorewatch.events import binary_spelling, shown
from scorewatch.events.protocol import MAX_FEATURES
from scorewatch.files import names
from scorewatch.files.columns import joins, outputs
from scorewatch.files.columns.picker import ColumnPicker
from scorewatch.files.findings import FileError, Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.readers import SourceColumn, SourceTable

_OUTPUTS = ("score", "scores", "value", "ranking", "rank", "predicted")
_ROLES = ("id", "item", *_OUTPUTS, "classes", "label", "timestamp", "label_timestamp", "version")


@dataclass
class ColumnRoles:
    """With `item`, the file is a ranking in long form, one row a query and item, and `id` is the query."""

    id: SourceColumn | None = None
    item: SourceColumn | None = None
    rank: SourceColumn | None = None
    ranking: SourceColumn | None = None
    score: SourceColumn | None = None
    # All of a row's scores in one cell, as a mapping or a list; and the names of that list's classes.
    scores: SourceColumn | None = None
    classes: SourceColumn | None = None
    class_scores: dict[str, SourceColumn] = field(default_factory=dict)
    predicted: SourceColumn | None = None
    value: SourceColumn | None = None
    label: SourceColumn | None = None
    timestamp: SourceColumn | None = None
    label_timestamp: SourceColumn | None = None
    version: SourceColumn | None = None
    version_name: str | None = None
    segments: dict[str, SourceColumn] = field(default_factory=dict)
    features: dict[str, SourceColumn] = field(default_factory=dict)

    @property
    def outputs(self) -> list[SourceColumn]:
        """The columns that hold what the model answered, the main one first."""
        return [*self.class_scores.values(), *filter(None, (getattr(self, role) for role in _OUTPUTS))]

    def by_role(self) -> dict[str, SourceColumn]:
        return {role: column for role in _ROLES if (column := getattr(self, role))}

    def columns(self) -> list[SourceColumn]:
        groups = (self.by_role(), self.class_scores, self.segments, self.features)
        return [column for group in groups for column in group.values()]

    def __str__(self) -> str:
        parts = [f"{role.replace('_', ' ')} = {column}" for role, column in self.by_role().items()]
        for role in ("class_scores", "segments", "features"):
            if own := list(map(str, getattr(self, role).values())):
                parts.append(
                    f"{role.replace('_', ' ')} = "
                    f"{', '.join(own if len(own) < 7 else [own[0], '...', own[-1]])}"
                )
        if self.version_name:
            parts.append(f"version {shown(self.version_name)} for every row")
        return "; ".join(parts)


def choose(tables: list[SourceTable], options: FileOptions, findings: Findings) -> list[ColumnRoles]:
    """The roles in a file of predictions and, if there is a second table, in the file of its labels."""
    table, has_label_file = tables[0], len(tables) > 1
    # A part of a key may be the time or a segment as well.
    reserved = [*options.id[: len(options.id) == 1], *options.prediction_columns]
    picker = ColumnPicker(table, reserved + ([] if has_label_file else options.label_columns), findings)
    roles = _long_form(picker, options) or ColumnRoles(ranking=outputs.take_ranking(picker, options))
    ranked = bool(roles.item or roles.ranking) or options.output == "ranking"
    id_names = names.ID + (names.QUERY + names.USER if ranked else ())
    given_id = options.id if has_label_file else options.id or options.label_id
    roles.id = roles.id or joins.take_id(picker, given_id, "--id", id_names)
    if has_label_file:
        labels = _label_file(tables[1], picker, roles, ranked, options)
        if own := picker.candidates(names.LABEL):
            findings.note(f"{table.name}: column {own[0]} was not used, as the labels come from --labels.")
    else:
        labels = roles
        _take_label(picker, roles, ranked, options, names.LABEL_TIMESTAMP)
    roles.timestamp = picker.time(options.timestamp, "--timestamp", names.TIMESTAMP)
    if options.version and not table.find(options.version):
        roles.version_name = options.version
    else:
        roles.version = picker.take(options.version, "--model-version", names.VERSION)
    if not roles.item and not roles.ranking:
        found = outputs.take_outputs(picker, lambda: outputs.classes_in(tables[-1], labels.label), options)
        vars(roles).update(found)
    if not roles.outputs and not has_label_file:
        _as_lone_labels(picker, roles, given_id, options)
    nested = [column.name for column in picker.free if column.name.startswith("segments.")]
    for name in (*nested, *options.segments):
        column = picker.named(name, "--segment")
        roles.segments = {own: each for own, each in roles.segments.items() if each != column}
        roles.segments[name.strip().removeprefix("segments.")] = column
    roles.features = _features(picker, roles, options.features)
    return [roles, labels][: len(tables)]


def _features(picker: ColumnPicker, roles: ColumnRoles, given: tuple[str, ...]) -> dict[str, SourceColumn]:
    """A pattern passes over the columns with another role, such as the label, and those that hold fields."""
    table = picker.table
    found: list[SourceColumn | None] = []
    others = {each.name for each in (*roles.by_role().values(), *roles.outputs)} | {names.ROW_NAMES, ""}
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
    roles.id = joins.take_id(picker, options.id, "--id", names.LIST + names.USER + names.ID)
    if not roles.id:
        raise picker.lacks("column for the query that each row's item belongs to", "--id")
    if not options.score:
        roles.rank = picker.take(options.rank, "--rank", names.RANK)
    if not roles.rank:
        roles.score = picker.take(options.score, "--score", names.SCORE + names.PREDICTED)
    return roles


def _take_label(
    picker: ColumnPicker, roles: ColumnRoles, ranked: bool, options: FileOptions, time_names: names.Tiers
) -> None:
    tiers = names.RANKING_LABEL if ranked else names.LABEL + names.RELEVANCE[:1]
    roles.label = picker.take(options.label, "--label", tiers)
    if roles.label and options.label is None and not ranked:
        # A less usual name is a rival only if its column holds the same classes, in other rows.
        def classes(column: SourceColumn) -> list[str | bool]:
            return [
                text if (side := binary_spelling(text)) is None else side
                for text in picker.table.sample(column)
            ]

        own, others = classes(roles.label), picker.candidates((frozenset().union(*tiers),))
        rivals = [each for each in others if classes(each) != own and set(classes(each)) == set(own)]
        picker.only([roles.label, *rivals], "--label")
    if roles.label or time_names != names.LABEL_TIMESTAMP:
        roles.label_timestamp = picker.time(options.label_timestamp, "--label-timestamp", time_names)


def _label_file(
    table: SourceTable, main: ColumnPicker, predictions: ColumnRoles, ranked: bool, options: FileOptions
) -> ColumnRoles:
    key = options.label_id or options.id
    picker, roles = ColumnPicker(table, [*key, *options.label_columns], main.findings), ColumnRoles()
    if ranked and options.item != "":
        name = options.item or (predictions.item and predictions.item.name)
        same = table.find(name) if isinstance(name, str) else None
        roles.item = picker.only([same] if same else picker.candidates(names.ITEM), "--item")
    _take_label(picker, roles, ranked, options, names.LABEL_TIMESTAMP + names.TIMESTAMP)
    tiers = (names.LIST + names.USER if ranked else ()) + names.ID
    predictions.id, roles.id = joins.join_columns(main, picker, predictions.id, tiers, options) or (
        None,
        None,
    )
    if predictions.id and roles.id and not (predictions.item or roles.item):
        joins.check_no_rival(main.table, table, (predictions.id, roles.id), options)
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
    if roles.id and roles.label and not roles.item and not given_id:
        is_own = joins.counts_rows(picker.table, roles.id)
        others = [each for each in joins.id_like(picker.table) if each in picker.free]
        picker.only(
            [roles.id, *(each for each in others if is_own or names.key(each.name) in names.ANY_ID)], "--id"
        )
    if roles.timestamp in map(picker.table.find, given_id) and options.timestamp is None:
        roles.timestamp = None  # In a key it is the prediction's time, which would teach a delay of 0.
