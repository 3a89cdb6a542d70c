"""A range beside an earlier period, such as the time since an alarm beside the time before it."""

from dataclasses import dataclass, replace

from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.errors import InvalidQuery
from scorewatch.page.breakdowns import Row
from scorewatch.page.drift import score_histograms
from scorewatch.page.panels import Panels
from scorewatch.results import Metric
from scorewatch.tasks.histograms import Histograms


@dataclass(frozen=True)
class MetricChange:
    key: str
    before: Metric
    since: Metric
    is_corrected: tuple[bool, bool]
    # None unless the two intervals are apart, and the metric has a better direction.
    is_better: bool | None


@dataclass(frozen=True)
class BeforePanel:
    scope: Scope
    # The chosen version did not serve then.
    is_of_other_versions: bool
    row: Row
    changes: list[MetricChange]
    histograms: Histograms | None


def earlier_scope(scope: Scope, query: Query) -> Scope:
    """It ends by the start of `scope`, even once old buckets have widened. Raises InvalidQuery."""
    if scope.query.start is not None and (query.start or 0) >= scope.query.start:
        raise InvalidQuery("the period given as before does not begin before start: move one of them")
    asked = scope_of(scope.snapshot, query)
    own = replace(asked, start=min(asked.start, scope.start), end=min(asked.end, scope.start))
    if own.totals.count(*EVERY_STATE) or query.version is None:
        return own
    return replace(own.of_all_versions, query=replace(query, version=None))


def before_panel(panels: Panels, earlier: Scope) -> BeforePanel:
    ranking, since = panels.ranking, panels.whole
    before = ranking.row(earlier)
    changes = []
    for key in dict.fromkeys([panels.plotted, *panels.headlines]):
        was, now = before.metric(key), since.metric(key)
        bases = before.basis(key) == "corrected", since.basis(key) == "corrected"
        changes.append(MetricChange(key, was, now, bases, _is_better(was, now, ranking.direction_of(key))))
    scores = ranking.task.schema.scores
    histograms = scores and score_histograms(scores, ("Before", earlier), ("Since", panels.scope))
    return BeforePanel(
        earlier, earlier.query.version != panels.scope.query.version, before, changes, histograms
    )


def _is_better(before: Metric, since: Metric, higher_is_better: bool | None) -> bool | None:
    if before.low is None or before.high is None or since.low is None or since.high is None:
        return None
    if higher_is_better is None or (since.low <= before.high and before.low <= since.high):
        return None
    return (since.low > before.high) == higher_is_better
