"""Dividing samples into chunks, and running those here, on threads, or on an executor.

Where a chunk begins and ends, and the plan that it starts from, follow from the first chunk
alone, and summaries are added in order. So the result does not depend on who runs what.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor
from typing import Any

from stochad import _trees as trees
from stochad._core import active_trace
from stochad._estimate.chunks import MOST_HELD, Chunk, run_chunk
from stochad._estimate.foreign import REPEATED, Watch
from stochad._estimate.plan import Plan, Problem, Replan
from stochad._estimate.run import MOST_IN_BATCH
from stochad._estimate.sharing import shares_nothing
from stochad._estimate.workers import Shared
from stochad._parallel import available_threads, thread_pool

#: A long estimate is cut into about this many chunks, within limits on a chunk's size.
CHUNKS, MOST_BATCHES, FEWEST_UNBATCHED, MOST_UNBATCHED = 256, 16, 8, 1024


def running_totals(
    problem: Problem, plan: Plan, samples: int, shared: Shared | None, may_stop: bool
) -> Generator[Chunk, None, None]:
    """Yield the summary of all samples so far, after each chunk."""
    watch, whole = Watch(problem), False
    # A small first batch costs as much Python as a full one, so do without it if all fit in one.
    unsized = plan.batched and not (plan.sized or plan.regresses or may_stop)
    if unsized and max(plan.batch_size, REPEATED) < samples <= MOST_IN_BATCH:
        fits = watch.preview(plan) >= samples
        whole = fits and samples * watch.previewed[0].size * problem.columns <= MOST_HELD
    plan = plan.but(batch_size=samples) if whole else plan
    first = (0, min(plan.batch_size, samples), FEWEST_UNBATCHED)
    (total,) = _chunks(problem, plan, [first], 1, shared if whole else None)
    watch.repeat(total.plan, total.first_values)
    yield total
    plan, done = total.plan, total.summary.values.count
    left = samples - done
    count = chunk_count(plan, left)
    ends = ((done + left * i // count, done + left * (i + 1) // count) for i in range(count))
    with contextlib.closing(_chunks(problem, plan, ends, count, shared)) as chunks:
        for chunk in chunks:
            total += chunk
            yield total
    if shared is None:
        watch.finish()


def chunk_count(plan: Plan, samples: int) -> int:
    # A summary costs a good part of a batch, or several quick samples, so a few share one.
    size = min(max(samples // CHUNKS, min(samples // 128, 32), FEWEST_UNBATCHED), MOST_UNBATCHED)
    if plan.batched:
        batches = samples // plan.batch_size
        size = plan.batch_size * min(max(batches // CHUNKS, min(batches // 32, 4), 1), MOST_BATCHES)
    count = -(-samples // size)
    return count + count % 2 if 1 < count < min(16, samples) else count  # Two threads end together.


def _chunks(
    problem: Problem, plan: Plan, ends: Iterable[Any], count: int, shared: Shared | None
) -> Generator[Any, None, None]:
    threads = available_threads()
    if shared is not None and count and not shared.broken:
        yield from _on_executor(problem, plan, ends, shared)
    # One sample at a time is mostly Python, which threads would only fight over.
    elif (
        threads > 1
        and count > 1
        and plan.batched
        and active_trace() is None
        and shares_nothing(problem.program, problem.args)
    ):

        def on_thread(start: int, stop: int) -> Any:
            context = contextvars.copy_context()
            return thread_pool(threads).submit(context.run, run_chunk, problem, plan, start, stop)

        yield from in_order(on_thread, ends, 2 * threads)
    else:
        for span in ends:
            yield run_chunk(problem, plan, *span)


def _on_executor(
    problem: Problem, plan: Plan, ends: Iterable[Any], shared: Shared
) -> Generator[Any, None, None]:
    # The parameters travel as a tree: a worker may not know their dataclasses yet.
    point = problem.structure.unflatten(problem.leaves)
    light = dataclasses.replace(problem, program=None, args=(), leaves=[], structure=None)  # type: ignore[arg-type]
    submit = functools.partial(shared.submit, _on_worker, light, point, plan)
    ends, unfinished = itertools.tee(ends)
    try:
        with contextlib.closing(in_order(submit, ends, 4 * shared.slots)) as chunks:
            for chunk in chunks:
                if isinstance(chunk, Plan):
                    raise Replan(chunk)
                next(unfinished)
                yield chunk
    except BrokenExecutor as error:
        # Dask replaces a dead worker, but one death ends a whole process pool.
        shared.broken = True
        message = f"The executor broke, so the remaining samples run in this process: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    for span in unfinished:
        yield run_chunk(problem, plan, *span)


def _on_worker(data: Any, light: Problem, point: Any, plan: Plan, *span: int) -> Any:
    leaves, structure = trees.flatten(point)
    problem = dataclasses.replace(
        light, program=data[0], args=tuple(data[1]), leaves=leaves, structure=structure
    )
    try:
        return run_chunk(problem, plan, *span)
    except Replan as request:
        return request.plan


def in_order(
    submit: Callable[..., Any], tasks: Iterable[Any], ahead: int
) -> Generator[Any, None, None]:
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
