"""A range beside an earlier period, such as the time since an alarm beside the time before it."""

from dataclasses import dataclass, replace

from scorewatch.counts.scope import Query, Scope, scope_of
from scorewatch.counts.totals import EVERY_STATE
from scorewatch.errors import InvalidQuery
from scorewatch.page.breakdowns import Row
from scorewatch.page.drift import score_histograms
from scorewatch.page.panels import Panels
from scorewatch.tasks.histograms import Histograms


@dataclass(frozen=True)
class BeforePanel:
    scope: Scope
    # The chosen version did not serve then.
    is_of_other_versions: bool
    row: Row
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
    scores = panels.ranking.task.schema.scores
    histograms = scores and score_histograms(scores, ("Before", earlier), ("Since", panels.scope))
    is_of_others = earlier.query.version != panels.scope.query.version
    return BeforePanel(earlier, is_of_others, panels.ranking.row(earlier), histograms)
