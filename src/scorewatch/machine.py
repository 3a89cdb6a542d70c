"""How much memory this process may have, under the machine's, the container's and its own limits."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
# The first version of cgroups says "no limit" with a number above this.
_UNLIMITED = 2**62


class _Limit(NamedTuple):
    total: int
    used: int


def total_memory() -> int:
    """In bytes: the tightest limit."""
    return min(own.total for own in _limits())


def free_memory() -> int:
    """In bytes, under the tightest limit."""
    return min(total - used for total, used in _limits())


def _limits() -> Iterator[_Limit]:
    machine = psutil.virtual_memory()
    yield _Limit(machine.total, machine.total - machine.available)
    if hasattr(process := psutil.Process(), "rlimit"):
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield _Limit(limit, size)
    yield from _cgroup_limits()


def _cgroup_limits() -> Iterator[_Limit]:
    """Cached files do not count, as the kernel drops them when it must."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            limit, used = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
            for group in (Path(own), *Path(own).parents):
                folder = _CGROUPS / controllers / group.relative_to("/")
                # Not every group has the files, and one with no limit says "max".
                with suppress(OSError, ValueError, KeyError):
                    if (total := int((folder / limit).read_text())) < _UNLIMITED:
                        sizes = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                        yield _Limit(total, int(sizes[used]))
