"""Limits for a forked server. A fork imports this module, so it stays light."""

import ctypes
import os


def enter_mounts_of(pid):
    """As `nsenter --user --mount` does."""
    for kind in ("user", "mnt"):
        descriptor = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
        assert ctypes.CDLL(None).setns(descriptor, 0) == 0


def limit_file_size(size):
    import resource  # Windows lacks it.

    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
