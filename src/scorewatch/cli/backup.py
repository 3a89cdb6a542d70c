"""`scorewatch backup`."""

from pathlib import Path
from typing import Annotated

import typer

from scorewatch.cli.options import ServerUrl

# The server copies its whole store before it sends the first byte.
_TIMEOUT_SECONDS = 3600


def backup(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")], url: ServerUrl = None
) -> None:
    """Copy a running server's data. To restore it, serve with --data-dir OUT."""
    from scorewatch.sdk.transport import Transport
    from scorewatch.storage.backup import save_backup

    size = save_backup(Transport(url, timeout=_TIMEOUT_SECONDS).stream("/v1/backup"), out)
    print(f"Saved and checked {size / 1e6:,.1f} MB. To restore: scorewatch serve --data-dir {out}")
