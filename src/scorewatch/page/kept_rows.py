"""The panels of kept rows. They show ids and read the disk, so each is fetched alone, and only once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from scorewatch.counts.scope import Query
from scorewatch.counts.snapshot import Snapshot
from scorewatch.errors import InvalidQuery
from scorewatch.events import shown
from scorewatch.page.address import Address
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


def _examples(kept: KeptRows, snapshot: Snapshot, address: Address) -> dict[str, object]:
    class_name = split_key(address.metric or "")[1]
    rules, examples = task.row_rules if (task := task_of(snapshot)) else None, {}
    for outcome, title in (rules.mistakes if rules else {}).items():
        rows = kept.rows(address.query(), outcome, _EXAMPLES if class_name is None else _SEARCHED)
        examples[title] = [row for row in rows if class_name in (None, row["label"])][:_EXAMPLES]
    return {"examples": examples, "class_name": class_name}


def _explanation(kept: KeptRows, _: Snapshot, address: Address) -> dict[str, object]:
    return {"explanation": kept.explain(address.query())}


def _comparison(kept: KeptRows, snapshot: Snapshot, address: Address) -> dict[str, object]:
    pooled, task = replace(address.query(), version=None), task_of(snapshot)
    return {
        "comparison": kept.compare(pooled, address.against or "", address.version or ""),
        "task": task,
        "specs": {spec.name: spec for spec in task.metrics} if task else {},
    }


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
