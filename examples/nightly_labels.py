"""A nightly job that sends a database's new and corrected labels.

    python examples/nightly_labels.py reviews.db

It reads the SQLite table `reviews(transaction_id, is_fraud, reviewed_at)`, whose times are ISO 8601 in UTC.
Any other database takes only another `connect`. SCOREWATCH_URL and SCOREWATCH_WRITE_TOKEN name the server.
"""

import sqlite3
import sys
from contextlib import closing

from scorewatch import Client

# A label that is sent twice counts once. So the job keeps no state: each run covers the last three days,
# which also makes up for a night that failed. Keep this shorter than the model's horizon.
QUERY = """
    SELECT transaction_id, is_fraud, reviewed_at FROM reviews
    WHERE datetime(reviewed_at) >= datetime('now', '-3 days') AND is_fraud IS NOT NULL
"""

with closing(sqlite3.connect(sys.argv[1])) as database, Client() as client:
    cursor = database.execute(QUERY)
    while rows := cursor.fetchmany(50_000):
        ids, labels, times = zip(*rows, strict=True)
        # With the time of each review, scorewatch learns the real delay, and a later review overrules.
        client.log_labels("fraud", ids, labels, timestamp=times)
    if not client.flush(timeout=60):
        sys.exit(f"not every label was stored: {client.stats}")
    print(f"sent {client.stats.sent} labels")
