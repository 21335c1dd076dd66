"""How much memory there is, on the machine or in the container that the process runs in."""

from contextlib import suppress
from pathlib import Path

_CONTROL_GROUP = Path("/sys/fs/cgroup")
# For each version of Linux's control groups: the limit's file, and the statistic of the memory that
# processes hold. The files that the system keeps cached do not count, since it would drop them.
_VERSIONS = (("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss"))
_ALWAYS_FREE = 1 << 26


def total_memory() -> int:
    """In bytes: the machine's memory, or the container's limit if that is lower."""
    import psutil

    return min([psutil.virtual_memory().total, *(limit for limit, _ in _container_limits())])


def free_memory() -> int:
    """In bytes: what the process could still take, within the container's limit too."""
    import psutil

    left = (max(0, limit - used) for limit, used in _container_limits())
    return min([psutil.virtual_memory().available, *left])


def require_memory(size: int, user: str) -> None:
    """Refuses now what the system would grant on trust, and then kill the process for."""
    if size > _ALWAYS_FREE and size > (free := free_memory()):
        raise MemoryError(
            f"{user} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free."
        )


def _container_limits() -> list[tuple[int, int]]:
    """Each limit that is set, with the bytes that are in use under it."""
    found = []
    for name, statistic in _VERSIONS:
        file, used = _CONTROL_GROUP / name, 0
        with suppress(OSError, KeyError):
            lines = file.with_name("memory.stat").read_text().splitlines()
            used = int(dict(line.split() for line in lines)[statistic])
        with suppress(OSError, ValueError):  # With no limit, the file says "max".
            found.append((int(file.read_text()), used))
    return found
