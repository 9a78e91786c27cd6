"""Dividing samples into chunks, and running those here or on an executor.

Where a chunk begins and ends, and the plan that it starts from, follow from the first chunk
alone, and summaries are added in order. So the result does not depend on who runs what.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import BrokenExecutor

from stochad import _trees as trees
from stochad._estimate.controls.settings import MOST_TABULATED, Controls
from stochad._estimate.controls.summaries import Training
from stochad._estimate.controls.thinning import thinned
from stochad._estimate.diagnostics import joined
from stochad._estimate.driver.chunks import Chunk, Restart, Span, run_chunk
from stochad._estimate.driver.foreign import REPEATED, Watch
from stochad._estimate.driver.workers import Shared
from stochad._estimate.engines.batched import MOST_IN_BATCH
from stochad._estimate.native import Native
from stochad._estimate.plan import Plan
from stochad._estimate.problem import Problem, Program
from stochad._estimate.rows import MOST_HELD, Rows, stacked
from stochad._kernels import native
from stochad._parallel import available_threads, thread_pool
from stochad._types import Floats, Plain

#: A long estimate is cut into about this many chunks, within limits on a chunk's size.
CHUNKS, MOST_BATCHES, FEWEST_UNBATCHED, MOST_UNBATCHED = 256, 16, 8, 1024
#: The first batch is small, while nothing is known of the program's size, or if it may be enough.
TRIAL_SIZE = 256
#: Changes the key for the samples that controls are thinned on.
THINNING = 0x5A5A5A5A5A5A5A5A


def running_totals(
    problem: Problem, plan: Plan, key: int, samples: int, shared: Shared | None, may_stop: bool
) -> Generator[Chunk | Restart]:
    """Yield the summary of all samples so far, after each chunk. A `Restart` ends that."""
    if plan.controls and plan.controls.thins:
        if isinstance(found := _thinned(problem, plan, key ^ THINNING, shared), Restart):
            yield found
            return
        plan = dataclasses.replace(plan, controls=found)
    watch = Watch(problem, key)
    # Differences allow randomness from anywhere, and a compiled program has none but its own.
    watched = plan.stencil is None and plan.native is None and not plan.piloting
    training = plan.controls.training if plan.controls else 0
    stops = [training, samples] if 0 < training < samples else [samples]
    if not may_stop and _fit_in_one_batch(problem, plan, samples, watch):
        plan = dataclasses.replace(plan, trial_size=samples)
    size = min(plan.batch_size or plan.trial_size, TRIAL_SIZE if may_stop else samples)
    first = Span(0, min(size, stops[0]), FEWEST_UNBATCHED)
    whole = plan.batched and plan.batch_size is None and TRIAL_SIZE < samples == first.stop
    (total,) = _chunks(problem, plan, key, [first], shared if whole else None, False)
    if isinstance(total, Restart):
        yield total
        return
    if watched:
        watch.repeat(total.plan, total.first_values, total.refereed)
    yield total
    plan, notes = total.plan, total.notes
    for stop in stops:
        done = total.summary.values.count
        if done == training < stop:
            plan, total = _frozen(plan, total)
        with contextlib.closing(_between(problem, plan, key, done, stop, shared)) as run:
            for chunk in run:
                if isinstance(chunk, Restart):
                    yield Restart(chunk.plan, joined(notes, chunk.notes))
                    return
                total += chunk
                yield total
    if shared is None and watched:
        watch.finish()


def _frozen(plan: Plan, total: Chunk) -> tuple[Plan, Chunk]:
    """End the fitting of the controls."""
    assert isinstance(total.summary, Training)
    summary, coefficients = total.summary.finished
    most = MOST_TABULATED if plan.native is None else native.MOST_TABULATED
    controls = Controls.frozen(total.summary.basis, coefficients, most)
    return dataclasses.replace(plan, controls=controls), dataclasses.replace(total, summary=summary)


def _thinned(problem: Problem, plan: Plan, key: int, shared: Shared | None) -> Controls | Restart:
    """Fit on separate samples: to count those in the estimate would take a fit for each fold."""
    assert plan.controls is not None
    trial, parts = dataclasses.replace(plan, piloting=True), list[Rows]()
    with contextlib.closing(
        _between(problem, trial, key, 0, plan.controls.training, shared)
    ) as run:
        for chunk in run:
            if isinstance(chunk, Restart):
                return chunk
            assert isinstance(chunk.summary, Training)
            parts += chunk.summary.parts
    return thinned(stacked(parts), plan.controls.basis, plan.work)


def _fit_in_one_batch(problem: Problem, plan: Plan, samples: int, watch: Watch) -> bool:
    """Say whether to do without a small first batch, which costs as much Python as a full one."""
    if not plan.batched or plan.batch_size is not None or plan.work:
        return False
    if not max(plan.trial_size, REPEATED) < samples <= MOST_IN_BATCH:
        return False
    rows = watch.preview(plan)
    if rows is None or rows.preferred_size < samples:
        return False
    return samples * rows.values[0].size * problem.columns <= MOST_HELD


def chunk_count(plan: Plan, samples: int) -> int:
    # A summary costs a good part of a batch, or several quick samples, so a few share one.
    size = min(max(samples // CHUNKS, min(samples // 128, 32), FEWEST_UNBATCHED), MOST_UNBATCHED)
    size = max(size, plan.samples_at_once)
    if plan.batched:
        batches = samples // plan.samples_at_once
        size = plan.samples_at_once * min(
            max(batches // CHUNKS, min(batches // 32, 4), 1), MOST_BATCHES
        )
    count = -(-samples // size)
    return count + count % 2 if 1 < count < min(16, samples) else count  # Two workers end together.


def _between(
    problem: Problem, plan: Plan, key: int, start: int, stop: int, shared: Shared | None
) -> Generator[Chunk | Restart]:
    left = stop - start
    count = chunk_count(plan, left)
    ends = (Span(start + left * i // count, start + left * (i + 1) // count) for i in range(count))
    return _chunks(problem, plan, key, ends, shared if count else None, count > 1)


def _chunks(
    problem: Problem,
    plan: Plan,
    key: int,
    spans: Iterable[Span],
    shared: Shared | None,
    several: bool,
) -> Generator[Chunk | Restart]:
    if shared is None and several and plan.threads and (threads := available_threads()) > 1:
        yield from Shared(thread_pool(threads), problem).in_order(
            lambda problem, wanted, span: run_chunk(problem, plan, key, span, wanted), spans
        )
        return
    if shared is not None and not shared.broken:
        # The parameters travel as a tree: a worker may not know their dataclasses yet.
        point = problem.structure.unflatten(problem.leaves)
        rest = problem.direction, problem.limit, problem.control, problem.weights
        task = functools.partial(_on_worker, point, rest, plan, key)
        sent, spans = itertools.tee(spans)
        try:
            with contextlib.closing(shared.in_order(task, sent)) as chunks:
                for chunk in chunks:
                    next(spans)
                    yield _with_code(chunk, plan.native)
        except BrokenExecutor as error:
            # Dask replaces a dead worker, but one death ends a whole process pool.
            shared.broken = True
            message = f"The executor broke, so the remaining samples run in this process: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    for span in spans:
        yield run_chunk(problem, plan, key, span)


def _on_worker(
    point: object,
    rest: tuple[list[Plain] | None, int, bool, Floats | None],
    plan: Plan,
    key: int,
    data: tuple[Program, Sequence[object]],
    wanted: Callable[[], bool],
    span: Span,
) -> Chunk | Restart:
    leaves, structure = trees.flatten(point)
    problem = Problem(data[0], tuple(data[1]), leaves, structure, *rest)
    return _with_code(run_chunk(problem, plan, key, span, wanted), None)


def _with_code(chunk: Chunk | Restart, code: Native | None) -> Chunk | Restart:
    """The code holds the program's constant data, which need not travel back from a worker."""
    if chunk.plan.engine not in ("compiled", "cuda"):
        return chunk
    return dataclasses.replace(chunk, plan=dataclasses.replace(chunk.plan, native=code))
