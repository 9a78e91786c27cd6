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
from stochad._types import Plain, Reals

#: The elements in a block: few enough that a rule's temporaries stay in the cache.
BLOCK = 1 << 16
#: Below this, NumPy does not sum in halves.
SMALLEST = 256


def available_threads() -> int:
    return 1 if is_serial() else settings.num_threads


@functools.lru_cache(maxsize=2)
def thread_pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "stochad", initializer=stay_serial)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)


def splits(out: Any, operands: Sequence[Any]) -> bool:
    """Whether `blockwise` pays, and can handle operands that broadcast to `out`."""
    if type(out) is not np.ndarray or out.size < max(settings.min_parallel_size, SMALLEST):
        return False
    return all(
        isinstance(x, (float, int, np.generic, type(None)))
        or (type(x) is np.ndarray and x.shape == out.shape and _is_flat(x))
        for x in operands
    )


def _is_flat(x: Reals) -> bool:
    return x.flags.c_contiguous or not any(x.strides)


def share(task: Callable[[int], None], count: int, *, serial: bool = False) -> None:
    """Run task(0) to task(count - 1). Each thread takes the next, so a slow one takes fewer."""
    numbers, workers, threads = iter(range(count)), set(), 1 if serial else available_threads()

    def work() -> None:
        for number in numbers:
            task(number)
            workers.add(threading.get_ident())

    pool = thread_pool(threads)
    others = [pool.submit(contextvars.copy_context().run, work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    threads_used(max(threads_used(), len(workers)))


def blockwise(function: Callable[..., Any], like: Any, operands: Sequence[Any]) -> Any:
    """Return an elementwise function's result, in the shape of `like`, computed block by block."""
    flat = [x.reshape(-1) if type(x) is np.ndarray else x for x in operands]

    def parts(block: slice) -> list[Any]:
        return [x[block] if type(x) is np.ndarray else x for x in flat]

    sample = function(*parts(slice(1)))
    if sample is None:
        return None
    out = np.empty(like.size, np.result_type(sample))

    def fill(number: int) -> None:
        block = slice(number * BLOCK, (number + 1) * BLOCK)
        if isinstance(function, np.ufunc):
            function(*parts(block), out=out[block])
        else:
            out[block] = function(*parts(block))

    share(fill, -(-like.size // BLOCK))
    return out.reshape(like.shape)


def apply(op: Any, values: Sequence[Any], params: dict[str, object]) -> Any:
    """Return `op(*values, **params)`, on several threads if it is a ufunc of large arrays."""
    like = values[0] if type(values[0]) is np.ndarray else values[-1]
    if splits(like, values) and isinstance(op.impl, np.ufunc) and available_threads() > 1:
        return blockwise(op.impl, like, values)
    return op(*values, **params)


def add_up(x: Reals, axes: tuple[int, ...]) -> Plain:
    """Return `np.add.reduce(x, axes)`, on several threads if x is large.

    NumPy before 2.3 rounds a long sum otherwise than its halves, so one thread takes halves too.
    """
    if not (splits(x, [x]) and x.flags.c_contiguous and axes):
        return np.add.reduce(x, axes)
    if axes[0] > 0:
        pieces = np.array_split(x, min(len(x), 4 * available_threads()))
    elif len(axes) == x.ndim:  # Split where NumPy's pairwise sum first does.
        pieces, axes = np.split(x.reshape(-1), [x.size // 16 * 8]), (0,)
    else:
        return np.add.reduce(x, axes)
    sums: list[Any] = [None] * len(pieces)
    share(lambda i: sums.__setitem__(i, np.add.reduce(pieces[i], axes)), len(pieces))
    return np.concatenate(sums) if axes[0] else sums[0] + sums[1]
