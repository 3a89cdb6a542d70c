"""Find the labels that a later row overrules by its place alone.

A server cannot tell those from new corrections, so sending them again would revise its counts back and forth.
"""

import numpy as np
from numpy.typing import NDArray

from scorewatch.files.columns.times import NO_TIME
from scorewatch.files.findings import Findings, counted
from scorewatch.files.rows import EventReader


def replaced_labels(reader: EventReader) -> NDArray[np.int64]:
    """The places of the labels that differ from the last usable one with the same id and time."""
    if not reader.roles.label or reader.roles.item or not reader.ids_repeat:
        return np.empty(0, np.int64)
    # The rows are read again to be sent, and are refused then.
    findings, reader.staged.findings = reader.staged.findings, Findings()
    parts = []
    for batch in reader.batches():
        labels = batch.labels
        times = labels.columns.get("timestamp", np.full(len(labels), NO_TIME)).tolist()
        keys = map(hash, zip(labels.columns["id"], times, strict=True))
        values = (hash(repr(label)) for label in labels.columns["label"].tolist())
        parts.append([np.fromiter(keys, np.int64), np.fromiter(values, np.int64), labels.places])
    reader.staged.findings = findings
    table = np.concatenate(parts, axis=1)[:, ::-1]
    _, last, group = np.unique(table[0], return_index=True, return_inverse=True)
    places: NDArray[np.int64] = table[2][table[1] != table[1][last][group]]
    if len(places):
        findings.note(f"{reader.staged.name}: a later row replaces {counted(len(places), 'label')}.")
    return places
