"""How much more memory this process may take: the least that the machine, its containers and its own limits leave."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from pathlib import Path

import psutil

from swirlforge.errors import OutOfMemoryError

_INTERPRETER_BYTES = 32 << 20
"""Left for what is not a buffer: Python's objects, the kernels' code and the threads' stacks."""

_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
}
"""By controller, which version 2 leaves empty: the limit, the usage, and the parts of it that can be reclaimed."""


def available_host_bytes() -> int:
    rooms = [psutil.virtual_memory().available, *cgroup_rooms(Path("/"))]
    rooms += [limit - getattr(psutil.Process().memory_info(), use) for use, limit in address_space_limits().items()]
    return max(int(min(rooms)) - _INTERPRETER_BYTES, 0)


def host_shortage(error: MemoryError) -> OutOfMemoryError:
    """For memory that is no buffer. Only NumPy says how much it wanted."""
    available = available_host_bytes()
    wanted = prod(error.shape) * error.dtype.itemsize if hasattr(error, "shape") and hasattr(error, "dtype") else 0
    needed = max(wanted, available + 1)
    message = f"the host is out of memory: at least {needed:,} more bytes are needed, and {available:,} are available"
    return OutOfMemoryError(message, needed, available)


def cgroup_rooms(root: Path) -> Iterator[int]:
    """What each limit leaves, from the process's own group up. A container may see only the upper ones."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller in _CGROUP_FILES:
            limit_file, usage_file, reclaimable = _CGROUP_FILES[controller]
            for group in (own := Path(path.lstrip("/")), *own.parents):
                folder = root / "sys/fs/cgroup" / controller / group
                # A group without a limit has no such file, says "max", or in version 1 gives about 2^63.
                with suppress(OSError, ValueError):
                    if (limit := int((folder / limit_file).read_text())) >> 62:
                        continue
                    usage = int((folder / usage_file).read_text())
                    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    yield limit - usage + sum(int(counts.get(name, 0)) for name in reclaimable)


def address_space_limits() -> dict[str, int]:
    """By psutil's name for what each limits."""
    if sys.platform != "linux":
        return {}
    import resource

    limits = {"vms": resource.getrlimit(resource.RLIMIT_AS)[0], "data": resource.getrlimit(resource.RLIMIT_DATA)[0]}
    return {use: limit for use, limit in limits.items() if limit != resource.RLIM_INFINITY}
