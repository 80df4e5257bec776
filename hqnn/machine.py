"""This machine's memory, within a container's limit."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def total_bytes() -> int:
    total = psutil.virtual_memory().total
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such controller, or "max"
            total = min(total, int(Path(limit).read_text()))
    return total


def available_bytes() -> int:
    return min(psutil.virtual_memory().available, total_bytes())
