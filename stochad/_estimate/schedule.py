"""Dividing samples into chunks, and running those here, on threads, or on an executor.

Where a chunk begins and ends, and the plan that it starts from, follow from the first chunk
alone, and summaries are added in order. So the result does not depend on who runs what.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stochad._core import active_trace
from stochad._estimate.chunks import Chunk, run_chunk
from stochad._estimate.foreign import Watch
from stochad._estimate.plan import Plan, Problem
from stochad._estimate.sharing import shares_nothing
from stochad._kernels.blas import one_thread
from stochad._parallel import available_threads, thread_pool

#: The samples in a chunk, when they run one at a time.
UNBATCHED_CHUNK = 64


def running_totals(problem: Problem, plan: Plan, samples: int) -> Iterator[Chunk]:
    """Yield the summary of all samples so far, after each chunk."""
    watch = Watch(problem)
    total = run_chunk(problem, plan, 0, min(plan.batch_size, samples))
    watch.repeat(total.plan, total.first_values)
    yield total
    plan, done = total.plan, total.summary.values.count
    count = math.ceil((samples - done) / (plan.batch_size if plan.batched else UNBATCHED_CHUNK))
    count += count % 2 if 1 < count < 16 else 0  # so that two threads finish together
    ends = (
        (done + (samples - done) * i // count, done + (samples - done) * (i + 1) // count)
        for i in range(count)
    )
    with contextlib.closing(_chunks(problem, plan, ends, count)) as chunks:
        for chunk in chunks:
            total += chunk
            yield total
    watch.finish()


def _chunks(problem: Problem, plan: Plan, ends: Iterable[tuple[int, int]], count: int) -> Any:
    threads = available_threads()
    # One sample at a time is mostly Python, which threads would only fight over.
    if not (
        threads > 1
        and count > 1
        and plan.batched
        and active_trace() is None
        and shares_nothing(problem.program, problem.args)
    ):
        for start, stop in ends:
            yield run_chunk(problem, plan, start, stop)
        return

    def submit(start: int, stop: int) -> Any:
        context = contextvars.copy_context()
        return thread_pool(threads).submit(context.run, run_chunk, problem, plan, start, stop)

    with one_thread:
        yield from in_order(submit, ends, 2 * threads)


def in_order(submit: Callable[..., Any], tasks: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Yield the tasks' results, with a few in flight. Whatever ends this early cancels the rest."""
    pending: collections.deque[Any] = collections.deque()
    try:
        for task in tasks:
            pending.append(submit(*task))
            if len(pending) >= ahead:
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        for future in pending:
            future.cancel()
