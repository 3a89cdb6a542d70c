"""Starts the `scorewatch` command, or says what to install for it."""

import sys

from scorewatch.installation import require_full_install


def main() -> None:
    try:
        require_full_install("the command line")
    except ImportError as error:
        sys.exit(f"scorewatch: {error}")
    from scorewatch.cli.main import main as run

    run()


if __name__ == "__main__":
    main()
