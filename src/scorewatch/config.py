"""The settings, and how they are read from a TOML file, a folder of them, or a dict."""

import fnmatch
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from difflib import get_close_matches
from functools import cache
from itertools import combinations, product
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from scorewatch.config_files import merged_tables, naming_files, read_config, tables_of
from scorewatch.errors import ConfigError
from scorewatch.events import (
    MAX_CLASSES,
    MAX_RANKING_LENGTH,
    BadValue,
    binary_spelling,
    class_name,
    epoch_milliseconds,
    model_name,
    name_text,
    plain,
    shown,
)

log = logging.getLogger("scorewatch")

# One of `tasks.registry.TASKS`, which checks it.
TaskName = str
Share = Annotated[float, Meta(ge=0, le=1)]
Price = Annotated[float, Meta(ge=-1e15, le=1e15)]
Cutoff = Annotated[int, Meta(ge=1, le=MAX_RANKING_LENGTH)]

# `missing_label = []`, as it is kept.
NO_TAGS = "[]"

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]{1,9})?) ?([smhdw])")
_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([KMGT])(I?)B?")
_LONGEST_SECONDS = 200 * 365 * 86400


def duration_seconds(value: object, field: str) -> int:
    """Whole seconds, from text such as "90s" or "7d", a timedelta, or a number of seconds."""
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        seconds = float(match[1]) * _UNIT_SECONDS[match[2]]
    if not 1 <= seconds <= _LONGEST_SECONDS:
        raise BadValue(
            f"{field} is {shown(value)}: give a duration from 1s to 200 years, such as 90s, 15m, 24h or 7d"
        )
    return round(seconds)


def size_bytes(value: str | None, field: str) -> int | None:
    """From text such as "512MB", or "2Gi" as Kubernetes writes it."""
    if value is None:
        return None
    match = _SIZE.fullmatch(value.strip().upper())
    if not match or not float(match[1]):
        raise BadValue(f"{field} is {shown(value)}: give a size with its unit, such as 512MB or 2GiB")
    return math.ceil(float(match[1]) * math.pow(1024 if match[3] else 1000, "KMGT".index(match[2]) + 1))


def folded(name: str) -> str:
    """A class name without case or outer spaces, which is how a binary model compares its classes."""
    return name.strip().casefold()


class Rule(Struct, frozen=True, omit_defaults=True):
    """A floor or a ceiling on a metric."""

    name: str
    metric: str
    below: float | None = None
    above: float | None = None
    window: str | None = None
    by_amount: bool = False
    # The name of a segment. With the first each value must keep the limit, and with the second their ratio.
    by: str | None = None
    ratio_by: str | None = None

    @property
    def limit(self) -> float:
        return (self.above if self.below is None else self.below) or 0.0

    @property
    def window_seconds(self) -> int | None:
        return None if self.window is None else duration_seconds(self.window, "window")


class AlarmSettings(Struct, frozen=True):
    recall_floor: Share | None = None
    min_drop: Share = 0.02
    min_rise: Annotated[float, Meta(ge=0, le=1000)] = 0.05
    max_psi: Annotated[float, Meta(gt=0)] = 0.25
    stall_after: str | None = None
    rules: Annotated[tuple[Rule, ...], Meta(max_length=50)] = ()

    @property
    def stall_after_seconds(self) -> int | None:
        return None if self.stall_after is None else duration_seconds(self.stall_after, "stall_after")


class AmountPrice(Struct, frozen=True):
    """`fixed`, and `per_amount` times the prediction's amount."""

    fixed: Price = 0
    per_amount: Price = 0


class Costs(Struct, frozen=True):
    """What one prediction of each outcome costs. A gain is negative."""

    tp: Price | AmountPrice = 0
    fp: Price | AmountPrice = 0
    fn: Price | AmountPrice = 0
    tn: Price | AmountPrice = 0


class Period(Struct, frozen=True):
    """A range of time, in epoch seconds."""

    start: float
    end: float


class ModelSettings(Struct, frozen=True):
    task: TaskName | None = None
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)] | None = None
    positive: str | None = None
    threshold: float | dict[str, float] | None = None
    score_type: Literal["probability", "raw"] = "probability"
    # Left unset, it is learned: see `Snapshot.horizon`.
    horizon: str | None = None
    missing_label: str | None = None
    windows: Annotated[tuple[str, ...], Meta(min_length=1, max_length=10)] = ("1h", "24h", "7d")
    series: Literal["all", "overall", "minimal"] = "all"
    retention: str = "400d"
    k: Annotated[tuple[Cutoff, ...], Meta(min_length=1, max_length=20)] = (1, 5, 10)
    reference: Period | None = None
    alarms: AlarmSettings = AlarmSettings()
    categorical: tuple[str, ...] = ()
    keep_rows: str | None = None
    costs: Costs | None = None
    shadow_versions: tuple[str, ...] = ()
    label_sampling: Literal["by_score"] | None = None
    repeated_ids: Literal["first", "each"] | None = None
    tag_thresholds: dict[str, float] = {}

    @property
    def horizon_seconds(self) -> int:
        """The set one, or 7 days. What must not move with a learned horizon goes by this."""
        return duration_seconds(self.horizon or "7d", "horizon")

    @property
    def retention_seconds(self) -> int:
        return duration_seconds(self.retention, "retention")

    @property
    def keep_rows_seconds(self) -> int:
        return 0 if self.keep_rows is None else duration_seconds(self.keep_rows, "keep_rows")

    @property
    def window_seconds(self) -> dict[str, int]:
        return {window: duration_seconds(window, "windows") for window in self.windows}

    @property
    def cutoffs(self) -> list[int]:
        return sorted(set(self.k))

    @property
    def telltales(self) -> dict[str, TaskName]:
        """The settings that are given and that only one task has, each with that task."""
        are_given = {
            ("positive", "binary"): self.positive is not None,
            ("label_sampling", "binary"): self.label_sampling,
            ("tag_thresholds", "multilabel"): self.tag_thresholds,
            ("missing_label = []", "multilabel"): self.missing_label == NO_TAGS,
        }
        return dict(key for key, is_given in are_given.items() if is_given)

    @property
    def declared_task(self) -> TaskName | None:
        """The task that the settings name or imply. None if it is left to the events."""
        if self.task is not None:
            return self.task
        return next(iter(self.telltales.values()), "multiclass" if len(self.classes or ()) > 2 else None)

    def threshold_for(self, version: str) -> float | None:
        threshold = self.threshold
        if isinstance(threshold, dict):
            threshold = threshold.get(version, threshold.get("default"))
        return 0.5 if threshold is None and self.score_type == "probability" else threshold


class Limits(Struct, frozen=True):
    """`models`, `held_events`, `memory` and `disk` are for the whole monitor, the others for each model."""

    models: Annotated[int, Meta(ge=1)] = 1_000
    versions: Annotated[int, Meta(ge=1, le=1_000_000)] = 2_000
    segment_values: Annotated[int, Meta(ge=1)] = 1_000
    slices: Annotated[int, Meta(ge=1, le=1_000_000)] = 50_000
    held_events: Annotated[int, Meta(ge=1)] | None = None
    class_score_megabytes: Annotated[int, Meta(ge=1)] = 2_000
    memory: str | None = None
    disk: str | None = None

    def __post_init__(self) -> None:
        for name in ("memory", "disk"):
            size_bytes(getattr(self, name), name)

    @property
    def memory_bytes(self) -> int | None:
        return size_bytes(self.memory, "memory")

    @property
    def disk_bytes(self) -> int | None:
        return size_bytes(self.disk, "disk")


class NotifySettings(Struct, frozen=True):
    """Where alarms are sent: a URL, or the environment variable that has it."""

    url: str | None = None
    url_env: str | None = None

    def __repr__(self) -> str:
        return f"NotifySettings(url_env={self.url_env!r})"


class TeamSettings(Struct, frozen=True):
    """In `models`, `*` stands for any text. The tokens are in the variables that it names."""

    models: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1)]
    token_env: str | None = None
    write_token_env: str | None = None
    notify: tuple[NotifySettings, ...] = ()

    def owns(self, model: str) -> bool:
        return _matcher(self.models).match(model) is not None


@cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    only_stars = (re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, only_stars)))


class Config(Struct, frozen=True):
    models: dict[str, ModelSettings] = {}
    limits: Limits = Limits()
    # Checked by the cluster, and never stored: it may hold a password.
    kafka: dict[str, Any] = {}
    # For the models that are not in `models`. Those that are have it merged in already.
    defaults: ModelSettings | None = None
    # These two are never stored either.
    notify: tuple[NotifySettings, ...] = ()
    teams: dict[str, TeamSettings] = {}

    def team_of(self, model: str) -> str | None:
        return next((name for name, team in self.teams.items() if team.owns(model)), None)

    def model(self, name: str) -> ModelSettings:
        return self.models.get(name) or self.defaults or _BUILT_IN

    def sections(self) -> Iterator[tuple[str, ModelSettings]]:
        """Each set of model settings, with its place in the file."""
        if self.defaults:
            yield "defaults", self.defaults
        for name, settings in self.models.items():
            yield f"models.{name}" + " with [defaults]" * bool(self.defaults), settings


_BUILT_IN = ModelSettings()
ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config | None
_Section = TypeVar("_Section", bound=Struct)


def load_config(source: ConfigSource) -> Config:
    """Read and check the settings. Raises ConfigError, with the place of the mistake."""
    if isinstance(source, Config):
        return source
    if source is None or isinstance(source, Mapping):
        return _config_of({"": source or {}})
    return parse_config(read_config(source))


def parse_config(texts: Mapping[str, str]) -> Config:
    """From what `read_config` gives."""
    return _config_of(tables_of(texts))


def _config_of(files: Mapping[str, Mapping[str, Any]]) -> Config:
    for file, table in files.items():
        _known_keys(table, Config, file if len(files) > 1 else "the configuration")
    top = merged_tables(files)
    with naming_files(files, ("defaults",)), _settings_of("defaults"):
        shared = _table(top.get("defaults", {}), "defaults")
        defaults = _model_settings(shared, "defaults") if shared else None
    models, teams = {}, {}
    for name, section in _table(top.get("models", {}), "models").items():
        place = f"models.{name}"
        with naming_files(files, ("models", name)), _settings_of(place, has_defaults=bool(shared)):
            models[_exact_name(name)] = _model_settings(_over(shared, section, place), place)
    for name, section in _table(top.get("teams", {}), "teams").items():
        with naming_files(files, ("teams", name)), _settings_of("teams"):
            teams[name_text(name, "a team's name")] = _team_settings(section, f"teams.{name}")
    _check_claims(teams, files)
    with naming_files(files, ("limits",)):
        limits = read_section(top.get("limits", {}), Limits, "limits")
    with naming_files(files, ("notify",)):
        notify = _notify_settings(top.get("notify", []), "notify")
    return Config(models, limits, _table(top.get("kafka", {}), "kafka"), defaults, notify, teams)


@contextmanager
def _settings_of(place: str, *, has_defaults: bool = False) -> Iterator[None]:
    """Raises ConfigError, with the place, for a bad value."""
    try:
        yield
    except BadValue as error:
        raise ConfigError(f"in {place}{' with [defaults]' * has_defaults}, {error}") from None


def _exact_name(name: object) -> str:
    if name == "*":
        raise ConfigError('[models."*"] applies to no model, as a name is no pattern: rename it [defaults]')
    if "*" in (exact := model_name(name)):
        log.warning(
            "models.%s applies only to a model of just that name; [defaults] is for all", shown(exact)
        )
    return exact


def _over(defaults: Mapping[str, Any], section: object, place: str) -> dict[str, Any]:
    """A model's table over the defaults. Only `alarms` is merged key by key; other tables are one value."""
    own = _table(section, place)
    alarms = {**(defaults.get("alarms") or {}), **_table(own.get("alarms") or {}, f"{place}.alarms")}
    return {**defaults, **own, "alarms": alarms}


def _notify_settings(sections: object, place: str) -> tuple[NotifySettings, ...]:
    # A mistaken value may be the secret URL, so none is quoted.
    head = f"[[{place}]]"
    if not isinstance(sections, list | tuple) or not all(isinstance(own, Mapping) for own in sections):
        raise ConfigError(f"{place} is a list of tables: head each with {head}, and give it url or url_env")
    found = tuple(read_section(own, NotifySettings, place) for own in sections)
    for own in found:
        if bool(own.url) == bool(own.url_env):
            raise ConfigError(f"each {head} needs either url or url_env: give one of them")
        if own.url_env and not re.fullmatch(r"\w+", own.url_env):
            raise ConfigError(f"url_env in {head} is the name of a variable: for the URL itself, use url")
    return found


def _team_settings(section: object, place: str) -> TeamSettings:
    table = _known_keys(section, TeamSettings, place)
    if not isinstance(table.get("models"), list | tuple) or not table["models"]:
        raise ConfigError(f'{place} needs a list of its models, such as models = ["fraud", "risk-*"]')
    notify = _notify_settings(table.pop("notify", []), f"{place}.notify")
    team = read_section(table, TeamSettings, place)
    for key in ("token_env", "write_token_env"):
        if (variable := getattr(team, key)) is not None and not re.fullmatch(r"[^\W\d]\w*", variable):
            raise ConfigError(f"{key} in {place} is the name of a variable: put the token itself in that")
    return msgspec.structs.replace(team, notify=notify)


def _check_claims(teams: Mapping[str, TeamSettings], files: Mapping[str, Mapping[str, Any]]) -> None:
    """No name may fit two teams, whether or not a model has it yet."""
    for (first, ours), (second, theirs) in combinations(teams.items(), 2):
        for one, other in product(ours.models, theirs.models):
            if ours.owns(name := _name_for_both(one, other)) and theirs.owns(name):
                with naming_files(files, ("teams", first), ("teams", second)):
                    raise ConfigError(
                        f"teams {shown(first)} and {shown(second)} both claim a model named {shown(name)}: "
                        f"narrow {shown(one)} or {shown(other)}, or remove one"
                    )


def _name_for_both(one: str, other: str) -> str:
    """A name that fits both patterns, if any does."""
    if "*" not in one or "*" not in other:
        return other if "*" in one else one
    ours, theirs = one.split("*"), other.split("*")
    start, end = max(ours[0], theirs[0], key=len), max(ours[-1], theirs[-1], key=len)
    return "".join([start, *ours[1:-1], *theirs[1:-1], end])


def read_section(section: object, shape: type[_Section], place: str) -> _Section:
    try:
        return msgspec.convert(_known_keys(section, shape, place), shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"in {place}: {str(error).replace('$.', '')}") from None


def _table(section: object, place: str) -> dict[str, Any]:
    if not isinstance(section, Mapping):
        raise ConfigError(f"{place} is {shown(section)}: make it a table of settings")
    return dict(section)


def _known_keys(section: object, shape: type[Struct], place: str) -> dict[str, Any]:
    table = _table(section, place)
    known = shape.__struct_fields__
    for key in table:
        if key not in known:
            near = get_close_matches(str(key), known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(known)}"
            raise ConfigError(f"unknown key {shown(key)} in {place}: {hint}")
    return table


def _price(price: object, place: str) -> object:
    if not isinstance(price, Mapping):
        return plain(price)
    return {key: plain(part) for key, part in _known_keys(price, AmountPrice, place).items()}


def _duration_text(value: object, field: str) -> str:
    seconds = duration_seconds(value, field)
    return value if isinstance(value, str) else f"{seconds}s"


def _rules(sections: object, place: str) -> list[Rule]:
    if not isinstance(sections, list | tuple) or not all(isinstance(own, Mapping) for own in sections):
        raise ConfigError(f"{place} is a list of tables: head each with [[{place}]]")
    rules: dict[str, Rule] = {}
    for number, section in enumerate(sections, 1):
        table = {key: plain(value) for key, value in section.items() if value is not None}
        for key in table.keys() & {"name", "by", "ratio_by"}:
            table[key] = name_text(table[key], f"a rule's {key}")
        if "window" in table:
            table["window"] = _duration_text(table["window"], "a rule's window")
        rule = read_section(table, Rule, f"rule {number} of {place}")
        if (rule.below is None) == (rule.above is None) or not math.isfinite(rule.limit):
            raise BadValue(f"rule {shown(rule.name)} needs one limit: give either below or above a number")
        if rule.by and rule.ratio_by:
            raise BadValue(f"rule {shown(rule.name)} has both by and ratio_by: make them two rules")
        if rules.setdefault(rule.name, rule) is not rule:
            raise BadValue(f"two rules are named {shown(rule.name)}: give each its own name")
    return list(rules.values())


def _model_settings(section: object, place: str) -> ModelSettings:
    table = {key: plain(value) for key, value in _table(section, place).items() if value is not None}
    if table.get("missing_label") in ([], ()):
        table["missing_label"] = NO_TAGS
    if isinstance(given := table.get("tag_thresholds"), Mapping):
        table["tag_thresholds"] = {
            class_name(tag, "tag_thresholds"): plain(own) for tag, own in given.items()
        }
    for key in ("positive", "missing_label"):
        if key in table:
            table[key] = class_name(table[key], key)
    if isinstance(table.get("classes"), list | tuple):
        table["classes"] = [class_name(name, "classes") for name in table["classes"]]
    if isinstance(table.get("shadow_versions"), list | tuple):
        table["shadow_versions"] = [name_text(name, "shadow_versions") for name in table["shadow_versions"]]
    if "costs" in table:
        costs = _known_keys(table["costs"], Costs, f"{place}.costs")
        table["costs"] = {name: _price(price, f"{place}.costs.{name}") for name, price in costs.items()}
    if "reference" in table:
        period = _known_keys(table["reference"], Period, f"{place}.reference")
        table["reference"] = {key: epoch_milliseconds(time, key) / 1000 for key, time in period.items()}
    for key in ("horizon", "retention", "keep_rows"):
        if key in table:
            table[key] = _duration_text(table[key], key)
    alarms = _known_keys(table.get("alarms", {}), AlarmSettings, f"{place}.alarms")
    table["alarms"] = {key: plain(value) for key, value in alarms.items()}
    if "rules" in alarms:
        table["alarms"]["rules"] = _rules(alarms["rules"], f"{place}.alarms.rules")
    settings = read_section(table, ModelSettings, place)
    _check_times(settings)
    _check_thresholds(settings)
    _check_classes(settings)
    return settings


def _check_times(settings: ModelSettings) -> None:
    if len(settings.window_seconds) < len(settings.windows):
        raise BadValue(f"windows {shown(list(settings.windows))} has a repeat: name each once")
    if settings.alarms.stall_after is not None:
        duration_seconds(settings.alarms.stall_after, "alarms.stall_after")
    for rule in settings.alarms.rules:
        if (rule.window_seconds or 0) > settings.retention_seconds:
            raise BadValue(f"the window of rule {shown(rule.name)} is longer than the retention: shorten it")
    if settings.reference and settings.reference.start >= settings.reference.end:
        raise BadValue("reference ends before it starts: swap start and end")


def _check_thresholds(settings: ModelSettings) -> None:
    given = settings.threshold
    by_version = given.values() if isinstance(given, dict) else [given]
    for threshold in (*by_version, *settings.tag_thresholds.values()):
        if threshold is None:
            continue
        if not math.isfinite(threshold):
            raise BadValue(f"threshold is {threshold}: give a finite number")
        if settings.score_type == "probability" and not 0 <= threshold <= 1:
            raise BadValue(f'threshold {threshold} is no probability: give 0 to 1, or set score_type = "raw"')


def same_binary_class(first: str, second: str) -> bool:
    spelling = binary_spelling(first)
    return folded(first) == folded(second) or (spelling is not None and spelling == binary_spelling(second))


def _check_classes(settings: ModelSettings) -> None:
    """The task checks the rest."""
    task, classes = settings.declared_task, settings.classes or ()
    for key, owner in settings.telltales.items():
        if task != owner:
            raise BadValue(f"{key} is for {owner} models, and task is {task!r}: remove one")
    if task not in (None, "binary") and settings.costs is not None:
        raise BadValue(f"costs are for binary models, and task is {task!r}: remove one")
    if classes and (unknown := sorted(settings.tag_thresholds.keys() - classes)):
        raise BadValue(f"tag_thresholds names {shown(unknown)}, which classes does not: mend either")
    if len(set(classes)) < len(classes):
        raise BadValue(f"classes {shown(list(classes))} has a repeat: name each once")
    missing = None if settings.missing_label == NO_TAGS else settings.missing_label
    if classes and missing is not None and not any(same_binary_class(missing, name) for name in classes):
        raise BadValue(f"missing_label {shown(missing)} is not in classes: use one of them")
