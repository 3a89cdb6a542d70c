"""Counts for labels that may turn out to have meant "no label", which only later labels can show.

Such a label is counted as any other. Beside each table is a second, of what to add to the first so that its
prediction is unlabelled again. These tables are stored format.
"""

from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

from scorewatch.counts.buckets import Bucket
from scorewatch.counts.schema import Schema
from scorewatch.counts.tables import EVENTS, Table, merged_run

_PREFIX = "unlabelling:"
# Readers tell by a bucket's identity that nothing has changed.
_unlabelled: WeakKeyDictionary[Bucket, Bucket] = WeakKeyDictionary()


@cache
def unlabelling(table: Table) -> Table:
    return replace(table, name=_PREFIX + table.name)


def stored_tables(schema: Schema) -> tuple[Table, ...]:
    return *schema.tables, *map(unlabelling, schema.tables)


def may_unlabel(bucket: Bucket) -> bool:
    return _PREFIX + EVENTS.name in bucket.runs


def unlabelled(bucket: Bucket) -> Bucket:
    """As if those labels had never come."""
    if not may_unlabel(bucket):
        return bucket
    if bucket not in _unlabelled:
        plain = {name: runs for name, runs in bucket.runs.items() if not name.startswith(_PREFIX)}
        changes = {
            name.removeprefix(_PREFIX): merged_run(runs)
            for name, runs in bucket.runs.items()
            if runs and name not in plain
        }
        _unlabelled[bucket] = Bucket(bucket.start, bucket.end, plain).plus(changes)
    return _unlabelled[bucket]
