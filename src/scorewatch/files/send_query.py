"""Post a query's rows to a server. It keeps no state: runs overlap, and the join counts each event once."""

import time
from datetime import UTC, datetime

from scorewatch.errors import ConfigError, ServerError
from scorewatch.events import iso
from scorewatch.events.protocol import RUN_HEADER
from scorewatch.files.findings import Findings
from scorewatch.files.options import FileOptions
from scorewatch.files.send import Destination, SendResult, nothing_sent, send_files
from scorewatch.sdk.batch import EMPTY


def send_query(
    query: str, variable: str, lookback: int | None, options: FileOptions, findings: Findings, to: Destination
) -> SendResult:
    """`variable` names the one that has the database's URL. `lookback` is in seconds."""
    try:
        from scorewatch.files.readers.sql import SINCE, query_result
    except ImportError:
        raise ConfigError("--sql needs the sql extra: in a clone, run `pip install '.[sql]'`") from None
    if lookback and not SINCE.search(query):
        raise ConfigError("--lookback sets :since, which the query lacks: add `where COLUMN > :since` to it")
    since = max(int(time.time()) - lookback, 0) if lookback else 0
    # A wrong address or token should show before the warehouse has done the work.
    to.transport.post(to.model, "labels", EMPTY)
    with query_result(query, variable, datetime.fromtimestamp(since, UTC)) as folder:
        if folder is None:
            findings.note(
                f"The query gave no rows{f', with :since at {iso(since)}' * bool(SINCE.search(query))}."
            )
            return nothing_sent()
        is_scheduled = to.reference_time is None
        sent = send_files([str(folder)], options, findings, to, is_scheduled=is_scheduled)
    for kind, tally in sent.items():
        if is_scheduled and (tally.new or tally.known):
            try:
                to.transport.post(to.model, kind, EMPTY, {RUN_HEADER: str(lookback or 0)})
            except ServerError as error:
                findings.note(
                    f"All was stored, but the wait for the next run may be taken for a stall: {error}"
                )
    return sent
