"""What a ranking's label is held as: its relevant items, most relevant first. This is stored format."""

import numpy as np

from scorewatch.intake.batches import NamedLists
from scorewatch.intake.lists import item_hashes
from scorewatch.stats.arrays import Array, pack_lists, spread

JUDGEMENT = np.dtype([("item", "<u8"), ("relevance", "<f8")])


def packed_judgements(lists: NamedLists) -> Array:
    """A byte string for each event that has a list. Equal judgements pack alike, whatever their order."""
    owners, _ = spread(lists.lengths.astype(np.int64))
    judged = np.empty(len(owners), JUDGEMENT)
    judged["item"] = item_hashes(lists.names.values)[lists.names.codes]
    judged["relevance"] = 1.0 if lists.numbers is None else lists.numbers
    is_relevant = judged["relevance"] > 0
    owners, judged = owners[is_relevant], judged[is_relevant]
    judged = judged[np.lexsort((~judged["item"], -judged["relevance"], owners))]
    held = pack_lists(judged, np.bincount(owners, minlength=len(lists.lengths)))
    held[~lists.is_given] = None
    return held
