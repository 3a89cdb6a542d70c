"""What a ranking's label is held as: its relevant items, most relevant first. This is stored format."""

from itertools import pairwise

import numpy as np

from scorewatch.intake.batches import NamedLists
from scorewatch.intake.lists import item_hashes
from scorewatch.stats.arrays import Array, object_array, spread

JUDGEMENT = np.dtype([("item", "<u8"), ("relevance", "<f8")])


def packed_judgements(lists: NamedLists) -> Array:
    """A byte string for each event that has a list. Equal judgements pack alike, whatever their order."""
    owners, _ = spread(lists.lengths.astype(np.int64))
    judged = np.empty(len(owners), JUDGEMENT)
    judged["item"] = item_hashes(lists.names.values)[lists.names.codes]
    judged["relevance"] = 1.0 if lists.numbers is None else lists.numbers
    is_relevant = judged["relevance"] > 0
    owners, judged = owners[is_relevant], judged[is_relevant]
    packed = judged[np.lexsort((~judged["item"], -judged["relevance"], owners))].tobytes()
    edges = (owners.searchsorted(np.arange(len(lists.lengths) + 1)) * JUDGEMENT.itemsize).tolist()
    held = object_array([packed[start:end] for start, end in pairwise(edges)])
    held[~lists.is_given] = None
    return held
