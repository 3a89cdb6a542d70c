"""What the tasks' warnings have in common. Each task's own checks are in its folder."""

from collections.abc import Callable, Iterable

import numpy as np

from scorewatch.counts.scope import Scope
from scorewatch.counts.slices import LEFT_OUT
from scorewatch.counts.totals import Totals
from scorewatch.events import shown
from scorewatch.results import ModelWarning

# Standard errors. The checks are made again and again, so a 95% interval would warn by chance.
SURE = 3.5
# A rarer code is a slip in a few events, and changes no metric much.
LEAST_SHARE_OF_A_CODE = 0.005
MOST_VERSIONS = 10

# From the totals of some predictions to (code, message) pairs.
Check = Callable[[Totals], Iterable[tuple[str, str]]]


def checked_by_version(scope: Scope, check: Check) -> list[ModelWarning]:
    """Each code once. The newest versions are checked alone, as a mistake in one may not show in the pool."""
    snapshot, found = scope.snapshot, dict(check(scope.totals))
    codes = np.where(scope.mask, snapshot.slices.version_codes, LEFT_OUT)
    names = {
        code: snapshot.slices.version_names[code] for code in np.unique(codes[codes != LEFT_OUT]).tolist()
    }
    feeds = {
        code: snapshot.feed.versions[name] for code, name in names.items() if name in snapshot.feed.versions
    }
    served = [
        code
        for code, own in feeds.items()
        if (own.last_time or 0) >= scope.start and (own.first_time or 0) < scope.end
    ]
    if len(served) > 1:
        newest = sorted(served, key=lambda code: feeds[code].last_time or 0)[-MOST_VERSIONS:]
        sums = snapshot.sums(scope.buckets, np.where(np.isin(codes, newest), codes, LEFT_OUT))
        for version in newest:
            for code, message in check(sums.totals(version)):
                found[code] = f"In version {shown(names[version])}, {message}"
    return [{"code": code, "message": message[0].upper() + message[1:]} for code, message in found.items()]
