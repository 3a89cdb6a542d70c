"""Room for real versions, when a mistake such as a request id sent as `version` has used up the limit.

A one-off version has a few predictions, all made within a minute. Where there are many, as many places are
held in reserve, up to `limits.versions` more. A new version gets one if it looks unlike them: it has twice
their predictions, counting those that were refused, or it comes when no other new name has for a while.
"""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from scorewatch.counts.feed import VersionFeed

_ONE_OFF_PREDICTIONS, _ONE_OFF_SECONDS = 1_000, 60
_FEWEST_ONE_OFFS = 10
_QUIET_SECONDS = 60
_NAMES_REMEMBERED = 10_000


class VersionReserve(Struct):
    # The predictions that were refused for each name, the oldest name first.
    refused: dict[str, int] = {}
    # When a name last came that had no code.
    last_new: float = 0

    def admitted(
        self, new: Mapping[str, int], known: Mapping[str, VersionFeed], limit: int, received: float
    ) -> list[str]:
        """Which of the names past the limit get a place. `new` has their predictions in this batch."""
        one_offs = [own.predictions for own in known.values() if _is_one_off(own)]
        if len(one_offs) < _FEWEST_ONE_OFFS:
            return []
        reserve, used = min(len(one_offs), limit), len(known) - limit
        seen = {name: count + self.refused.pop(name, 0) for name, count in new.items()}
        enough = 2 * max(float(np.quantile(one_offs, 0.99)), 1)
        chosen = sorted((name for name in seen if seen[name] >= enough), key=lambda name: -seen[name])
        # A slow trickle of request ids comes this way too, so it gets only half the reserve.
        if len(new) == 1 and received - self.last_new >= _QUIET_SECONDS and used < reserve / 2:
            chosen = list(new)
        chosen = chosen[: max(reserve - used, 0)]
        for name in chosen:
            del seen[name]
        self.refused |= seen
        if len(self.refused) > _NAMES_REMEMBERED:
            self.refused = dict(list(self.refused.items())[-_NAMES_REMEMBERED // 2 :])
        return chosen


def _is_one_off(version: VersionFeed) -> bool:
    span = (version.last_time or 0) - (version.first_time or 0)
    return version.predictions < _ONE_OFF_PREDICTIONS and span <= _ONE_OFF_SECONDS
