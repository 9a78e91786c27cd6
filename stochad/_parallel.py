"""Python threads, for work that is made of NumPy calls. Those release the GIL while they loop."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from stochad._config import settings
from stochad._kernels.threads import is_serial, stay_serial, threads_used

#: The elements in a block: few enough that a rule's temporaries stay in the cache.
BLOCK = 1 << 15


def available_threads() -> int:
    return 1 if is_serial() else settings.num_threads


@functools.lru_cache(maxsize=2)
def thread_pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "stochad", initializer=stay_serial)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)


def splits(out: Any, operands: Sequence[Any]) -> bool:
    """Whether `blockwise` pays, and can handle operands that broadcast to `out`."""
    if type(out) is not np.ndarray or out.size < max(settings.min_parallel_size, 2):
        return False
    return all(
        isinstance(x, (float, int, np.generic, type(None)))
        or (type(x) is np.ndarray and x.shape == out.shape and _is_flat(x))
        for x in operands
    )


def _is_flat(x: Any) -> bool:
    return x.flags.c_contiguous or not any(x.strides)


def blockwise(function: Callable[..., Any], like: Any, operands: Sequence[Any]) -> Any:
    """Return an elementwise function's result, in the shape of `like`, computed block by block."""
    size = like.size
    flat = [x.reshape(-1) if type(x) is np.ndarray else x for x in operands]

    def block(start: int) -> Any:
        return function(*[x[start : start + BLOCK] if type(x) is np.ndarray else x for x in flat])

    first = block(0)
    if first is None:
        return None
    out = np.empty(size, np.result_type(first))
    out[:BLOCK] = first
    starts, workers = iter(range(BLOCK, size, BLOCK)), set()

    def work() -> None:
        for start in starts:  # Each thread takes the next block, so a slow one takes fewer.
            out[start : start + BLOCK] = block(start)
            workers.add(threading.get_ident())

    threads = available_threads()
    others = [
        thread_pool(threads).submit(contextvars.copy_context().run, work)
        for _ in range(threads - 1)
    ]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    threads_used(max(threads_used(), len(workers)))
    return out.reshape(like.shape)
