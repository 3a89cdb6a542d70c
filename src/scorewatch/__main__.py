"""Starts the `scorewatch` command, or says what to install for it."""

import gc
import os
import sys

from scorewatch.installation import require_full_install


def main() -> None:
    # The matrices are small, and OpenBLAS's idle threads spin on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and batches of rows make many objects and few cycles. A full collection walks every module.
    gc.set_threshold(50_000)
    try:
        require_full_install("the command line")
    except ImportError as error:
        sys.exit(f"scorewatch: {error}")
    from scorewatch.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
