"""The warning `forgotten_ids`."""

from scorewatch.counts.scope import Scope
from scorewatch.events import iso


def forgotten_ids(scope: Scope) -> str | None:
    """It stands while any such prediction is retained, whatever the range, as their labels come now."""
    snapshot = scope.snapshot
    if not snapshot.rows_before(before := snapshot.feed.forgotten_before):
        return None
    return (
        f"The ids of predictions from before {iso(before)} were let go to stay within limits.disk. "
        "Their counts stay, but a label for one is left out, and one that is sent again counts twice. "
        "Raise limits.disk, or give the volume more room."
    )
