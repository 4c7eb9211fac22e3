"""Make the next items in a thread while the caller works on this one."""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prefetched(items: Iterable[T], count: int) -> Generator[T, None, None]:
    """The same items, up to `count` of them made ahead. None may be `None`. An error comes in its turn."""
    source, pool = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, source, None) for _ in range(count))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, source, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
