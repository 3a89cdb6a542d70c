"""Telling the light distribution, scorewatch-client, from the full one."""

from importlib.util import find_spec


def require_full_install(feature: str) -> None:
    """Raises ImportError, saying what to install, where only the client's modules are there."""
    if find_spec("scorewatch.monitor") is None:
        raise ImportError(
            f"{feature} needs the full scorewatch package, and this is scorewatch-client, which has only "
            "Client. On Python 3.11 or later, pip install scorewatch's own wheel, or its git URL without "
            "#subdirectory=client."
        )
