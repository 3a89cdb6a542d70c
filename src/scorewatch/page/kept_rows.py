"""The panels of kept rows. They show ids and read the disk, so each is fetched alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from scorewatch.counts.scope import Query, scope_of
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.page.address import Address
from scorewatch.page.before import earlier_scope
from scorewatch.page.features import feature_panel
from scorewatch.page.headlines import split_key
from scorewatch.page.render import render
from scorewatch.results import Comparison, Explanation, KeptRow
from scorewatch.tasks.registry import task_of

_EXAMPLES = 5
# The rows among which those of one class are looked for.
_SEARCHED = 500


class KeptRows(Protocol):
    """Of one model. Each method raises InvalidQuery."""

    def rows(self, query: Query, outcome: str | None, limit: int) -> list[KeptRow]: ...

    def explain(self, query: Query) -> Explanation: ...

    def compare(self, query: Query, a: str, b: str) -> Comparison: ...


def _is_of(row: KeptRow, class_name: str) -> bool:
    """With tags, whether this one was missed or wrongly flagged."""
    label, predicted = row["label"], row.get("predicted")
    if isinstance(label, list) and isinstance(predicted, list):
        return (class_name in label) != (class_name in predicted)
    return label == class_name


def _examples(kept: KeptRows, snapshot: Snapshot, address: Address) -> dict[str, object]:
    class_name = split_key(address.metric or "")[1]
    rules, examples = task.row_rules if (task := task_of(snapshot)) else None, {}
    for outcome, title in (rules.mistakes if rules else {}).items():
        rows = kept.rows(address.query(), outcome, _EXAMPLES if class_name is None else _SEARCHED)
        examples[title] = [row for row in rows if class_name is None or _is_of(row, class_name)][:_EXAMPLES]
    scope, before = scope_of(snapshot, address.query()), address.before_query()
    found = feature_panel(scope, earlier_scope(scope, before) if before else None, address.feature)
    suspects = [own.name for own in found.details] if found else []
    order = dict.fromkeys([*suspects, *(found.features if found else ())])
    for row in (row for rows in examples.values() for row in rows):
        # A suspect is listed even where it is missing, as that may be the fault.
        given = dict.fromkeys(suspects) | row["features"]
        row["features"] = {name: given[name] for name in order if name in given} | given
    return {"examples": examples, "class_name": class_name, "suspects": suspects}


def _explanation(kept: KeptRows, _: Snapshot, address: Address) -> dict[str, object]:
    return {"explanation": kept.explain(address.query())}


def _comparison(kept: KeptRows, snapshot: Snapshot, address: Address) -> dict[str, object]:
    pooled, task = replace(address.query(), version=None), task_of(snapshot)
    comparison = kept.compare(pooled, address.against or "", address.version or "")
    return {"comparison": comparison, "task": task and task.name}


_PANELS: dict[str, Callable[[KeptRows, Snapshot, Address], dict[str, object]]] = {
    "examples": _examples,
    "explanation": _explanation,
    "comparison": _comparison,
}


def kept_rows_panel(name: str, kept: KeptRows, snapshot: Snapshot, address: Address) -> str:
    """HTML to put inside the page. Raises InvalidQuery."""
    if name not in _PANELS:
        raise InvalidQuery(f"panel is {shown(name)}: use one of {', '.join(_PANELS)}")
    return render(f"{name}.html", now=snapshot.now, **_PANELS[name](kept, snapshot, address))
