"""How many threads the kernels use. Their results do not depend on it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import torch

# Waking a thread costs about a tenth of this.
_SECONDS_PER_THREAD = 4e-4

_threads: int | None = None


def set_threads(count: int | None) -> None:
    """Use at most `count` threads; `None` follows `torch.get_num_threads()`."""
    global _threads
    _threads = count


def share_out(work: Callable[[int, int], None], items: int, seconds: float, most: int) -> None:
    """Call `work(start, stop)` on ranges that cover `items`, which take about `seconds` in all."""
    threads = min(int(seconds / _SECONDS_PER_THREAD), items, most, _threads or torch.get_num_threads())
    if threads <= 1:
        work(0, items)
        return
    edges = [items * thread // threads for thread in range(threads + 1)]
    others = [_pool(os.getpid()).submit(work, edges[i], edges[i + 1]) for i in range(1, threads)]
    try:
        work(0, edges[1])
    finally:
        wait(others)
    for other in others:
        other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits none of the threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hqnn")
