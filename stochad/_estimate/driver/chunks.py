"""Running a range of samples, and summarizing it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import NamedTuple

from stochad._estimate.diagnostics import Notes, joined
from stochad._estimate.driver.foreign import REPEATED
from stochad._estimate.driver.workers import always
from stochad._estimate.engines import ENGINES
from stochad._estimate.estimators import estimator_for
from stochad._estimate.interfaces import Job, Reduced, Summary
from stochad._estimate.plan import Plan, tuned
from stochad._estimate.planner import Planner
from stochad._estimate.problem import Problem
from stochad._estimate.referee import Referee
from stochad._estimate.rows import MOST_HELD, Layout, Rows, one_after_another
from stochad._estimate.run import Meter
from stochad._kernels.blas import one_thread
from stochad._obstacles import Obstacle
from stochad._types import Floats


@dataclasses.dataclass
class Chunk:
    """The summary of some samples, and the plan as they left it."""

    layout: Layout
    summary: Summary
    plan: Plan
    notes: Notes
    first_values: Floats
    refereed: bool  # whether plain runs confirmed those
    could_absorb: bool = False

    def __add__(self, later: Chunk) -> Chunk:
        self.layout.require(later.layout)
        # Of two engines, the more general one is reported.
        plan = max(later.plan, self.plan, key=lambda plan: list(ENGINES).index(plan.engine))
        notes = joined(self.notes, later.notes)
        summary = self.summary + later.summary
        return dataclasses.replace(self, summary=summary, plan=plan, notes=notes)


@dataclasses.dataclass
class Restart:
    """Says that all samples must be taken again, under another plan."""

    plan: Plan
    notes: Notes


class Span(NamedTuple):
    """The samples in [start, stop), but only the first `unbatched` if they can't be batched."""

    start: int
    stop: int
    unbatched: int | None = None


def run_chunk(
    problem: Problem, plan: Plan, key: int, span: Span, wanted: Callable[[], bool] = always
) -> Chunk | Restart:
    """Summarize a span of samples. Give up between two runs once they are no longer `wanted`.

    The result depends on the arguments alone. For that BLAS is held to one thread, since its
    rounding may depend on how many it has.
    """
    with one_thread:
        return _run(problem, Planner(plan), key, span, wanted)


def _run(
    problem: Problem, planner: Planner, key: int, span: Span, wanted: Callable[[], bool]
) -> Chunk | Restart:
    start, stop, unbatched = span
    total: Chunk | None = None
    held: list[Rows] = []
    first, job, referee = start, None, Referee(problem, key)
    while start < stop:
        if not wanted():
            raise CancelledError
        plan = planner.plan
        if fresh := job is None or job.plan is not plan:
            if job is None or job.plan.engine != plan.engine:
                meter, runs, metered = Meter(), 0, 0
            job = Job(problem, plan, planner.passes, meter, wanted)
            estimator = estimator_for(job)
            engine, at_once = ENGINES[plan.engine](job, estimator), plan.samples_at_once
            if unbatched and not plan.batched:
                stop, unbatched = min(stop, start + unbatched), None
        count = min(at_once, stop - start)
        before = dataclasses.replace(meter)
        rows = engine.run(key, start, count)
        if isinstance(rows, Obstacle):
            meter = before
            if planner.replan(rows):
                continue
            return Restart(planner.plan, planner.notes)
        held.append(rows)
        held[0].layout.require(rows.layout)
        start, runs, metered = start + count, runs + 1, metered + count
        entries = max(rows.estimates[0].size, rows.values[0].size)
        if rows.controls is not None:
            entries = max(entries, rows.controls[0].size)
        if fresh:
            size = min(rows.preferred_size, max(MOST_HELD // max(entries, 1), 1))
            if (following := tuned(plan, size)) != plan:
                planner.adopt(following)
        if not plan.work and (start == stop or plan.strides):
            share = runs * (planner.plan.batch_size or count) if plan.batched else metered
            work = meter.overhead / share + meter.bulk / metered
            if start == stop or meter.overhead + meter.bulk > 10 * work:
                planner.adopt(dataclasses.replace(planner.plan, work=work))
        if start == stop or (start - first) * entries >= MOST_HELD // 64 or type(rows) is Reduced:
            values = one_after_another([part.values for part in held])
            is_plain = plan.stencil is not None and plan.native is None
            if not is_plain and (objection := referee.objection(first, values, plan)):
                planner.replan(objection)
                return Restart(planner.plan, planner.notes)
            summary = rows.summary if type(rows) is Reduced else estimator.summarize(first, held)
            repeated, confirmed = values[:REPEATED].copy(), referee.agreed > 1
            chunk = Chunk(rows.layout, summary, planner.plan, planner.notes, repeated, confirmed)
            total, held, first = chunk if total is None else total + chunk, [], start
    assert total is not None
    return dataclasses.replace(total, plan=planner.plan, could_absorb=meter.could_absorb)
